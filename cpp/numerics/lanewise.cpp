#include "numerics/lanewise.h"

#include <algorithm>

#include "numerics/convert.h"

namespace tilepipe {

using namespace lanewise;

uint64_t compute_lane(Lanewise operation, DType dtype, uint64_t a, uint64_t b, uint64_t c, bool saturates) {
  __extension__ using Wide = __int128;
  __extension__ using WideBits = unsigned __int128;
  auto real = [&](uint64_t bits) { return static_cast<float>(to_double(bits, dtype)); };
  auto wide = [&](uint64_t bits) { return is_signed(dtype) ? WideBits(static_cast<int64_t>(bits)) : WideBits{bits}; };
  return with_constant(operation, [&]<Lanewise op>() -> uint64_t {
    if (is_float(dtype)) return from_double(on_floats<op, uint32_t>(real(a), real(b)), dtype);
    if (!saturates || !kSaturating.has(op))
      return extend(is_signed(dtype) ? on_integers<op, int64_t, 64>(a, b, c) : on_integers<op, uint64_t, 64>(a, b, c),
                    dtype);
    // 128 bits hold each result exactly. Only an unsigned product uses the top one without being negative.
    const WideBits exact = on_integers<op, Wide, 128>(wide(a), wide(b), wide(c));
    const WideBits highest = (WideBits{1} << (bits_of(dtype) - (is_signed(dtype) ? 1 : 0))) - 1;
    if (is_signed(dtype)) return std::clamp(Wide(exact), Wide(~highest), Wide(highest));
    return Wide(exact) < 0 && (op == Sub || op == Neg) ? 0 : std::min(exact, highest);
  });
}

}  // namespace tilepipe
