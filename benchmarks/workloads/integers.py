"""Tile operations on INT32."""

import pypto_pro.language as pl
import torch

from .workload import Workload

ROWS, COLS = 8, 1024


def kernel_of(divides):
    @pl.jit()
    def combine(
        x: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_INT32],
        y: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_INT32],
        out: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_INT32],
    ):
        tile_type = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_INT32)
        x_tiles = pl.make_tile_group(type=tile_type, addrs=0x00000, mutex_ids=[0, 1])
        y_tiles = pl.make_tile_group(type=tile_type, addrs=0x10000, mutex_ids=[2, 3])
        results = pl.make_tile_group(type=tile_type, addrs=0x20000, mutex_ids=[4, 5])
        with pl.section_vector():
            for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
                left, right, result = x_tiles.next(), y_tiles.next(), results.next()
                pl.load(left, x, [row, 0])
                pl.load(right, y, [row, 0])
                if divides:
                    pl.div(result, left, right)
                else:
                    pl.mul(result, left, right)
                pl.store(out, result, [row, 0])

    return combine


def combining(rows, divides, baseline):
    kernel = kernel_of(divides)
    x = torch.randint(-(2**31), 2**31, (rows, COLS), dtype=torch.int32)
    y = torch.randint(1, 1000, (rows, COLS), dtype=torch.int32)
    ours, theirs = torch.zeros(2, rows, COLS, dtype=torch.int32)
    return Workload(lambda: kernel[None, 8](x, y, ours), lambda: baseline(x, y, out=theirs), ours)


def dividing(rows):
    return combining(rows, True, lambda x, y, out: torch.div(x, y, rounding_mode="trunc", out=out))


def multiplying(rows):
    return combining(rows, False, torch.mul)
