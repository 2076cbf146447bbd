"""SIMT functions, in which each thread takes every so many elements of the whole grid."""

import pypto_pro.language as pl
import torch

from .workload import Workload

BLOCKS, THREADS, BINS, SIDE = 8, 1024, 256, 32


@pl.vector_function(mode="simt", max_threads=THREADS)
def axpy_threads(x, y, out, factor: pl.DT_FP32):
    first = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    for i in pl.range(first, x.shape[0], pl.simt.grid_dim().x * THREADS):
        out[i] = factor * x[i] + y[i]


@pl.jit()
def axpy(
    x: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
    y: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
    factor: pl.DT_FP32,
):
    with pl.section_vector():
        axpy_threads[THREADS](x, y, out, factor)


def scaling_and_adding(size):
    x, y = torch.randn(2, size)
    ours, theirs = torch.zeros(2, size)
    return Workload(lambda: axpy[None, BLOCKS](x, y, ours, 2.0), lambda: torch.add(y, x, alpha=2, out=theirs), ours)


@pl.vector_function(mode="simt", max_threads=THREADS)
def gather_threads(x, places, out):
    first = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    for i in pl.range(first, places.shape[0], pl.simt.grid_dim().x * THREADS):
        out[i] = x[places[i]]


@pl.jit()
def gather(
    x: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
    places: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64],
    out: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
):
    with pl.section_vector():
        gather_threads[THREADS](x, places, out)


def gathering(size):
    x, places = torch.randn(size), torch.randperm(size)
    ours, theirs = torch.zeros(2, size)
    return Workload(lambda: gather[None, BLOCKS](x, places, ours), lambda: torch.gather(x, 0, places, out=theirs), ours)


@pl.vector_function(mode="simt", max_threads=THREADS)
def scatter_threads(x, places, out):
    first = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    for i in pl.range(first, places.shape[0], pl.simt.grid_dim().x * THREADS):
        out[places[i]] = x[i]


@pl.jit()
def scatter(
    x: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
    places: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64],
    out: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32],
):
    with pl.section_vector():
        scatter_threads[THREADS](x, places, out)


def scattering(size):
    x, places = torch.randn(size), torch.randperm(size)
    ours, theirs = torch.zeros(2, size)
    return Workload(lambda: scatter[None, BLOCKS](x, places, ours), lambda: theirs.scatter_(0, places, x), ours)


@pl.vector_function(mode="simt", max_threads=THREADS)
def histogram_threads(values, bins):
    first = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    for i in pl.range(first, values.shape[0], pl.simt.grid_dim().x * THREADS):
        pl.simt.atomic_add(bins[values[i]], 1)


@pl.jit()
def histogram(values: pl.Tensor[[pl.DYNAMIC], pl.DT_INT32], bins: pl.Tensor[[BINS], pl.DT_INT32]):
    with pl.section_vector():
        histogram_threads[THREADS](values, bins)


def counting(size, kernel=histogram, blocks=BLOCKS):
    values = torch.randint(BINS, (size,), dtype=torch.int32)
    ours = torch.zeros(BINS, dtype=torch.int32)
    return Workload(
        lambda: kernel[None, blocks](values, ours),
        lambda: torch.bincount(values, minlength=BINS),
        ours,
        accumulates=True,
    )


@pl.vector_function(mode="simt", max_threads=THREADS)
def transpose_threads(x, out, square):
    col, row = pl.simt.thread_idx().x, pl.simt.thread_idx().y
    for top in pl.range(pl.simt.block_idx().x * SIDE, x.shape[0], pl.simt.grid_dim().x * SIDE):
        for left in pl.range(0, x.shape[1], SIDE):
            square[row, col] = x[top + row, left + col]
            pl.simt.syncthreads()
            out[left + row, top + col] = square[col, row]
            pl.simt.syncthreads()


@pl.jit()
def transpose(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
    square = pl.make_tile(pl.TileType(shape=[SIDE, SIDE], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        transpose_threads[SIDE, SIDE](x, out, square)


def transposing(rows, cols=1024):
    x = torch.randn(rows, cols)
    ours, theirs = torch.zeros(2, cols, rows)
    return Workload(lambda: transpose[None, BLOCKS](x, ours), lambda: theirs.copy_(x.T), ours)


@pl.jit(mode="simt", max_threads=256)
def row_sums(x: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    row = pl.simt.block_idx().x * 8 + pl.simt.thread_idx().x // 32
    total = 0.0
    for col in pl.range(pl.simt.lane_id(), x.shape[1], 32):
        total = total + x[row, col]
    for step in pl.range(5):
        total = total + pl.simt.warp_shfl_down(total, 16 >> step)
    if pl.simt.lane_id() == 0:
        out[row] = total


def summing_by_warps(rows, cols=1024):
    x = torch.randn(rows, cols)
    ours, theirs = torch.zeros(2, rows)
    return Workload(lambda: row_sums[rows // 8, 256](x, ours), lambda: torch.sum(x, 1, out=theirs), ours, 1e-4)
