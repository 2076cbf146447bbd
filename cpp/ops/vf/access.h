// The instructions that touch UB. Public operations expand to them.
#pragma once

#include "ops/vf/records.h"

namespace tilepipe::vf {

// A tile parameter, which inside a vector function is a pointer.
Param place(std::string_view name = "tile");
Param copy_mode();
enum class CopyMode : uint8_t { Normal, BlockLoad, BlockCopy };

// Whether a load puts neighbouring elements in neighbouring lanes, or one element in all.
bool loads_densely(const Op& load);
// How many bytes of each lane a store of data writes, and how wide it takes the lanes to be.
struct StoredLanes {
  int kept, width;
};
StoredLanes stored_lanes(const Op& store);

// For `verify`.
inline void returns_last_dtype(Call& call) { call.returns(register_type(call.op.args.back().as<DType>())); }

// `def` lists only the instruction's own parameters.
void add_access(Registry& registry, Role role, OpDef def);
// `offset` is None, a number of the tile's elements, [row, column] or an address register.
Operand emit_access(const Call& call, std::string_view name, const Operand& pointer, const Operand& offset,
                    std::vector<Operand> own);
// Post-update: moves the pointer itself.
void emit_step(const Call& call, const Operand& pointer, const Operand& count, int64_t unit_bytes);

// Bytes that cannot be read are undefined.
void read_bytes(Frame& frame, Touch touch, int64_t address, void* to, int64_t bytes, int alignment);
void write_bytes(Frame& frame, Touch touch, int64_t address, const void* from, int64_t bytes, int alignment);

}  // namespace tilepipe::vf
