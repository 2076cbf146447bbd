#include "ir/type.h"

#include <array>
#include <numeric>

#include "support/integers.h"

namespace tilepipe {

std::string_view name_of(Layout layout) {
  constexpr std::array<std::string_view, 12> kNames{
      "ND", "DN", "NZ", "ZN", "ZZ", "NN", "NC1HWC0", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D", "NCHW", "NCDHW"};
  return kNames.at(static_cast<int>(layout));
}

// clang-format off
constexpr auto kKindNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"scalar", "a scalar"}, {"", "an integer"}, {"", "a float"}, {"", "a bool"}, {"tile", "a tile"},
    {"group", "a tile group"}, {"tensor", "a tensor"}, {"pointer", "a pointer"}, {"register", "a register"},
    {"mask", "a mask register"}, {"address", "a UB tile"}, {"offset", "an address register"},
    {"stream", "an unalign register"}, {"", "a string"}, {"", "an enum"}, {"", "a TileType"}, {"", "a list"},
    {"", "a list of integers"}, {"", "anything"}});
// clang-format on
std::string_view name_of(Kind kind) { return kKindNames.at(static_cast<int>(kind)).first; }
std::string_view noun_of(Kind kind) { return kKindNames.at(static_cast<int>(kind)).second; }

std::string Shape2::text() const { return list_text({rows, cols}); }

Shape2 Extents6::flat() const {
  return {std::accumulate(sizes.begin(), sizes.begin() + rank - 1, int64_t{1}, saturating_mul), (*this)[-1]};
}

std::string TileType::shape_text() const { return is_for_convolution() ? list_text(extents.list()) : shape.text(); }

std::string Type::text() const {
  if (kind == Kind::Tile || kind == Kind::Group) {
    const std::string depth = kind == Kind::Group && shape[0] != kDynamic ? cat(" of ", shape[0]) : "";
    return cat(dtype, " ", tile.space, " ", kind, depth, " ", tile.shape_text(), " ", tile.layout);
  }
  if (kind == Kind::Mask) return "mask register";
  if (kind == Kind::Offset) return "address register";
  if (kind == Kind::Stream) return "unalign register";
  if (kind == Kind::Address) return cat("pointer into a tile of ", dtype);
  if (kind != Kind::Tensor) return cat(dtype, " ", kind);
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const int64_t extent : shape) extents.push_back(extent == kDynamic ? "?" : cat(extent));
  const Layout mark = shape.size() == 4 ? Layout::NCHW : Layout::NCDHW;
  return cat(dtype, " tensor [", join(extents, ", "), "] ", holds_images ? mark : layout);
}

bool join_into(Type& type, const Type& other) {
  if (type.kind != other.kind || type.shape.size() != other.shape.size()) return false;
  if (type.kind == Kind::Scalar) {
    if (type.dtype != other.dtype) type.dtype = promote(type.dtype, other.dtype);
    return true;
  }
  // A mask is 256 bits whatever dtype it was made for.
  if (type.kind == Kind::Mask) return true;
  // Valid shapes and extents travel with the value, so they may differ.
  if (type.dtype != other.dtype || type.layout != other.layout || type.holds_images != other.holds_images ||
      !type.tile.differs_only_in_valid_shape(other.tile))
    return false;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis] != other.shape[axis]) type.shape[axis] = kDynamic;
  }
  return true;
}

}  // namespace tilepipe
