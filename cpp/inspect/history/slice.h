// Reads a journal backwards, and keeps track of the bits that are *wanted*: those that flow into the answer.
#pragma once

#include "inspect/history/rerun.h"

namespace tilepipe::inspect {

// A bit for each bit of each memory of a journal.
class Wanted {
 public:
  explicit Wanted(const Journal& journal) : journal_(journal) {}

  // Of the `bits` bits from `bit` on, as a number.
  Slot get(int32_t memory, int64_t bit, int bits) const;
  void add(int32_t memory, int64_t bit, int bits, Slot chosen = ~Slot{0});
  void add(int32_t memory, const Span& bytes);
  void remove(int32_t memory, int64_t bit, int bits);
  void remove(int32_t memory, const Span& bytes);
  // The first of those bytes with a wanted bit.
  std::optional<int64_t> first_in(int32_t memory, const Span& bytes) const;
  bool any_in(int32_t memory, const Span& bytes) const;
  // It is empty, or too short, where nothing has been wanted.
  std::span<const uint8_t> plane(int32_t memory) const;

 private:
  uint8_t* grown(int32_t memory);

  const Journal& journal_;
  std::vector<std::vector<uint8_t>> planes_;
};

// A wanted element of an operation's cells, with its value after the operation.
struct Element {
  int32_t row, col;
  Slot wanted, bits;
};

// What one operation has to do with the answer.
struct Passage {
  struct Made {
    const Operation::Target* target;
    int64_t bit;
    Number value;
    Slot wanted;
    // Whether no link accounts for any of its wanted bits.
    bool is_unlinked = false;
  };
  struct Taken {
    const Link* link;
    int64_t bit;
    Slot wanted;
  };

  const Operation& operation;
  std::vector<Made> made;
  std::vector<Taken> taken;
};

class Slice {
 public:
  Slice(Journal& journal, const Structure& structure, const LaunchOptions& options);
  virtual ~Slice() = default;

  // Empties the journal.
  void rewind();
  // Whether any of those bytes of an argument has been wanted at any time.
  bool has_needed(int argument, const Span& bytes) const;

  Wanted wanted;
  // Whether data that has decided anything is wanted too.
  bool wants_decisions = false;
  // Whether only NaNs and infinities are followed through arithmetic. One that such a source does not account for is
  // unlinked.
  bool follows_non_finite = false;

 protected:
  // Each operation and each node is met first, with memory as it was afterwards. If it has a part in the answer it is
  // then passed, with memory as it was before.
  virtual void meet(const Operation& /*operation*/) {}
  virtual void meet(NodeId /*node*/) {}
  virtual void pass(const Passage& /*passage*/) {}
  virtual void pass(const Node& /*node*/) {}
  // A tile holds that wanted byte before and after an operation or a call that has written to it.
  virtual void pass_over(const Operation& /*operation*/, int64_t /*byte*/) {}
  virtual void steer(const Node& /*node*/) {}
  // The memory of values is about to be used afresh.
  virtual void leave_call() {}

  // Marks what has steered something that lies in `guard` and has those uses.
  template <class Uses>
  void mark_steering(const Uses& uses, NodeId guard) {
    for (const Use& use : uses) mark(use.node, use.steers);
    mark(guard, true);
  }
  void mark(NodeId node, bool only_steers);
  void want(int32_t memory, int64_t bit, int bits, Slot chosen = ~Slot{0});
  // Whether a node does arithmetic on scalars, and for one that does, what it gives or leaves in memory.
  bool computes(const Node& node) const;
  Number value_of(const Node& node) const;
  // Clang before 16 cannot compile std::ranges::subrange, nor any view, from GCC's library.
  struct UseRange {
    auto begin() const { return first; }
    auto end() const { return last; }
    std::deque<Use>::const_iterator first, last;
  };
  UseRange uses_of(const Node& node) const {
    const auto first = journal.uses.begin() + node.first_use;
    return {first, first + node.uses};
  }
  // Calls `visit(link, row, col)` with each source of the element that has those bits of that memory.
  template <class Visit>
  static void for_each_source(const Operation& operation, int32_t memory, int64_t bit, int bits, Visit visit);

  Journal& journal;
  const Structure& structure;
  // The call whose instructions are being read, if any.
  const Call* running_call = nullptr;

 private:
  void rewind_to(size_t entries);
  void undo(Operation& operation);
  void undo(NodeId id);
  void undo(Call& call);
  void find_wanted(const Cells& cells, std::vector<Element>& found) const;
  // Adds the sources to the passage. Leaves only the elements that they account for.
  void follow(const Link& link, std::vector<Element>& elements, Passage& passage) const;
  void find_passed_over(const Operation& operation);
  void follow_uses(const Operation& operation, Passage& passage);

  // In global memory.
  Wanted needed_;
  const LaunchOptions& options_;
  std::unique_ptr<CallRerun> rerun_;
  // In a call: for each of its tiles, a wanted byte that it leaves as it is.
  std::vector<int64_t> untouched_;
};

template <class Visit>
void Slice::for_each_source(const Operation& operation, int32_t memory, int64_t bit, int bits, Visit visit) {
  for (const Link& link : operation.links) {
    const Span hull = link.dst.hull();
    if (link.dst.matrix.memory != memory || bit / 8 >= hull.end() || (bit + bits - 1) / 8 < hull.offset) continue;
    const Matrix &to = link.dst.matrix, &from = link.src.matrix;
    for (int64_t row = 0; row < to.rows; ++row) {
      for (int64_t col = 0; col < to.cols; ++col) {
        const int64_t first = link.dst.bit_at(row, col);
        if (first >= bit + bits || first + link.dst.bits() <= bit) continue;
        for (int64_t r = link.same_row ? row : 0; r < (link.same_row ? row + 1 : from.rows); ++r) {
          for (int64_t c = link.same_col ? col : 0; c < (link.same_col ? col + 1 : from.cols); ++c) visit(link, r, c);
        }
      }
    }
  }
}

}  // namespace tilepipe::inspect
