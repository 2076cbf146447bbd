// What the irregular tile operations share.
#pragma once

#include <cstring>
#include <vector>

#include "ir/builder.h"
#include "machine/exec.h"
#include "ops/vector/operands.h"

namespace tilepipe::rearrange {

constexpr DTypeSet kFloat8{DType::FP8E4M3FN, DType::FP8E5M2, DType::FP8E8M0, DType::HF8};
// Operations that only move elements take any type of whole bytes.
constexpr DTypeSet kMovable = kArithmetic | kFloat8;

// Checks every tile argument that is not scratch.
void require_row_major(const Call& call);
void require_same_width(const Call& call, int first, int second);

// Accesses `extent` of a tile, whose valid shape must cover it.
Matrix access_covered(Exec& exec, int param, Shape2 extent);
// What lies from a tile's first element to the end of its shape.
Shape2 room_of(Exec& exec, int param);
// The same as one row in the order of storage, not yet accessed. Flat indices count along it.
Matrix flat_storage(Exec& exec, int param);
// Every element of `dst` is computed from all of `src`, as far as undefined data goes.
void taint(Exec& exec, const Matrix& dst, const Matrix& src);
// A row-major copy, so that an operation's output may overlap its inputs.
Matrix staged(const Matrix& source, AlignedBuffer& buffer);

template <class T>
T element(const std::byte* row, int64_t index) {
  T value;
  std::memcpy(&value, row + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace tilepipe::rearrange
