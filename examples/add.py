"""Adds two matrices of any shape, tile by tile, on as many blocks as the launch has."""

import numpy as np
import pypto_pro.language as pl

ROWS, COLS = 64, 128


@pl.jit()
def add(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
    y: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
):
    tile_type = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32)
    # Two tiles in each group let the next load overlap this addition. Auto mutex orders the pipes by their ids.
    x_tiles = pl.make_tile_group(type=tile_type, addrs=0x00000, mutex_ids=[0, 1])
    y_tiles = pl.make_tile_group(type=tile_type, addrs=0x10000, mutex_ids=[2, 3])
    sums = pl.make_tile_group(type=tile_type, addrs=0x20000, mutex_ids=[4, 5])
    rows, cols = x.shape
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, rows, pl.get_block_num() * ROWS):
            for col in pl.range(0, cols, COLS):
                left, right, total = x_tiles.next(), y_tiles.next(), sums.next()
                extent = [min(ROWS, rows - row), min(COLS, cols - col)]
                pl.set_validshape(left, extent)
                pl.set_validshape(right, extent)
                pl.set_validshape(total, extent)
                pl.load(left, x, [row, col])
                pl.load(right, y, [row, col])
                pl.add(total, left, right)
                pl.store(out, total, [row, col])


def main():
    x, y = np.random.default_rng(0).standard_normal((2, 500, 300), np.float32)
    out = np.empty_like(x)
    add[None, 8](x, y, out)
    np.testing.assert_array_equal(out, x + y)
    print("add: matches NumPy")


if __name__ == "__main__":
    main()
