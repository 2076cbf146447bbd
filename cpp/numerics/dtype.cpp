#include "numerics/dtype.h"

namespace tilepipe {

std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, kDTypeCount> kNames{
      "BOOL", "INT4",    "INT8",    "INT16", "INT32",     "INT64",   "UINT4",   "UINT8", "UINT16", "UINT32", "UINT64",
      "FP4",  "FP4E2M1", "FP4E1M2", "HF4",   "FP8E4M3FN", "FP8E5M2", "FP8E8M0", "HF8",   "FP16",   "BF16",   "FP32"};
  return kNames.at(static_cast<int>(dtype));
}

DType promote(DType left, DType right) {
  if (left == DType::Bool) left = DType::Int64;
  if (right == DType::Bool) right = DType::Int64;
  if (is_float(left) != is_float(right)) return DType::FP32;
  return bits_of(right) > bits_of(left) ? right : left;
}

}  // namespace tilepipe
