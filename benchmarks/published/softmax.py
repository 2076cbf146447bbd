"""Softmax of 256 FP32 rows on 32 vector cores, tiled as in softmax_regbase_story of hicann/cann-samples."""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from .common import group

WIDTH, LANES, ROWS_PER_CORE = 2048, 64, 8
LOWEST = float(np.finfo(np.float32).min)
PEAK, POWERS, SHARES = range(3)


def launch(compute, rows, prefetch, cores):
    """Double-buffers tiles of `rows`. With `prefetch`, each load is issued a turn early."""
    size = 4 * rows * WIDTH
    lead = rows if prefetch else 0

    @pl.jit()
    def kernel(
        x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
    ):
        sources = group([rows, WIDTH], pl.DT_FP32, 0, [0, 1])
        results = group([rows, WIDTH], pl.DT_FP32, 2 * size, [2, 3])
        with pl.section_vector():
            top = ROWS_PER_CORE * pl.get_block_idx()
            if prefetch:
                pl.load(sources[0], x, [top, 0])
            for row in pl.range(0, ROWS_PER_CORE, rows):
                if row + lead < ROWS_PER_CORE:
                    pl.load(sources[(row + lead) // rows % 2], x, [top + row + lead, 0])
                result = results.next()
                compute(sources[row // rows % 2], result, 4 * size)
                pl.store(out, result, [top + row, 0])

    x = np.random.default_rng(0).uniform(-3, 3, (ROWS_PER_CORE * cores, WIDTH)).astype(np.float32)
    out = np.empty_like(x)
    kernel[None, cores](x, out)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-4)


def by_tiles(rows=2, cores=32):
    """A row at a time. Its maximum and its sum pass through the scalar unit."""

    def compute(source, result, free):
        scratch = pl.make_tile(pl.TileType(shape=[1, WIDTH], dtype=pl.DT_FP32), addr=free)
        statistic = group([8, 1], pl.DT_FP32, free + 4 * WIDTH, [4], pl.MemorySpace.Vec, pl.DN).current()
        pl.set_validshape(statistic, [1, 1])
        for row in pl.range(rows):
            x, y = source[row : row + 1, :], result[row : row + 1, :]
            pl.maximum(statistic, x, scratch, dim=0)
            pl.sub(x, x, statistic[0, 0])
            pl.exp(y, x)
            pl.sum(statistic, y, scratch)
            pl.mul(y, y, 1.0 / statistic[0, 0])

    launch(compute, rows, False, cores)


def passes(first, last, chains, recompute=False):
    """A vector function that makes the passes from `first` to `last`.

    A pass that ends the function leaves its statistic in UB, and any other keeps it in a register.
    """
    two_rows, folded = chains == "rows", chains == "columns"
    paired = two_rows or folded
    # The second chain, `b`, works this far beyond the first.
    gap = WIDTH if two_rows else LANES
    stride = 2 * LANES if folded else LANES

    @pl.vector_function
    def hand_over(statistics, a, b):
        stream = vf.unalign_reg_for_store()
        vf.store_unalign(statistics, a, stream, 1, post_update=True)
        if two_rows:
            vf.store_unalign(statistics, b, stream, 1, post_update=True)
        vf.store_unalign_post(statistics, stream, 0, post_update=True)

    @pl.vector_function
    def function(source, result, statistics, start: pl.DT_INT64):
        x, y = source + start, result + start
        every = vf.create_mask()
        if first == PEAK:
            peak_a = vf.full(LOWEST)
            if paired:
                peak_b = vf.full(LOWEST)
            for at in pl.range(0, WIDTH, stride):
                lanes = vf.update_mask(WIDTH - at)
                a = vf.load_align(x, at)
                if paired:
                    b = vf.load_align(x, at + gap)
                peak_a = vf.max(peak_a, a, lanes, mode=pl.MergeMode.MERGING)
                if paired:
                    peak_b = vf.max(peak_b, b, lanes, mode=pl.MergeMode.MERGING)
            if folded:
                peak_a = vf.max(peak_a, peak_b, every)
            peak_a = vf.reduce_max(peak_a, every)
            if two_rows:
                peak_b = vf.reduce_max(peak_b, every)
            if last == PEAK:
                hand_over(statistics, peak_a, peak_b if two_rows else peak_a)
            else:
                peak_a = vf.full(peak_a, every)
                if two_rows:
                    peak_b = vf.full(peak_b, every)
        if first == POWERS:
            peak_a = vf.load_align(statistics, 0, dist=pl.LoadDist.BRC_B32)
            if two_rows:
                peak_b = vf.load_align(statistics, 1, dist=pl.LoadDist.BRC_B32)
        if first <= POWERS and last >= POWERS:
            total_a = vf.full(0.0)
            if paired:
                total_b = vf.full(0.0)
            for at in pl.range(0, WIDTH, stride):
                lanes = vf.update_mask(WIDTH - at)
                a = vf.load_align(x, at)
                a = vf.sub(a, peak_a, lanes)
                a = vf.exp(a, lanes)
                if not recompute:
                    vf.store_align(y + at, a, lanes)
                total_a = vf.add(total_a, a, lanes, mode=pl.MergeMode.MERGING)
                if paired:
                    b = vf.load_align(x, at + gap)
                    b = vf.sub(b, peak_b if two_rows else peak_a, lanes)
                    b = vf.exp(b, lanes)
                    if not recompute:
                        vf.store_align(y + (at + gap), b, lanes)
                    total_b = vf.add(total_b, b, lanes, mode=pl.MergeMode.MERGING)
            if folded:
                total_a = vf.add(total_a, total_b, every)
            total_a = vf.reduce_sum(total_a, every)
            if two_rows:
                total_b = vf.reduce_sum(total_b, every)
            if last == POWERS:
                hand_over(statistics, total_a, total_b if two_rows else total_a)
            else:
                total_a = vf.full(total_a, every)
                if two_rows:
                    total_b = vf.full(total_b, every)
                if not recompute:
                    vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
        if first == SHARES:
            total_a = vf.load_align(statistics, 0, dist=pl.LoadDist.BRC_B32)
            if two_rows:
                total_b = vf.load_align(statistics, 1, dist=pl.LoadDist.BRC_B32)
        if last == SHARES:
            for at in pl.range(0, WIDTH, LANES):
                lanes = vf.update_mask(WIDTH - at)
                a = vf.load_align(x if recompute else y, at)
                if recompute:
                    a = vf.sub(a, peak_a, lanes)
                    a = vf.exp(a, lanes)
                a = vf.div(a, total_a, lanes)
                vf.store_align(y + at, a, lanes)
                if two_rows:
                    b = vf.load_align(x if recompute else y, at + gap)
                    if recompute:
                        b = vf.sub(b, peak_b, lanes)
                        b = vf.exp(b, lanes)
                    b = vf.div(b, total_b, lanes)
                    vf.store_align(y + (at + gap), b, lanes)

    return function


def in_registers(rows=2, chains="one", merged=False, recompute=False, prefetch=False, cores=32):
    """Three passes over each row, in three vector functions or `merged` into one.

    `chains` is "one", "columns" (the reductions take alternate registers of a row) or "rows" (two rows at once).
    With `recompute`, a merged function takes the powers twice, and so needs no barrier.
    """
    step = WIDTH * (2 if chains == "rows" else 1)
    all_three = passes(PEAK, SHARES, chains, recompute)
    find_peak, exponentiate, divide = (passes(only, only, chains) for only in (PEAK, POWERS, SHARES))

    def compute(source, result, free):
        statistics = pl.make_tile(pl.TileType(shape=[1, 8], dtype=pl.DT_FP32), addr=free)
        for start in pl.range(0, rows * WIDTH, step):
            if merged:
                all_three(source, result, statistics, start)
            else:
                # Auto mutex locks every tile argument, so no pass is given a tile that it does not use.
                find_peak(source, source, statistics, start)
                exponentiate(source, result, statistics, start)
                divide(result, result, statistics, start)

    launch(compute, rows, prefetch, cores)
