#include "ops/simt/crowds.h"

#include "numerics/convert.h"
#include "ops/simt/records.h"
#include "simd/dispatch.h"

namespace tilepipe::simt {
namespace {

using namespace lanewise;

// The result of an integer operation on two lines, if that is a line too.
template <Lanewise operation>
std::optional<Column> combine_lines(const ThreadBlock& team, DType dtype, Column a, Column b) {
  auto number = [](Slot bits) { return static_cast<int64_t>(bits); };
  // A uniform UINT64 may not be the number that it looks like.
  if (dtype == DType::UInt64 && (number(a.first) < 0 || number(b.first) < 0)) return std::nullopt;
  int64_t first = 0, step = 0;
  if constexpr (operation == Add) {
    if (__builtin_add_overflow(number(a.first), number(b.first), &first) ||
        __builtin_add_overflow(number(a.step), number(b.step), &step))
      return std::nullopt;
  } else if constexpr (operation == Sub) {
    if (__builtin_sub_overflow(number(a.first), number(b.first), &first) ||
        __builtin_sub_overflow(number(a.step), number(b.step), &step))
      return std::nullopt;
  } else if constexpr (operation == Mul) {
    if (b.step != 0) std::swap(a, b);
    if (b.step != 0 || __builtin_mul_overflow(number(a.first), number(b.first), &first) ||
        __builtin_mul_overflow(number(a.step), number(b.first), &step))
      return std::nullopt;
  } else if constexpr (operation == Shl) {
    if (b.step != 0 || b.first >= 63) return std::nullopt;
    return combine_lines<Mul>(team, dtype, a, {nullptr, Slot{1} << b.first});
  } else if constexpr (kComparisons.has(operation)) {
    // Two lines cross at most once, so if they lie the same way in the first and the last thread, they do in all.
    auto order_in = [&](int thread) { return number(a[thread]) <=> number(b[thread]); };
    const Crowd& crowd = team.crowd();
    const std::strong_ordering order = order_in(crowd.first);
    if (order != order_in(crowd[crowd.count - 1])) return std::nullopt;
    return Column{nullptr, holds(operation, std::is_lt(order), std::is_eq(order), std::is_gt(order)) & 1};
  } else {
    return std::nullopt;
  }
  return team.line_of(dtype, first, step);
}

template <Lanewise operation>
bool operate(ThreadBlock& team, const Instruction& instruction) {
  const DType dtype = operand_dtype(instruction);
  const Column &a = team.columns[instruction.slot[1]], &b = team.columns[instruction.slot[2]];
  if (a.is_line() && b.is_line() && is_integer(dtype)) {
    if (const std::optional<Column> line = combine_lines<operation>(team, dtype, a, b)) {
      team.set_line(instruction.slot[0], line->first, line->step);
      return true;
    }
  }
  return run_kernel(team, instruction, simd::kernels<simd::ColumnKernels>().operation(operation, dtype), 2);
}

}  // namespace

CrowdHandler operate_in_crowd(Lanewise operation, DType dtype) {
  if (simd::kernels<simd::ColumnKernels>().operation(operation, dtype) == nullptr) return run_once_if_uniform;
  return with_constant(operation, []<Lanewise op>() -> CrowdHandler { return operate<op>; });
}

bool run_kernel(ThreadBlock& team, const Instruction& instruction, simd::ColumnKernel kernel, int arity) {
  if (run_once_if_uniform(team, instruction)) return true;
  const simd::Lanes a = team.lanes_of(instruction.slot[1], 0);
  const simd::Lanes b = arity > 1 ? team.lanes_of(instruction.slot[2], 1) : a;
  return team.set(instruction.slot[0], [&](Slot* results) { return kernel(results, a, b, team.crowd().count); });
}

bool convert_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  const DType from = operand_dtype(instruction), to = result_dtype(instruction);
  if (const Column& source = team.columns[instruction.slot[1]];
      source.is_line() && source.step != 0 && is_integer(to)) {
    if (team.line_of(to, static_cast<int64_t>(source.first), static_cast<int64_t>(source.step)))
      return copy_in_crowd(team, instruction);
  }
  if (const simd::ColumnKernel kernel = simd::kernels<simd::ColumnKernels>().conversion(from, to))
    return run_kernel(team, instruction, kernel, 1);
  return map_crowd(team, instruction, 1, [&](const Operands& in) { return convert_scalar_bits(in[0], from, to); });
}

bool copy_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  team.copy(instruction.slot[0], instruction.slot[1]);
  return true;
}

}  // namespace tilepipe::simt
