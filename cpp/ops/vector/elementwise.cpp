// Tile operations that combine two operands element by element. The valid shape of `out` sets the extent.
#include "simd/elementwise.h"

#include "ir/builder.h"
#include "layout/transfer.h"
#include "machine/exec.h"
#include "ops/vector/mask.h"
#include "simd/dispatch.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kOut, kLhs, kRhs };

void verify_binary(Call& call) {
  call.require_layout(kOut, {Layout::ND, Layout::DN});
  for (const int source : {kLhs, kRhs}) {
    if (call[source].is_scalar()) {
      call.cast(source, call[kOut].dtype());
      continue;
    }
    call.require_same_dtype(kOut, source);
    call.require_layout(source, call.tile(kOut).layout);
  }
}

// An operand that overlaps `out` other than exactly is read first, so that the result is the same at any SIMD width.
simd::Source source_of(const Matrix& operand, const Matrix& out, AlignedBuffer& buffer) {
  const bool in_place = operand.at(0, 0) == out.at(0, 0) && operand.pitch() == out.pitch();
  if (in_place || !may_overlap(operand, out)) return {operand.at(0, 0), operand.pitch()};
  const Matrix stage = scratch_matrix(buffer, operand.dtype, operand.rows, operand.cols);
  copy(stage, operand);
  return {stage.data, stage.pitch()};
}

void run_binary(Exec& exec) {
  overwrite_mask(exec);
  const Shape2 extent = exec.tile(kOut).valid;
  const bool by_columns = exec[kOut].tile().layout == Layout::DN;
  auto access = [&](int param) {
    return by_columns ? exec.access(param, extent).transposed() : exec.access(param, extent);
  };
  const Matrix lhs = access(kLhs);
  const Matrix rhs = exec[kRhs].is_scalar() ? Matrix{} : access(kRhs);
  const Matrix out = access(kOut);
  if (out.empty()) return;

  thread_local std::array<AlignedBuffer, 2> buffers;
  const Slot scalar = exec.bits(kRhs);
  const simd::Source right = rhs.empty() ? simd::Source{reinterpret_cast<const std::byte*>(&scalar), 0, true}
                                         : source_of(rhs, out, buffers[1]);
  const auto kernel =
      simd::kernels<simd::ElementwiseKernels>().binary(static_cast<simd::Binary>(exec.op().def->variant), out.dtype);
  kernel(out.at(0, 0), out.pitch(), source_of(lhs, out, buffers[0]), right, out.rows, out.cols);
}

const Family family([](Registry& registry) {
  auto add = [&](std::string_view name, simd::Binary operation, std::string_view doc) {
    auto operand = [](std::string_view role) { return tile(role).in(Space::Vec).of(kArithmetic); };
    registry.add({.name = name,
                  .doc = doc,
                  .params = {operand("out").writes(), operand("lhs").reads(),
                             operand("rhs").reads().or_else({Accept::Integer, Accept::Float})},
                  .cores = CoreKind::Vector,
                  .pipe = Pipe::V,
                  .flow = Flow::Lanewise,
                  .cost = Cost::Vector,
                  .variant = static_cast<int>(operation),
                  .verify = verify_binary,
                  .run = run_binary});
  };
  add("add", simd::Binary::Add, "Adds a tile or a scalar to a tile.");
  add("sub", simd::Binary::Sub, "Subtracts a tile or a scalar from a tile.");
  add("mul", simd::Binary::Mul, "Multiplies a tile by a tile or a scalar.");
});

}  // namespace
}  // namespace tilepipe
