"""Runs a few lines of tile operations on arrays, which become tiles in UB."""

import functools
from dataclasses import dataclass

import numpy as np
import pypto_pro.language as pl

from kit import DTYPES, FLOATS, INTEGERS, MTE2, MTE3, NUMPY, V, random_bits, sync, tile

SHAPE, VALID = (6, 160), (5, 131)
TILES = 5
ALL = INTEGERS + FLOATS


@dataclass
class Operand:
    array: np.ndarray
    valid: tuple = None
    #: For the dtypes that NumPy lacks. The array then holds bytes.
    dtype: object = None


def describe(operand, addr):
    array = operand.array
    dtype = operand.dtype or DTYPES[array.dtype]
    shape = [array.shape[0], array.shape[1] * array.itemsize * 8 // dtype.bits()]
    return shape, dtype, addr, list(operand.valid or shape)


def declare(shape, dtype, addr, valid):
    made = tile(shape, dtype, addr)
    pl.set_validshape(made, valid)
    return made


def prepare(body, *operands):
    """Gives a kernel that calls `body` with five tiles, the image of UB that it takes, and the operands' views."""
    operands = [each if isinstance(each, Operand) else Operand(each) for each in operands]
    padded = operands + [Operand(np.zeros((1, 8), np.float32))] * (TILES - len(operands))
    *starts, size = np.cumsum([0] + [-(-each.array.nbytes // 32) * 32 for each in padded]).tolist()
    first, second, third, fourth, fifth = map(describe, padded, starts)
    image = np.zeros((1, size), np.uint8)
    views = []
    for each, start in zip(operands, starts, strict=False):
        views.append(image[0, start : start + each.array.nbytes].view(each.array.dtype).reshape(each.array.shape))
        views[-1][...] = each.array

    @pl.jit()
    def kernel(memory: pl.Tensor[[1, size], pl.DT_UINT8]):
        whole = tile([1, size], pl.DT_UINT8)
        with pl.section_vector():
            pl.load(whole, memory, [0, 0])
            sync(MTE2, V)
            body(declare(*first), declare(*second), declare(*third), declare(*fourth), declare(*fifth))
            sync(V, MTE3)
            pl.store(memory, whole, [0, 0])  # tilepipe: ignore[tile-overlap]

    return kernel, image, views


def run(body, *operands):
    """Gives the operands as `body` leaves them."""
    kernel, image, views = prepare(body, *operands)
    kernel(image)
    return views


def tails(*arrays):
    return [Operand(array, VALID) for array in arrays]


def inside(array, valid=VALID):
    return array[: valid[0], : valid[1]]


def with_inside(array, values):
    """What a tile holds once `values` are written to its corner."""
    result = array.copy()
    inside(result, values.shape)[...] = values
    return result


def hard_values(dtype, seed, shape=SHAPE):
    """Random bits, ordinary numbers and edge values, so mixed that any two kinds meet across two seeds."""
    host = np.dtype(NUMPY[dtype])
    random = np.random.default_rng(seed)
    if dtype.is_int():
        edges = np.array([0, 1, np.iinfo(host).max, np.iinfo(host).min], host)
        ordinary = random.integers(-9, 10, shape).astype(host)
    else:
        edges = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1, 65504]).astype(host)
        ordinary = random.normal(0, 4, shape).astype(host)
    kind = random.integers(0, 3, shape)
    return np.where(
        kind == 0, random.choice(edges, shape), np.where(kind == 1, ordinary, random_bits(shape, dtype, seed))
    )


def cases(table):
    """Pairs each name in a table with each of its dtypes, which come first in its entry."""
    return [(name, dtype) for name, entry in table.items() for dtype in entry[0]]


def extreme(largest, a, b):
    """The maximum or minimum, with NaN winning and -0 below +0."""
    plain = np.maximum(a, b) if largest else np.minimum(a, b)
    return np.where(a == b, np.where(np.signbit(a) == largest, b, a), plain)


maximum, minimum = functools.partial(extreme, True), functools.partial(extreme, False)


def flushed(values):
    """FP32 subnormals as zeros. The others pass."""
    return np.where(np.abs(values) < 2.0**-126, values * 0, values) if values.dtype.itemsize == 4 else values


def divide(a, b):
    if a.dtype.kind in "iu":
        whole = abs(a.astype(object)) // abs(b.astype(object))
        return (np.where((a < 0) != (b < 0), -whole, whole) % 2**64).astype(np.uint64).astype(a.dtype)
    return flushed(flushed(a.astype(np.float32)) / flushed(b.astype(np.float32))).astype(a.dtype)
