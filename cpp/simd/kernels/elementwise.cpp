#include "simd/kernels/meaning.h"

namespace tilepipe::simd {
namespace {

template <class Lanes, Lanewise operation, int... source>
void map_rows(const Rows& problem) {
  using Stored = typename Lanes::Stored;
  constexpr int64_t kStep = sizeof(Stored);
  const Rows rows = problem;
  const int64_t bytes = rows.cols * static_cast<int64_t>(sizeof(typename Lanes::Element));
  const int64_t rest = bytes % kStep;
  Stored repeated[sizeof...(source)];
  for (int64_t row = 0; row < rows.rows; ++row) {
    RowReader<Lanes> in[] = {{rows.sources[source], row, repeated[source]}...};
    std::byte* out = rows.dst + row * rows.dst_pitch;
    for (const std::byte* end = out + (bytes - rest); out != end; out += kStep) {
      store(out, compute<operation, Lanes>(in[source].whole()...));
    }
    if (rest == 0) continue;
    store_part(out, compute<operation, Lanes>(in[source].part(rest)...), rest);
  }
}

template <Lanewise operation>
struct MapRows {
  template <class Lanes>
  static void of(const Rows& problem) {
    if constexpr (sources_of(operation) == 1) map_rows<Lanes, operation, 0>(problem);
    if constexpr (sources_of(operation) == 2) map_rows<Lanes, operation, 0, 1>(problem);
    if constexpr (sources_of(operation) == 3) map_rows<Lanes, operation, 0, 1, 2>(problem);
  }
};

bool has_zero(const Rows& rows, DType dtype) {
  return with_bits_type(dtype, [&]<class T>(T) {
    using V = Vector<std::make_unsigned_t<T>>;
    const Source source = rows.sources[0];
    const int64_t bytes = (source.broadcast ? 1 : rows.cols) * static_cast<int64_t>(sizeof(T));
    V zeros{};
    bool found = false;
    for (int64_t row = 0; row < rows.rows; ++row) {
      const std::byte* first = source.data + row * source.pitch;
      int64_t offset = 0;
      for (; offset + kVectorBytes <= bytes; offset += kVectorBytes) zeros |= V(load<V>(first + offset) == 0);
      for (; offset < bytes; offset += sizeof(T)) found = found || load<T>(first + offset) == 0;
    }
    return found || !all_true(as<I32>(zeros) == 0);
  });
}

}  // namespace

template <>
const ElementwiseKernels& table_for<ElementwiseKernels, kTarget>() {
  static constexpr ElementwiseKernels kTable{.lanewise = find_kernel<RowKernel, MapRows>, .has_zero = has_zero};
  return kTable;
}

}  // namespace tilepipe::simd
