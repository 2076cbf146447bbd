// From UB and L0C to global memory.
#include "layout/transfer.h"
#include "ops/cube/phase.h"
#include "ops/move/fixpipe.h"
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

constexpr DTypeSet kStorable = kArithmetic | DTypeSet{DType::Bool, DType::FP8E8M0, DType::FP8E4M3FN, DType::FP8E5M2,
                                                      DType::HF8,  DType::FP4,     DType::FP4E2M1,   DType::FP4E1M2};

void verify_store(Call& call) {
  const bool from_ub = call.tile(kTile).space == Space::Vec;
  call.require_core(from_ub ? CoreKind::Vector : CoreKind::Cube, from_ub ? "from UB runs" : "from L0C runs");
  call.op.pipe = from_ub ? Pipe::MTE3 : Pipe::FIX;
  if (verify_window(call, kWindow).transposes())
    call.fail("invalid-argument", "cannot transpose: order must be ascending");
  verify_fixpipe(call, kFixpipe);
  const Layout layout = call[kTensor].type().layout;
  if (from_ub) {
    require_same_width(call, kTile, kTensor);
    require_whole_units(call, kTile);
    call.require_layout(kTile, layout);
  } else if (layout == Layout::DN) {
    call.fail("layout-mismatch", "from L0C needs an ND or NZ tensor, not DN");
  }
  if (call[kAtomic].as<Atomic>() == Atomic::Add) call.require_dtype(kTensor, kArithmetic);
}

void add_into(const Matrix& dst, const Matrix& addend) {
  thread_local AlignedBuffer buffer;
  const Matrix sums = scratch_matrix(buffer, dst.dtype, dst.rows, dst.cols);
  copy(sums, dst);
  const auto add = simd::kernels<simd::ElementwiseKernels>().lanewise(simd::Lanewise::Add, dst.dtype);
  add({sums.data, sums.pitch(), sums.rows, sums.cols, {{sums.data, sums.pitch()}, {addend.data, addend.pitch()}}});
  copy(dst, sums);
}

bool gate_store(Exec& exec, std::string* why_not) {
  return !is_phased(exec, kPhase) || phase_allows(exec, exec.matrix(kTile), why_not);
}

void run_store(Exec& exec) {
  take_phase(exec, kPhase, exec.matrix(kTile));
  const Matrix window = tensor_window(exec, kWindow);
  if (window.empty()) return;
  const Matrix src = exec.access(kTile, {window.rows, window.cols});
  const Fixpipe fixpipe(exec, kFixpipe, src.cols);
  auto produce = [&](const Matrix& dst) { exec.event.pipe == Pipe::FIX ? fixpipe.apply(dst, src) : copy(dst, src); };
  if (exec[kAtomic].as<Atomic>() == Atomic::None) {
    produce(exec.write(window));
    return;
  }
  thread_local AlignedBuffer buffer;
  const Matrix addend = scratch_matrix(buffer, window.dtype, window.rows, window.cols);
  produce(addend);
  add_into(exec.atomic(window), addend);
}

const Family family([](Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, std::string_view offsets, OffsetUnit unit) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = {tensor("dst_tensor").writes().of(kStorable),
                             tile("src_tile").reads().in({Space::Vec, Space::Acc}).of(kStorable), integers(offsets),
                             relu_param(), scale_param(), integers("order").keyword().optional(),
                             choice("atomic", kAtomicType).keyword().defaults_to(Atomic::None), read_phase_param()},
                  .pipe = Pipe::MTE3,
                  .flow = Flow::Copy,
                  .cost = Cost::Transfer,
                  .variant = static_cast<int>(unit),
                  .verify = verify_store,
                  .verify_late = [](const Op& op,
                                    const Provenance& provenance) { verify_window_bounds(op, provenance, kWindow); },
                  .gate = gate_store,
                  .run = run_store});
  };
  add("store", "Copies a tile into a tensor, at offsets in elements.", "offsets", OffsetUnit::Elements);
  add("store_tile", "Copies a tile into a tensor, at offsets in tiles.", "tile_offsets", OffsetUnit::Tiles);
});

}  // namespace
}  // namespace tilepipe
