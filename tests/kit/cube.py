"""What the tests of transfers and matmuls share: pieces of cube kernels, and references for narrow formats."""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl

from kit import NUMPY, tile

UB, L1, L0A, L0B, L0C = (pl.MemorySpace[name] for name in ("Vec", "Mat", "Left", "Right", "Acc"))
ADD = pl.AtomicType.AtomicAdd
RELU = pl.ReluPreMode.NormalRelu

FP4_VALUES = {
    pl.DT_FP4E2M1: np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float64),
    pl.DT_FP4E1M2: np.concatenate([np.arange(8) / 4, -np.arange(8) / 4]),
}


def any_shape(dtype, rank=2, layout=pl.ND):
    return pl.Tensor[[pl.DYNAMIC] * rank, dtype, layout]


def host_dtype(dtype):
    return NUMPY.get(dtype, np.uint8)


def pack_nibbles(codes):
    return (codes[..., 0::2] | codes[..., 1::2] << 4).astype(np.uint8)


def encode_hf8(values):
    """By the host's encoder, which shares no code with the core."""
    import torch

    from tilepipe.npu import hifloat8

    return hifloat8.encode(torch.from_numpy(np.array(values, np.float32))).numpy()


def decode_hf8(codes):
    import torch

    from tilepipe.npu import hifloat8

    return hifloat8.decode(torch.from_numpy(codes)).numpy()


def narrowed(values, dtype):
    """As results leave L0C: ties to even, and integers saturate."""
    if dtype == pl.DT_HF8:
        return encode_hf8(values)
    if dtype.is_int():
        limits = np.iinfo(NUMPY[dtype])
        values = np.clip(np.rint(values), limits.min, limits.max)
    with np.errstate(over="ignore"):
        return values.astype(NUMPY[dtype])


def ten_bits(scale):
    """What the hardware keeps of a scale."""
    return (np.asarray(scale, np.float32).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


class Guarded:
    """An array of zeros with other bytes on both sides."""

    def __init__(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.buffer = np.full(size + 2 * 65536, 0xA5, np.uint8)
        self.buffer[65536:-65536] = 0
        self.array = self.buffer[65536:-65536].view(dtype).reshape(shape)

    def is_intact(self):
        return (self.buffer[:65536] == 0xA5).all() and (self.buffer[-65536:] == 0xA5).all()


def loaded(source, shape, dtype, addr=0, space=UB, layout=None):
    """For kernels: a tile that holds all of a matrix."""
    result = tile(shape, dtype, addr, space, layout)
    pl.set_validshape(result, [source.shape[0], source.shape[1]])
    pl.load(result, source, [0, 0])
    pl.system.bar_all()
    return result


def staged(source, shape, dtype, space):
    """For kernels: all of a matrix in L0A or L0B."""
    operand = tile(shape, dtype, 0, space, compact=1)
    pl.set_validshape(operand, [source.shape[0], source.shape[1]])
    pl.move(operand, loaded(source, shape, dtype, 0x60000, L1))
    pl.system.bar_all()
    return operand


def multiplied(a, b, dtype, m=64, k=64, n=64, phase=None):
    """For kernels: a @ b in L0C."""
    sums = tile([m, n], pl.DT_INT32 if dtype == pl.DT_INT8 else pl.DT_FP32, 0, L0C, compact=1)
    pl.set_validshape(sums, [a.shape[0], b.shape[1]])
    pl.matmul(sums, staged(a, [m, k], dtype, L0A), staged(b, [k, n], dtype, L0B), phase=phase)
    if phase is None:
        pl.system.bar_all()
    return sums


def factors(sums_dtype, m=64, n=64):
    """The operands' dtype, two operands, and their exact product."""
    rng = np.random.default_rng(1)
    if sums_dtype == pl.DT_INT32:
        a, b = rng.integers(-128, 128, (m, 64), np.int8), rng.integers(-8, 8, (64, n), np.int8)
        return pl.DT_INT8, a, b, a.astype(np.int32) @ b.astype(np.int32)
    a = (rng.standard_normal((m, n)) * 2.0 ** rng.integers(-6, 10, (m, n))).astype(np.float32)
    a.flat[:6] = [0.5, 1.5, 2.5, -2.5, 70000, -1e-7]
    return pl.DT_FP32, a, np.eye(n, dtype=np.float32), a


def scale_tile(words, cols):
    """For kernels."""
    table = tile([1, cols], pl.DT_INT64, 0, pl.MemorySpace.Scaling)
    pl.move(table, loaded(words, [1, cols], pl.DT_INT64, 0x50000, L1, pl.ND))
    pl.system.bar_all()
    return table


def scale_words(scales, offsets=0):
    return (scales.astype(np.float32).view(np.uint32).astype(np.int64) | (np.int64(offsets) & 0x1FF) << 37)[None]


def hand_over(pipe):
    """For kernels: what the other kind of core does after `take_over` follows the work on `pipe`."""
    pl.system.set_cross_core(pipe=pipe, event_id=0)


def take_over(pipe):
    pl.system.wait_cross_core(pipe=pipe, event_id=0)
    pl.system.bar_all()
