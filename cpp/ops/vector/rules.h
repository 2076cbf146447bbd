// Portability rules for the tile operations of the vector pipe. Each record names those that hold for it.
#pragma once

#include "ir/portability.h"

namespace tilepipe {

extern const Rule kNoColumnOperand;
extern const Rule kNoColumnSource;
extern const Rule kOneTileType;
extern const Rule kScalarSpelling;
extern const Rule kBroadcastExtents;
extern const Rule kRoundingOfBytes;
extern const Rule kUnsignedRowExtremes;
extern const Rule kScaleColumn;
extern const Rule kPaddedRows;

// A result that is written over a source which the device has yet to read.
extern const Rule kWideningInPlace;
extern const Rule kTransposeOverSource;
extern const Rule kResultOverVector;
extern const Rule kResultOverMask;
extern const Rule kScratchOverSource;

}  // namespace tilepipe
