#include "check/garbage/block_marks.h"

#include <algorithm>

namespace tilepipe {
namespace {

// Valid until the next call on this thread.
std::span<const Span> spans_of(const Matrix& matrix) {
  thread_local std::vector<Span> spans;
  spans.clear();
  append_spans(matrix, spans);
  return spans;
}

Shape2 first_fresh(const Marks& marks) {
  for (int64_t row = 0; row < marks.rows(); ++row) {
    for (int64_t col = 0; col < marks.cols(); ++col) {
      if (marks.at(row, col) == kFresh) return {row, col};
    }
  }
  return {};
}

}  // namespace

void BlockMarks::start(GlobalMarks& global) {
  global_ = &global;
  for (int memory = 0; memory < kOnChipMemories; ++memory)
    shadows_[memory].reset(info_of(space_of_memory(memory)).size);
  origins.clear();
  choices.clear();
  operands.clear();
  if (!garbage_bits_.empty()) garbage_bits_.clear();
}

void BlockMarks::define(int memory, const Scatter& bytes) {
  if (const Span hull = bytes.hull(); is_defined(memory, {&hull, 1})) return;
  // In pieces, as a span takes far more memory than its bits.
  constexpr size_t kWordsAtOnce = 256;
  Scatter piece{{}, bytes.shift, bytes.origin};
  for (size_t first = 0; first < bytes.words.size(); first += kWordsAtOnce) {
    const GranuleWords words =
        std::span(bytes.words).subspan(first, std::min(kWordsAtOnce, bytes.words.size() - first));
    piece.words.assign(words.begin(), words.end());
    define(memory, piece.spans());
  }
}

std::optional<Marks> BlockMarks::load(const Matrix& matrix, const Event& event, std::span<const Span> spans) {
  if (!may_hold_garbage(matrix.memory) || matrix.empty()) return std::nullopt;
  if (spans.empty()) spans = spans_of(matrix);
  std::optional<Marks> marks;
  if (matrix.memory >= kOnChipMemories) {
    marks = global_->load(matrix, spans, origins);
  } else if (!is_defined(matrix.memory, spans)) {
    Matrix shadow = matrix;
    for (const Span& span : spans) shadow.data = shadows_[matrix.memory].open(span);
    marks = Marks::load(shadow);
  }
  if (!marks || !marks->has_fresh()) return marks;
  marks->replace_fresh(origins.mark(Origin::Kind::Unwritten, block.module(), event, matrix.declaration, [&] {
    return matrix.rows * matrix.cols == 1 ? ""
                                          : cat(", first at element ", first_fresh(*marks).text(), " of what it reads");
  }));
  return marks;
}

void BlockMarks::store(const Matrix& matrix, const Marks& marks, const Event& event) {
  if (marks.highest() == 0) return;
  if (matrix.memory >= kOnChipMemories) return global_->store(matrix, spans_of(matrix), marks, origins, event);
  Matrix shadow = matrix;
  for (const Span& span : spans_of(matrix)) shadow.data = shadows_[matrix.memory].open(span);
  marks.store(shadow);
}

uint8_t BlockMarks::garbage_bits(int memory, int64_t address) const {
  const auto found = garbage_bits_.find(address * kOnChipMemories + memory);
  return found != garbage_bits_.end() ? found->second : 0xFF;
}

void BlockMarks::set_garbage_bits(int memory, int64_t address, uint8_t bits) {
  if (bits == 0 || bits == 0xFF) {
    garbage_bits_.erase(address * kOnChipMemories + memory);
  } else {
    garbage_bits_[address * kOnChipMemories + memory] = bits;
  }
}

std::vector<BlockMarks::Operand> BlockMarks::take_operands(const Event& event) {
  std::vector<Operand> taken;
  std::erase_if(operands, [&](const Operand& each) {
    if (each.event.site != event.site || each.event.core != event.core || each.event.loops != event.loops) return false;
    // A later execution may have the same loop variables, as in a `while`.
    if (std::ranges::count(taken, each.leaf, &Operand::leaf) > 0) return false;
    taken.push_back(each);
    return true;
  });
  return taken;
}

void BlockMarks::report_use(const Event& event, Mark mark, std::string_view what) {
  if (mark == 0) return;
  const Origin& origin = origins[mark];
  // All uses of one origin are one mistake.
  Event key = event;
  if (origin.site != nullptr) key.site = origin.site;
  block.findings.report(origin.code(), Severity::Warning, key, key,
                        [&] { return origin.finding(cat(origin.noun(), " decides ", what), event.place("used")); });
}

}  // namespace tilepipe
