"""Runs an operation on whole tiles of any shapes, each loaded from an array and stored back into it."""

import numpy as np
import pypto_pro.language as pl

from kit import DTYPES, MTE2, MTE3, V, sync
from kit import tile as make

SPARE = np.zeros((1, 8), np.float32)


def program(body, *arrays, pad=None):
    """A kernel and its arguments: loads up to five arrays into tiles, calls `body` on them and stores them all."""
    arrays = [*arrays, *(SPARE.copy() for _ in range(5 - len(arrays)))]
    shapes = tuple(array.shape for array in arrays)
    dtypes = tuple(DTYPES[array.dtype] for array in arrays)
    ta, tb, tc, td, te = (pl.Tensor[list(shape), dtype] for shape, dtype in zip(shapes, dtypes, strict=True))

    def loaded(tensor, n):
        result = pl.make_tile(pl.TileType(shape=shapes[n], dtype=dtypes[n], pad=pad), addr=n * 0x8000)
        pl.load(result, tensor, [0, 0])
        return result

    def stored(tensor, n):
        pl.store(tensor, make(shapes[n], dtypes[n], n * 0x8000), [0, 0])

    @pl.jit
    def kernel(a: ta, b: tb, c: tc, d: td, e: te):
        with pl.section_vector():
            first, second, third, fourth, fifth = loaded(a, 0), loaded(b, 1), loaded(c, 2), loaded(d, 3), loaded(e, 4)
            sync(MTE2, V)
            body(first, second, third, fourth, fifth)
            sync(V, MTE3)
            stored(a, 0)
            stored(b, 1)
            stored(c, 2)
            stored(d, 3)
            stored(e, 4)

    return kernel, *arrays


def run(body, *arrays, pad=None):
    kernel, *arguments = program(body, *arrays, pad=pad)
    kernel(*arguments)


def zeros(shape, host=np.float32):
    return np.zeros(shape, host)
