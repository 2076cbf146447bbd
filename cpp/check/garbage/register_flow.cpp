#include "check/garbage/register_flow.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/zeros.h"

namespace tilepipe {
namespace {

bool is_wide(Kind kind) { return kind == Kind::Register || kind == Kind::Mask; }

bool has_wide_value(const Site& site) {
  return std::ranges::any_of(site.leaves, is_wide, &Site::Leaf::kind) ||
         std::ranges::any_of(site.op->results, [](Value result) { return is_wide(result->type.kind); });
}

template <class Visit>
void for_each_byte(const std::vector<Span>& spans, Visit visit) {
  for (const Span& span : spans) {
    for (int64_t run = 0, first = span.offset; run < span.count; ++run, first += span.stride) {
      for (int64_t address = first; address < first + span.length; ++address) visit(address);
    }
  }
}

}  // namespace

void RegisterFlow::registers_started(Frame& frame) {
  auto& body = static_cast<vf::Body&>(frame);
  memory_ = Port(*body.owner).ub_memory();
  defined_runs_.clear();
  body_ = nullptr;
  marks_.follows_body = false;
  body.flagged_units = marks_.shadow(memory_).units();
  if (marks_.operands.empty()) return;
  std::vector<Mark> captured = captured_marks(marks_, *body.owner);
  if (!all_zero(captured.data(), std::ssize(captured))) watch(body, std::move(captured));
}

void RegisterFlow::watch(vf::Body& body, std::vector<Mark> slots) {
  body_ = &body;
  slots_ = std::move(slots);
  marks_.follows_body = true;
  squeezed_count_ = 0;
  ++body.watchers;
  body.flagged_units = vf::kNoUnits;
  lanes_.start(body);
}

void RegisterFlow::met_flagged_bytes(Frame& frame, const Instruction& instruction, const Span& bytes, RegisterLog log) {
  if (body_ != nullptr) return;
  // So far the call has stored only sound data.
  defined_runs_.resize(log.size());
  for (size_t store = 0; store < log.size(); ++store) {
    if (!log[store].writes || log[store].runs.empty()) continue;
    for (size_t run = defined_runs_[store]; run < log[store].runs.size(); ++run)
      marks_.define(memory_, {&log[store].runs[run].span, 1});
    // The last run may still grow.
    defined_runs_[store] = log[store].runs.size() - 1;
  }
  if (bytes.length > 0 && marks_.is_defined(memory_, {&bytes, 1})) return;
  watch(static_cast<vf::Body&>(frame), std::vector<Mark>(frame.owner->site.body->slots.size()));
  instruction_begins(frame, instruction);
  if (bytes.length == 0) return;
  // A gather may have read other bytes of its tile already.
  accessed_.push_back(Span::range(pointer().begin, pointer().end - pointer().begin));
  open_accessed();
  accessed_.clear();
}

void RegisterFlow::register_accessed(Frame& /*frame*/, const Instruction& /*instruction*/, const Span& bytes) {
  if (body_ != nullptr) accessed_.push_back(bytes);
}

void RegisterFlow::lanes_collided(Frame& /*frame*/, const Span& element) {
  if (body_ != nullptr) collisions_.push_back(element);
}

void RegisterFlow::registers_logged(Exec& /*call*/, RegisterLog /*log*/, bool is_last) {
  defined_runs_.clear();
  if (is_last) body_ = nullptr;
}

void RegisterFlow::copy_value(int32_t to, int32_t from, Kind kind) {
  if (slots_[from] != 0) std::memmove(detail_of(to), detail_of(from), slot_count(kind) * sizeof(Slot));
  slots_[to] = slots_[from];
}

void RegisterFlow::instruction_begins(Frame& frame, const Instruction& instruction) {
  if (&frame != body_ || instruction.site == nullptr) return;
  const Site& site = *instruction.site;
  const Op& op = *site.op;
  is_saved_ = false;
  accessed_.clear();
  if (!has_wide_value(site) && !vf::is_access(op)) {
    if (op.has(Trait::MovesPointer)) return check_addresses(site);
    return follow_scalars(marks_, frame, instruction, slots_);
  }
  if (op.is(Construct::Assign)) return copy_value(site.slots[0], site.slots[1], site.leaves[0].kind);
  if (op.is(Construct::Copy)) return copy_value(site.results[0], site.slots[0], site.leaves[0].kind);
  if (op.is(Construct::Select)) {
    marks_.report_use(event_at(frame, site), slots_[site.slots[0]], "an index");
    const Slot index = frame.slots[site.slots[0]];
    if (index < op.args[1].items().size()) copy_value(site.results[0], site.slots[1 + index], site.leaves[1].kind);
    return;
  }
  const auto operands = std::span(site.slots).first(site.first_leaf.back());
  if (!vf::is_access(op) && !op.has(Trait::LeavesLanes) &&
      std::ranges::none_of(operands, [&](int32_t slot) { return slots_[slot] != 0; })) {
    for (const int32_t result : site.results) slots_[result] = 0;
    if (!op.has(Trait::Pure)) squeezed_count_ = 0;
    return;
  }
  is_saved_ = true;
  lanes_.save(*body_, instruction);
  for (int index = 0; index < lanes_.count(); ++index) {
    ValueMarks& own = lanes_.marks[index];
    own.mark = index < lanes_.results() ? 0 : slots_[instruction.slot[index]];
    if (own.mark != 0)
      std::memcpy(&own.detail, detail_of(instruction.slot[index]), slot_count(lanes_.kind(index)) * sizeof(Slot));
  }
  tile_before_.clear();
  if (vf::is_access(op) && vf::is_store(op) && is_unmasked(lanes_.marks[vf::kAccessOperands].mark))
    tile_before_.assign(body_->ub + pointer().begin, body_->ub + pointer().end);
}

bool RegisterFlow::is_unmasked(Mark mark) const {
  return mark != 0 && mark < kFresh && marks_.origins[mark].kind == Origin::Kind::Unmasked;
}

void RegisterFlow::instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* /*next*/) {
  if (&frame != body_ || !std::exchange(is_saved_, false)) return;
  const Site& site = *instruction.site;
  if (vf::is_access(*site.op)) {
    check_addresses(site);
    if (frame.core->squeezed.store == &site)
      marks_.report_use(event_at(frame, site), std::exchange(squeezed_count_, 0), "how many lanes are stored");
    vf::is_store(*site.op) ? store(site) : (lanes_.kind(0) == Kind::Mask ? load_mask(site) : load(site));
    for (const Span& element : std::exchange(collisions_, {}))
      marks_.shadow(memory_).spoil(
          element, marks_.origins.mark(Origin::Kind::Collision, marks_.block.module(), event_at(frame, site), -1));
  } else {
    compute(site);
    if (frame.core->squeezed.squeeze == &site) squeezed_count_ = lanes_.marks[lanes_.results() + 1].mark;
  }
  for (int result = 0; result < lanes_.results(); ++result) {
    const ValueMarks& own = lanes_.marks[result];
    slots_[site.results[result]] = own.mark;
    if (own.mark != 0)
      std::memcpy(detail_of(site.results[result]), &own.detail, slot_count(lanes_.kind(result)) * sizeof(Slot));
  }
}

void RegisterFlow::check_addresses(const Site& site) {
  Mark mark = 0;
  for (int leaf = 0; leaf < site.first_leaf.back(); ++leaf) {
    if (!is_wide(site.leaves[leaf].kind)) mark = std::max(mark, slots_[site.slots[leaf]]);
  }
  // The indices of a gather or a scatter count only in the active lanes.
  const vf::Mask* active = nullptr;
  int indices = -1;
  for (int index = lanes_.results(); vf::is_access(*site.op) && index < lanes_.count(); ++index) {
    if (lanes_.steers(index) && lanes_.kind(index) == Kind::Mask)
      active = reinterpret_cast<const vf::Mask*>(&lanes_.saved(index));
    if (lanes_.steers(index) && lanes_.kind(index) == Kind::Register && lanes_.marks[index].mark != 0) indices = index;
  }
  if (indices >= 0 && active != nullptr) {
    const int64_t width = bytes_of(site.leaves[indices - lanes_.results()].dtype);
    const bool takes_blocks = site.op->has(Trait::IndexesBlocks);
    const int64_t pitch = takes_blocks ? width : std::max(width, bytes_of(site.leaves[0].dtype));
    for (int64_t lane = 0; lane < (takes_blocks ? vf::kBlocks : kRegisterBytes / pitch); ++lane) {
      const uint8_t* bytes = lanes_.marks[indices].detail.bytes + lane * width;
      if (vf::has_bit(*active, static_cast<int>(lane * pitch)))
        mark = std::max(mark, *std::max_element(bytes, bytes + width));
    }
  }
  if (mark != 0) marks_.report_use(event_at(*body_, site), mark, "an address");
}

std::byte* RegisterFlow::open_accessed() {
  Shadow& shadow = marks_.shadow(memory_);
  std::byte* ub = shadow.open(Span::range(0, 1));
  // A load tells only of the part within its tile, and a mask with garbage may reach further lanes.
  constexpr int64_t kReach = int64_t{2} * kRegisterBytes;
  for (const Span& span : accessed_) {
    const int64_t begin = std::max<int64_t>(span.offset - kRegisterBytes, 0);
    shadow.open(Span::range(begin, std::min(span.end() + kReach, info_of(Space::Vec).size) - begin));
  }
  return ub;
}

Mark RegisterFlow::name_fresh(const Site& site) {
  return marks_.origins.mark(Origin::Kind::Unwritten, marks_.block.module(), event_at(*body_, site),
                             static_cast<int>(pointer().declaration), [&] {
                               int64_t first = pointer().end;
                               for (const Span& span : accessed_) {
                                 marks_.shadow(memory_).for_each_fresh(
                                     Span::range(span.offset, span.length),
                                     [&](const Span& run) { first = std::min(first, run.offset); });
                               }
                               return first < pointer().end ? cat(", first at byte ", first - pointer().begin)
                                                            : std::string(", beyond its end");
                             });
}

void RegisterFlow::load(const Site& site) {
  auto may_pass_the_end = [&](const Span& span) {
    return span.end() == pointer().end && span.length % kRegisterBytes != 0;
  };
  if (!marks_.is_defined(memory_, accessed_) || std::ranges::any_of(accessed_, may_pass_the_end) ||
      accessed_.size() != 1)
    lanes_.replay(open_accessed());
  for (int result = 0; result < lanes_.results(); ++result) {
    ValueMarks& own = lanes_.marks[result];
    if (own.mark >= kFresh) {
      std::ranges::replace_if(own.detail.bytes, [](Mark mark) { return mark >= kFresh; }, name_fresh(site));
      own.mark = std::ranges::max(own.detail.bytes);
    }
    // Where a mask of garbage may have switched a lane on or off.
    for (int index = lanes_.results(); index < lanes_.count(); ++index) {
      const ValueMarks& mask = lanes_.marks[index];
      if (lanes_.kind(index) != Kind::Mask || mask.mark == 0) continue;
      if (own.mark == 0) own.detail = {};
      for (int byte = 0; byte < kRegisterBytes; ++byte) {
        if (vf::has_bit(mask.bits(), byte)) own.mark = std::max(own.mark, own.detail.bytes[byte] = computed(mask.mark));
      }
    }
  }
}

// The load runs on the garbage bits of each byte, which stand in for the marks meanwhile.
void RegisterFlow::load_mask(const Site& site) {
  if (marks_.is_defined(memory_, accessed_)) return;
  std::byte* ub = open_accessed();
  auto* bytes = reinterpret_cast<Mark*>(ub);
  std::vector<Mark> kept;
  for_each_byte(accessed_, [&](int64_t address) { kept.push_back(bytes[address]); });
  const Mark highest = std::ranges::max(kept);
  const Mark mark = highest == kFresh ? name_fresh(site) : highest;
  for_each_byte(accessed_, [&](int64_t address) {
    bytes[address] = bytes[address] != 0 ? marks_.garbage_bits(memory_, address) : 0;
  });
  lanes_.replay(ub);
  lanes_.marks[0].mark = mark;
  for_each_byte(accessed_, [&, next = kept.begin()](int64_t address) mutable { bytes[address] = *next++; });
}

// The sound bytes that a store which ignores its mask has left as they were. There it does no harm.
std::vector<int64_t> RegisterFlow::unchanged_bytes(const std::byte* marks) {
  std::vector<int64_t> unchanged;
  if (tile_before_.empty()) return unchanged;
  for_each_byte(accessed_, [&](int64_t address) {
    const auto index = static_cast<size_t>(address - pointer().begin);
    if (index < tile_before_.size() && tile_before_[index] == body_->ub[address] && marks[address] == std::byte{0})
      unchanged.push_back(address);
  });
  return unchanged;
}

void RegisterFlow::store(const Site& site) {
  const bool has_garbage = std::any_of(lanes_.marks.begin(), lanes_.marks.begin() + lanes_.count(),
                                       [](const ValueMarks& each) { return each.mark != 0; });
  // An unalign register holds bytes back, and their marks with them.
  const bool has_stream = std::ranges::count(site.leaves, Kind::Stream, &Site::Leaf::kind) > 0;
  if (!has_garbage && !has_stream) return marks_.define(memory_, accessed_);
  ValueMarks& source = lanes_.marks[vf::kAccessOperands];
  const bool stores_bits = lanes_.kind(vf::kAccessOperands) == Kind::Mask && source.mark != 0;
  if (stores_bits && has_stream) std::ranges::replace_if(source.detail.bytes, std::identity(), source.mark);
  // A mask with garbage may reach lanes although this store has touched none.
  if (accessed_.empty()) marks_.shadow(memory_).open(Span::range(pointer().begin, pointer().end - pointer().begin));
  std::byte* ub = open_accessed();
  const std::vector<int64_t> unchanged = unchanged_bytes(ub);
  lanes_.replay(ub);
  for (const int64_t address : unchanged) {
    if (is_unmasked(static_cast<Mark>(ub[address]))) ub[address] = std::byte{0};
  }
  if (!stores_bits || has_stream) return;
  for_each_byte(accessed_, [&](int64_t address) {
    marks_.set_garbage_bits(memory_, address, static_cast<uint8_t>(ub[address]));
    if (ub[address] != std::byte{0}) ub[address] = std::byte{source.mark};
  });
}

void RegisterFlow::compute(const Site& site) {
  const Op& op = *site.op;
  const bool gives_mask = lanes_.results() > 0 && lanes_.kind(0) == Kind::Mask;
  if (gives_mask && op.def->flow == Flow::ToBits) return lanes_.compare();
  const bool moves_bytes = op.def->flow == Flow::Copy && !gives_mask;
  if (moves_bytes) lanes_.replay(nullptr);
  lanes_.probe(moves_bytes);
  if (op.def->flow == Flow::Lanewise && lanes_.kind(0) == Kind::Register && is_stale(lanes_.marks[0].mark))
    lanes_.drop_masked(reinterpret_cast<const vf::Register&>(body_->slots[site.results[0]]));
  if (!op.has(Trait::LeavesLanes)) return;
  enum : uint8_t { kResult, kSource, kMask };
  ValueMarks& result = lanes_.marks[kResult];
  const auto kind =
      static_cast<LeftLanes>(op.def->variant) == LeftLanes::Unfilled ? Origin::Kind::Unfilled : Origin::Kind::Unmasked;
  auto width = static_cast<int>(bytes_of(op.results[0]->type.dtype));
  if (kind == Origin::Kind::Unmasked) width = std::max(width, static_cast<int>(bytes_of(op.args[1].dtype())));
  const Mark mark = marks_.origins.mark(kind, marks_.block.module(), event_at(*body_, site), -1);
  for (int byte = 0; byte < kRegisterBytes; byte += width) {
    if (!vf::has_bit(reinterpret_cast<const vf::Mask&>(lanes_.saved(kMask)), byte))
      std::fill_n(result.detail.bytes + byte, width, mark);
  }
  result.mark = std::ranges::max(result.detail.bytes);
}

}  // namespace tilepipe
