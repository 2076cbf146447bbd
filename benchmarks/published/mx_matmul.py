"""MXFP4 and MXFP8 matmuls on 32 cube cores. `b` and its scales are stored transposed; the result is BF16."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pypto_pro.language as pl

from .common import group

CORES, GROUP, HALF_L1 = 32, 32, 0x40000
#: Rows of tiles in a band, and the cores down and across a result that is cut into patches.
BAND, GRID_ROWS, GRID_COLS = 4, 4, 8


class Plan(NamedTuple):
    rows: int = 256
    cols: int = 256
    k_in_l0: int = 256
    k_in_l1: int = 512
    #: How much of k one load of scales covers.
    k_of_scales: int = 512
    bits: int = 4
    buffers: int = 2
    #: Cores take tiles in turn down the "columns" or along "bands", or each has one of the "patches".
    walk: str = "bands"
    #: Whether the tiles of a last round that would leave half the cores idle are cut in two.
    halve_last: bool = True
    unit_flags: bool = True
    #: Whether each half of L1 holds one buffer of every operand. If not, the operands lie one after another.
    halves: bool = True


STEPS = [
    Plan(k_in_l1=1024, k_of_scales=1024, buffers=1, walk="columns", halve_last=False, unit_flags=False, halves=False),
    Plan(walk="columns", halve_last=False, unit_flags=False, halves=False),
    Plan(halve_last=False, unit_flags=False, halves=False),
    Plan(unit_flags=False, halves=False),
    Plan(halves=False),
    Plan(),
    Plan(128, 128, 512, 1024, 8192),
    Plan(128, 512, 128, 256, 256, halve_last=False),
]


def step(number, m, k, n, **changes):
    """One of a series of MXFP4 kernels, each of which changes the one before."""
    multiply(STEPS[number]._replace(**changes), m, k, n)


def in_patches(bits, m, k, n):
    tiling = (256, 256, 256, 512, 2048) if bits == 4 else (128, 256, 128, 512, 4096)
    multiply(Plan(*tiling, bits, walk="patches", halve_last=False, unit_flags=False, halves=False), m, k, n)


def l1_addresses(plan):
    """Of the buffers of `a`, `b` and the scales of each."""
    sizes = [side * plan.k_in_l1 * plan.bits // 8 for side in (plan.rows, plan.cols)]
    sizes += [side * plan.k_of_scales // GROUP for side in (plan.rows, plan.cols)]
    if plan.halves:
        return [[sum(sizes[:index]) + slot * HALF_L1 for slot in range(2)] for index in range(4)]
    slots = range(plan.buffers)
    return [[sum(sizes[:index]) * plan.buffers + slot * sizes[index] for slot in slots] for index in range(4)]


def operand(rows, k, bits, seed):
    """Gives the bytes, the scales, and the values of every 61st row. Small values keep all sums exact."""
    rng = np.random.default_rng(seed)
    dtype = ml_dtypes.float4_e2m1fn if bits == 4 else ml_dtypes.float8_e5m2
    codes = rng.integers(-2, 3, (2, 100_003)).astype(np.float32).astype(dtype).view(np.uint8)
    data = np.resize(codes[0] | codes[1] << 4 if bits == 4 else codes[0], (rows, k * bits // 8))
    scales = rng.integers(126, 129, (rows, k // GROUP // 2, 2), np.uint8)
    sample = np.stack([data[::61] & 15, data[::61] >> 4], axis=-1) if bits == 4 else data[::61]
    values = sample.view(dtype).astype(np.float32).reshape(-1, k // GROUP, GROUP)
    factors = np.exp2(scales[::61].astype(np.float32) - 127).reshape(-1, k // GROUP, 1)
    return data, scales, (values * factors).reshape(-1, k)


def multiply(plan, m, k, n):
    rows, cols, span = min(plan.rows, m), plan.cols, min(plan.k_of_scales, k)
    k_in_l0, k_in_l1, walk, unit_flags = plan.k_in_l0, plan.k_in_l1, plan.walk, plan.unit_flags
    dtype, packed = (pl.DT_FP4E2M1, 2) if plan.bits == 4 else (pl.DT_FP8E5M2, 1)
    down, across = -(-m // rows), -(-n // cols)
    tiles = down * across
    halved = tiles % CORES if plan.halve_last and tiles % CORES <= CORES // 2 else 0
    ragged = bool(halved or m % rows or n % cols or k % span)
    band = min(BAND, down)
    # The last band also takes the rows that are left over.
    last_band = down // band - 1
    patch_rows, patch_cols = down // GRID_ROWS, across // GRID_COLS

    a_at, b_at, a_scales_at, b_scales_at = l1_addresses(plan)
    l0_at, l0_scales_at = [0, 0x8000][: plan.buffers], [0, 0x800][: plan.buffers]
    a_ids, b_ids, a_scale_ids, b_scale_ids, l0_ids = ([at, at + 1][: plan.buffers] for at in range(0, 10, 2))
    # Tiles share a mutex where the published kernel waits for them together.
    apart = walk == "patches"
    if not apart:
        b_ids = a_ids
        a_scale_ids = b_scale_ids = a_scale_ids if plan.buffers == 2 else a_ids
    partial, final, handover = pl.AccPhase.Unspecified, pl.AccPhase.Unspecified, pl.STPhase.Unspecified
    if unit_flags:
        partial, final, handover = pl.AccPhase.Partial, pl.AccPhase.Final, pl.STPhase.Final

    def corner(index):
        if walk == "columns":
            row, col = index % down, index // down
        elif walk == "patches":
            core, turn = index % CORES, index // CORES
            row = core % GRID_ROWS * patch_rows + turn // patch_cols
            col = core // GRID_ROWS * patch_cols + turn % patch_cols
        else:
            number = min(index // (band * across), last_band)
            height = band + down % band if number == last_band else band
            within = index - number * band * across
            row = number * band + within % height
            col = across - 1 - within // height if number % 2 == 1 else within // height
        return row * rows, col * cols

    def take(slots, height, width):
        tile = slots.next()
        if ragged:
            pl.set_validshape(tile, [height, width])
        return tile

    @pl.jit()
    def kernel(
        a: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype],
        b: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype],
        a_scales: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], pl.DT_FP8E8M0],
        b_scales: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], pl.DT_FP8E8M0],
        out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_BF16],
    ):
        a_l1 = group([rows, k_in_l1], dtype, a_at, a_ids, pl.MemorySpace.Mat)
        b_l1 = group([k_in_l1, cols], dtype, b_at, b_ids, pl.MemorySpace.Mat, pl.ZN)
        sa_l1 = group([rows, span // GROUP], pl.DT_FP8E8M0, a_scales_at, a_scale_ids, pl.MemorySpace.Mat, pl.ZZ)
        sb_l1 = group([span // GROUP, cols], pl.DT_FP8E8M0, b_scales_at, b_scale_ids, pl.MemorySpace.Mat, pl.NN)
        a_l0 = group([rows, k_in_l0], dtype, l0_at, l0_ids, pl.MemorySpace.Left)
        b_l0 = group([k_in_l0, cols], dtype, l0_at, l0_ids, pl.MemorySpace.Right)
        sa_l0 = group([rows, k_in_l0 // GROUP], pl.DT_FP8E8M0, l0_scales_at, l0_ids, pl.MemorySpace.ScaleLeft)
        sb_l0 = group([k_in_l0 // GROUP, cols], pl.DT_FP8E8M0, l0_scales_at, l0_ids, pl.MemorySpace.ScaleRight)
        result = pl.TileType(shape=[rows, cols], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Acc)
        if unit_flags:
            sums = pl.make_tile(result, addr=0)
        else:
            sums = pl.make_tile_group(type=result, addrs=0, mutex_ids=[10]).current()
        with pl.section_cube():
            for index in pl.range(pl.get_block_idx(), tiles + halved, CORES):
                cut = index - (tiles - halved)
                row, col = corner(index if cut < 0 else tiles - halved + cut // 2)
                height, width = min(rows, m - row), min(cols, n - col)
                if cut >= 0:
                    col, width = col + cut % 2 * (cols // 2), cols // 2
                if ragged:
                    pl.set_validshape(sums, [height, width])
                for first in pl.range(0, k, span):
                    length = min(span, k - first)
                    sa, sb = take(sa_l1, height, length // GROUP), take(sb_l1, length // GROUP, width)
                    if not apart:
                        pl.load(sa, a_scales, [row, first // (2 * GROUP), 0])
                        pl.load(sb, b_scales, [col, first // (2 * GROUP), 0], order=[1, 0])
                    for outer in pl.range(first, first + length, k_in_l1):
                        a_part, b_part = take(a_l1, height, k_in_l1), take(b_l1, k_in_l1, width)
                        pl.load(a_part, a, [row, outer // packed])
                        if apart and outer == first:
                            pl.load(sa, a_scales, [row, first // (2 * GROUP), 0])
                        pl.load(b_part, b, [col, outer // packed], order=[1, 0])
                        if apart and outer == first:
                            pl.load(sb, b_scales, [col, first // (2 * GROUP), 0], order=[1, 0])
                        for at in pl.range(outer, outer + k_in_l1, k_in_l0):
                            lhs, lhs_scales = take(a_l0, height, k_in_l0), take(sa_l0, height, k_in_l0 // GROUP)
                            rhs, rhs_scales = take(b_l0, k_in_l0, width), take(sb_l0, k_in_l0 // GROUP, width)
                            pl.move(lhs, a_part, offset=[0, at - outer])
                            pl.move(lhs_scales, sa, offset=[0, (at - first) // GROUP])
                            pl.move(rhs, b_part, offset=[at - outer, 0])
                            pl.move(rhs_scales, sb, offset=[(at - first) // GROUP, 0])
                            if at == 0:
                                pl.matmul_mx(sums, lhs, rhs, lhs_scales, rhs_scales, phase=partial)
                            elif at < k - k_in_l0:
                                pl.matmul_mx_acc(sums, sums, lhs, rhs, lhs_scales, rhs_scales, phase=partial)
                            else:
                                pl.matmul_mx_acc(sums, sums, lhs, rhs, lhs_scales, rhs_scales, phase=final)
                pl.store(out, sums, [row, col], phase=handover)

    (a, a_scales, a_values), (b, b_scales, b_values) = operand(m, k, plan.bits, 0), operand(n, k, plan.bits, 1)
    out = np.empty((m, n), ml_dtypes.bfloat16)
    kernel[None, CORES](a, b, a_scales, b_scales, out)
    expected = (a_values @ b_values.T).astype(out.dtype)
    np.testing.assert_array_equal(out[::61, ::61].astype(np.float32), expected.astype(np.float32))
