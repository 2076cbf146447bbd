// Works out which lanes of a vector instruction's results are garbage, without knowing what the instruction does.
//
// An instruction that only moves bytes is run once more, on marks in place of data. Any other is run several times with
// different values in place of the garbage: a lane that changes depends on it.
#pragma once

#include "check/garbage/origins.h"
#include "engines/vf/rehearsal.h"

namespace tilepipe {

// The marks of a register, a mask or a scalar.
struct ValueMarks {
  // For a register, the mark of each byte. For a mask, a vf::Mask with the bits that are garbage.
  vf::Register detail;
  // The highest. If it is 0, `detail` means nothing.
  Mark mark = 0;

  const vf::Mask& bits() const { return reinterpret_cast<const vf::Mask&>(detail); }
  vf::Mask& bits() { return reinterpret_cast<vf::Mask&>(detail); }
};

class LaneMarks : public vf::Rehearsal {
 public:
  // Each of these reads the operands' entries of `marks`, and writes those of the results.
  //
  // Runs the instruction on marks, with `ub` as the marks of UB. A store writes all lanes that it may write.
  void replay(std::byte* ub);
  // Adds the lanes that depend on garbage in any operand, or only in one that steers.
  void probe(bool only_steering);
  void compare();
  // Clears the stale lanes of `result` that a sound register has masked out.
  void drop_masked(const vf::Register& result);

  std::array<ValueMarks, kMaxValues> marks;

 private:
  void fill_garbage(int index, uint8_t filling);
  void add_differences(int result, const vf::Register& first, Mark mark);
  void finish_register(int result);
};

}  // namespace tilepipe
