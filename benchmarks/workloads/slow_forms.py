"""Forms of kernel that the engines or the checker have no short path for."""

import contextlib
import dataclasses

import pypto_pro.language as pl
import torch

import tilepipe

from .scattered import scattering_scalars
from .threads import BINS, BLOCKS, THREADS, counting
from .workload import Workload

SMALL_BLOCK = 256


@pl.jit(mode="simt", max_threads=THREADS)
def take_tickets(counter: pl.Tensor[[1], pl.DT_INT32], out: pl.Tensor[[pl.STATIC], pl.DT_INT32]):
    for _ in pl.range(out.shape[0] // (BLOCKS * THREADS)):
        ticket = pl.simt.atomic_add(counter, [0], 1)
        out[ticket] = ticket


def taking_tickets(size):
    ours, theirs = torch.zeros(2, size, dtype=torch.int32)
    return Workload(
        lambda: take_tickets[BLOCKS, THREADS](torch.zeros(1, dtype=torch.int32), ours),
        lambda: torch.arange(size, out=theirs),
        ours,
    )


@pl.jit()
def scalar_histogram(values: pl.Tensor[[pl.DYNAMIC], pl.DT_INT32], bins: pl.Tensor[[BINS], pl.DT_INT32]):
    with pl.section_vector():
        for i in pl.range(values.shape[0]):
            bins[values[i]] = bins[values[i]] + 1


def counting_by_scalars(size):
    return counting(size, scalar_histogram, blocks=1)


@pl.jit(mode="simt", max_threads=SMALL_BLOCK)
def add_one_each(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    i = pl.simt.block_idx().x * SMALL_BLOCK + pl.simt.thread_idx().x
    out[i] = x[i] + 1.0


def adding_in_small_blocks(size):
    x = torch.randn(size)
    ours, theirs = torch.zeros(2, size)
    return Workload(
        lambda: add_one_each[size // SMALL_BLOCK, SMALL_BLOCK](x, ours), lambda: torch.add(x, 1, out=theirs), ours
    )


@pl.jit(mode="simt", max_threads=THREADS)
def keep_positive(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    for i in pl.range(pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x, x.shape[0], BLOCKS * THREADS):
        if x[i] > 0.0:
            out[i] = x[i]


def storing_under_a_condition(size):
    x = torch.randn(size)
    ours, theirs = torch.zeros(2, size)
    return Workload(
        lambda: keep_positive[BLOCKS, THREADS](x, ours),
        lambda: torch.clamp(x, min=0, out=theirs),
        ours,
        accumulates=True,
    )


@pl.jit(mode="simt", max_threads=THREADS)
def transpose_directly(
    x: pl.Tensor[[pl.STATIC, THREADS], pl.DT_FP32], out: pl.Tensor[[THREADS, pl.STATIC], pl.DT_FP32]
):
    col = pl.simt.thread_idx().x
    for row in pl.range(pl.simt.block_idx().x, x.shape[0], BLOCKS):
        out[col, row] = x[row, col]


def transposing_directly(size):
    x = torch.randn(size // THREADS, THREADS)
    ours, theirs = torch.zeros(2, THREADS, size // THREADS)
    return Workload(lambda: transpose_directly[BLOCKS, THREADS](x, ours), lambda: theirs.copy_(x.T), ours)


def scattering_twice(size):
    """Both blocks write the same values, so the result can be compared although the race is an error."""
    work = scattering_scalars(size, blocks=2)

    def launch():
        with contextlib.suppress(tilepipe.KernelError):
            work.kernel()

    return dataclasses.replace(work, kernel=launch)
