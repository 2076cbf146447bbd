"""Kernels whose operations move so little that the cost of issuing them decides."""

import pypto_pro.language as pl
import torch

from .workload import Workload

BLOCKS, WIDTH = 8, 128


@pl.jit()
def prefix_sum(x: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32]):
    with pl.section_vector():
        total = 0.0
        for i in pl.range(x.shape[0]):
            total = total + pl.getval(x, i)
            pl.setval(out, i, total)


def summing_prefixes(size):
    # Whole numbers, so that the sums are exact.
    x = torch.randint(-4, 5, (size,)).float()
    ours, theirs = torch.zeros(2, size)
    return Workload(lambda: prefix_sum[None, 1](x, ours), lambda: torch.cumsum(x, 0, out=theirs), ours)


@pl.jit()
def add_rows(
    x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
    y: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
):
    tile_type = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    x_tiles = pl.make_tile_group(type=tile_type, addrs=0x000, mutex_ids=[0, 1])
    y_tiles = pl.make_tile_group(type=tile_type, addrs=0x200, mutex_ids=[2, 3])
    sums = pl.make_tile_group(type=tile_type, addrs=0x400, mutex_ids=[4, 5])
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            left, right, total = x_tiles.next(), y_tiles.next(), sums.next()
            pl.load(left, x, [row, 0])
            pl.load(right, y, [row, 0])
            pl.add(total, left, right)
            pl.store(out, total, [row, 0])


def adding_by_rows(rows):
    x, y = torch.randn(2, rows, 64)
    ours, theirs = torch.zeros(2, rows, 64)
    return Workload(lambda: add_rows[None, BLOCKS](x, y, ours), lambda: torch.add(x, y, out=theirs), ours)


@pl.jit()
def embed(
    table: pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32],
    tokens: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64],
    out: pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32],
):
    rows = pl.make_tile_group(type=pl.TileType(shape=[1, WIDTH], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for i in pl.range(pl.get_block_idx(), tokens.shape[0], pl.get_block_num()):
            row = rows.next()
            pl.load(row, table, [pl.getval(tokens, i), 0])
            pl.store(out, row, [i, 0])


def embedding(count, words=32768):
    table, tokens = torch.randn(words, WIDTH), torch.randint(words, (count,))
    ours, theirs = torch.zeros(2, count, WIDTH)
    return Workload(
        lambda: embed[None, BLOCKS](table, tokens, ours), lambda: torch.index_select(table, 0, tokens, out=theirs), ours
    )
