// From UB and L0C to global memory.
#include "layout/transfer.h"
#include "machine/exec.h"
#include "machine/handlers.h"
#include "ops/convolution/convolution.h"
#include "ops/cube/phase.h"
#include "ops/move/fixpipe.h"
#include "ops/move/plain.h"
#include "ops/move/rules.h"
#include "ops/move/tensor_window.h"
#include "ops/move/transfer_rules.h"
#include "simd/dispatch.h"
#include "simd/elementwise.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kTensor, kTile, kOffsets, kRelu, kScale, kOrder, kAtomic, kPhase };
constexpr WindowParams kWindow{kTensor, kTile, kOffsets, kOrder};
constexpr FixpipeParams kFixpipe{kTensor, kTile, kRelu, kScale, kPhase};

enum class Atomic : uint8_t { None, Add };
const EnumDef kAtomicType{"AtomicType", {"AtomicNone", "AtomicAdd"}};

// They change no result.
const EnumDef kCacheHint{"TStoreL2Hint",
                         {"NormalFirstVictim", "NormalLastVictim", "NormalPersistent", "NotAllocClean"}};

constexpr DTypeSet kStorable = kArithmetic | DTypeSet{DType::Bool, DType::FP8E8M0, DType::FP8E4M3FN, DType::FP8E5M2,
                                                      DType::HF8,  DType::FP4,     DType::FP4E2M1,   DType::FP4E1M2};

constexpr DTypeSet kBuilt = kStorable - DTypeSet{DType::Bool, DType::FP4};

void verify_store(Call& call) {
  note_cache_hint(call);
  const bool from_ub = call.tile(kTile).space == Space::Vec;
  call.require_core(from_ub ? CoreKind::Vector : CoreKind::Cube, from_ub ? "from UB runs" : "from L0C runs");
  call.op.pipe = from_ub ? Pipe::MTE3 : Pipe::FIX;
  if (verify_window(call, kWindow).transposes())
    call.fail(Code::InvalidArgument, "cannot transpose, so `order` must name the lower dimension first");
  verify_fixpipe(call, kFixpipe);
  const Layout layout = call[kTensor].type().layout;
  if (from_ub) {
    require_same_width(call, kTile, kTensor);
    require_whole_units(call, kTile);
    call.require_layout(kTile, layout);
  } else if (layout == Layout::DN) {
    call.fail(Code::LayoutMismatch, "from L0C needs an ND or NZ tensor, not DN");
  }
  if (call[kAtomic].as<Atomic>() == Atomic::None) return;
  call.require_dtype(kTensor, kArithmetic);
  call.op.traits = is_float(call[kTensor].dtype()) ? Traits{Trait::Atomic} : Traits{Trait::Atomic, Trait::Commutes};
}

std::optional<Operand> delegate_store(Call& call) {
  if (!call[kTensor].type().holds_images) return std::nullopt;
  if (static_cast<OffsetUnit>(call.op.def->variant) == OffsetUnit::Tiles)
    call.fail(Code::Unsupported, "to an NCHW or NCDHW tensor is not supported", "use pl.store");
  convolution::verify_image_store(call);
  return call.builder.call("ir.store", {call[kTensor], call[kTile], call[kOffsets]});
}

// How a store combines with what the tensor holds.
struct Update {
  Lanewise operation;
  DType dtype;
};

// Nothing for a store that overwrites.
std::optional<Update> update_of(Exec& exec) {
  using enum DType;
  const DType stored = exec[kTensor].dtype();
  if (exec[kAtomic].as<Atomic>() == Atomic::Add) return Update{Lanewise::Add, stored};
  constexpr std::array kTypes{FP32, FP16, Int16, Int32, Int8, BF16};
  constexpr std::array kOperations{Lanewise::Add, Lanewise::Max, Lanewise::Min};
  const uint64_t type = exec.control.bits >> Control::kAtomicType & 7;
  const uint64_t operation = exec.control.bits >> Control::kAtomicOperation & 3;
  if (type == 0) return std::nullopt;
  if (type > kTypes.size() || operation >= kOperations.size()) {
    exec.fault(Code::InvalidArgument, cat("the control register asks for atomic type ", type, " and operation ",
                                          operation, ", but there are only types 1 to 6 and operations 0 to 2"));
  }
  const DType dtype = kTypes[type - 1];
  const bool differs_only_in_sign = is_integer(dtype) && is_integer(stored) && bits_of(dtype) == bits_of(stored);
  if (dtype != stored && !differs_only_in_sign) {
    exec.fault(Code::DTypeMismatch,
               cat("the control register makes stores atomic in ", dtype, ", but ", exec.name(kTensor), " is ", stored),
               "end atomic stores with pl.reset_ctrl_spr(6, 8)");
  }
  return Update{kOperations[operation], dtype};
}

void combine(const Matrix& dst, const Matrix& values, Update update) {
  thread_local AlignedBuffer buffer;
  const bool is_direct = dst.has_plain_rows();
  const Matrix rows = is_direct ? dst : scratch_matrix(buffer, dst.dtype, dst.rows, dst.cols);
  if (!is_direct) copy(rows, dst);
  const auto kernel = simd::kernels<simd::ElementwiseKernels>().lanewise(update.operation, update.dtype);
  kernel({rows.at(0, 0),
          rows.pitch(),
          rows.rows,
          rows.cols,
          {{rows.at(0, 0), rows.pitch()}, {values.at(0, 0), values.pitch()}}});
  if (!is_direct) copy(dst, rows);
}

bool gate_store(Exec& exec, std::string* why_not) {
  return !is_phased(exec, kPhase) || phase_allows(exec, exec.matrix(kTile), why_not);
}

void copy_out(Exec& exec, const Matrix& window, const Matrix& src) {
  const bool is_plain = bits_of(src.dtype) >= 8 && window.has_plain_rows() && src.has_plain_rows();
  const Matrix dst =
      exec.touch({.event = exec.event, .matrix = window, .mode = Mode::Write, .copied = is_plain ? &src : nullptr});
  if (!is_plain) return copy(dst, src);
  copy_rows_out(exec.tensor(kTensor), dst.dtype, dst.at(0, 0), dst.pitch(), src.at(0, 0), src.pitch(),
                bytes_of(dst.dtype, dst.cols), dst.rows);
}

Handler decode_store(const Op& op) {
  const bool has_options = !op.args[kRelu].is_none() || !op.args[kScale].is_none() || !op.args[kPhase].is_none() ||
                           op.args[kAtomic].as<Atomic>() != Atomic::None;
  return has_options ? handlers::run_operation : decode_transfer(op, kWindow);
}

void run_store(Exec& exec) {
  take_phase(exec, kPhase, exec.matrix(kTile));
  const Matrix window =
      exec[kTensor].type().holds_images ? convolution::image_window(exec) : tensor_window(exec, kWindow);
  if (window.empty()) return;
  const Matrix tile = exec.matrix(kTile).resized(window.rows, window.cols);
  check_start(exec, kTile, tile);
  const std::optional<Update> update = update_of(exec);
  const Matrix src = exec.read_part(kTile, tile);
  const Fixpipe fixpipe(exec, kFixpipe, src.cols);
  if (!update)
    return exec.event.pipe == Pipe::FIX ? fixpipe.apply(exec.write(window), src) : copy_out(exec, window, src);
  thread_local AlignedBuffer buffer;
  Matrix values = src;
  if (exec.event.pipe == Pipe::FIX || !src.has_plain_rows()) {
    values = scratch_matrix(buffer, window.dtype, window.rows, window.cols);
    exec.event.pipe == Pipe::FIX ? fixpipe.apply(values, src) : copy(values, src);
  }
  combine(exec.atomic(window), values, *update);
}

const Family family([](Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, std::string_view offsets, OffsetUnit unit) {
    // The manual of `store_tile` takes any argument by keyword.
    const DialectSet by_position = unit == OffsetUnit::Elements ? kEveryDialect : kAugust;
    auto stored = [&](const Param& param) {
      return param.of(kStorable).on_device(kBuilt).in_august(kBuilt).by_position(by_position);
    };
    registry.add({.name = name,
                  .doc = doc,
                  .params = {stored(tensor("dst_tensor").writes()),
                             stored(tile("src_tile").reads().in({Space::Vec, Space::Acc})), integers(offsets),
                             relu_param(), scale_param(), integers("order").keyword().optional(),
                             choice("atomic", kAtomicType).keyword().defaults_to(Atomic::None), read_phase_param(),
                             choice("l2_cache_mode", kCacheHint).keyword().optional().only_in(kToday)},
                  .pipe = Pipe::MTE3,
                  .flow = Flow::Copy,
                  .cost = Cost::Transfer,
                  .traits = Trait::StoresTile,
                  .variant = static_cast<int>(unit),
                  .delegate = delegate_store,
                  .verify = verify_store,
                  .verify_late = [](const Op& op,
                                    const Provenance& provenance) { verify_window_bounds(op, provenance, kWindow); },
                  .decode = decode_store,
                  .gate = gate_store,
                  .run = run_store,
                  .rules = store_rules()});
  };
  add("store", "Copies a tile into a tensor, at offsets in elements.", "offsets", OffsetUnit::Elements);
  add("store_tile", "Copies a tile into a tensor, at offsets in tiles.", "tile_offsets", OffsetUnit::Tiles);

  // A convolution's store differs only in its window, which no rule for the plain ones may judge.
  OpDef of_images = registry.get("store");
  of_images.name = "ir.store";
  of_images.cores = CoreKind::Cube;
  of_images.pipe = Pipe::FIX;
  of_images.delegate = nullptr;
  of_images.verify = [](Call& call) { verify_fixpipe(call, kFixpipe); };
  of_images.verify_late = nullptr;
  of_images.rules = {};
  registry.add(std::move(of_images));
});

}  // namespace
}  // namespace tilepipe
