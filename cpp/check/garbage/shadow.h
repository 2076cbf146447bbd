// Which bytes of a memory hold garbage.
//
// Each 32-byte unit is wholly sound, wholly fresh or mixed. Only mixed units have a mark for each byte, so an operand
// without garbage costs one look at a byte per unit.
#pragma once

#include <array>
#include <functional>

#include "check/garbage/origins.h"
#include "layout/span.h"
#include "support/aligned_buffer.h"

namespace tilepipe {

class Shadow {
 public:
  void reset(int64_t size, bool is_fresh = true) {
    size_ = (size + kUnitBytes - 1) / kUnitBytes * kUnitBytes;
    initial_ = is_fresh ? kFreshUnit : kDefinedUnit;
    units_.clear();
  }

  Shadow clone();

  bool is_defined(const Span& span);
  void define(const Span& span);
  // The marks of the memory, with those under `span` ready to be read and changed.
  std::byte* open(const Span& span);
  // Gives `mark` to those of the bytes that are sound.
  void spoil(const Span& span, Mark mark);
  // A byte for each unit of the memory, which is 0 if the unit is sound. Valid until reset().
  const uint8_t* units();

  // The state of the units, and a return to it. A unit that was mixed then stays as it is now.
  std::vector<uint8_t> snapshot() const { return units_; }
  void restore(const std::vector<uint8_t>& before);

  // Calls `visit` with each range of fresh bytes within `range`, in rising order.
  void for_each_fresh(const Span& range, const std::function<void(const Span&)>& visit);
  // By mark, whether some byte of a mixed unit has it.
  std::array<bool, 256> marks_in_use();

 private:
  enum Unit : uint8_t { kDefinedUnit, kFreshUnit, kMixedUnit };

  void reach(int64_t end);
  bool units_are_defined(int64_t begin, int64_t end) const;
  bool is_defined(int64_t begin, int64_t end);
  void define(int64_t begin, int64_t end);
  void define_within_unit(int64_t begin, int64_t end);
  Mark* mix(int64_t unit);

  int64_t size_ = 0;
  Unit initial_ = kFreshUnit;
  std::vector<uint8_t> units_;
  AlignedBuffer marks_;
};

}  // namespace tilepipe
