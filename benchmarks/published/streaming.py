"""FP16 kernels that mostly move data: an add, and loads alone.

Shapes and tiles follow the best-practice examples of hicann/asc-devkit, by way of a model-written summary.
"""

import numpy as np
import pypto_pro.language as pl

from .common import group, small_integers


def add(cores, length, buffers=1, bypass_l2=False, side=8192):
    """Each core has a contiguous share, and a group of tiles for each operand."""
    ids = [[first + slot for slot in range(buffers)] for first in (0, 2, 4)]
    size = 2 * length * buffers

    @pl.jit()
    def kernel(
        x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        y: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    ):
        lefts = group([1, length], pl.DT_FP16, 0, ids[0])
        rights = group([1, length], pl.DT_FP16, size, ids[1])
        sums = group([1, length], pl.DT_FP16, 2 * size, ids[2])
        with pl.section_vector():
            core = pl.get_block_idx()
            for first in pl.range(0, x.shape[1], length):
                left, right, total = lefts.next(), rights.next(), sums.next()
                extent = [1, min(length, x.shape[1] - first)]
                pl.set_validshape(left, extent)
                pl.set_validshape(right, extent)
                pl.set_validshape(total, extent)
                if bypass_l2:
                    pl.load(left, x, [core, first], l2_cache_mode=pl.TLoadL2Hint.NotAllocKeep)
                    pl.load(right, y, [core, first], l2_cache_mode=pl.TLoadL2Hint.NotAllocKeep)
                else:
                    pl.load(left, x, [core, first])
                    pl.load(right, y, [core, first])
                pl.add(total, left, right)
                pl.store(out, total, [core, first])

    x, y = (small_integers((cores, side * side // cores), np.float16, seed) for seed in (0, 1))
    out = np.empty_like(x)
    kernel[None, cores](x, y, out)
    np.testing.assert_array_equal(out[:, ::97], x[:, ::97] + y[:, ::97])


def read(rows, cols, passes=1, parts=1, height=12288, width=12288):
    """Loads each of `parts` bands of a matrix `passes` times. It has no result."""
    across = width // cols
    band = height // rows * across // parts

    @pl.jit()
    def kernel(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]):
        tile = pl.make_tile(pl.TileType(shape=[rows, cols], dtype=pl.DT_FP16), addr=0)
        with pl.section_vector():
            share = band // pl.get_block_num()
            for part in pl.range(parts):
                first = part * band + pl.get_block_idx() * share
                for _ in pl.range(passes):
                    for index in pl.range(first, first + share):
                        pl.load_tile(tile, x, [index // across, index % across])

    kernel[None, 64](np.zeros((height, width), np.float16))
