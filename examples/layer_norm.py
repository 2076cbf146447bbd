"""Normalises each row of an FP16 matrix, in FP32, on as many blocks as the launch has. A row must fit in a tile."""

import numpy as np
import pypto_pro.language as pl

ROWS, COLS = 8, 2048
EPSILON = 1e-5


def load_row(tensor, addr, mutex_id):
    row_type = pl.TileType(shape=[1, COLS], dtype=pl.DT_FP32)
    tile = pl.make_tile_group(type=row_type, addrs=addr, mutex_ids=[mutex_id]).next()
    pl.set_validshape(tile, [1, tensor.shape[1]])
    pl.load(tile, tensor, [0, 0])
    return tile


@pl.jit()
def layer_norm(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    weight: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    bias: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
):
    half_type = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP16)
    wide_type = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=half_type, addrs=0x00000, mutex_ids=[0, 1])
    # Only the vector pipe uses these, so they need no mutex.
    wide = pl.make_tile(wide_type, addr=0x10000)
    squares = pl.make_tile(wide_type, addr=0x20000)
    tmp = pl.make_tile(pl.TileType(shape=[ROWS, 64], dtype=pl.DT_FP32), addr=0x31000)
    # Two views of the same bytes: reductions and broadcasts take a column, and arithmetic takes a row.
    column = pl.make_tile(pl.TileType(shape=[ROWS, 1], dtype=pl.DT_FP32, layout=pl.DN), addr=0x30000)
    as_row = pl.make_tile(pl.TileType(shape=[1, ROWS], dtype=pl.DT_FP32), addr=0x30000)
    rows, cols = x.shape
    with pl.section_vector():
        scale, shift = load_row(weight, 0x32000, 2), load_row(bias, 0x34000, 3)
        for row in pl.range(pl.get_block_idx() * ROWS, rows, pl.get_block_num() * ROWS):
            tile = tiles.next()
            height = min(ROWS, rows - row)
            pl.set_validshape(tile, [height, cols])
            pl.set_validshape(wide, [height, cols])
            pl.set_validshape(squares, [height, cols])
            pl.set_validshape(as_row, [1, height])
            pl.load(tile, x, [row, 0])
            pl.cast(wide, tile)

            pl.sum(column, wide, tmp)
            pl.div(as_row, as_row, cols)
            pl.expand_sub(wide, wide, column)

            pl.mul(squares, wide, wide)
            pl.sum(column, squares, tmp)
            pl.div(as_row, as_row, cols)
            pl.add(as_row, as_row, EPSILON)
            pl.rsqrt(as_row, as_row)
            pl.expand_mul(wide, wide, column)

            pl.expand_mul(wide, wide, scale, dim=1)
            pl.expand_add(wide, wide, shift, dim=1)
            pl.cast(tile, wide, mode=pl.RoundMode.CAST_RINT)
            pl.store(out, tile, [row, 0])


def main():
    random = np.random.default_rng(0)
    x = random.normal(3, 2, (100, 1000)).astype(np.float16)
    weight, bias = random.standard_normal((2, 1, 1000), np.float32)
    out = np.empty_like(x)
    layer_norm[None, 8](x, weight, bias, out)
    centred = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    expected = centred / np.sqrt(centred.var(axis=1, keepdims=True) + EPSILON) * weight + bias
    np.testing.assert_allclose(out, expected, rtol=1e-3, atol=1e-5)
    print("layer_norm: matches NumPy")


if __name__ == "__main__":
    main()
