// Aligned loads with each distribution.
#include <algorithm>

#include "ops/vf/access.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;

const EnumDef kLoadDist{"LoadDist",
                        {"NORM", "BRC",   "BRC_B8",  "BRC_B16", "BRC_B32",   "US",         "US_B8",     "US_B16",
                         "DS",   "DS_B8", "DS_B16",  "UNPK",    "UNPK_B8",   "UNPK_B16",   "UNPK_B32",  "UNPK4",
                         "BLK",  "E2B",   "E2B_B16", "E2B_B32", "DINTLV_B8", "DINTLV_B16", "DINTLV_B32"}};

enum class Spread : uint8_t { Normal, Broadcast, Up, Down, Unpack, Unpack4, Block, ToBlocks, DeInterleave };
using enum Spread;

struct Distribution {
  Spread spread;
  // Of an element, in bytes. Zero takes that of the register.
  int width;
};

constexpr std::array<Distribution, 23> kDistributions{{
    {Normal, 0},
    {Broadcast, 0},
    {Broadcast, 1},
    {Broadcast, 2},
    {Broadcast, 4},
    {Up, 0},
    {Up, 1},
    {Up, 2},
    {Down, 0},
    {Down, 1},
    {Down, 2},
    {Unpack, 0},
    {Unpack, 1},
    {Unpack, 2},
    {Unpack, 4},
    {Unpack4, 1},
    {Block, kBlockBytes},
    {ToBlocks, 0},
    {ToBlocks, 2},
    {ToBlocks, 4},
    {DeInterleave, 1},
    {DeInterleave, 2},
    {DeInterleave, 4},
}};

// Of ir.vf_load.
enum : uint8_t { kSpread = kOwn, kWidth, kResultType, kIsMask };

template <Spread spread>
const Instruction* load_spread(Frame& frame, const Instruction* instruction) {
  const auto width = static_cast<int>(op_of(instruction).args[kWidth].integer());
  int bytes = kRegisterBytes / 2;
  if constexpr (spread == Down) bytes = 2 * kRegisterBytes;
  if constexpr (spread == Unpack4) bytes = kRegisterBytes / 4;
  if constexpr (spread == Block) bytes = kBlockBytes;
  if constexpr (spread == ToBlocks) bytes = kBlocks * width;
  std::array<uint8_t, size_t{2} * kRegisterBytes> from;
  const Touch touch{instruction, 1, false};
  read_bytes(frame, touch, address_of(frame, touch), from.data(), bytes, std::min(bytes, kBlockBytes));
  uint8_t* to = operand<Register>(frame, instruction, 0).bytes;
  for (int i = 0; i < kRegisterBytes; ++i) {
    const int within = i & (width - 1);
    if constexpr (spread == Up) to[i] = from[(i / 2 & -width) + within];
    if constexpr (spread == Down) to[i] = from[2 * i - within];
    if constexpr (spread == Unpack4) to[i] = i % 4 == 0 ? from[i / 4] : 0;
    if constexpr (spread == Block) to[i] = from[i % kBlockBytes];
    if constexpr (spread == ToBlocks) to[i] = from[i / kBlockBytes * width + within];
  }
  return after_load(frame, instruction);
}

template <bool doubles>
const Instruction* load_mask(Frame& frame, const Instruction* instruction) {
  constexpr int kBytes = doubles ? kBlockBytes / 2 : kBlockBytes;
  const Touch touch{instruction, 1, false};
  uint64_t words[4]{};
  read_bytes(frame, touch, address_of(frame, touch), words, kBytes, kBytes);
  for (int i = 3; doubles && i >= 0; --i) words[i] = spread_bits(words[i / 2] >> i % 2 * 32) * 3;
  set_mask(operand<Mask>(frame, instruction, 0), words);
  return after_load(frame, instruction);
}

Handler decode_load(const Op& op) {
  const auto spread = op.args[kSpread].as<Spread>();
  const auto width = static_cast<int>(op.args[kWidth].integer());
  const MoveKernels& kernels = move_kernels();
  if (op.results[0]->type.kind == Kind::Mask) {
    if (spread == Down) return kernels.load_halved_mask;
    return spread == Up ? load_mask<true> : load_mask<false>;
  }
  switch (spread) {
    case Normal: return kernels.load;
    case Broadcast: return kernels.load_broadcast(width);
    case Up: return load_spread<Up>;
    case Down: return load_spread<Down>;
    case Unpack: return kernels.load_unpacked(width);
    case Unpack4: return load_spread<Unpack4>;
    case Block: return load_spread<Block>;
    case ToBlocks: return load_spread<ToBlocks>;
    default: return kernels.load_de_interleaved(width);
  }
}

SweepForm sweep_load(const Op& op) {
  const auto width = static_cast<int>(op.args[kWidth].integer());
  if (op.results[0]->type.kind == Kind::Mask) return {};
  const SweepKernels& kernels = sweep_kernels();
  switch (op.args[kSpread].as<Spread>()) {
    case Normal: return {.kernel = kernels.copy, .bytes = kRegisterBytes, .copies = true};
    case Broadcast: return {.kernel = kernels.broadcast(width), .bytes = width};
    case Unpack: return {.kernel = kernels.unpack(width), .bytes = kRegisterBytes / 2};
    case DeInterleave: return {.bytes = 2 * kRegisterBytes};
    default: return {};
  }
}

void verify_load(Call& call) {
  const Type type{call[kIsMask].integer() != 0 ? Kind::Mask : Kind::Register, call[kResultType].as<DType>()};
  call.returns(type);
  const auto spread = call[kSpread].as<Spread>();
  if (spread == DeInterleave) call.returns(type);
}

const Instruction* load_blocks(Frame& frame, const Instruction* instruction) {
  const Touch touch{instruction, 1, false};
  const auto& active = operand<Mask>(frame, instruction, 1 + kAccessOperands);
  const Slot stride = operand<Slot>(frame, instruction, 2 + kAccessOperands);
  Register result{};
  for (int block = 0; block < kBlocks; ++block) {
    if (static_cast<uint32_t>(active.bits[block / 2] >> block % 2 * 32) == 0) continue;
    read_bytes(frame, touch, advanced(address_of(frame, touch), stride, int64_t{block} * kBlockBytes),
               result.bytes + ptrdiff_t{block} * kBlockBytes, kBlockBytes, kBlockBytes);
  }
  operand<Register>(frame, instruction, 0) = result;
  return after_load(frame, instruction);
}

Operand expand_load(Call& call) {
  enum : uint8_t { kTile, kOffset, kDist, kDType, kPostUpdate, kBlockStride, kRepeatStride, kMode, kIsRegister };
  const DType dtype = dtype_or(call[kDType], call[kTile].dtype());
  const bool updates = call[kPostUpdate].known_integer() != 0;
  const bool is_mask = call[kIsRegister].known_integer() == 0;
  const auto [spread, width] = kDistributions.at(call[kDist].integer());
  if (call[kMode].as<CopyMode>() != CopyMode::Normal) {
    if (!call[kOffset].is(Kind::Mask))
      call.fail(Code::TypeMismatch, "needs a mask in place of the offset to load blocks");
    if (is_mask || spread != Normal)
      call.fail(Code::InvalidArgument, "loads blocks only to a data register, and with no `dist`");
    const Operand result =
        emit_access(call, "ir.vf_load_blocks", call[kTile], {}, {call[kOffset], call[kBlockStride], dtype});
    if (updates) emit_step(call, call[kTile], call[kRepeatStride], kBlockBytes);
    return result;
  }
  if (is_mask && spread != Normal && spread != Up && spread != Down) {
    call.fail(Code::InvalidArgument, "can load a mask only with LoadDist.NORM, US or DS",
              "a name that has held a mask stays a mask register; use another name for data");
  }
  const Operand result =
      emit_access(call, "ir.vf_load", call[kTile], updates ? Operand() : call[kOffset],
                  {static_cast<int>(spread), width != 0 ? width : width_of(dtype), dtype, is_mask ? 1 : 0});
  if (updates) emit_step(call, call[kTile], call[kOffset], width_of(call[kTile]));
  return result;
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  add_access(registry, Role::Read,
             {.name = "ir.vf_load",
              .params = {integer("spread"), integer("width"), dtype("dtype"), integer("is_mask")},
              .verify = verify_load,
              .decode = decode_load,
              .decode_sweep = sweep_load});
  add_access(registry, Role::Read,
             {.name = "ir.vf_load_blocks",
              .params = {mask(), integer("stride"), dtype("dtype")},
              .traits = Trait::StridesBlocks,
              .verify = returns_last_dtype,
              .decode = always<load_blocks>});
  add_operation(registry,
                {.name = "vf.load_align",
                 .doc = "Loads a register, a pair of them or a mask from an aligned place in a tile.",
                 .params = {place(), integer("offset").or_else({Kind::List, Kind::Offset, Kind::Mask}).optional(),
                            choice("dist", kLoadDist).defaults_to(0), dtype("dtype").optional(),
                            flag("post_update").defaults_to(false), integer("block_stride").defaults_to(1).by_keyword(),
                            integer("repeat_stride").optional().by_keyword(), copy_mode(),
                            flag("is_reg").keyword().defaults_to(true).supplied(Implicit::TargetIsRegister)},
                 .expand = expand_load,
                 .rules = {&kLoadForms, &kConstantStrides}});
});

}  // namespace

bool loads_densely(const Op& load) {
  if (load.def->decode != decode_load)
    return !std::ranges::any_of(load.args, [](const Operand& arg) { return arg.is(Kind::Register); });
  const auto spread = load.args[kSpread].as<Spread>();
  return spread != Unpack && spread != Unpack4 && spread != Up;
}

}  // namespace tilepipe::vf
