"""A matmul of FP8 operands with MX scales."""

import pypto_pro.language as pl
import torch

from .workload import Workload

TILE, GROUP = 128, 32
GROUPS = TILE // GROUP


def pair(shape, dtype, space, address, first_id, layout=None):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=tile_type, addrs=address, mutex_ids=[first_id, first_id + 1])


def stage(operand, l1_tiles, l0_tiles, offsets):
    in_l1, in_l0 = l1_tiles.next(), l0_tiles.next()
    pl.load(in_l1, operand, offsets)
    pl.move(in_l0, in_l1)
    return in_l0


@pl.jit()
def matmul_mx(
    a: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP8E4M3FN],
    b: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP8E4M3FN],
    a_scales: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], pl.DT_FP8E8M0],
    b_scales: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, 2], pl.DT_FP8E8M0],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
):
    a_l1 = pair([TILE, TILE], pl.DT_FP8E4M3FN, pl.MemorySpace.Mat, 0x00000, 0)
    b_l1 = pair([TILE, TILE], pl.DT_FP8E4M3FN, pl.MemorySpace.Mat, 0x08000, 2)
    a_scales_l1 = pair([TILE, GROUPS], pl.DT_FP8E8M0, pl.MemorySpace.Mat, 0x10000, 4, pl.ZZ)
    b_scales_l1 = pair([GROUPS, TILE], pl.DT_FP8E8M0, pl.MemorySpace.Mat, 0x11000, 6, pl.NN)
    a_l0 = pair([TILE, TILE], pl.DT_FP8E4M3FN, pl.MemorySpace.Left, 0, 8)
    b_l0 = pair([TILE, TILE], pl.DT_FP8E4M3FN, pl.MemorySpace.Right, 0, 10)
    a_scales_l0 = pair([TILE, GROUPS], pl.DT_FP8E8M0, pl.MemorySpace.ScaleLeft, [0, 0x400], 12)
    b_scales_l0 = pair([GROUPS, TILE], pl.DT_FP8E8M0, pl.MemorySpace.ScaleRight, [0, 0x400], 14)
    accumulators = pair([TILE, TILE], pl.DT_FP32, pl.MemorySpace.Acc, 0, 16)
    across = b.shape[1] // TILE
    with pl.section_cube():
        for index in pl.range(pl.get_block_idx(), a.shape[0] // TILE * across, pl.get_block_num()):
            row, col = index // across * TILE, index % across * TILE
            sums = accumulators.next()
            for first in pl.range(0, a.shape[1], TILE):
                left = stage(a, a_l1, a_l0, [row, first])
                right = stage(b, b_l1, b_l0, [first, col])
                left_scales = stage(a_scales, a_scales_l1, a_scales_l0, [row, first // (2 * GROUP), 0])
                right_scales = stage(b_scales, b_scales_l1, b_scales_l0, [first // (2 * GROUP), col, 0])
                if first == 0:
                    pl.matmul_mx(sums, left, right, left_scales, right_scales)
                else:
                    pl.matmul_mx_acc(sums, sums, left, right, left_scales, right_scales)
            pl.store(out, sums, [row, col])


def quantised(rows, depth):
    """Normal values in the whole range of FP8, and a scale for each group along a row."""
    groups = torch.randn(rows, depth // GROUP, GROUP)
    exponents = groups.abs().amax(2).log2().floor() - 8
    codes = (groups / exponents.exp2()[..., None]).clamp(-448, 448).to(torch.float8_e4m3fn)
    return codes.view(rows, depth), (exponents + 127).to(torch.uint8).view(torch.float8_e8m0fnu)


def multiplying(rows, size):
    (a, a_scales), (b_across, b_scales) = quantised(rows, size), quantised(size, size)
    b = b_across.T.contiguous()
    scale_pairs = a_scales.view(rows, -1, 2), b_scales.view(size, -1, 2).transpose(0, 1).contiguous()
    ours, theirs = torch.zeros(2, rows, size)

    def dequantised(codes, scales):
        return (codes.float().view(len(codes), -1, GROUP) * scales.float()[..., None]).view(codes.shape)

    return Workload(
        lambda: matmul_mx[None, 8](a, b, *scale_pairs, ours),
        lambda: torch.mm(dequantised(a, a_scales), dequantised(b_across, b_scales).T, out=theirs),
        ours,
        1e-3,
    )
