// Makes the explanation of one element, as a journal is read.
#pragma once

#include <set>

#include "inspect/explanation.h"
#include "inspect/history/slice.h"

namespace tilepipe::inspect {

// An element of an argument, by its first byte there.
struct Question {
  int argument = 0;
  int64_t byte = 0;
  // If nothing writes it: an element nearby that something does.
  std::optional<int64_t> neighbour;
  // And the branches and loops around the stores to that argument that have never run.
  std::set<const Site*> idle_guards;
};

class Account : public Slice {
 public:
  Account(Journal& journal, const Structure& structure, const LaunchOptions& options, const Question& question);

  // After rewind().
  Explanation finish();

 private:
  struct Loop {
    Value variable;
    int64_t value;
    // From 0, or -1 if it is not known.
    int64_t iteration;
  };
  // An operand of a step. A scalar has its value in its name, and no box.
  struct Source {
    std::string name;
    Space space = Space::DDR;
    Box box;
  };
  // A step while it grows.
  struct Fold {
    Explanation::Step step;
    // The operation that the step shows. One call may have expanded into several.
    const Op* op = nullptr;
    bool is_direct = false;
    Box made;
    std::vector<Source> operands;
    std::set<const Op*> ops_with_scalars;
    std::set<std::string_view> kinds_of_notes;
  };
  // The earliest operation so far that takes wanted elements from a tile.
  struct Reader {
    size_t fold;
    Buffer tile;
    std::vector<Loop> loops;
  };
  // Where and when something has run.
  struct Execution {
    const Event& event;
    NodeId guard;
    int thread = -1;
  };

  void meet(const Operation& operation) override;
  void meet(NodeId id) override;
  void pass(const Passage& passage) override;
  void pass(const Node& node) override;
  void pass_over(const Operation& operation, int64_t byte) override;
  void steer(const Node& node) override;
  void leave_call() override;

  // For a write to global memory. `extent` gives the text of all that it writes.
  template <class Uses, class Extent>
  void meet_write(const Execution& write, int32_t memory, std::span<const Span> spans, DType dtype, const Uses& uses,
                  Extent extent);
  // Whether something later in the same iteration, on the same core or thread, has a part in the element.
  bool is_beside_steps(const Execution& execution) const;
  std::vector<Loop> loops_of(const Execution& execution) const;
  std::string context_of(const Execution& execution) const;
  // Counts the execution. Gives whether it is now the one that the step shows.
  std::pair<size_t, bool> fold(const Execution& execution, bool is_direct);
  template <class Uses>
  void add_scalars(Fold& fold, const Op& op, const Uses& uses, bool is_shown);
  void add_operand(Fold& fold, const Buffer& buffer, int64_t bit);
  void note(Fold& fold, std::string_view kind, std::string text);
  void note_reader(size_t fold, const Buffer& tile, const Execution& execution);
  void note_if_left(Fold& fold, const Buffer& tile, int64_t bit, const Execution& execution);
  void pass_directly(const Operation& operation, const Passage::Made& made);
  Buffer buffer_of(const Node& node);
  void add_steering(const LocationRef& location, const std::string& text);
  void find_inputs(Explanation& explanation) const;

  const Question question_;
  const Buffer asked_;
  std::vector<Fold> folds_;
  // By an operation's place in the source and the kind of its core.
  std::map<std::string, size_t> by_place_;
  std::map<const Op*, size_t> by_op_;
  std::map<std::pair<int32_t, int32_t>, Reader> readers_;
  // The bytes and the scalars on the element's own way, which leads through no reduction.
  std::set<std::pair<int32_t, int64_t>> direct_bytes_;
  std::set<NodeId> direct_nodes_;
  NodeId current_node_ = kNoNode;
  // Block, core and thread of what has had a part so far.
  std::set<std::array<int, 3>> runners_;

  std::vector<Explanation::Remark> remarks_;
  std::vector<std::pair<std::string, Explanation::Remark>> passed_over_;
  std::map<std::pair<std::string, int>, Explanation::Remark> steering_;
  std::set<std::pair<const Op*, int>> steering_ops_;
  std::set<const Op*> bystanders_;
  // Of the element itself.
  int writes_ = 0;
  Explanation::Remark loser_;
  bool has_met_neighbour_ = false;
};

}  // namespace tilepipe::inspect
