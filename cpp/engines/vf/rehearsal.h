// Runs one instruction of a vector function again, on other values and with no effect on the machine. That shows where
// its data goes, without a second description of what it does.
#pragma once

#include "engines/vf/body.h"

namespace tilepipe::vf {

class Rehearsal {
 public:
  static constexpr int kMaxValues = std::tuple_size_v<decltype(Instruction::slot)>;

  // Starts on a call that is already running in `body`.
  void start(const Body& body);
  // Saves the operands of an instruction, which may overwrite them with its results.
  void save(const Body& body, const Instruction& instruction);

  // The results of the saved instruction and then its operands, as in Instruction::slot.
  int results() const { return results_; }
  int count() const { return count_; }
  Kind kind(int index) const;
  DType dtype(int index) const;
  // Whether an operand says which lanes are used, and gives no data.
  bool steers(int index) const { return steers_[index]; }
  const Register& saved(int index) const { return saved_[index]; }
  const Site& site() const { return *instruction_.site; }

 protected:
  // The first operand that is the same value.
  int twin(int index) const { return twins_[index]; }
  // Where run() finds an operand, or leaves a result.
  Register& scratch(int index) { return operand<Register>(frame, &instruction_, index); }
  void run();

  // It has the scratch values after its other slots. Its `ub` is for the subclass to set.
  Body frame;

 private:
  // A core whose AR register can change.
  CoreState core_;
  Instruction instruction_;
  int results_ = 0, count_ = 0;
  std::array<bool, kMaxValues> steers_{};
  std::array<int, kMaxValues> twins_{};
  std::array<Register, kMaxValues> saved_;
  CoreState::Squeezed squeezed_;
  AlignedBuffer storage_;
  int32_t first_slot_ = 0;
};

// In every dtype these are zero, numbers of both signs and of different sizes, and last a NaN or -1.
constexpr std::array<uint8_t, 5> kFillings{0x00, 0x3C, 0xC1, 0x47, 0xFF};

inline Mask& mask_in(Register& storage) { return reinterpret_cast<Mask&>(storage); }
inline const Mask& mask_in(const Register& storage) { return reinterpret_cast<const Mask&>(storage); }

}  // namespace tilepipe::vf
