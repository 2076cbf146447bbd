// Checks the arguments of pl.TileType and fills in its defaults.
#include <algorithm>

#include "ir/builder.h"
#include "ir/geometry.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kShape, kDType, kSpace, kValid, kLayout, kFractal, kPad, kCompact };

const EnumDef kTilePad{"TilePad", {"null", "zero", "max", "min"}};

// No memory holds more, and products of extents stay far from overflow.
constexpr int64_t kMaxExtent = 1 << 20;

Layout default_layout(Space space) {
  switch (space) {
    case Space::Mat:
    case Space::Left:
    case Space::Acc: return Layout::NZ;
    case Space::Right: return Layout::ZN;
    case Space::ScaleLeft: return Layout::ZZ;
    case Space::ScaleRight: return Layout::NN;
    default: return Layout::ND;
  }
}

EnumSet<Layout> allowed_layouts(const TileType& type) {
  using enum Layout;
  if (type.space == Space::Vec) return {ND, DN, NZ, ZN, ZZ, NN};
  if (type.space == Space::Left) return {NZ, ZZ};
  if (type.space != Space::Mat) return default_layout(type.space);
  if (type.dtype == DType::FP8E8M0) return {NZ, ZN, ZZ, NN};
  // ND is for the rows that feed the bias and fixpipe buffers.
  return bits_of(type.dtype) == 64 || type.shape.rows == 1 ? EnumSet<Layout>{NZ, ZN, ND} : EnumSet<Layout>{NZ, ZN};
}

[[noreturn]] void refuse_valid_shape(const Call& call, const std::vector<int64_t>& valid,
                                     const std::vector<int64_t>& shape) {
  call.fail(Code::OutOfBounds,
            cat("has the valid shape ", list_text(valid), ", which does not lie within its shape ", list_text(shape)));
}

void read_shapes(const Call& call, TileType& type) {
  const std::vector<int64_t> shape = call.constants(kShape);
  if (shape.size() != 2) call.fail(Code::ShapeMismatch, cat("needs a shape of two extents, not ", list_text(shape)));
  if (shape[0] < 1 || shape[1] < 1 || shape[0] > kMaxExtent || shape[1] > kMaxExtent) {
    call.fail(Code::ShapeMismatch, cat("needs extents from 1 to ", kMaxExtent, ", not ", list_text(shape)));
  }
  type.valid = type.shape = {shape[0], shape[1]};
  if (call[kValid].is_none()) return;
  call.require_length(kValid, 2);
  const std::vector<int64_t> valid = call.constants(kValid);
  if (valid[0] < kDynamic || valid[1] < kDynamic || valid[0] > shape[0] || valid[1] > shape[1])
    refuse_valid_shape(call, valid, shape);
  type.fixes_valid = valid[0] != kDynamic || valid[1] != kDynamic;
  type.valid = {valid[0] == kDynamic ? shape[0] : valid[0], valid[1] == kDynamic ? shape[1] : valid[1]};
}

int read_fractal(const Call& call, const TileType& type) {
  const bool holds_scales = type.dtype == DType::FP8E8M0 && (type.layout == Layout::ZZ || type.layout == Layout::NN);
  const int64_t usual = holds_scales ? 32 : 512;
  const int64_t given = call[kFractal].known_integer().value_or(usual);
  if (given != 32 && given != 512 && given != 1024)
    call.fail(Code::InvalidArgument, cat("needs `fractal` to be 32, 512 or 1024, not ", given));
  if (type.space == Space::Acc) return 1024;
  if (!type.is_fractal() || given == usual) return static_cast<int>(usual);
  call.fail(Code::Unsupported,
            cat("with fractal=", given, " is not supported for this dtype, memory and layout, which have fractals of ",
                usual, " bytes"));
}

void require_convolution_shape(const Call& call, const TileType& type, const std::vector<int64_t>& shape) {
  const int64_t unit = unit_elements(type.dtype);
  const size_t rank = shape.size();
  auto require = [&](bool holds, std::string_view form) {
    if (holds && shape.back() == unit && std::ranges::min(shape) >= 1 && std::ranges::max(shape) <= kMaxExtent) return;
    call.fail(Code::ShapeMismatch, cat("with layout ", type.layout, " needs the shape ", form, ", where C0 is ", unit,
                                       ", not ", list_text(shape)));
  };
  const bool is_merged = rank == 4 && shape[2] == kFractalRows;
  switch (type.layout) {
    case Layout::NC1HWC0: return require(rank == 5, "[N, C1, H, W, C0]");
    case Layout::NDC1HWC0: return require(rank == 6, "[N, D, C1, H, W, C0]");
    case Layout::FractalZ3D: return require(is_merged, "[C1 * Kd * Kh * Kw, N1, 16, C0]");
    default:
      return require(is_merged || (rank == 5 && shape[3] % kFractalRows == 0),
                     "[C1 * Kh * Kw, N1, 16, C0] or [C1, Kh, Kw, 16 * N1, C0]");
  }
}

TileType convolution_type(const Call& call, TileType type) {
  using enum DType;
  if (type.space != Space::Mat)
    call.fail(Code::MemorySpace, cat("with layout ", type.layout, " must be in MemorySpace.Mat, not ", type.space));
  call.require_dtype(kDType, kFloats | DTypeSet{Int8, UInt8, Int16, UInt16, Int32, UInt32, FP8E4M3FN, FP8E5M2});
  if (!call[kFractal].is_none() || !call[kPad].is_none() || call[kCompact].known_integer().value_or(1) != 1)
    call.fail(Code::InvalidArgument,
              cat("with layout ", type.layout, " takes no `fractal`, no `pad`, and only compact=1"));
  const std::vector<int64_t> shape = call.constants(kShape);
  require_convolution_shape(call, type, shape);
  if (!call[kValid].is_none()) call.require_length(kValid, shape.size());
  const std::vector<int64_t> valid =
      call[kValid].is_none() ? std::vector(shape.size(), kDynamic) : call.constants(kValid);
  type.extents.rank = type.valid_extents.rank = static_cast<int32_t>(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (valid[axis] < kDynamic || valid[axis] > shape[axis]) refuse_valid_shape(call, valid, shape);
    type.fixes_valid = type.fixes_valid || valid[axis] != kDynamic;
    type.extents.sizes[axis] = static_cast<int32_t>(shape[axis]);
    type.valid_extents.sizes[axis] = static_cast<int32_t>(valid[axis] == kDynamic ? shape[axis] : valid[axis]);
  }
  type.shape = type.extents.flat();
  type.valid = type.valid_extents.flat();
  if (type.shape.rows > kMaxExtent) call.fail(Code::OutOfBounds, cat("of ", list_text(shape), " is larger than L1"));
  return type;
}

Operand expand_tile_type(Call& call) {
  TileType type{.dtype = call[kDType].as<DType>(), .space = call[kSpace].as<Space>()};
  if (type.space == Space::DDR || type.space == Space::Shared)
    call.fail(Code::MemorySpace, cat("cannot be in MemorySpace.", type.space));
  type.layout = call[kLayout].is_none() ? default_layout(type.space) : call[kLayout].as<Layout>();
  if ((kImageLayouts | kFilterLayouts).has(type.layout)) return Operand::of_tile_type(convolution_type(call, type));
  read_shapes(call, type);
  if (const auto allowed = allowed_layouts(type); !allowed.has(type.layout)) {
    call.fail(Code::LayoutMismatch,
              cat("in MemorySpace.", type.space, " needs layout ", allowed.text(), ", not ", type.layout));
  }
  type.fractal = read_fractal(call, type);
  call.require_range(kPad, 0, 3, Code::InvalidArgument);
  call.require_range(kCompact, 0, 2, Code::InvalidArgument);
  type.pad = call[kPad].as<Pad>();
  type.spelling.leaves_out_compact = call[kCompact].is_none();
  // It has no effect on other layouts, and must not make two of their types differ.
  if (!type.is_fractal()) return Operand::of_tile_type(type);
  if (!call[kCompact].is_none()) {
    type.compact = static_cast<Compact>(*call[kCompact].known_integer());
  } else if (call.has_todays_meaning("the default of `compact`, which was compact=0")) {
    type.compact = Compact::Normal;
  }
  return Operand::of_tile_type(type);
}

const Family family([](Registry& registry) {
  registry.add(
      {.name = "ir.TileType",
       .params = {integers("shape"), dtype("dtype"), choice("target_memory", space_enum()).defaults_to(Space::Vec),
                  integers("valid_shape").optional(), choice("layout", layout_enum()).optional(),
                  integer("fractal").constant().optional(),
                  choice("pad", kTilePad).or_else(Kind::Integer).constant().optional(),
                  integer("compact").constant().optional()},
       .expand = expand_tile_type});
});

}  // namespace
}  // namespace tilepipe
