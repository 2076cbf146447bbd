"""Takes the softmax of each row of a matrix of any shape, with tile operations, on as many blocks as the launch has."""

import numpy as np
import pypto_pro.language as pl

ROWS, COLS = 16, 1024


def load_next(tiles, x, row, col):
    tile = tiles.next()
    pl.set_validshape(tile, [min(ROWS, x.shape[0] - row), min(COLS, x.shape[1] - col)])
    pl.load(tile, x, [row, col])
    return tile


def declare_statistic(addr):
    """One value for each row, seen as a column for reductions and broadcasts and as a row for arithmetic."""
    column = pl.make_tile(pl.TileType(shape=[ROWS, 1], dtype=pl.DT_FP32, layout=pl.DN), addr=addr)
    row = pl.make_tile(pl.TileType(shape=[1, ROWS], dtype=pl.DT_FP32), addr=addr)
    return column, row


@pl.jit()
def softmax(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
    tile_type = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32)
    # Each tile is worked on in place. With two, transfers overlap the arithmetic.
    tiles = pl.make_tile_group(type=tile_type, addrs=0x00000, mutex_ids=[0, 1])
    # Only the vector pipe uses these, so they need no mutex.
    tmp = pl.make_tile(tile_type, addr=0x20000)
    peak, peak_row = declare_statistic(0x30000)
    total, total_row = declare_statistic(0x30040)
    part, part_row = declare_statistic(0x30080)
    rows, cols = x.shape
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, rows, pl.get_block_num() * ROWS):
            height = min(ROWS, rows - row)
            pl.set_validshape(peak_row, [1, height])
            pl.set_validshape(total_row, [1, height])

            tile = load_next(tiles, x, row, 0)
            pl.maximum(peak, tile, tmp, dim=0)
            for col in pl.range(COLS, cols, COLS):
                pl.maximum(part, load_next(tiles, x, row, col), tmp, dim=0)
                pl.maximum(peak_row, peak_row, part_row)

            # A row that fits in one tile stays in UB. A longer one is loaded again in each pass.
            pl.expands(total_row, 0.0)
            for col in pl.range(0, cols, COLS):
                if cols > COLS:
                    tile = load_next(tiles, x, row, col)
                pl.expand_expdif(tile, tile, peak)
                pl.sum(part, tile, tmp)
                pl.add(total_row, total_row, part_row)

            pl.recip(total_row, total_row)
            for col in pl.range(0, cols, COLS):
                if cols > COLS:
                    tile = load_next(tiles, x, row, col)
                    pl.expand_expdif(tile, tile, peak)
                pl.expand_mul(tile, tile, total)
                pl.store(out, tile, [row, col])


def main():
    for shape in (100, 1000), (21, 2500):
        x = 4 * np.random.default_rng(0).standard_normal(shape, np.float32)
        out = np.empty_like(x)
        softmax[None, 8](x, out)
        powers = np.exp(x.astype(np.float64))
        np.testing.assert_allclose(out, powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)
    print("softmax: matches NumPy")


if __name__ == "__main__":
    main()
