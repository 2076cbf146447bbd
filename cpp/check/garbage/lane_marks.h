// Works out which lanes of a vector instruction's results are garbage, without knowing what the instruction does.
//
// An instruction that only moves bytes is run once more, on marks in place of data. Any other is run several times with
// different values in place of the garbage: a lane that changes depends on it.
#pragma once

#include "check/garbage/origins.h"
#include "engines/vf/body.h"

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

class LaneMarks {
 public:
  static constexpr int kMaxValues = std::tuple_size_v<decltype(Instruction::slot)>;

  // Starts on a call that is already running in `body`.
  void start(const vf::Body& body);
  // Saves the operands of an instruction, which may overwrite them with its results.
  void save(const vf::Body& body, const Instruction& instruction);

  // The results of the saved instruction and then its operands, as in Instruction::slot.
  int results() const { return results_; }
  int count() const { return count_; }
  Kind kind(int index) const;
  // Whether an operand says which lanes are used, and gives no data.
  bool steers(int index) const { return steers_[index]; }
  const vf::Register& saved(int index) const { return saved_[index]; }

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
  vf::Register& scratch(int index);
  void run();
  void fill_garbage(int index, uint8_t filling);
  void add_differences(int result, const vf::Register& first, Mark mark);
  void finish_register(int result);

  // A frame with the values of the saved instruction after its other slots, and a core whose AR register can change.
  vf::Body frame_;
  CoreState core_;
  Instruction instruction_;
  int results_ = 0, count_ = 0;
  std::array<bool, kMaxValues> steers_{};
  // For each operand, the first that is the same value.
  std::array<int, kMaxValues> twins_{};
  std::array<vf::Register, kMaxValues> saved_;
  CoreState::Squeezed squeezed_;
  AlignedBuffer storage_;
  int32_t first_slot_ = 0;
};

}  // namespace tilepipe
