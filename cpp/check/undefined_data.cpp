#include "check/undefined_data.h"

#include <algorithm>

#include "machine/exec.h"

namespace tilepipe {
namespace {

// Origins beyond these share the mark after the last.
constexpr Mark kFirstOrigin = kFresh + 1;
constexpr size_t kMaxOrigins = kComputed - kFirstOrigin - 1;

bool is_on_chip(const Matrix& matrix) { return matrix.memory >= 0 && matrix.memory < kOnChipMemories; }

std::vector<Span> spans_of(const Matrix& matrix) {
  std::vector<Span> spans;
  append_spans(matrix, spans);
  return spans;
}

Shape2 first_with(const Marks& marks, Mark mark) {
  for (int64_t row = 0; row < marks.rows(); ++row) {
    for (int64_t col = 0; col < marks.cols(); ++col) {
      if (marks.at(row, col) == mark) return {row, col};
    }
  }
  return {};
}

// A source of a shape that the rule does not know adds nothing, as a guess could raise a false alarm.
void add_lanes(Marks& result, const Marks& source) {
  if ((source.rows() == result.rows() || source.rows() == 1) && (source.cols() == result.cols() || source.cols() == 1))
    result.merge(source);
}

// A copy to two targets gives the first the start of the source, and the second its end.
void add_copy(Marks& result, const Marks& source, bool is_part, bool is_first) {
  const int64_t spare_rows = source.rows() - result.rows();
  const int64_t spare_cols = source.cols() - result.cols();
  if (is_part && spare_rows >= 0 && spare_cols >= 0) {
    result.merge(source.window(is_first ? 0 : spare_rows, is_first ? 0 : spare_cols, result.rows(), result.cols()));
  } else if (spare_rows != 0 && source.rows() == result.cols() && source.cols() == result.rows()) {
    result.merge(source.transposed());
  } else {
    add_lanes(result, source);
  }
}

void add_reduction(Marks& result, const Marks& source) {
  if (result.cols() == 1 && result.rows() == source.rows()) {
    result.merge(source.by_row());
  } else if (result.rows() == 1 && result.cols() == source.cols()) {
    result.merge(source.by_column());
  } else if (result.rows() * result.cols() == 1) {
    result.merge(Marks(1, 1, 1, source.highest()));
  }
}

void add_source(Marks& result, Flow flow, const Marks& source, Space space, bool is_part, bool is_first) {
  if (flow == Flow::Copy) {
    add_copy(result, source, is_part, is_first);
  } else if (flow == Flow::Reduce) {
    add_reduction(result, source);
  } else if (flow == Flow::Matmul && (space == Space::Left || space == Space::ScaleLeft)) {
    add_lanes(result, source.by_row());
  } else if (flow == Flow::Matmul && (space == Space::Right || space == Space::ScaleRight)) {
    add_lanes(result, source.by_column());
  } else if (flow == Flow::Custom) {
    result.merge(Marks(1, 1, 1, source.highest()));
  } else {
    add_lanes(result, source);
  }
}

// Any integer times zero is zero, so zeros in one factor may pad the inner extent of both. Not so for NaN.
void drop_zero_products(Marks& marks, const Matrix& other_factor) {
  const bool is_left = space_of_memory(other_factor.memory) == Space::Right;
  const Matrix lines = is_left ? other_factor : other_factor.transposed();
  if (lines.rows != (is_left ? marks.cols() : marks.rows())) return;
  for (int64_t inner = 0; inner < lines.rows; ++inner) {
    int64_t zeros = 0;
    while (zeros < lines.cols && lines.get(inner, zeros) == 0) ++zeros;
    if (zeros < lines.cols) continue;
    for (int64_t outer = 0; outer < (is_left ? marks.rows() : marks.cols()); ++outer)
      marks.set(is_left ? outer : inner, is_left ? inner : outer, 0);
  }
}

bool computes(Flow flow, const Matrix& dst, const Matrix& src) {
  return flow != Flow::Copy || bits_of(dst.dtype) != bits_of(src.dtype);
}

Marks defined_marks(const Matrix& matrix) { return {matrix.rows, matrix.cols, bytes_of(matrix.dtype)}; }

}  // namespace

void UndefinedTracker::start() {
  for (int memory = 0; memory < kOnChipMemories; ++memory)
    shadows_[memory].reset(info_of(space_of_memory(memory)).size);
  for (std::vector<Mark>& slots : scalars_) slots.clear();
  origins_.clear();
  operands_.clear();
  forget_operation();
}

void UndefinedTracker::read(const Matrix& matrix, std::span<const Span> spans, const Event& event) {
  const Op& op = *event.site->op;
  const bool has_rule = op.def->flow != Flow::None && op.def->flow != Flow::Custom;
  if (!is_on_chip(matrix) || (!has_rule && op.results.empty())) return;
  if (op.def->flow == Flow::Matmul && matrix.dtype == DType::Int8) integer_factors_.push_back(matrix);
  if (std::ranges::all_of(spans, [&](const Span& span) { return shadows_[matrix.memory].is_defined(span); })) return;
  sources_.push_back({matrix, load(matrix, event)});
}

void UndefinedTracker::accessed(Exec& exec, const MemoryAccess& access) {
  const Matrix& matrix = access.matrix;
  if (exec.site.body == nullptr) {
    if (access.mode == Mode::Read) return read(matrix, access.spans, access.event);
    if (is_on_chip(matrix)) spans_.insert(spans_.end(), access.spans.begin(), access.spans.end());
    targets_.push_back({matrix, spans_.size(), access.mode == Mode::Atomic});
  } else if (access.mode != Mode::Read && is_on_chip(matrix)) {
    // A SIMT launch tells of its writes before its atomics, so what is still undefined was set by no thread either.
    if (access.mode == Mode::Atomic && !access.replaces && mark_of(matrix, exec.event) != 0) {
      block_.report(Code::UndefinedData, Severity::Warning, access.event,
                    cat("an atomic updates an element of ", name_text(block_.module().declarations[matrix.declaration]),
                        " that holds undefined data"),
                    "write the tile first, as with pl.expands");
    }
    for (const Span& span : access.spans) shadows_[matrix.memory].define(span);
  }
}

void UndefinedTracker::accesses_ended(Exec& exec, bool completed) {
  mark_stored_registers(exec.event);
  if (!completed) forget_operation();
  if (const Mark mark = finish_operation(exec.event)) mark_results(exec, mark);
}

// Calls in a row for one `dst` add up.
void UndefinedTracker::carried(const Event& event, const Matrix& dst, const Matrix& src, Flow flow) {
  const std::optional<Marks> source = dst.empty() ? std::nullopt : load_if_undefined(src, event);
  if (!source) return;
  auto is_dst = [&](const Result& each) {
    const Matrix& other = each.matrix;
    return other.memory == dst.memory && other.address == dst.address && other.origin == dst.origin &&
           other.rows == dst.rows && other.cols == dst.cols && other.row.stride == dst.row.stride;
  };
  if (carried_.empty() || !is_dst(carried_.back())) carried_.push_back({dst, defined_marks(dst)});
  add_source(carried_.back().marks, flow, *source, space_of_memory(src.memory), false, true);
  if (computes(flow, dst, src)) carried_.back().marks.note_arithmetic();
}

void UndefinedTracker::left_junk(const Event& event, const Matrix& dst) {
  const Mark mark = origin({event, dst.declaration, true});
  if (!dst.empty()) carried_.push_back({dst, Marks(dst.rows, dst.cols, bytes_of(dst.dtype), mark)});
}

Mark UndefinedTracker::finish_operation(const Event& event) {
  const Flow flow = event.site->op->def->flow;
  const Mark operand = operands_.empty() ? 0 : take_operand(event);
  const bool spreads = operand != 0 || (!sources_.empty() && flow != Flow::None && flow != Flow::Custom);
  if (integer_factors_.size() == 2) {
    for (Source& source : sources_) {
      const bool is_first = source.matrix.memory == integer_factors_[0].memory;
      if (source.matrix.dtype == DType::Int8) drop_zero_products(source.marks, integer_factors_[is_first ? 1 : 0]);
    }
  }
  size_t span = 0;
  for (const Target& target : targets_) {
    for (; span < target.spans_end; ++span) shadows_[target.matrix.memory].define(spans_[span]);
    if (!spreads) continue;
    Marks marks = spread(flow, target, &target == targets_.data());
    if (operand != 0) marks.merge(Marks(1, 1, 1, flow == Flow::Lanewise ? operand | kComputed : operand));
    put(target.matrix, marks, event);
  }
  for (const Result& result : carried_) put(result.matrix, result.marks, event);
  Mark highest = 0;
  if (!event.site->results.empty()) {
    for (const Source& source : sources_) highest = std::max(highest, source.marks.highest());
  }
  forget_operation();
  return highest;
}

void UndefinedTracker::forget_operation() {
  sources_.clear();
  targets_.clear();
  spans_.clear();
  carried_.clear();
  integer_factors_.clear();
  stored_registers_.clear();
}

Marks UndefinedTracker::spread(Flow flow, const Target& target, bool is_first) const {
  Marks result = defined_marks(target.matrix);
  bool is_computed = target.accumulates;
  for (const Source& source : sources_) {
    const Space space = space_of_memory(source.matrix.memory);
    const bool is_factor = space == Space::Scaling;
    add_source(result, is_factor ? Flow::Lanewise : flow, source.marks, space, targets_.size() == 2, is_first);
    is_computed = is_computed || is_factor || computes(flow, target.matrix, source.matrix);
  }
  if (is_computed) result.note_arithmetic();
  return result;
}

Mark UndefinedTracker::take_operand(const Event& event) {
  const auto found = std::ranges::find_if(operands_, [&](const Operand& each) {
    return each.event.site == event.site && each.event.core == event.core && each.event.loops == event.loops;
  });
  if (found == operands_.end()) return 0;
  const Mark mark = found->mark;
  operands_.erase(found);
  return mark;
}

Mark UndefinedTracker::origin(const Origin& origin) {
  auto known = std::ranges::find_if(origins_, [&](const Origin& each) {
    return each.event.site == origin.event.site && each.declaration == origin.declaration &&
           each.is_junk == origin.is_junk;
  });
  if (known == origins_.end() && origins_.size() < kMaxOrigins) known = origins_.insert(known, origin);
  return static_cast<Mark>(kFirstOrigin + (known - origins_.begin()));
}

Matrix UndefinedTracker::shadow_of(Matrix matrix) {
  for (const Span& span : spans_of(matrix)) matrix.data = shadows_[matrix.memory].open(span);
  return matrix;
}

Marks UndefinedTracker::load(const Matrix& matrix, const Event& event) {
  Marks marks = Marks::load(shadow_of(matrix));
  if (!marks.has_fresh()) return marks;
  const size_t known = origins_.size();
  const Mark mark = origin({event, matrix.declaration});
  if (origins_.size() > known) origins_.back().element = first_with(marks, kFresh);
  marks.replace_fresh(mark);
  return marks;
}

std::optional<Marks> UndefinedTracker::load_if_undefined(const Matrix& matrix, const Event& event) {
  if (!is_on_chip(matrix)) return std::nullopt;
  thread_local std::vector<Span> spans;
  spans.clear();
  append_spans(matrix, spans);
  if (std::ranges::all_of(spans, [&](const Span& span) { return shadows_[matrix.memory].is_defined(span); }))
    return std::nullopt;
  return load(matrix, event);
}

Mark UndefinedTracker::mark_of(const Matrix& matrix, const Event& event) {
  const std::optional<Marks> marks = load_if_undefined(matrix, event);
  return marks ? marks->highest() : 0;
}

Mark UndefinedTracker::mark_of_all(const Matrix& matrix, const Event& event) {
  if (mark_of(matrix.resized(1, 1), event) == 0) return 0;
  const Marks marks = load(matrix, event);
  for (int64_t row = 0; row < marks.rows(); ++row) {
    for (int64_t col = 0; col < marks.cols(); ++col) {
      if (marks.at(row, col) == 0) return 0;
    }
  }
  return marks.highest();
}

void UndefinedTracker::put(const Matrix& matrix, const Marks& marks, const Event& event) {
  const Mark mark = marks.highest();
  if (mark == 0) return;
  if (is_on_chip(matrix)) {
    marks.store(shadow_of(matrix));
    return;
  }
  const std::string tensor = name_text(block_.module().declarations[matrix.declaration]);
  if ((mark & kComputed) != 0) {
    report(Severity::Warning, event, mark, cat(tensor, " gets values that were computed from undefined data"));
  } else {
    report(Severity::Note, event, mark, cat(tensor, " gets bytes that hold undefined data"));
  }
}

void UndefinedTracker::report_use(const Event& event, Mark mark, std::string_view what) {
  if (mark != 0) report(Severity::Warning, event, mark, cat("undefined data decides ", what));
}

void UndefinedTracker::report(Severity severity, const Event& event, Mark mark, const std::string& message) {
  const size_t number = (mark & ~kComputed) - kFirstOrigin;
  const Origin* source = number < origins_.size() ? &origins_[number] : nullptr;
  // All uses of one origin are one mistake.
  const Event& key = source != nullptr ? source->event : event;
  block_.findings.report(Code::UndefinedData, severity, key, key, [&] {
    Finding finding{.message = message, .places = {event.place("used")}};
    if (source == nullptr) return finding;
    const std::string buffer = name_text(block_.module().declarations[source->declaration]);
    const std::string line = line_text(source->event.location());
    if (source->event.site != event.site) finding.places.push_back(source->event.place("source"));
    finding.notes.push_back(
        source->is_junk ? cat(line, " leaves bytes of ", buffer, " with values that the device does not promise")
                        : cat(line, " reads bytes of ", buffer, " that nothing has written, first at element ",
                              source->element.text(), " of what it reads"));
    finding.help = cat("write all of ", buffer, " that is used, or set valid shapes that leave the rest out");
    return finding;
  });
}

}  // namespace tilepipe
