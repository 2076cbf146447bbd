// The one list of finding codes. They are part of the public interface, and docs/findings.md explains each.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tilepipe {

// clang-format off
#define TILEPIPE_CODES(X) \
  X(Race, "race") X(Deadlock, "deadlock") X(SyncProtocol, "sync-protocol") X(UndefinedData, "undefined-data") \
  X(TileOverlap, "tile-overlap") X(OutOfBounds, "out-of-bounds") X(Misaligned, "misaligned") \
  X(PitchMismatch, "pitch-mismatch") X(VectorMask, "vector-mask") X(NotPortable, "not-portable") \
  X(BlockDim, "block-dim") X(SingleBuffer, "single-buffer") X(RedundantSync, "redundant-sync") \
  X(FewBuffers, "few-buffers") X(ShortRows, "short-rows") X(IdleCores, "idle-cores") X(UnevenCores, "uneven-cores") \
  X(BankConflict, "bank-conflict") X(NonFinite, "non-finite") \
  X(DivisionByZero, "division-by-zero") X(Assertion, "assertion") X(Trap, "trap") X(Stopped, "stopped") \
  X(Limit, "limit") X(Unsupported, "unsupported") X(Syntax, "syntax") X(NoSource, "no-source") \
  X(UndefinedName, "undefined-name") X(InvalidArgument, "invalid-argument") X(InvalidOperation, "invalid-operation") \
  X(TypeMismatch, "type-mismatch") X(DTypeMismatch, "dtype-mismatch") X(ShapeMismatch, "shape-mismatch") \
  X(LayoutMismatch, "layout-mismatch") X(MemorySpace, "memory-space") X(WrongCore, "wrong-core")
// clang-format on

#define TILEPIPE_MEMBER(member, name) member,
#define TILEPIPE_NAME(member, name) std::string_view(name),
enum class Code : uint8_t { TILEPIPE_CODES(TILEPIPE_MEMBER) };
constexpr std::array kCodeNames{TILEPIPE_CODES(TILEPIPE_NAME)};
#undef TILEPIPE_MEMBER
#undef TILEPIPE_NAME

constexpr std::string_view name_of(Code code) { return kCodeNames[static_cast<int>(code)]; }

}  // namespace tilepipe
