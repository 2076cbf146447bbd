"""Takes the softmax of each row of a matrix of any shape, with vector functions, on any number of blocks."""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

ROWS, COLS = 8, 1024
#: The FP32 elements in one register.
LANES = 64
LOWEST = float(np.finfo(np.float32).min)


@pl.vector_function
def find_peaks(tile, peaks, height, width):
    """Puts the largest element of each row in every lane of that row of `peaks`."""
    every = vf.create_mask()
    tail = vf.update_mask(width % LANES)
    end = width - width % LANES
    for i in pl.range(height):
        row = tile + i * COLS
        peak = vf.full(LOWEST)
        for col in pl.range(0, end, LANES):
            values = vf.load_align(row, col)
            peak = vf.max(peak, values, every)
        if end < width:
            values = vf.load_align(row, end)
            peak = vf.max(peak, values, tail, mode=pl.MergeMode.MERGING)
        peak = vf.reduce_max(peak, every)
        peak = vf.full(peak, every)
        vf.store_align(peaks + i * LANES, peak, every)


@pl.vector_function
def exponentiate(tile, peaks, totals, height, width):
    """Replaces each element x by exp(x - peak), and puts the sum of each row in `totals`."""
    every = vf.create_mask()
    tail = vf.update_mask(width % LANES)
    end = width - width % LANES
    for i in pl.range(height):
        row = tile + i * COLS
        peak = vf.load_align(peaks, i * LANES)
        total = vf.full(0.0)
        for col in pl.range(0, end, LANES):
            values = vf.load_align(row, col)
            powers = vf.exp_sub(values, peak, every)
            vf.store_align(row, powers, every, col)
            total = vf.add(total, powers, every)
        if end < width:
            values = vf.load_align(row, end)
            powers = vf.exp_sub(values, peak, tail)
            vf.store_align(row, powers, every, end)
            total = vf.add(total, powers, every)
        total = vf.reduce_sum(total, every)
        total = vf.full(total, every)
        vf.store_align(totals + i * LANES, total, every)


@pl.vector_function
def divide(tile, totals, height, width):
    every = vf.create_mask()
    one = vf.full(1.0)
    for i in pl.range(height):
        row = tile + i * COLS
        total = vf.load_align(totals, i * LANES)
        factor = vf.div(one, total, every)
        for col in pl.range(0, width, LANES):
            values = vf.load_align(row, col)
            values = vf.mul(values, factor, every)
            vf.store_align(row, values, every, col)


@pl.vector_function
def merge(peaks, totals, part_peaks, part_totals, height):
    """For rows longer than a tile: adds a part to each row's running peak, and to its sum relative to that peak."""
    every = vf.create_mask()
    for at in pl.range(0, height * LANES, LANES):
        old_peak = vf.load_align(peaks, at)
        part_peak = vf.load_align(part_peaks, at)
        peak = vf.max(old_peak, part_peak, every)
        old_scale = vf.exp_sub(old_peak, peak, every)
        part_scale = vf.exp_sub(part_peak, peak, every)
        old_total = vf.load_align(totals, at)
        part_total = vf.load_align(part_totals, at)
        total = vf.mul(old_total, old_scale, every)
        total = vf.mul_add_dst(part_total, part_scale, every)
        vf.store_align(peaks, peak, every, at)
        vf.store_align(totals, total, every, at)


def load_next(tiles, x, row, col):
    tile = tiles.next()
    height, width = min(ROWS, x.shape[0] - row), min(COLS, x.shape[1] - col)
    pl.set_validshape(tile, [height, width])
    pl.load(tile, x, [row, col])
    return tile, height, width


@pl.jit()
def softmax(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
    # Each tile is worked on in place. With three, a load and a store overlap the arithmetic.
    tile_type = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=tile_type, addrs=0, mutex_ids=[0, 1, 2])
    # A vector function returns nothing, so these pass on one register for each row. Only the vector pipe uses them,
    # so they need no mutex.
    statistic = pl.TileType(shape=[ROWS, LANES], dtype=pl.DT_FP32)
    peaks = pl.make_tile(statistic, addr=0x18000)
    totals = pl.make_tile(statistic, addr=0x19000)
    part_peaks = pl.make_tile(statistic, addr=0x1A000)
    part_totals = pl.make_tile(statistic, addr=0x1B000)
    rows, cols = x.shape
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, rows, pl.get_block_num() * ROWS):
            if cols <= COLS:
                tile, height, width = load_next(tiles, x, row, 0)
                find_peaks(tile, peaks, height, width)
                exponentiate(tile, peaks, totals, height, width)
                divide(tile, totals, height, width)
                pl.store(out, tile, [row, 0])
                continue
            pl.expands(peaks, LOWEST)
            pl.expands(totals, 0.0)
            for col in pl.range(0, cols, COLS):
                tile, height, width = load_next(tiles, x, row, col)
                find_peaks(tile, part_peaks, height, width)
                exponentiate(tile, part_peaks, part_totals, height, width)
                merge(peaks, totals, part_peaks, part_totals, height)
            for col in pl.range(0, cols, COLS):
                tile, height, width = load_next(tiles, x, row, col)
                exponentiate(tile, peaks, part_totals, height, width)
                divide(tile, totals, height, width)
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
