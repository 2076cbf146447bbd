// The short path of loads and stores that copy whole rows between an ND tensor and UB.
#pragma once

#include "ops/move/tensor_window.h"

namespace tilepipe {

// For `decode`, if the operation has no option that changes what it does.
Handler decode_transfer(const Op& op, const WindowParams& params);

// Copies rows into a tensor, past the CPU's caches where that is faster. Pitches are in bytes.
void copy_rows_out(const TensorValue& tensor, DType dtype, std::byte* to, int64_t to_pitch, const std::byte* from,
                   int64_t from_pitch, int64_t length, int64_t rows);

}  // namespace tilepipe
