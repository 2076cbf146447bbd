// Which bytes of an on-chip memory hold undefined data.
//
// Each 32-byte unit is wholly defined, wholly fresh or mixed. Only mixed units have a mark for each byte, so an
// operand without undefined data costs one look at a byte per unit.
#pragma once

#include <cstdint>
#include <vector>

#include "layout/span.h"
#include "support/aligned_buffer.h"

namespace tilepipe {

// 0 for a defined byte. Otherwise the low bits say where the data came from.
using Mark = uint8_t;
// The byte is as the block found it: never written, and not a copy of another undefined byte.
constexpr Mark kFresh = 1;
// Arithmetic has been done on the data.
constexpr Mark kComputed = 0x80;

class Shadow {
 public:
  // Makes every byte fresh.
  void reset(int64_t size) {
    size_ = size;
    units_.clear();
  }
  bool is_defined(const Span& span);
  void define(const Span& span);
  // The marks of the memory, with those under `span` ready to be read and changed.
  std::byte* open(const Span& span);

 private:
  enum Unit : uint8_t { kDefinedUnit, kFreshUnit, kMixedUnit };

  void reach(int64_t end);
  bool units_are_defined(int64_t begin, int64_t end) const;
  bool is_defined(int64_t begin, int64_t end);
  void define(int64_t begin, int64_t end);
  void define_within_unit(int64_t begin, int64_t end);
  Mark* mix(int64_t unit);

  int64_t size_ = 0;
  std::vector<uint8_t> units_;
  AlignedBuffer marks_;
};

// Whether `count` bytes are all 0.
bool all_zero(const void* bytes, int64_t count);

}  // namespace tilepipe
