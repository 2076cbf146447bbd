// Portability rules for the operations of vector functions. Each record names those that hold for it.
#pragma once

#include "ir/portability.h"

namespace tilepipe::vf {

// For the call of a vector function.
extern const Rule kLoopBounds;
extern const Rule kLiveStreams;

extern const Rule kNegativeCount;
extern const Rule kOneDType;
extern const Rule kTypedScalar;
extern const Rule kConversionOptions;
extern const Rule kUnsignedIndices;
extern const Rule kBlockStoreOffset;
extern const Rule kStoreForms;
extern const Rule kLoadForms;
extern const Rule kConstantStrides;
extern const Rule kWideResult;
extern const Rule kIntegerCounts;
extern const Rule kStreamFirst;
extern const Rule kAddressIndices;
extern const Rule kAddressStrides;

// The device counts a loop in 16 bits.
constexpr bool is_loop_bound(int64_t bound) { return bound >= 0 && bound <= 65535; }
std::string loop_bound_text(int64_t bound);
std::string negative_count_text(int64_t count);

}  // namespace tilepipe::vf
