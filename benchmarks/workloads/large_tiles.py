"""The kernels of examples/ on large shapes, each beside PyTorch doing the same maths."""

import sys
from pathlib import Path

import pypto_pro.language as pl
import torch

from .workload import Workload

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))

import add
import flash_attention
import matmul
import softmax
import softmax_registers


def adding(rows, cols=4096, blocks=64):
    x, y = torch.randn(2, rows, cols)
    ours, theirs = torch.zeros(2, rows, cols)
    return Workload(lambda: add.add[None, blocks](x, y, ours), lambda: torch.add(x, y, out=theirs), ours)


def multiplying(rows, size):
    a, b = torch.randn(rows, size).half(), torch.randn(size, size).half()
    wide_a, wide_b = a.float(), b.float()
    ours, theirs = torch.zeros(2, rows, size)
    return Workload(
        lambda: matmul.matmul[None, 32](a, b, ours), lambda: torch.mm(wide_a, wide_b, out=theirs), ours, 1e-2
    )


multiply = matmul.matmul.__wrapped__


@pl.jit()
def two_products(
    a: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    b: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
):
    multiply(a, b, out)
    with pl.section_cube():
        pl.system.sync_all(core_type=pl.SyncCoreType.AIC_ONLY)
    multiply(b, a, out)


def multiplying_across_a_barrier(size):
    a, b = torch.randn(2, size, size).half()
    ours = torch.zeros(size, size)
    return Workload(lambda: two_products[None, 32](a, b, ours), lambda: b.float() @ a.float(), ours, 1e-2)


def normalising(rows, in_registers):
    kernel = (softmax_registers if in_registers else softmax).softmax
    x = torch.randn(rows, 1024)
    ours, theirs = torch.zeros(2, rows, 1024)
    return Workload(lambda: kernel[None, 64](x, ours), lambda: torch.softmax(x, 1, out=theirs), ours, 1e-6)


def attending(heads, length):
    q, k, v = torch.randn(3, heads, length, 128).half()
    wide = [each.float()[None] for each in (q, k, v)]
    ours = torch.zeros_like(q)
    return Workload(
        lambda: flash_attention.flash_attention[None, 32](q, k, v, ours, False),
        lambda: torch.nn.functional.scaled_dot_product_attention(*wide)[0],
        ours,
        2e-3,
    )
