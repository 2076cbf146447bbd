"""Takes the softmax of each row of a matrix of any shape, with vector functions, on any number of blocks."""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

ROWS, COLS = 8, 1024
#: The FP32 elements in one register.
LANES = 64
Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]


@pl.vector_function
def peak_of(row, width):
    """The largest of a row's elements, in every lane."""
    every = vf.create_mask()
    peak = vf.full(-np.inf)
    for col in pl.range(0, width - LANES + 1, LANES):
        peak = vf.max(peak, vf.load_align(row, col), every)
    if width % LANES:
        tail = vf.update_mask(width % LANES)
        peak = vf.max(peak, vf.load_align(row, width - width % LANES), tail, mode=pl.MergeMode.MERGING)
    return vf.full(vf.reduce_max(peak, every), every)


@pl.vector_function
def exponentiate(row, width, peak):
    """Replaces each element x by exp(x - peak), and gives their sum in every lane."""
    every = vf.create_mask()
    total = vf.full(0.0)
    for col in pl.range(0, width - LANES + 1, LANES):
        power = vf.exp_sub(vf.load_align(row, col), peak, every)
        vf.store_align(row, power, every, col)
        total = vf.add(total, power, every)
    if width % LANES:
        tail = vf.update_mask(width % LANES)
        power = vf.exp_sub(vf.load_align(row, width - width % LANES), peak, tail)
        vf.store_align(row, power, every, width - width % LANES)
        total = vf.add(total, power, every)
    return vf.full(vf.reduce_sum(total, every), every)


@pl.vector_function
def divide(row, width, total):
    every = vf.create_mask()
    factor = vf.div(vf.full(1.0), total, every)
    # The row was stored from other registers, so the loads must wait for it.
    vf.mem_bar(pl.MemBarMode.VST_VLD)
    for col in pl.range(0, width, LANES):
        vf.store_align(row, vf.mul(vf.load_align(row, col), factor, every), every, col)


@pl.vector_function
def whole_rows(tile, height, width):
    for i in pl.range(height):
        row = tile + i * COLS
        divide(row, width, exponentiate(row, width, peak_of(row, width)))


@pl.vector_function
def gather_statistics(tile, peaks, totals, height, width, is_first):
    """For rows longer than a tile: adds a part to each row's running peak, and to its sum relative to that peak."""
    every = vf.create_mask()
    for i in pl.range(height):
        row = tile + i * COLS
        old_peak = vf.full(-np.finfo(np.float32).max) if is_first else vf.load_align(peaks, [i, 0])
        old_total = vf.full(0.0) if is_first else vf.load_align(totals, [i, 0])
        peak = vf.max(old_peak, peak_of(row, width), every)
        total = exponentiate(row, width, peak)
        total = vf.mul_add_dst(old_total, vf.exp_sub(old_peak, peak, every), every)
        vf.store_align(peaks, peak, every, [i, 0])
        vf.store_align(totals, total, every, [i, 0])


@pl.vector_function
def finish_part(tile, peaks, totals, height, width):
    for i in pl.range(height):
        row = tile + i * COLS
        exponentiate(row, width, vf.load_align(peaks, [i, 0]))
        divide(row, width, vf.load_align(totals, [i, 0]))


def load_next(tiles, x, row, col):
    tile = tiles.next()
    height, width = min(ROWS, x.shape[0] - row), min(COLS, x.shape[1] - col)
    pl.set_validshape(tile, [height, width])
    pl.load(tile, x, [row, col])
    return tile, height, width


@pl.jit()
def softmax(x: Matrix, out: Matrix):
    # Each tile is worked on in place. With three, a load and a store overlap the arithmetic.
    tiles = pl.make_tile_group(type=pl.TileType([ROWS, COLS], pl.DT_FP32), addrs=0, mutex_ids=[0, 1, 2])
    # One register for each row. Only the vector pipe uses them, so they need no mutex.
    peaks = pl.make_tile(pl.TileType([ROWS, LANES], pl.DT_FP32), addr=0x18000)
    totals = pl.make_tile(pl.TileType([ROWS, LANES], pl.DT_FP32), addr=0x19000)
    rows, cols = x.shape
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, rows, pl.get_block_num() * ROWS):
            if cols <= COLS:
                tile, height, width = load_next(tiles, x, row, 0)
                whole_rows(tile, height, width)
                pl.store(out, tile, [row, 0])
                continue
            for col in pl.range(0, cols, COLS):
                tile, height, width = load_next(tiles, x, row, col)
                gather_statistics(tile, peaks, totals, height, width, col == 0)
            for col in pl.range(0, cols, COLS):
                tile, height, width = load_next(tiles, x, row, col)
                finish_part(tile, peaks, totals, height, width)
                pl.store(out, tile, [row, col])


def main():
    for shape in (100, 1000), (21, 2500), (3, 5):
        x = 4 * np.random.default_rng(0).standard_normal(shape, np.float32)
        out = np.empty_like(x)
        softmax[None, 8](x, out)
        powers = np.exp(x.astype(np.float64))
        np.testing.assert_allclose(out, powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)
    print("softmax_registers: matches NumPy")


if __name__ == "__main__":
    main()
