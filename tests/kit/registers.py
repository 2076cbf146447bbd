"""Runs one vector function on tiles that hold given arrays."""

import numpy as np
import pypto_pro.language as pl

from kit import DTYPES, MTE2, MTE3, NUMPY, V, random_bits, sync, tile

vf = pl.Vf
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
    function(a, b, vf.load_align(mask_tile, is_reg=False), out)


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


MASKS = [np.ones(256, bool), random_mask()]


def lanewise(name, *arrays, scalar=None, bits=None):
    """Gives every lane of the result, so that inactive ones show."""
    operation, count = getattr(vf, name), len(arrays)

    def body(a, b, mask, out):
        sources = (vf.load_align(a), vf.load_align(b) if scalar is None else scalar)
        result = operation(*sources[: count if scalar is None else 2], mask)
        vf.store_align(out, result, vf.create_mask(dtype=pl.DT_UINT8))

    return run(body, *arrays, bits=bits)


def wide(array):
    return array if array.dtype.kind in "iu" else array.astype(np.float64)


def converted(source, to, *, bits=None, layout=0, rounding=None, view=None, saturate="OFF", **options):
    place, mode, clamp = list(pl.CastLayout)[layout], rounding and pl.VFRoundMode[rounding], pl.SaturateMode[saturate]

    def body(a, b, mask, out):
        result = vf.astype(vf.load_align(a, dtype=view), mask, to, place, mode, clamp)
        vf.store_align(out, result, vf.create_mask(dtype=pl.DT_UINT8), dist=pl.StoreDist.NORM_B8)

    host = np.dtype(NUMPY.get(to, np.uint8))
    return run(body, source, bits=bits, out=(256 // host.itemsize, host), **options)
