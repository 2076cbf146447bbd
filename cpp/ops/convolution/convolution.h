// The data path of a convolution. A tile of these layouts lies row-major in L1, packed to its valid shape.
//
// `load`, `move` and `store` hand their call over to an operation of this folder when its arguments ask for that.
#pragma once

#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe::convolution {

// The valid part of an image tile. A two-dimensional one has depth 1.
struct Images {
  int64_t count, depth, channel_blocks, height, width;

  static Images of(const Extents6& valid) {
    return {valid[0], valid.rank == 6 ? valid[1] : 1, valid[-4], valid[-3], valid[-2]};
  }
};

// The valid part of a filter tile: `blocks` times C0 is the inner extent of the product.
struct Filters {
  int64_t blocks, count;

  static Filters of(const Extents6& valid) {
    return valid.rank == 5 ? Filters{valid[0] * valid[1] * valid[2], valid[3]} : Filters{valid[0], valid[1] * valid[2]};
  }
};

// Faults if the tile's valid shape cuts into its blocks.
Extents6 valid_extents(Exec& exec, int param);

// Refuses each argument from `first` on that has been given a value.
void refuse_options(const Call& call, int first, std::string_view path);

// The `delegate` hooks of `load` and `move`.
std::optional<Operand> delegate_load(Call& call);
std::optional<Operand> delegate_move(Call& call);

// For a store from L0C to a tensor that holds images: its arguments are the tensor, the tile and the offsets.
void verify_image_store(const Call& call);
// As tensor_window(): a row for each position of the image, and a column for each channel.
Matrix image_window(Exec& exec);

}  // namespace tilepipe::convolution
