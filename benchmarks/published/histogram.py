"""Counts uniform FP32 values in 100 equal bins, on the scalar unit or in SIMT threads."""

import numpy as np
import pypto_pro.language as pl

from .common import group

SIZE, BINS, PITCH, WARP = 1_000_000, 100, 108, 32


def launch(kernel, blocks, size):
    x = np.random.default_rng(0).uniform(-10, 10, (1, size)).astype(np.float32)
    low, high = np.full((1, 1), -10, np.float32), np.full((1, 1), 10, np.float32)
    out = np.zeros((1, BINS), np.int32)
    kernel[None, blocks](x, low, high, out, BINS)
    places = ((x - low) * np.float32(BINS) / (high - low)).astype(np.int32)
    np.testing.assert_array_equal(out[0], np.bincount(np.minimum(places[0], BINS - 1), minlength=BINS))


def by_scalars(size=SIZE):
    """Each of four cores counts its quarter in UB, and adds its counts to the result with one store."""
    length = 16383

    @pl.jit()
    def kernel(
        x: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
        lows: pl.Tensor[[1, 1], pl.DT_FP32],
        highs: pl.Tensor[[1, 1], pl.DT_FP32],
        out: pl.Tensor[[1, BINS], pl.DT_INT32],
        bins: pl.DT_INT32,
    ):
        chunks = group([1, length + 1], pl.DT_FP32, 0, [0, 1])
        limits = group([1, 8], pl.DT_FP32, 0x20000, [2, 3])
        counts = group([1, 112], pl.DT_INT32, 0x20040, [4]).current()
        with pl.section_vector():
            pl.set_validshape(limits, [1, 1])
            pl.load(limits[0], lows, [0, 0])
            pl.load(limits[1], highs, [0, 0])
            low, high = pl.getval(limits[0], 0), pl.getval(limits[1], 0)
            span, factor = high - low, pl.astype(bins, pl.DT_FP32)
            pl.set_validshape(counts, [1, BINS])
            pl.expands(counts, 0)
            share = x.shape[1] // pl.get_block_num()
            for first in pl.range(0, share, length):
                chunk, valid = chunks.next(), min(length, share - first)
                pl.set_validshape(chunk, [1, valid])
                pl.load(chunk, x, [0, pl.get_block_idx() * share + first])
                for i in pl.range(valid):
                    value = pl.getval(chunk, i)
                    if value >= low and value <= high:
                        place = min(pl.astype((value - low) * factor / span, pl.DT_INT32), bins - 1)
                        pl.setval(counts, place, pl.getval(counts, place) + 1)
            pl.store(out, counts, [0, 0], atomic=pl.AtomicType.AtomicAdd)

    launch(kernel, 4, size)


def by_threads(blocks, threads, neighbours=1, size=SIZE):
    """Each warp counts in a row of its own in UB. A thread takes one or four `neighbours` in each turn."""
    warps = threads // WARP

    @pl.vector_function(mode="simt", max_threads=threads)
    def count(x, lows, highs, out, table, bins: pl.DT_INT32):
        thread = pl.simt.thread_idx().x
        low, high = lows[0, 0], highs[0, 0]
        span, factor = high - low, pl.astype(bins, pl.DT_FP32)
        # One warp for each row would do, but in the kernel that was timed every warp clears every row.
        for row in pl.range(warps):
            for col in pl.range(thread % WARP, PITCH, WARP):
                table[0, row * PITCH + col] = 0
        pl.simt.syncthreads()
        own = thread // WARP * PITCH
        start = (pl.simt.block_idx().x * threads + thread) * neighbours
        for first in pl.range(start, x.shape[1], pl.simt.grid_dim().x * threads * neighbours):
            if pl.constexpr(neighbours == 1):
                tally(table, own, x[0, first], low, high, factor, span, bins)
            else:
                a, b, c, d = x[0, first], x[0, first + 1], x[0, first + 2], x[0, first + 3]
                tally(table, own, a, low, high, factor, span, bins)
                tally(table, own, b, low, high, factor, span, bins)
                tally(table, own, c, low, high, factor, span, bins)
                tally(table, own, d, low, high, factor, span, bins)
        pl.simt.syncthreads()
        if thread < bins:
            total = pl.const(0, pl.DT_INT32)
            for row in pl.range(warps):
                total = total + table[0, row * PITCH + thread]
            pl.simt.atomic_add(out[0, thread], total)

    @pl.jit()
    def kernel(
        x: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32],
        lows: pl.Tensor[[1, 1], pl.DT_FP32],
        highs: pl.Tensor[[1, 1], pl.DT_FP32],
        out: pl.Tensor[[1, BINS], pl.DT_INT32],
        bins: pl.DT_INT32,
    ):
        table = pl.make_tile(pl.TileType(shape=[1, warps * PITCH], dtype=pl.DT_INT32), addr=0)
        with pl.section_vector():
            count[threads](x, lows, highs, out, table, bins)

    launch(kernel, blocks, size)


@pl.vector_function(mode="simt")
def tally(table, own, value, low, high, factor, span, bins):
    if value >= low and value <= high:
        place = min(pl.astype((value - low) * factor / span, pl.DT_INT32), bins - 1)
        pl.simt.atomic_add(table[0, own + place], 1)
