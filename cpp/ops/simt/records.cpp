#include "ops/simt/records.h"

#include <algorithm>

namespace tilepipe::simt {

std::vector<Param> operands_named(int count, Names names) {
  constexpr Names kLetters{"x", "y", "z", "w"};
  if (names[0].empty()) names = {count == 1 ? "value" : "lhs", "rhs", "addend"};
  std::vector<Param> params;
  for (int i = 0; i < count; ++i) {
    params.push_back(param::scalar(names[i]));
    if (std::ranges::count(kLetters, names[0]) == 0) params.back().alias = kLetters[i];
  }
  return params;
}

DType unify(Call& call, int count, DTypeSet allowed) {
  std::optional<DType> of_values;
  bool has_float_literal = false;
  for (int i = 0; i < count; ++i) {
    const DType dtype = call[i].dtype();
    if (call[i].is_literal()) has_float_literal = has_float_literal || is_float(dtype);
    if (call[i].is_value()) of_values = !of_values || of_values == dtype ? dtype : promote(*of_values, dtype);
  }
  DType dtype = of_values.value_or(allowed.has(DType::Int64)   ? DType::Int64
                                   : allowed.has(DType::Int32) ? DType::Int32
                                                               : DType::FP32);
  if (has_float_literal && !is_float(dtype)) dtype = DType::FP32;
  if (!allowed.has(dtype))
    call.fail(Code::DTypeMismatch, cat("needs ", allowed.text(), ", not ", dtype), "convert with pl.simt.cast");
  for (int i = 0; i < count; ++i) call.cast(i, dtype);
  return dtype;
}

}  // namespace tilepipe::simt
