"""Runs one function in each thread of a SIMT launch."""

import linecache

import numpy as np
import pypto_pro.language as pl

from kit import findings_of, tile

simt = pl.simt
LANES = np.arange(32)
HALVES = [pl.DT_FP16, pl.DT_BF16]


def kernel_of(body, threads, dtype=pl.DT_INT64):
    """Runs `body(thread number, x, out, a UB tile)` in each thread."""
    vector = pl.Tensor[[pl.DYNAMIC], dtype]

    @simt.function(max_threads=2048)
    def each(x, out, shared):
        body(simt.linear_thread_idx(), x, out, shared)

    @pl.jit
    def kernel(x: vector, out: vector):
        with pl.section_vector():
            shared = tile([1, 2048], dtype)
            each[threads](x, out, shared)

    return kernel


def helper_giving(expression, parameters, names):
    """A helper that returns `expression`, in which `names` are known. Kernels cannot call a lambda."""
    text = f"def helper({parameters}):\n    return {expression}\n"
    file, scope = f"<{text!r}>", dict(names)
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), scope)
    return scope["helper"]


def run(body, threads, x=None, out=None, dtype=pl.DT_INT64):
    x = np.arange(np.prod(threads)) ** 2 if x is None else x
    out = np.zeros_like(x) if out is None else out
    kernel_of(body, threads, dtype)(x, out)
    return out


def findings(body, threads, notes=False):
    return findings_of(kernel_of(body, threads), np.arange(threads), np.zeros(threads, np.int64), notes=notes)


@pl.vector_function(mode="simt")
def shifted(value: pl.DT_INT32, by: pl.DT_INT32) -> pl.DT_INT8:
    if value < 0:
        return 0
    return value + by


@pl.vector_function(mode="simt", max_threads=128)
def shift_valid_part(data: pl.Tile[[4, 32], pl.DT_INT32], by: pl.DT_INT32):
    row, col = simt.thread_idx().y, simt.thread_idx().x
    if row < data.valid_shape[0] and col < data.valid_shape[1]:
        data[row, col] = shifted(data[row, col], by)


def read_together(i, x, out, shared):
    out[i + 1] = out[0]
