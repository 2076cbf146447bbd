// The types of run-time values.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "numerics/dtype.h"
#include "target/chip.h"

namespace tilepipe {

// The first letter gives the order of the fractals and the second the order within one: Z by rows, N by columns.
// The next four are for convolution tiles, and the last two only mark the tensors that a convolution stores to.
enum class Layout : uint8_t { ND, DN, NZ, ZN, ZZ, NN, NC1HWC0, NDC1HWC0, FractalZ, FractalZ3D, NCHW, NCDHW };
constexpr EnumSet<Layout> kImageLayouts{Layout::NC1HWC0, Layout::NDC1HWC0};
constexpr EnumSet<Layout> kFilterLayouts{Layout::FractalZ, Layout::FractalZ3D};
std::string_view name_of(Layout layout);

enum class Pad : uint8_t { None, Zero, Max, Min };

// What sets the pitch of a fractal tile: its shape, its valid shape, or its valid shape and one spare row.
enum class Compact : uint8_t { Off, Normal, RowPlusOne };

// An extent that is known only while running.
constexpr int64_t kDynamic = -1;
constexpr int kMaxRank = 8;

struct Shape2 {
  int64_t rows = 0, cols = 0;
  bool operator==(const Shape2&) const = default;
  Shape2 transposed() const { return {cols, rows}; }
  std::string text() const;
};

// The shape of a convolution tile, which has four to six axes. It is empty for any other tile.
struct Extents6 {
  std::array<int32_t, 6> sizes{};
  int32_t rank = 0;

  bool operator==(const Extents6&) const = default;
  int64_t operator[](int axis) const { return sizes[axis < 0 ? rank + axis : axis]; }
  std::vector<int64_t> list() const { return {sizes.begin(), sizes.begin() + rank}; }
  // As a matrix, with the last axis as its columns.
  Shape2 flat() const;
};

// Remembers how a type was written, and does not make two types differ.
struct Spelling {
  bool leaves_out_compact = false;
  bool operator==(const Spelling& /*other*/) const { return true; }
};

struct TileType {
  Shape2 shape;
  // The valid shape that a tile starts with.
  Shape2 valid;
  DType dtype = DType::FP32;
  Space space = Space::Vec;
  Layout layout = Layout::ND;
  Pad pad = Pad::None;
  Compact compact = Compact::Off;
  // Bytes in one fractal.
  int fractal = 512;
  // Whether the type names an extent of `valid`, which the device then holds as a constant.
  bool fixes_valid = false;
  // For a convolution tile, `shape` and `valid` are the flat forms of these.
  Extents6 extents, valid_extents;
  Spelling spelling;

  bool operator==(const TileType&) const = default;
  bool differs_only_in_valid_shape(TileType other) const {
    other.valid = valid;
    other.valid_extents = valid_extents;
    other.fixes_valid = fixes_valid;
    return other == *this;
  }
  bool is_fractal() const { return layout >= Layout::NZ && layout <= Layout::NN; }
  bool is_for_convolution() const { return extents.rank > 0; }
  // Whether its pitch follows its valid shape only because today's dialect makes that the default.
  bool is_compact_by_default() const {
    return compact == Compact::Normal && spelling.leaves_out_compact && space != Space::Mat;
  }
  std::string shape_text() const;
  // A single row or column is both ND and DN.
  bool has_layout(Layout other) const {
    return layout == other || (!is_fractal() && other <= Layout::DN && (shape.rows == 1 || shape.cols == 1));
  }
  int64_t bytes() const { return bytes_of(dtype, shape.rows * shape.cols); }
};

// The kind of a run-time value, or of an argument that a parameter takes.
enum class Kind : uint8_t {
  Scalar,
  // For parameters: a literal or a run-time scalar of that sort. An Integer is never a bool.
  Integer,
  Float,
  Bool,
  Tile,
  Group,
  Tensor,
  Pointer,
  // Inside vector functions only: data and mask registers, a place in a UB tile, the value of an address register,
  // and the register that holds the unaligned end of a stream.
  Register,
  Mask,
  Address,
  Offset,
  Stream,
  // For parameters: things known at compile time; a list whose items the operation checks itself; a list of Integers.
  String,
  Enum,
  TileType,
  List,
  Integers,
  Anything,
};
using KindSet = EnumSet<Kind>;
// Also the prefix of the operations that implement a value's attributes, methods and operators, as in "group.next".
std::string_view name_of(Kind kind);
// For messages: "a tile group".
std::string_view noun_of(Kind kind);

struct Type {
  Kind kind = Kind::Scalar;
  DType dtype = DType::Int64;
  // Tile, Group and Address.
  TileType tile;
  // Tensor. For a Group, its depth.
  std::vector<int64_t> shape;
  // Tensor.
  Layout layout = Layout::ND;
  // An ND tensor that is marked NCHW or NCDHW.
  bool holds_images = false;

  static Type scalar(DType dtype) { return {Kind::Scalar, dtype}; }
  static Type of_tile(const TileType& tile) { return {Kind::Tile, tile.dtype, tile}; }
  static Type group(const TileType& tile, int64_t depth) { return {Kind::Group, tile.dtype, tile, {depth}}; }
  static Type tensor(DType dtype, std::vector<int64_t> shape, Layout layout) {
    return {Kind::Tensor, dtype, {}, std::move(shape), layout};
  }
  static Type pointer(DType dtype) { return {Kind::Pointer, dtype}; }

  bool operator==(const Type&) const = default;
  std::string text() const;
};

// Widens `type` so that a variable of it can hold `other` too. Returns false if none can.
bool join_into(Type& type, const Type& other);

}  // namespace tilepipe
