"""Pro kernels with the shapes, tilings and buffering of kernels whose times on an Ascend 950PR are published.

Each function launches one, and checks its result against NumPy. docs/timing.md says what we had to assume.
"""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

SIDE = 8192
# The matmul and the ReLU share out squares of PATCH elements a side, and work through them in squares of BASE.
PATCH, BASE = 1024, 256


def small_integers(shape, dtype, seed=0):
    """Repeats a prime number of values, which is quick to make and lines up with no tile."""
    return np.resize(np.random.default_rng(seed).integers(-2, 3, 100_003).astype(dtype), shape)


def group(shape, dtype, address, mutex_ids, space=pl.MemorySpace.Vec, layout=None):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=tile_type, addrs=address, mutex_ids=mutex_ids)


def add(cores, length, buffers=1, side=SIDE):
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
                pl.load(left, x, [core, first])
                pl.load(right, y, [core, first])
                pl.add(total, left, right)
                pl.store(out, total, [core, first])

    x, y = (small_integers((cores, side * side // cores), np.float16, seed) for seed in (0, 1))
    out = np.empty_like(x)
    kernel[None, cores](x, y, out)
    np.testing.assert_array_equal(out[:, ::97], x[:, ::97] + y[:, ::97])


def read(rows, cols, passes=1, parts=1, side=12288):
    """Loads each of `parts` bands of a matrix `passes` times. It has no result."""
    across = side // cols
    band = side // rows * across // parts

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

    kernel[None, 64](np.zeros((side, side), np.float16))


def patch_corner(patch, side):
    return patch % (side // PATCH) * PATCH, patch // (side // PATCH) * PATCH


def matmul(cores, host_dtype, side=SIDE):
    """`b` is stored transposed. L0C holds one result, which the unit flags hand over."""
    result = pl.DT_FP32 if host_dtype == np.float32 else pl.DT_FP16
    in_l1, in_l0 = 256, 64

    @pl.jit()
    def kernel(
        a: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        b: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], result],
    ):
        a_l1 = group([BASE, in_l1], pl.DT_FP16, 0, [0, 1], pl.MemorySpace.Mat)
        b_l1 = group([in_l1, BASE], pl.DT_FP16, 0x40000, [2, 3], pl.MemorySpace.Mat, pl.ZN)
        a_l0 = group([BASE, in_l0], pl.DT_FP16, 0, [4, 5], pl.MemorySpace.Left)
        b_l0 = group([in_l0, BASE], pl.DT_FP16, 0, [6, 7], pl.MemorySpace.Right)
        sums = pl.make_tile(pl.TileType(shape=[BASE, BASE], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Acc), addr=0)
        with pl.section_cube():
            for patch in pl.range(pl.get_block_idx(), (side // PATCH) * (side // PATCH), pl.get_block_num()):
                top, left = patch_corner(patch, side)
                for col in pl.range(left, left + PATCH, BASE):
                    for row in pl.range(top, top + PATCH, BASE):
                        for outer in pl.range(0, side, in_l1):
                            a_part, b_part = a_l1.next(), b_l1.next()
                            pl.load(a_part, a, [row, outer])
                            pl.load(b_part, b, [col, outer], order=[1, 0])
                            for inner in pl.range(0, in_l1, in_l0):
                                lhs, rhs = a_l0.next(), b_l0.next()
                                pl.move(lhs, a_part, offset=[0, inner])
                                pl.move(rhs, b_part, offset=[inner, 0])
                                if outer + inner == 0:
                                    pl.matmul(sums, lhs, rhs, phase=pl.AccPhase.Partial)
                                elif outer + inner < side - in_l0:
                                    pl.matmul_acc(sums, sums, lhs, rhs, phase=pl.AccPhase.Partial)
                                else:
                                    pl.matmul_acc(sums, sums, lhs, rhs, phase=pl.AccPhase.Final)
                        pl.store(out, sums, [row, col], phase=pl.STPhase.Final)

    a, b = (small_integers((side, side), np.float16, seed) for seed in (0, 1))
    out = np.empty((side, side), host_dtype)
    kernel[None, cores](a, b, out)
    expected = a[::127].astype(np.float32) @ b[::131].astype(np.float32).T
    np.testing.assert_array_equal(out[::127, ::131], expected.astype(host_dtype))


def relu(blocks, side=SIDE):
    """In place, in one tile. A block's two vector cores each take half of a square."""
    half = BASE // 2

    @pl.jit()
    def kernel(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
        tile = group([half, BASE], pl.DT_FP32, 0, [0]).current()
        with pl.section_cube():
            pass
        with pl.section_vector():
            block, subblock = pl.get_block_idx() // 2, pl.get_block_idx() % 2
            for patch in pl.range(block, (side // PATCH) * (side // PATCH), blocks):
                top, left = patch_corner(patch, side)
                for row in pl.range(top + subblock * half, top + PATCH, BASE):
                    for col in pl.range(left, left + PATCH, BASE):
                        pl.load(tile, x, [row, col])
                        pl.relu(tile, tile)
                        pl.store(x, tile, [row, col])

    x = small_integers((side, side), np.float32)
    expected = np.maximum(x[::31, ::29], 0)
    kernel[None, blocks](x)
    np.testing.assert_array_equal(x[::31, ::29], expected)


WIDTH, LANES = 2048, 64


def softmax_by_tiles(source, result, rows):
    """A row at a time. Its maximum and its sum pass through the scalar unit."""
    scratch = pl.make_tile(pl.TileType(shape=[1, WIDTH], dtype=pl.DT_FP32), addr=0x20000)
    statistic = group([8, 1], pl.DT_FP32, 0x22000, [4], pl.MemorySpace.Vec, pl.DN).current()
    pl.set_validshape(statistic, [1, 1])
    for row in pl.range(rows):
        x, y = source[row : row + 1, :], result[row : row + 1, :]
        pl.maximum(statistic, x, scratch, dim=0)
        pl.sub(x, x, statistic[0, 0])
        pl.exp(y, x)
        pl.sum(statistic, y, scratch)
        pl.mul(y, y, 1.0 / statistic[0, 0])


def softmax_in_registers(source, result, rows):
    """Three passes over each row, and two rows for each call."""
    for row in pl.range(0, rows, 2):
        two_rows(source, result, row * WIDTH)


@pl.vector_function
def two_rows(source, result, start: pl.DT_INT64):
    lanes = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    for first in pl.range(start, start + 2 * WIDTH, WIDTH):
        peak = vf.full(-3e38, lanes, dtype=pl.DT_FP32)
        for at in pl.range(first, first + WIDTH, LANES):
            values = vf.load_align(source, at)
            peak = vf.max(peak, values, lanes)
        peak = vf.reduce_max(peak, lanes)
        peak = vf.full(peak, lanes)
        total = vf.full(0.0, lanes, dtype=pl.DT_FP32)
        for at in pl.range(first, first + WIDTH, LANES):
            values = vf.load_align(source, at)
            values = vf.sub(values, peak, lanes)
            power = vf.exp(values, lanes)
            vf.store_align(result + at, power, lanes)
            total = vf.add(total, power, lanes)
        total = vf.reduce_sum(total, lanes)
        total = vf.full(total, lanes)
        vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
        for at in pl.range(first, first + WIDTH, LANES):
            power = vf.load_align(result, at)
            share = vf.div(power, total, lanes)
            vf.store_align(result + at, share, lanes)


def softmax(compute, rows):
    """Each of 32 cores has eight rows, in double-buffered tiles of `rows`."""

    @pl.jit()
    def kernel(
        x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
    ):
        sources = group([rows, WIDTH], pl.DT_FP32, 0, [0, 1])
        results = group([rows, WIDTH], pl.DT_FP32, 0x10000, [2, 3])
        with pl.section_vector():
            for row in pl.range(8 * pl.get_block_idx(), 8 * pl.get_block_idx() + 8, rows):
                source, result = sources.next(), results.next()
                pl.load(source, x, [row, 0])
                compute(source, result, rows)
                pl.store(out, result, [row, 0])

    x = np.random.default_rng(0).uniform(-3, 3, (256, WIDTH)).astype(np.float32)
    out = np.empty_like(x)
    kernel[None, 32](x, out)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-4)
