"""RMS norm of FP16 rows, quantised to INT8, tiled as in rms_norm_quant_story of hicann/cann-samples."""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from .common import group, small_integers

WIDTH, LANES, EPSILON = 8192, 64, 1e-6


def launch(kernel, cores, height):
    x, weights = small_integers((height, WIDTH), np.float16), small_integers((1, WIDTH), np.float16, 1)
    x[::2, ::3] = 4  # So that neighbouring rows have different norms.
    out = np.empty(x.shape, np.int8)
    kernel[None, cores](x, weights, np.full((1, 1), 20, np.float16), np.full((1, 1), 3, np.int8), out)
    sample = x[:: height // 64 | 1].astype(np.float32)
    expected = sample / np.sqrt(np.mean(sample**2, axis=1, keepdims=True) + EPSILON) * weights * 20 + 3
    np.testing.assert_allclose(out[:: height // 64 | 1], expected, atol=1)


def by_tiles(cores=64, height=4096, reload_weights=False):
    """A row at a time, in single buffers. Even the root of a row's one statistic is taken over a whole tile."""
    share = height // cores

    @pl.jit()
    def kernel(
        x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        weights: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        scale: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        offset: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT8],
        out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT8],
    ):
        source = group([1, WIDTH], pl.DT_FP16, 0, [0]).current()
        raw_weights = group([1, WIDTH], pl.DT_FP16, 0x4000, [1]).current()
        result = group([1, WIDTH], pl.DT_INT8, 0x8000, [2]).current()
        wide = pl.TileType(shape=[1, WIDTH], dtype=pl.DT_FP32)
        values = pl.make_tile(wide, addr=0xA000)
        gains = pl.make_tile(wide, addr=0x12000)
        work = pl.make_tile(wide, addr=0x1A000)
        scratch = pl.make_tile(wide, addr=0x22000)
        total = pl.make_tile(pl.TileType(shape=[8, 1], dtype=pl.DT_FP32, layout=pl.DN), addr=0x2A000)
        # The published kernel frees its inputs only after a row's last operation. Their mutexes on this tile do that.
        narrow = group([1, WIDTH], pl.DT_FP16, 0x2A100, [[0, 1]]).current()
        with pl.section_vector():
            factor, shift = pl.astype(scale[0, 0], pl.DT_FP32), pl.astype(offset[0, 0], pl.DT_FP32)
            pl.set_validshape(total, [1, 1])
            if not reload_weights:
                pl.load(raw_weights, weights, [0, 0])
                pl.cast(gains, raw_weights)
            top = share * pl.get_block_idx()
            for row in pl.range(top, top + share):
                if reload_weights:
                    pl.load(raw_weights, weights, [0, 0])
                pl.load(source, x, [row, 0])
                if reload_weights:
                    pl.cast(gains, raw_weights)
                pl.cast(values, source)
                pl.mul(work, values, values)
                pl.sum(total, work, scratch)
                pl.row_expand(work, total)
                pl.mul(work, work, 1.0 / WIDTH)
                pl.add(work, work, EPSILON)
                pl.sqrt(work, work)
                pl.div(values, values, work)
                pl.mul(work, values, gains)
                pl.mul(work, work, factor)
                pl.add(work, work, shift)
                pl.cast(narrow, work)
                pl.cast(result, narrow, mode=pl.RoundMode.CAST_RINT)
                pl.store(out, result, [row, 0])

    launch(kernel, cores, height)


@pl.vector_function
def roots_in_one_chain(source, norms, rows):
    every = vf.create_mask()
    for row in pl.range(rows):
        total = vf.full(0.0)
        for at in pl.range(0, WIDTH, LANES):
            lanes = vf.update_mask(WIDTH - at)
            halves = vf.load_align(source, row * WIDTH + at, dist=pl.LoadDist.UNPK_B16)
            values = vf.astype(halves, lanes, dtype=pl.DT_FP32)
            squares = vf.mul(values, values, lanes)
            total = vf.add(total, squares, every)
        lowest = vf.create_mask(pattern=pl.MaskPattern.VL1)
        total = vf.reduce_sum(total, every)
        total = vf.muls(total, 1.0 / WIDTH, lowest)
        total = vf.adds(total, EPSILON, lowest)
        total = vf.sqrt(total, lowest)
        vf.store_align(norms + row, total, lowest, dist=pl.StoreDist.FIRST_ELEMENT_B32)


@pl.vector_function
def sums_in_a_tree(source, partials, norms, rows):
    """Each pair of registers, half a row apart, gives one partial sum. Those of a row fill one register."""
    every = vf.create_mask()
    for row in pl.range(rows):
        for pair in pl.range(LANES):
            lanes = vf.update_mask(WIDTH // 2 - pair * LANES)
            at = row * WIDTH + pair * LANES
            near_halves = vf.load_align(source, at, dist=pl.LoadDist.UNPK_B16)
            far_halves = vf.load_align(source, at + WIDTH // 2, dist=pl.LoadDist.UNPK_B16)
            near = vf.astype(near_halves, every, dtype=pl.DT_FP32)
            far = vf.astype(far_halves, lanes, dtype=pl.DT_FP32)
            near = vf.mul(near, near, every)
            far = vf.mul(far, far, lanes)
            total = vf.add(near, far, every)
            total = vf.reduce_sum(total, every)
            vf.store_align(partials + (row * LANES + pair), total, every, dist=pl.StoreDist.FIRST_ELEMENT_B32)
    vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
    for row in pl.range(rows):
        total = vf.load_align(partials, row * LANES)
        total = vf.reduce_sum(total, every)
        vf.store_align(norms + row, total, every, dist=pl.StoreDist.FIRST_ELEMENT_B32)


@pl.vector_function
def inverse_roots(norms, rows):
    """Turns sums of squares into inverse norms, refined by three Newton steps."""
    lanes = vf.update_mask(rows)
    mean = vf.load_align(norms)
    mean = vf.muls(mean, 1.0 / WIDTH, lanes)
    mean = vf.adds(mean, EPSILON, lanes)
    guess = vf.full(1.0)
    guess = vf.div(guess, mean, lanes)
    guess = vf.sqrt(guess, lanes)
    for _ in pl.range(3):
        step = vf.mul(guess, guess, lanes)
        step = vf.mul(step, mean, lanes)
        step = vf.muls(step, -0.5, lanes)
        step = vf.adds(step, 1.5, lanes)
        guess = vf.mul(guess, step, lanes)
    vf.store_align(norms, guess, lanes)


def in_registers(buffers=1, rows=1, tree=False, cores=64, height=4096):
    """Tiles of `rows`. With `tree`, squares are summed in a tree, and a product takes the place of the division."""
    share, size = height // cores, buffers * rows * WIDTH
    source_ids, result_ids = list(range(buffers)), list(range(2, 2 + buffers))

    @pl.vector_function
    def quantise(result, source, gains, norms, factor, shift):
        for row in pl.range(rows):
            norm = vf.load_align(norms, row, dist=pl.LoadDist.BRC_B32)
            for at in pl.range(0, WIDTH, LANES):
                lanes = vf.update_mask(WIDTH - at)
                halves = vf.load_align(source, row * WIDTH + at, dist=pl.LoadDist.UNPK_B16)
                values = vf.astype(halves, lanes, dtype=pl.DT_FP32)
                gain = vf.load_align(gains, at)
                if tree:
                    values = vf.mul(values, norm, lanes)
                else:
                    values = vf.div(values, norm, lanes)
                values = vf.mul(values, gain, lanes)
                values = vf.muls(values, factor, lanes)
                values = vf.adds(values, shift, lanes)
                narrow = vf.astype(values, lanes, dtype=pl.DT_FP16)
                levels = vf.astype(narrow, lanes, dtype=pl.DT_INT8, round_mode=pl.VFRoundMode.CAST_RINT)
                vf.store_align(result + (row * WIDTH + at), levels, lanes, dist=pl.StoreDist.PACK4_B32)

    @pl.jit()
    def kernel(
        x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        weights: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        scale: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        offset: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT8],
        out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT8],
    ):
        sources = group([rows, WIDTH], pl.DT_FP16, 0, source_ids)
        raw_weights = group([1, WIDTH], pl.DT_FP16, 2 * size, [4]).current()
        results = group([rows, WIDTH], pl.DT_INT8, 2 * size + 2 * WIDTH, result_ids)
        gains = pl.make_tile(pl.TileType(shape=[1, WIDTH], dtype=pl.DT_FP32), addr=3 * size + 2 * WIDTH)
        norms = pl.make_tile(pl.TileType(shape=[1, LANES], dtype=pl.DT_FP32), addr=3 * size + 6 * WIDTH)
        partials = pl.make_tile(pl.TileType(shape=[rows, LANES], dtype=pl.DT_FP32), addr=3 * size + 6 * WIDTH + 256)
        with pl.section_vector():
            factor, shift = pl.astype(scale[0, 0], pl.DT_FP32), pl.astype(offset[0, 0], pl.DT_FP32)
            pl.load(raw_weights, weights, [0, 0])
            pl.cast(gains, raw_weights)
            top = share * pl.get_block_idx()
            for row in pl.range(top, top + share, rows):
                source, result = sources.next(), results.next()
                pl.load(source, x, [row, 0])
                if tree:
                    sums_in_a_tree(source, partials, norms, rows)
                    inverse_roots(norms, rows)
                else:
                    roots_in_one_chain(source, norms, rows)
                quantise(result, source, gains, norms, factor, shift)
                pl.store(out, result, [row, 0])

    launch(kernel, cores, height)
