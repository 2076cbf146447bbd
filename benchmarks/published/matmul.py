"""An FP16 matmul, a ReLU, and the two fused through global memory or UB.

Blocks take 8 x 8 patches of the result in turn, and work down each patch's columns in squares of BASE. The published
patches are 1024 a side. A smaller `width` shortens a run, and keeps the rounds and the order of loads in a column.
"""

import numpy as np
import pypto_pro.language as pl

from .common import group, small_integers

PATCHES, BASE, HALF = 8, 256, 128
K_IN_L1, K_IN_L0 = 256, 64
READY, FREE = 0, 1


def plain(cores, result="float16", width=1024, height=1024, depth=8192):
    multiply(cores, result, None, width, height, depth)


def with_relu(through, cores=28, width=1024, height=1024, depth=8192):
    """`through` is "GM" or "UB". A block's two vector cores each take half of a square."""
    multiply(cores, "float32", through, width, height, depth)


def multiply(cores, result, through, width, height, depth):
    """`b` is stored transposed. L0C holds one result, which the unit flags hand over."""
    dtype = pl.DT_FP32 if result == "float32" else pl.DT_FP16
    fused, direct = through is not None, through == "UB"

    @pl.jit()
    def kernel(
        a: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        b: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
        out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype],
    ):
        a_l1 = group([BASE, K_IN_L1], pl.DT_FP16, 0, [0, 1], pl.MemorySpace.Mat)
        b_l1 = group([K_IN_L1, BASE], pl.DT_FP16, 0x40000, [2, 3], pl.MemorySpace.Mat, pl.ZN)
        a_l0 = group([BASE, K_IN_L0], pl.DT_FP16, 0, [4, 5], pl.MemorySpace.Left)
        b_l0 = group([K_IN_L0, BASE], pl.DT_FP16, 0, [6, 7], pl.MemorySpace.Right)
        sums = pl.make_tile(pl.TileType(shape=[BASE, BASE], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Acc), addr=0)
        half = group([HALF, BASE], pl.DT_FP32, 0, [8]).current()
        with pl.section_cube():
            for patch in pl.range(pl.get_block_idx(), PATCHES * PATCHES, cores):
                top, left = patch % PATCHES * height, patch // PATCHES * width
                for col in pl.range(left, left + width, BASE):
                    for row in pl.range(top, top + height, BASE):
                        for outer in pl.range(0, depth, K_IN_L1):
                            a_part, b_part = a_l1.next(), b_l1.next()
                            pl.load(a_part, a, [row, outer])
                            pl.load(b_part, b, [col, outer], order=[1, 0])
                            for inner in pl.range(0, K_IN_L1, K_IN_L0):
                                lhs, rhs = a_l0.next(), b_l0.next()
                                pl.move(lhs, a_part, offset=[0, inner])
                                pl.move(rhs, b_part, offset=[inner, 0])
                                if outer + inner == 0:
                                    pl.matmul(sums, lhs, rhs, phase=pl.AccPhase.Partial)
                                elif outer + inner < depth - K_IN_L0:
                                    pl.matmul_acc(sums, sums, lhs, rhs, phase=pl.AccPhase.Partial)
                                else:
                                    pl.matmul_acc(sums, sums, lhs, rhs, phase=pl.AccPhase.Final)
                        if direct:
                            pl.system.wait_cross_core(pipe=pl.PipeType.FIX, event_id=FREE)
                            pl.move(half, sums, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM, phase=pl.STPhase.Final)
                        else:
                            pl.store(out, sums, [row, col], phase=pl.STPhase.Final)
                        if fused:
                            pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=READY)
        if fused:
            with pl.section_vector():
                block, subblock = pl.get_block_idx() // 2, pl.get_block_idx() % 2
                for patch in pl.range(block, PATCHES * PATCHES, cores):
                    top, left = patch % PATCHES * height, patch // PATCHES * width
                    for col in pl.range(left, left + width, BASE):
                        for row in pl.range(top + subblock * HALF, top + height, BASE):
                            if direct:
                                pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=FREE)
                                pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=READY)
                            else:
                                pl.system.wait_cross_core(pipe=pl.PipeType.MTE2, event_id=READY)
                                pl.load(half, out, [row, col])
                            pl.relu(half, half)
                            pl.store(out, half, [row, col])

    a = small_integers((PATCHES * height, depth), np.float16, 0)
    b = small_integers((PATCHES * width, depth), np.float16, 1)
    out = np.empty((len(a), len(b)), result)
    kernel[None, cores](a, b, out)
    expected = a[::127].astype(np.float32) @ b[::131].astype(np.float32).T
    np.testing.assert_array_equal(out[::127, ::131], (np.maximum(expected, 0) if fused else expected).astype(result))


def relu(cores=28, side=1024):
    """In place, in one tile, along the rows of each patch."""

    @pl.jit()
    def kernel(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
        half = group([HALF, BASE], pl.DT_FP32, 0, [0]).current()
        with pl.section_cube():
            pass
        with pl.section_vector():
            block, subblock = pl.get_block_idx() // 2, pl.get_block_idx() % 2
            for patch in pl.range(block, PATCHES * PATCHES, cores):
                top, left = patch % PATCHES * side, patch // PATCHES * side
                for row in pl.range(top + subblock * HALF, top + side, BASE):
                    for col in pl.range(left, left + side, BASE):
                        pl.load(half, x, [row, col])
                        pl.relu(half, half)
                        pl.store(x, half, [row, col])

    x = small_integers((PATCHES * side, PATCHES * side), np.float32)
    expected = np.maximum(x[::31, ::29], 0)
    kernel[None, cores](x)
    np.testing.assert_array_equal(x[::31, ::29], expected)
