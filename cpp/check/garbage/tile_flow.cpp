#include "check/garbage/tile_flow.h"

#include <algorithm>

#include "check/garbage/spreading.h"

namespace tilepipe {
namespace {

bool has_rule(Flow flow) { return flow != Flow::None && flow != Flow::Custom; }

bool computes(Flow flow, const Matrix& dst, const Matrix& src) {
  return flow != Flow::Copy || bits_of(dst.dtype) != bits_of(src.dtype);
}

Marks sound_marks(const Matrix& matrix) { return {matrix.rows, matrix.cols, bytes_of(matrix.dtype)}; }

int64_t address_of(const Matrix& mask, int64_t row, int64_t col) { return mask.address + mask.index(row, col / 8); }

}  // namespace

void TileFlow::accessed(Exec& exec, const MemoryAccess& access) {
  const Matrix& matrix = access.matrix;
  const Op& op = exec.op();
  if (exec.site.body != nullptr) {
    if (access.mode != Mode::Read && !marks_.follows_body) marks_.define(matrix.memory, access.spans);
    return;
  }
  if (access.mode == Mode::Write && op.has(Trait::Stages)) {
    const Mark mark = marks_.origins.mark(Origin::Kind::Staging, exec.module(), exec.event, -1);
    for (const Span& span : access.spans) marks_.shadow(matrix.memory).spoil(span, mark);
    return;
  }
  std::optional<Marks> held;
  if (access.mode == Mode::Atomic || (access.mode == Mode::Read && (has_rule(op.def->flow) || !op.results.empty())))
    held = marks_.load(matrix, access.event, access.spans);
  if (held && (access.mode == Mode::Read || !op.results.empty())) sources_.push_back({matrix, *held});
  if (access.mode == Mode::Read) {
    ++reads_;
    const SpaceSet factor_spaces{Space::Left, Space::Right};
    if (op.def->flow == Flow::Matmul && factor_spaces.has(space_of_memory(matrix.memory))) factors_.push_back(matrix);
    return;
  }
  const bool accumulates = access.mode == Mode::Atomic && !access.replaces;
  if (marks_.may_hold_garbage(matrix.memory)) spans_.insert(spans_.end(), access.spans.begin(), access.spans.end());
  targets_.push_back({matrix, spans_.size(), accumulates, accumulates ? std::move(held) : std::nullopt});
}

void TileFlow::scattered(Exec& /*exec*/, const MemoryAccess& access) {
  if (access.mode != Mode::Read && !marks_.follows_body) marks_.define(access.matrix.memory, **access.scatter);
}

void TileFlow::accesses_ended(Exec& exec, bool completed) {
  if (exec.site.body != nullptr) return;
  if (completed) {
    mark_targets(exec.event);
    if (exec.op().has(Trait::HasScratch)) spoil_scratch(exec);
    Mark read = 0;
    for (size_t i = 0; !exec.site.results.empty() && i < sources_.size(); ++i)
      read = std::max(read, sources_[i].marks.highest());
    if (read != 0) scalars_.mark_results(exec, read);
  }
  forget_operation();
}

bool TileFlow::is_plain(const PlainOperation& operation) {
  return marks_.operands.empty() && std::ranges::all_of(operation.reads(), [&](const PlainOperation::Part& part) {
           return is_sound(part.memory, part.span);
         });
}

bool TileFlow::grants(const Lease& lease) {
  // Looking at more would cost more than a short lease saves.
  constexpr int64_t kMostBytes = 1 << 20;
  if (lease.mode == Mode::Write || !marks_.may_hold_garbage(lease.memory)) return true;
  return lease.bytes.length <= kMostBytes && is_sound(lease.memory, lease.bytes);
}

void TileFlow::used_leases(std::span<const LeasedAccess> accesses) {
  const Lease* lease = nullptr;
  int64_t begin = 0, end = 0;
  auto define = [&] {
    const Span run = Span::range(begin, end - begin);
    if (lease != nullptr) marks_.define(lease->memory, {&run, 1});
  };
  for (const LeasedAccess& access : accesses) {
    if (access.lease->mode == Mode::Read) continue;
    if (access.lease != lease || access.offset != end) {
      define();
      lease = access.lease;
      begin = access.offset;
    }
    end = access.offset + lease->width;
  }
  define();
}

Mark TileFlow::mark_of(const Matrix& matrix, const Event& event) {
  const std::optional<Marks> marks = marks_.load(matrix, event);
  return marks ? marks->highest() : 0;
}

// Calls in a row for one `dst` add up.
Marks& TileFlow::carried_to(const Matrix& dst) {
  auto place = [](const Matrix& each) {
    return std::tuple(each.memory, each.address, each.origin, each.rows, each.cols, each.row.stride);
  };
  if (carried_.empty() || place(carried_.back().matrix) != place(dst)) carried_.push_back({dst, sound_marks(dst)});
  return carried_.back().marks;
}

void TileFlow::carried(const Event& event, const Matrix& dst, const Matrix& src, Flow flow) {
  const std::optional<Marks> source = dst.empty() ? std::nullopt : marks_.load(src, event);
  if (!source) return;
  if (flow == Flow::ToBits) return carry_to_bits(dst, *source);
  if (flow == Flow::FromBits) return carry_from_bits(dst, src, *source);
  Marks& result = carried_to(dst);
  spread(result, flow, *source, space_of_memory(src.memory));
  if (computes(flow, dst, src)) result.note_arithmetic();
}

void TileFlow::carry_to_bits(const Matrix& mask, const Marks& source) {
  Marks& result = carried_to(mask);
  for (int64_t row = 0; row < source.rows(); ++row) {
    for (int64_t col = 0; col < source.cols(); ++col) {
      if (source.at(row, col) == 0) continue;
      const Mark earlier = result.at(row, col / 8);
      const uint8_t bits = earlier != 0 ? marks_.garbage_bits(mask.memory, address_of(mask, row, col)) : 0;
      marks_.set_garbage_bits(mask.memory, address_of(mask, row, col), bits | 1 << col % 8);
      result.set(row, col / 8, std::max(earlier, computed(source.at(row, col))));
    }
  }
}

void TileFlow::carry_from_bits(const Matrix& dst, const Matrix& mask, const Marks& source) {
  for (int64_t row = 0; row < dst.rows; ++row) {
    for (int64_t col = 0; col < dst.cols; ++col) {
      const Mark mark = source.at(row, col / 8);
      if (mark != 0 && (marks_.garbage_bits(mask.memory, address_of(mask, row, col)) >> col % 8 & 1) != 0)
        carried_to(dst).set(row, col, computed(mark));
    }
  }
}

void TileFlow::left_junk(const Event& event, const Matrix& dst) {
  if (dst.empty()) return;
  const Mark mark = marks_.origins.mark(Origin::Kind::Padding, marks_.block.module(), event, dst.declaration);
  carried_.push_back({dst, Marks(dst.rows, dst.cols, bytes_of(dst.dtype), mark)});
}

const Matrix* TileFlow::other_factor(const Matrix& source) const {
  for (size_t i = 0; factors_.size() == 2 && i < 2; ++i) {
    if (source.memory == factors_[i].memory) return &factors_[1 - i];
  }
  return nullptr;
}

void TileFlow::mark_targets(const Event& event) {
  const Flow flow = event.site->op->def->flow;
  Mark operand = 0;
  if (!marks_.operands.empty()) {
    for (const BlockMarks::Operand& each : marks_.take_operands(event)) operand = std::max(operand, each.mark);
  }
  for (Marked& source : sources_) {
    if (const Matrix* other = other_factor(source.matrix)) drop_zero_products(source.marks, *other);
  }
  size_t first = 0;
  for (const Target& target : targets_) {
    marks_.define(target.matrix.memory, std::span(spans_).subspan(first, target.spans_end - first));
    first = target.spans_end;
    if (operand == 0 && !target.held && (sources_.empty() || !has_rule(flow))) continue;
    Marks marks = marks_for(target, flow);
    if (operand != 0)
      marks.merge(Marks(1, 1, 1, flow == Flow::Lanewise || target.accumulates ? computed(operand) : operand));
    marks_.store(target.matrix, marks, event);
  }
  for (const Marked& result : carried_) marks_.store(result.matrix, result.marks, event);
}

Marks TileFlow::marks_for(const Target& target, Flow flow) const {
  Marks result = target.held.value_or(sound_marks(target.matrix));
  const std::optional<int> part = targets_.size() == 2 ? std::optional<int>(&target - targets_.data()) : std::nullopt;
  bool is_computed = target.accumulates;
  for (size_t i = 0; has_rule(flow) && i < sources_.size(); ++i) {
    const auto& [matrix, marks] = sources_[i];
    const Space space = space_of_memory(matrix.memory);
    const bool is_factor = space == Space::Scaling;
    const Matrix* other = other_factor(matrix);
    if (other != nullptr && is_stale(marks.highest())) {
      spread_stale_factor(result, marks, *other);
    } else {
      spread(result, is_factor ? Flow::Lanewise : flow, marks, space, part);
    }
    is_computed = is_computed || is_factor || computes(flow, target.matrix, matrix);
  }
  if (is_computed) result.note_arithmetic();
  // Only a sound operand can be a mask.
  auto has_stale = [](const Marked& source) { return is_stale(source.marks.highest()); };
  if (flow == Flow::Lanewise && reads_ > std::ssize(sources_) && std::ranges::any_of(sources_, has_stale))
    drop_masked(result, target.matrix);
  return result;
}

void TileFlow::spoil_scratch(Exec& exec) {
  const std::vector<Param>& params = exec.op().def->params;
  for (int param = 0; param < std::ssize(params); ++param) {
    if (params[param].role != Role::Scratch || !exec.has(param)) continue;
    // Its descriptor is read directly, as a tile that was never assigned is no fault here.
    const TileValue& tile = exec.values.tiles[static_cast<int32_t>(exec.bits(param))];
    const Matrix scratch = exec.matrix(exec[param].tile(), tile);
    if (tile.declaration < 0 || scratch.empty()) continue;
    const Mark mark = marks_.origins.mark(Origin::Kind::Scratch, exec.module(), exec.event, tile.declaration);
    spans_.clear();
    append_spans(scratch, spans_);
    for (const Span& span : spans_) {
      if (span.offset >= 0 && span.end() <= info_of(Space::Vec).size) marks_.shadow(scratch.memory).spoil(span, mark);
    }
  }
}

void TileFlow::forget_operation() {
  sources_.clear();
  targets_.clear();
  spans_.clear();
  carried_.clear();
  factors_.clear();
  reads_ = 0;
}

}  // namespace tilepipe
