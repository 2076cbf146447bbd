// Aligned stores with each distribution.
#include <algorithm>

#include "machine/exec.h"
#include "ops/vf/access.h"
#include "ops/vf/rules.h"

namespace tilepipe::vf {
namespace {

using namespace param;

const EnumDef kStoreDist{"StoreDist",
                         {"NORM", "NORM_B8", "NORM_B16", "NORM_B32", "FIRST_ELEMENT", "PACK", "PACK_B16", "PACK_B32",
                          "PACK_B64", "PACK4", "PACK4_B32", "INTLV", "INTLV_B8", "INTLV_B16", "INTLV_B32",
                          "FIRST_ELEMENT_B8", "FIRST_ELEMENT_B16", "FIRST_ELEMENT_B32"}};

enum class Spread : uint8_t { Normal, First, Pack, Pack4, Interleave };
using enum Spread;

struct Distribution {
  Spread spread;
  // Of a lane, in bytes. Zero takes that of the register.
  int width;
};

constexpr std::array<Distribution, 18> kDistributions{{
    {Normal, 0},
    {Normal, 1},
    {Normal, 2},
    {Normal, 4},
    {First, 0},
    {Pack, 0},
    {Pack, 2},
    {Pack, 4},
    {Pack, 8},
    {Pack4, 4},
    {Pack4, 4},
    {Interleave, 0},
    {Interleave, 1},
    {Interleave, 2},
    {Interleave, 4},
    {First, 1},
    {First, 2},
    {First, 4},
}};

// Every store has its source first, then a mask or a second source, and the width of a lane last.
constexpr int kSource = kAccessOperands;
int lane_width(const Op& op) { return static_cast<int>(op.args.back().integer()); }

// Stores the active lanes from `first` to `end`, of which `kept` bytes each lie packed at `from`. Lane `first` belongs
// at `address`.
void store_runs(Frame& frame, const Instruction* instruction, int64_t address, const uint8_t* from, int first, int end,
                int kept) {
  const int width = lane_width(op_of(instruction));
  const auto& active = operand<Mask>(frame, instruction, kSource + 1);
  const uint64_t starts = lane_starts(width);
  // The first lane from `lane` on that is active, or that is not.
  auto find = [&](int lane, bool wanted) {
    for (int bit = lane * width; bit < end * width; bit = (bit | 63) + 1) {
      const uint64_t found = ((wanted ? active.bits[bit / 64] : ~active.bits[bit / 64]) & starts) >> bit % 64;
      if (found != 0) return std::min(end, (bit + __builtin_ctzll(found)) / width);
    }
    return end;
  };
  const Touch touch{instruction, 0, true};
  if (find(first, true) < end) check_alignment(frame, touch, address, kBlockBytes);
  for (int lane = find(first, true); lane < end;) {
    const int stop = find(lane, false);
    const int64_t offset = int64_t{lane - first} * kept;
    write_bytes(frame, touch, static_cast<int64_t>(static_cast<uint64_t>(address) + offset), from + offset,
                int64_t{stop - lane} * kept, 1);
    lane = find(stop, true);
  }
}

SweepKernel packer(int ratio, int width) {
  return ratio == 4 ? sweep_kernels().pack_bytes : sweep_kernels().pack(width);
}

// Keeps the low 1 / `ratio` of each lane.
template <int ratio>
const Instruction* store_packed(Frame& frame, const Instruction* instruction) {
  const int width = lane_width(op_of(instruction));
  const int kept = width / ratio;
  Register packed{};
  const std::array<Strided, 2> operands{{{packed.bytes}, {operand<Register>(frame, instruction, kSource).bytes}}};
  packer(ratio, width)(operands.data(), 1, frame, op_of(instruction));
  store_runs(frame, instruction, address_of(frame, {instruction, 0}), packed.bytes, 0, kRegisterBytes / width, kept);
  return instruction + 1;
}

const Instruction* store_first(Frame& frame, const Instruction* instruction) {
  const Touch touch{instruction, 0, true};
  const int width = lane_width(op_of(instruction));
  write_bytes(frame, touch, address_of(frame, touch), &operand<Register>(frame, instruction, kSource), width, width);
  return instruction + 1;
}

const Instruction* store_interleaved(Frame& frame, const Instruction* instruction) {
  const Touch touch{instruction, 0, true};
  const int width = lane_width(op_of(instruction));
  std::array<uint8_t, size_t{2} * kRegisterBytes> both;
  auto interleave = [&]<class T>(T) {
    const uint8_t* even = operand<Register>(frame, instruction, kSource).bytes;
    const uint8_t* odd = operand<Register>(frame, instruction, kSource + 1).bytes;
    for (size_t i = 0; i < kRegisterBytes; i += sizeof(T)) {
      std::memcpy(&both[2 * i], even + i, sizeof(T));
      std::memcpy(&both[2 * i + sizeof(T)], odd + i, sizeof(T));
    }
  };
  with_width(width, interleave);
  write_bytes(frame, touch, address_of(frame, touch), both.data(), both.size(), kBlockBytes);
  return instruction + 1;
}

template <bool halves>
const Instruction* store_mask(Frame& frame, const Instruction* instruction) {
  constexpr int kBytes = halves ? kBlockBytes / 2 : kBlockBytes;
  const Touch touch{instruction, 0, true};
  const auto& source = operand<Mask>(frame, instruction, kSource);
  write_bytes(frame, touch, address_of(frame, touch), halves ? source.lanes16 : source.bits, kBytes, kBytes);
  return instruction + 1;
}

Handler decode_store(const Op& op) {
  const auto spread = op.args[kOwn + 2].as<Spread>();
  if (op.args[kOwn].is(Kind::Mask)) return spread == Pack ? store_mask<true> : store_mask<false>;
  switch (spread) {
    case Normal: return move_kernels().store(lane_width(op));
    case First: return store_first;
    case Pack: return store_packed<2>;
    default: return store_packed<4>;
  }
}

SweepForm sweep_store(const Op& op) {
  const int width = lane_width(op);
  if (op.args[kOwn].is(Kind::Mask)) return {};
  switch (op.args[kOwn + 2].as<Spread>()) {
    case Normal:
      return {
          .kernel = sweep_kernels().copy, .sources = 1, .mask_width = width, .bytes = kRegisterBytes, .copies = true};
    case Pack: return {.kernel = packer(2, width), .sources = 1, .mask_width = width, .bytes = kRegisterBytes / 2};
    case Pack4: return {.kernel = packer(4, width), .sources = 1, .mask_width = width, .bytes = kRegisterBytes / 4};
    default: return {};
  }
}

// The positional arguments after the source, taken in order.
class Rest {
 public:
  explicit Rest(const Operand& list) : items_(list.items()) {}
  Operand take(Kind kind) { return next_ < items_.size() && items_[next_].is(kind) ? items_[next_++] : Operand(); }
  Operand take_or(const Operand& keyword) {
    return keyword.is_none() && next_ < items_.size() ? items_[next_++] : keyword;
  }
  void require_end(const Call& call) const {
    if (next_ < items_.size()) call.fail(Code::InvalidArgument, cat("has no use for ", items_[next_].describe()));
  }

 private:
  const std::vector<Operand>& items_;
  size_t next_ = 0;
};

Operand expand_store(Call& call) {
  enum : uint8_t { kTile, kValue, kRest, kOffset, kDist, kMode, kBlockStride, kRepeatStride, kPostUpdate };
  auto [spread, width] = kDistributions.at(call[kDist].integer());
  if (width == 0) width = width_of(call[kValue]);
  const bool updates = call[kPostUpdate].known_integer() != 0;
  const bool is_mask = call[kValue].is(Kind::Mask);
  const bool takes_blocks = call[kMode].as<CopyMode>() != CopyMode::Normal;
  if (is_mask && (takes_blocks || (spread != Normal && spread != Pack)))
    call.fail(Code::InvalidArgument, "can store a mask only with StoreDist.NORM or PACK");
  if (!is_mask && spread == Pack && width == 1) call.fail(Code::DTypeMismatch, "cannot pack lanes of one byte");

  Rest rest(call[kRest]);
  const Operand second = rest.take(Kind::Register);
  if (second.is_none() == (spread == Interleave))
    call.fail(Code::InvalidArgument, "needs two source registers with StoreDist.INTLV, and one without");
  const Operand active = rest.take(Kind::Mask);
  if (active.is_none() && !is_mask && spread != Interleave && spread != First)
    call.fail(Code::InvalidArgument, "needs a mask after its source register");

  if (takes_blocks) {
    if (spread != Normal) call.fail(Code::InvalidArgument, "takes no `dist` when it stores blocks");
    const Operand stride = rest.take_or(call[kBlockStride]);
    const Operand repeat = rest.take_or(call[kRepeatStride]);
    rest.require_end(call);
    if (!stride.is_none() && !stride.is_integer()) call.fail(Code::TypeMismatch, "needs an integer as `block_stride`");
    emit_access(call, "ir.vf_store_blocks", call[kTile], call[kOffset], {call[kValue], active, stride, width});
    if (updates) emit_step(call, call[kTile], repeat, kBlockBytes);
    return {};
  }
  const Operand offset = rest.take_or(call[kOffset]);
  rest.require_end(call);
  auto unmasked = [&](const Operand& source) {
    if (active.is_none()) return source;
    const Operand result = call.builder.call("ir.vf_ignore_mask", {source, active});
    // It is still the same register, which is known by its name.
    result.value()->name = source.value()->name;
    return result;
  };
  if (spread == Interleave) {
    emit_access(call, "ir.vf_store_pair", call[kTile], updates ? Operand() : offset,
                {unmasked(call[kValue]), unmasked(second), width});
  } else {
    emit_access(call, "ir.vf_store", call[kTile], updates ? Operand() : offset,
                {call[kValue], active, static_cast<int>(spread), width});
  }
  if (updates) emit_step(call, call[kTile], offset, width_of(call[kTile]));
  return {};
}

const Family family(Scope::VectorFunction, [](Registry& registry) {
  add_access(registry, Role::Write,
             {.name = "ir.vf_store",
              .params = {reg_or_mask("src"), mask().optional(), integer("spread"), integer("width")},
              .decode = decode_store,
              .decode_sweep = sweep_store});
  add_access(registry, Role::Write,
             {.name = "ir.vf_store_pair",
              .params = {reg("src"), reg("second"), integer("width")},
              .decode = always<store_interleaved>});
  add_access(registry, Role::Write,
             {.name = "ir.vf_store_blocks",
              .params = {reg("src"), mask(), integer("stride").defaults_to(1), integer("width")},
              .traits = Trait::StridesBlocks,
              .decode = [](const Op& op) { return move_kernels().store_blocks(lane_width(op)); }});
  add_operation(
      registry,
      {.name = "vf.store_align",
       .doc = "Stores a register's active lanes, two registers interleaved, or a mask, at an aligned place in a "
              "tile. `args` are the second register, the mask, and the offset or the two strides.",
       .params = {place(), reg_or_mask("src"), anything("args").variadic(),
                  integer("offset").or_else({Kind::List, Kind::Offset}).keyword().optional().only_in(kToday),
                  choice("dist", kStoreDist).keyword().defaults_to(0), copy_mode().keyword(),
                  integer("block_stride").keyword().optional(), integer("repeat_stride").keyword().optional(),
                  flag("post_update").keyword().defaults_to(false)},
       .expand = expand_store,
       .rules = {&kBlockStoreOffset, &kStoreForms, &kConstantStrides}});
});

}  // namespace

StoredLanes stored_lanes(const Op& store) {
  const int own = width_of(store.args[kOwn]);
  if (store.def->decode != decode_store) return {own, own};
  const auto spread = store.args[kOwn + 2].as<Spread>();
  const int width = lane_width(store);
  if (spread == First) return {width, kRegisterBytes};
  return {width / (spread == Pack ? 2 : (spread == Pack4 ? 4 : 1)), width};
}

const Instruction* store_lanes(Frame& frame, const Instruction* instruction) {
  const int width = lane_width(op_of(instruction));
  store_runs(frame, instruction, address_of(frame, {instruction, 0}),
             operand<Register>(frame, instruction, kSource).bytes, 0, kRegisterBytes / width, width);
  return instruction + 1;
}

const Instruction* store_block_lanes(Frame& frame, const Instruction* instruction) {
  const int width = lane_width(op_of(instruction));
  const int lanes = kBlockBytes / width;
  const Slot stride = operand<Slot>(frame, instruction, kSource + 2);
  const uint8_t* from = operand<Register>(frame, instruction, kSource).bytes;
  for (int block = 0; block < kBlocks; ++block) {
    store_runs(frame, instruction, advanced(address_of(frame, {instruction, 0}), stride, int64_t{block} * kBlockBytes),
               from + ptrdiff_t{block} * kBlockBytes, block * lanes, (block + 1) * lanes, width);
  }
  return instruction + 1;
}

}  // namespace tilepipe::vf
