"""Kernels that write to places without a pattern, by other means than SIMT threads."""

import pypto_pro.language as pl
import torch

from .workload import Workload

BLOCKS, WIDTH = 8, 8


@pl.jit()
def scatter_scalars(
    x: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
    places: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64],
    out: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
):
    with pl.section_vector():
        for i in pl.range(x.shape[0]):
            pl.setval(out, pl.getval(places, i), pl.getval(x, i))


def scattering_scalars(size, blocks=1):
    x, places = torch.randn(size), torch.randperm(size)
    ours, theirs = torch.zeros(2, size)
    return Workload(lambda: scatter_scalars[None, blocks](x, places, ours), lambda: theirs.scatter_(0, places, x), ours)


@pl.jit()
def scatter_rows(
    x: pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32],
    places: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64],
    out: pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32],
):
    rows = pl.make_tile_group(type=pl.TileType(shape=[1, WIDTH], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for i in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            row = rows.next()
            pl.load(row, x, [i, 0])
            pl.store(out, row, [pl.getval(places, i), 0])


def scattering_rows(rows):
    x, places = torch.randn(rows, WIDTH), torch.randperm(rows)
    ours, theirs = torch.zeros(2, rows, WIDTH)
    return Workload(lambda: scatter_rows[None, BLOCKS](x, places, ours), lambda: theirs.index_copy_(0, places, x), ours)
