#include "inspect/history/slice.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/interruption.h"
#include "support/zeros.h"

namespace tilepipe::inspect {
namespace {

using Class = Number::Class;

constexpr Slot low_bits(int bits) { return bits == 64 ? ~Slot{0} : (Slot{1} << bits) - 1; }

}  // namespace

std::span<const uint8_t> Wanted::plane(int32_t memory) const {
  return memory < std::ssize(planes_) ? planes_[memory] : std::span<const uint8_t>();
}

uint8_t* Wanted::grown(int32_t memory) {
  if (memory >= std::ssize(planes_)) planes_.resize(memory + 1);
  std::vector<uint8_t>& own = planes_[memory];
  if (const int64_t size = journal_.memories[memory].size; std::ssize(own) < size) own.resize(size);
  return own.data();
}

Slot Wanted::get(int32_t memory, int64_t bit, int bits) const {
  const std::span<const uint8_t> own = plane(memory);
  if ((bit + bits + 7) / 8 > std::ssize(own)) return 0;
  return bits_at(own.data(), bit, bits);
}

void Wanted::add(int32_t memory, int64_t bit, int bits, Slot chosen) {
  uint8_t* bytes = grown(memory) + bit / 8;
  chosen = (chosen & low_bits(bits)) << bit % 8;
  for (; chosen != 0; chosen >>= 8) *bytes++ |= static_cast<uint8_t>(chosen);
}

void Wanted::add(int32_t memory, const Span& bytes) {
  uint8_t* own = grown(memory);
  for (int64_t run = 0; run < bytes.count; ++run)
    std::memset(own + bytes.offset + run * bytes.stride, 0xFF, bytes.length);
}

void Wanted::remove(int32_t memory, int64_t bit, int bits) {
  uint8_t* bytes = grown(memory) + bit / 8;
  for (Slot gone = low_bits(bits) << bit % 8; gone != 0; gone >>= 8) *bytes++ &= static_cast<uint8_t>(~gone);
}

void Wanted::remove(int32_t memory, const Span& bytes) {
  if (plane(memory).empty()) return;
  uint8_t* own = grown(memory);
  for (int64_t run = 0; run < bytes.count; ++run) std::memset(own + bytes.offset + run * bytes.stride, 0, bytes.length);
}

bool Wanted::any_in(int32_t memory, const Span& bytes) const {
  const std::span<const uint8_t> own = plane(memory);
  for (int64_t run = 0, first = bytes.offset; run < bytes.count && first < std::ssize(own);
       ++run, first += bytes.stride) {
    if (!all_zero(own.data() + first, std::min(bytes.length, std::ssize(own) - first))) return true;
  }
  return false;
}

std::optional<int64_t> Wanted::first_in(int32_t memory, const Span& bytes) const {
  if (!any_in(memory, bytes)) return std::nullopt;
  const std::span<const uint8_t> own = plane(memory);
  return std::find_if(own.begin() + bytes.offset, own.end(), std::identity()) - own.begin();
}

Slice::Slice(Journal& journal, const Structure& structure, const LaunchOptions& options)
    : wanted(journal), journal(journal), structure(structure), needed_(journal), options_(options) {}

void Slice::want(int32_t memory, int64_t bit, int bits, Slot chosen) {
  wanted.add(memory, bit, bits, chosen);
  if (journal.memories[memory].is_global && journal.global.may_change(memory)) needed_.add(memory, bit, bits);
}

bool Slice::has_needed(int argument, const Span& bytes) const {
  const auto [buffer, span] = journal.global.range_of(argument, bytes);
  return needed_.any_in(buffer, span);
}

void Slice::mark(NodeId node, bool only_steers) {
  if (node == kNoNode || (only_steers && follows_non_finite)) return;
  Node& own = journal.nodes[node];
  // Links bring the lanes of a register into the answer.
  const bool is_wanted = !only_steers || (own.is_data && !own.is_in_lanes);
  (is_wanted ? own.is_wanted : own.is_steering) = true;
}

bool Slice::computes(const Node& node) const {
  if (node.event.site == nullptr || node.is_in_lanes) return false;
  if (node.access >= 0)
    return journal.accesses[node.access].mode == Mode::Atomic && !journal.accesses[node.access].replaces;
  return node.event.site->has_result() && node.event.site->op->def->flow != Flow::Copy;
}

Number Slice::value_of(const Node& node) const {
  const Site& site = *node.event.site;
  if (node.access >= 0) return {journal.accesses[node.access].after, site.leaves[0].dtype};
  return {node.bits, site.op->results[node.result]->type.dtype};
}

void Slice::rewind() { rewind_to(0); }

void Slice::rewind_to(size_t entries) {
  while (journal.entries.size() > entries) {
    allow_interruption();
    Journal::Entry entry = journal.take_last();
    if (const NodeId* node = std::get_if<NodeId>(&entry)) undo(*node);
    if (const auto* operation = std::get_if<std::unique_ptr<Operation>>(&entry)) undo(**operation);
    if (const auto* call = std::get_if<std::unique_ptr<Call>>(&entry)) undo(**call);
  }
}

void Slice::find_wanted(const Cells& cells, std::vector<Element>& found) const {
  found.clear();
  const Matrix& matrix = cells.matrix;
  if (!wanted.any_in(matrix.memory, cells.hull())) return;
  const Memory& memory = journal.memories[matrix.memory];
  const std::span<const uint8_t> plane = wanted.plane(matrix.memory);
  const int bits = cells.bits();
  for (int32_t row = 0; row < matrix.rows; ++row) {
    for (int32_t col = 0; col < matrix.cols; ++col) {
      const int64_t bit = cells.bit_at(row, col);
      const Slot chosen = (bit + bits + 7) / 8 <= std::ssize(plane) ? bits_at(plane.data(), bit, bits) : 0;
      if (chosen != 0) found.push_back({row, col, chosen, bits_at(memory.data, bit, bits)});
    }
  }
}

void Slice::follow(const Link& link, std::vector<Element>& elements, Passage& passage) const {
  const Matrix& from = link.src.matrix;
  const bool filters = follows_non_finite && passage.operation.computes;
  if (link.kind == Link::Kind::Steers && follows_non_finite) elements.clear();
  auto class_of = [&](const Element& each) { return Number{each.bits, link.dst.dtype()}.classify(); };
  if (filters) std::erase_if(elements, [&](const Element& each) { return class_of(each) == Class::Finite; });
  if (elements.empty()) return;
  const bool is_exact = link.kind == Link::Kind::BitForBit && link.same_row && link.same_col;
  // Elements that share their sources share an entry: the worst of those, once they have been taken.
  const bool shares = !link.same_row || !link.same_col;
  std::vector<std::optional<Class>> lines(shares ? (link.same_row ? from.rows : (link.same_col ? from.cols : 1)) : 0);
  auto take = [&](const Element& element) {
    Class worst = filters ? Class::Finite : Class::NaN;
    for (int64_t r = link.same_row ? element.row : 0; r < (link.same_row ? element.row + 1 : from.rows); ++r) {
      for (int64_t c = link.same_col ? element.col : 0; c < (link.same_col ? element.col + 1 : from.cols); ++c) {
        const int64_t bit = link.src.bit_at(r, c);
        if (filters) {
          const Slot bits = bits_at(journal.memories[from.memory].data, bit, link.src.bits());
          const Class own = Number{bits, link.src.dtype()}.classify();
          if (own == Class::Finite) continue;
          worst = std::max(worst, own);
        }
        passage.taken.push_back({&link, bit, is_exact ? element.wanted : ~Slot{0}});
      }
    }
    return worst;
  };
  std::erase_if(elements, [&](const Element& element) {
    std::optional<Class> own;
    std::optional<Class>& worst = shares ? lines[link.same_row ? element.row : (link.same_col ? element.col : 0)] : own;
    if (!worst) worst = take(element);
    return link.kind == Link::Kind::Steers || (filters && *worst < class_of(element));
  });
}

void Slice::follow_uses(const Operation& operation, Passage& passage) {
  const bool fills = operation.scalar_fills;
  const bool takes_scalars = !fills || std::ranges::any_of(passage.made, &Passage::Made::is_unlinked);
  for (const Use& use : operation.uses) {
    if (use.steers) {
      mark(use.node, true);
      continue;
    }
    if (!takes_scalars) continue;
    const bool filters = follows_non_finite && operation.computes;
    const Class own = use.operand != nullptr ? Number{use.bits, use.operand->dtype()}.classify() : Class::Finite;
    if (!filters || own != Class::Finite) mark(use.node, false);
    for (Passage::Made& each : passage.made) {
      if (filters ? own >= each.value.classify() : fills && use.operand != nullptr) each.is_unlinked = false;
    }
  }
  mark(operation.guard, true);
}

void Slice::undo(Operation& operation) {
  for (const Patch& patch : operation.patches) {
    if (!patch.after.empty()) journal.memories[patch.memory].write(patch.spans, patch.after);
  }
  meet(operation);
  Passage passage{operation};
  std::vector<Element> found;
  for (const Operation::Target& target : operation.targets) {
    find_wanted(target.cells, found);
    for (const Element& each : found)
      passage.made.push_back(
          {&target, target.cells.bit_at(each.row, each.col), {each.bits, target.cells.dtype()}, each.wanted});
  }
  std::vector<std::pair<const Link*, std::vector<Element>>> reached;
  for (const Link& link : operation.links) {
    find_wanted(link.dst, found);
    if (!found.empty()) reached.emplace_back(&link, found);
  }
  for (auto patch = operation.patches.rbegin(); patch != operation.patches.rend(); ++patch)
    journal.memories[patch->memory].write(patch->spans, patch->before);

  // What stays wanted in the targets, once the links have taken theirs, is unlinked.
  for (auto& [link, elements] : reached) {
    follow(*link, elements, passage);
    for (const Element& each : elements)
      wanted.remove(link->dst.matrix.memory, link->dst.bit_at(each.row, each.col), link->dst.bits());
  }
  for (Passage::Made& each : passage.made) {
    const Cells& cells = each.target->cells;
    const Slot left = wanted.get(cells.matrix.memory, each.bit, cells.bits());
    each.is_unlinked = left == each.wanted;
    if (left != 0) wanted.remove(cells.matrix.memory, each.bit, cells.bits());
  }
  if (operation.written_tile >= 0 && !follows_non_finite) find_passed_over(operation);
  if (wants_decisions && !operation.decisions.empty()) {
    for (const Cells& cells : operation.decisions) wanted.add(cells.matrix.memory, cells.hull());
    mark_steering(operation.uses, operation.guard);
  }
  if (passage.made.empty() && passage.taken.empty()) return;
  for (const Passage::Taken& each : passage.taken)
    want(each.link->src.matrix.memory, each.bit, each.link->src.bits(), each.wanted);
  follow_uses(operation, passage);
  pass(passage);
}

void Slice::find_passed_over(const Operation& operation) {
  const Buffer& tile = operation.buffers[operation.written_tile];
  const Declaration& whole = journal.program.module->declarations[tile.declaration];
  if (running_call == nullptr) {
    const auto byte = wanted.first_in(tile.whole.matrix.memory, Span::range(whole.address, whole.end - whole.address));
    if (byte) pass_over(operation, *byte);
    return;
  }
  for (const int64_t byte : untouched_) {
    if (byte >= whole.address && byte < whole.end) return pass_over(operation, byte);
  }
}

void Slice::undo(NodeId id) {
  Node& node = journal.nodes[id];
  const ElementAccess* access = node.access >= 0 ? &journal.accesses[node.access] : nullptr;
  meet(id);
  bool wants_old = access != nullptr && node.is_wanted;
  if (wants_decisions && node.decides && !node.is_in_lanes) {
    node.is_wanted = true;
    wants_old = access != nullptr;
  }
  if (follows_non_finite && access == nullptr && computes(node) && value_of(node).classify() == Class::Finite) return;
  bool is_stored = false;
  if (access != nullptr && access->mode != Mode::Read) {
    is_stored = wanted.any_in(access->memory, access->span());
    wanted.remove(access->memory, access->span());
    std::memcpy(journal.memories[access->memory].data + access->address, &access->before, access->bytes);
    wants_old = wants_old || (is_stored && !access->replaces);
    node.is_wanted = node.is_wanted || is_stored;
  }
  for (int byte = 0; wants_old && byte < access->bytes; ++byte) want(access->memory, (access->address + byte) * 8, 8);
  if (node.is_wanted && node.is_in_lanes) {
    // A scalar that was taken from a register.
    if (node.event.site != nullptr) want(journal.values_memory, node.place * 8, 64);
  } else if (node.is_wanted) {
    for (const Use& use : uses_of(node)) mark(use.node, use.steers);
    pass(node);
  } else if (node.is_steering) {
    for (const Use& use : uses_of(node)) {
      if (!journal.is_data(use.node) || !journal.nodes[use.node].is_in_lanes) mark(use.node, true);
    }
    steer(node);
  }
  if (node.is_wanted || node.is_steering) mark(node.guard, true);
}

void Slice::undo(Call& call) {
  const int32_t ub = call.patch.memory;
  auto is_wanted = [&](const Span& span) { return wanted.any_in(ub, span); };
  const bool matters = std::ranges::any_of(call.patch.spans, is_wanted) || std::ranges::any_of(call.tiles, is_wanted) ||
                       (wants_decisions && structure.has_decisions(*call.event.site->body));
  journal.memories[ub].write(call.patch.spans, call.patch.before);
  if (!matters) return;
  std::vector<uint8_t> left(wanted.plane(ub).begin(), wanted.plane(ub).end());
  left.resize(journal.memories[ub].size);
  for (const Span& span : call.patch.spans) {
    for (int64_t run = 0; run < span.count; ++run)
      std::fill_n(left.begin() + span.offset + run * span.stride, span.length, 0);
  }
  untouched_.clear();
  for (const Span& tile : call.tiles) {
    if (!all_zero(&left[tile.offset], tile.length))
      untouched_.push_back(std::find_if(left.begin() + tile.offset, left.end(), std::identity()) - left.begin());
  }
  const Journal::Extent extent = journal.extent();
  const size_t entries = journal.entries.size();
  if (!rerun_) rerun_ = std::make_unique<CallRerun>(journal, structure, options_);
  rerun_->run(call);
  running_call = &call;
  rewind_to(entries);
  running_call = nullptr;
  wanted.remove(journal.values_memory, Span::range(0, journal.memories[journal.values_memory].size));
  journal.shrink_to(extent);
  leave_call();
}

}  // namespace tilepipe::inspect
