"""Runs one vector function on tiles that hold given arrays."""

import numpy as np
import pypto_pro.language as pl

from kit import MTE2, MTE3, NUMPY, V, random_bits, sync, tile

DTYPES = {np.dtype(host): dtype for dtype, host in NUMPY.items()}
SIGNED = [pl.DT_INT8, pl.DT_INT16, pl.DT_INT32, pl.DT_INT64]
BY_WIDTH = [pl.DT_UINT8, pl.DT_UINT16, pl.DT_UINT32, pl.DT_UINT64]
#: What an output holds where nothing is stored.
UNTOUCHED = 0x5A


def nothing():
    pass


def kernel_for(body, a, b, out, before=nothing):
    """The kernel calls `before()`, then `body(a, b, mask, out)` with tiles of one row."""
    a_type, b_type, out_type = (DTYPES[array.dtype] for array in (a, b, out))
    a_size, b_size, out_size = a.size, b.size, out.size
    function = pl.vector_function(body)

    @pl.jit()
    def kernel(
        a: pl.Tensor[[1, a_size], a_type],
        b: pl.Tensor[[1, b_size], b_type],
        bits: pl.Tensor[[1, 32], pl.DT_UINT8],
        out: pl.Tensor[[1, out_size], out_type],
    ):
        a_tile, b_tile = tile([1, a_size], a_type, 0x1000), tile([1, b_size], b_type, 0x3000)
        mask_tile, out_tile = tile([1, 32], pl.DT_UINT8, 0x5000), tile([1, out_size], out_type, 0x6000)
        pl.load(a_tile, a, [0, 0])
        pl.load(b_tile, b, [0, 0])
        pl.load(mask_tile, bits, [0, 0])
        pl.load(out_tile, out, [0, 0])
        sync(MTE2, V)
        before()
        with_mask(function, a_tile, b_tile, mask_tile, out_tile)
        pl.set_mask_norm()
        pl.reset_mask()
        sync(V, MTE3)
        pl.store(out, out_tile, [0, 0])

    return kernel


@pl.vector_function
def with_mask(function, a, b, mask_tile, out):
    function(a, b, pl.Vf.load_align(mask_tile, is_reg=False), out)


def untouched(count, dtype):
    return np.full(count * np.dtype(dtype).itemsize, UNTOUCHED, np.uint8).view(dtype)


def prepare(body, a, b=None, *, bits=None, out=None, before=nothing):
    """The kernel and its arguments. `bits` are the mask's 256, and `out` is a count and a host dtype."""
    b = a if b is None else b
    result = untouched(*(out or (a.size, a.dtype)))
    packed = np.packbits(np.ones(256, bool) if bits is None else bits, bitorder="little")
    return kernel_for(body, a, b, result, before), *(array.reshape(1, -1) for array in (a, b, packed, result))


def run(*args, **kwargs):
    kernel, *arrays = prepare(*args, **kwargs)
    kernel(*arrays)
    return arrays[-1][0]


def lanes_of(dtype):
    return 2048 // dtype.bits()


def register(dtype, seed=0, count=1):
    """Any bit patterns."""
    return random_bits((count * lanes_of(dtype),), dtype, seed)


def numbers(dtype, seed=0):
    """Ordinary values, then zeros, infinities and NaN, paired differently by each seed."""
    if dtype.is_int():
        values = register(dtype, seed)
        limits = np.iinfo(values.dtype)
        values[:5] = np.roll(np.array([0, 1, limits.min, limits.max, 3], values.dtype), seed)
        return values
    values = 3 * np.random.default_rng(seed).standard_normal(lanes_of(dtype))
    values[:6] = np.roll([0.0, -0.0, np.inf, -np.inf, np.nan, 1.0], seed)
    return values.astype(NUMPY[dtype])


def random_mask(seed=0):
    return np.random.default_rng(100 + seed).random(256) < 0.6


def active(bits, array):
    return bits[:: array.dtype.itemsize]


def zeroed(bits, array):
    return np.where(active(bits, array), array, np.zeros_like(array))


def mask_bits(stored):
    return np.unpackbits(stored.view(np.uint8), bitorder="little").astype(bool)
