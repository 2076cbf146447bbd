// How the regular tile operations declare, check and reach their operands.
#pragma once

#include "ir/builder.h"
#include "machine/exec.h"
#include "ops/vector/lanewise.h"

namespace tilepipe {

constexpr DTypeSet kBytes{DType::Int8, DType::UInt8};
constexpr DTypeSet kLongs{DType::Int64, DType::UInt64};
constexpr DTypeSet kHalfAndFloat{DType::FP16, DType::FP32};

// A tile in UB.
Param ub_tile(std::string_view name, DTypeSet dtypes = DTypeSet::all());
// The `tmp` that the language asks for.
Param workspace();
// For `decode`, of an operation whose variant is a Lanewise, and whose arguments start with its result and its sources.
Handler decode_elementwise(const Op& op);
constexpr KindSet kNumber{Kind::Integer, Kind::Float};

// Registers an operation of the vector pipe.
void add_tile_operation(Registry& registry, OpDef def);

// An operation that works along one dimension either takes `dim`, or has it in its name and so in its variant.
constexpr int kPerRow = 0, kPerColumn = 1;
constexpr int variant_of(Lanewise operation) { return static_cast<int>(operation) * 2; }
inline Lanewise operation_of(const Op& op) { return static_cast<Lanewise>(op.def->variant / 2); }
struct DimNames {
  // Empty if there is none.
  std::string_view with_dim;
  std::string_view per_row, per_column;
};
void add_along_each_dim(Registry& registry, DimNames names, OpDef def);
int dim_of(const Op& op);
// This one also checks the argument.
int dim_of(const Call& call);

// The first two arguments are the result and the source. The record's variant says which reduction it is.
void verify_reduction(Call& call);
// Tile operations on V set the vector mask as they need it, whatever the kernel had set. Each must call this.
void overwrite_mask(Exec& exec);

// Makes a scalar an element of the tile `model`.
void convert_scalar(Call& call, int index, int model);
// A row-major tile with the dtype of the tile `model`, or a scalar, which is converted to it.
void require_like(Call& call, int index, int model);
// The same for each argument that is read or written, and each scalar, with the first as the model.
void require_all_alike(Call& call);

// Reads that extent of a tile, whatever its own valid shape, as the device does. A scalar is repeated.
Matrix read_operand(Exec& exec, int param, Shape2 extent, uint64_t& scalar_storage);
Matrix read_tile(Exec& exec, int param, Shape2 extent);

}  // namespace tilepipe
