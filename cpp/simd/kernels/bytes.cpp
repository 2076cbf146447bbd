#include "simd/bytes.h"

#include "simd/kernels/lanes.h"

namespace tilepipe::simd {
namespace {

using Bytes = Vector<uint8_t>;

inline Bytes larger(Bytes a, Bytes b) { return a < b ? b : a; }

// `others` may be `bytes` itself.
template <class Change>
inline void change_each(uint8_t* bytes, const uint8_t* others, int64_t count, Change change) {
  int64_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes)
    store(bytes + i, change(load<Bytes>(bytes + i), load<Bytes>(others + i)));
  if (const int64_t rest = count - i; rest > 0) {
    store_part(bytes + i, change(load_part<Bytes>(bytes + i, rest), load_part<Bytes>(others + i, rest)), rest);
  }
}

void raise(uint8_t* bytes, const uint8_t* others, int64_t count) {
  change_each(bytes, others, count, [](Bytes a, Bytes b) { return larger(a, b); });
}

uint8_t highest(const uint8_t* bytes, int64_t count) {
  const int64_t whole = count - count % kVectorBytes;
  Bytes best = load_part<Bytes>(bytes + whole, count - whole);
  for (int64_t i = 0; i < whole; i += kVectorBytes) best = larger(best, load<Bytes>(bytes + i));
  uint8_t lanes[kVectorBytes];
  store(lanes, best);
  uint8_t result = 0;
  for (const uint8_t lane : lanes) result = lane > result ? lane : result;
  return result;
}

void flag_nonzero(uint8_t* bytes, uint8_t bits, int64_t count) {
  change_each(bytes, bytes, count, [bits](Bytes a, Bytes /*same*/) { return a != 0 ? a | bits : a; });
}

void replace(uint8_t* bytes, uint8_t from, uint8_t to, int64_t count) {
  change_each(bytes, bytes, count, [from, to](Bytes a, Bytes /*same*/) { return a == from ? splat<Bytes>(to) : a; });
}

}  // namespace

template <>
const ByteKernels& table_for<ByteKernels, kTarget>() {
  static constexpr ByteKernels kTable{raise, highest, flag_nonzero, replace};
  return kTable;
}

}  // namespace tilepipe::simd
