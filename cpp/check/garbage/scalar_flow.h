// Follows garbage through scalars.
#pragma once

#include "check/garbage/block_marks.h"

namespace tilepipe {

// Passes marks from the operands of an instruction that is about to run to its results. `slots` has a mark for each
// slot of the frame.
void follow_scalars(BlockMarks& marks, const Frame& frame, const Instruction& instruction, std::vector<Mark>& slots);
// The highest mark among the scalars of one argument.
Mark mark_of_param(const Site& site, size_t param, const std::vector<Mark>& slots);
// The marks with which the body of an operation starts.
std::vector<Mark> captured_marks(BlockMarks& marks, const Exec& call);

// For the scalar units. A core's instructions are watched only while one of its scalars is garbage.
class ScalarFlow : public Observer {
 public:
  explicit ScalarFlow(BlockMarks& marks) : Observer(Topic::Instructions), marks_(marks) {}
  void start() { slots_ = {}; }

  // The operation has read garbage into its scalar results.
  void mark_results(const Exec& exec, Mark mark);

  void instruction_begins(Frame& frame, const Instruction& instruction) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;

 private:
  BlockMarks& marks_;
  // By core. Empty while all are sound.
  std::array<std::vector<Mark>, kCoresPerBlock> slots_;
};

}  // namespace tilepipe
