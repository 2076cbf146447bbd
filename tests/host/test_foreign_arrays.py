"""Any array that offers DLPack or the buffer protocol is an argument."""

import array
import ctypes
import dataclasses
import struct
from types import SimpleNamespace

import numpy as np
import pypto_pro.language as pl
import pytest
import torch

import tilepipe


class OnlyDlpack:
    def __init__(self, held, device=None):
        self.held, self.device = held, device

    def __dlpack__(self, **options):
        return self.held.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device or self.held.__dlpack_device__()


class OldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.held.__dlpack__()


class Proxy:
    """Its class has neither method."""

    def __init__(self, held):
        self.held, self.__dlpack__, self.__dlpack_device__ = held, held.__dlpack__, held.__dlpack_device__


def doubling(dtype):
    @pl.jit(auto_mutex=True)
    def double(x: pl.Tensor[[32], dtype], out: pl.Tensor[[32], dtype]):
        with pl.section_vector():
            for i in pl.range(32):
                out[i] = x[i] + x[i]

    return double


MAKERS = {
    "array": lambda values: array.array("f", values),
    "ctypes": lambda values: (ctypes.c_float * 32)(*values),
    "memoryview": lambda values: memoryview(bytearray(struct.pack("32f", *values))).cast("f"),
    "dlpack": lambda values: OnlyDlpack(np.array(values, np.float32)),
    "old dlpack": lambda values: OldDlpack(np.array(values, np.float32)),
    "proxy": lambda values: Proxy(np.array(values, np.float32)),
    "dlpack with an offset": lambda values: OnlyDlpack(torch.tensor([9.0, *values])[1:]),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_it_is_read_and_written_in_place(make):
    x, out = make(range(32)), make([0] * 32)
    doubling(pl.DT_FP32)[None, 1](x, out)
    assert list(getattr(out, "held", out)) == list(range(0, 64, 2))


@pytest.mark.parametrize(("ours", "torchs"), [(pl.DT_BF16, torch.bfloat16), (pl.DT_INT64, torch.int64)])
def test_dlpack_brings_its_dtype(ours, torchs):
    x, out = torch.arange(32).to(torchs), torch.zeros(32, dtype=torchs)
    doubling(ours)[None, 1](OnlyDlpack(x), OnlyDlpack(out))
    assert torch.equal(out, 2 * x)


def read_only():
    values = np.zeros(32, np.float32)
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (memoryview(bytes(128)).cast("f"), "is read-only"),
        (OnlyDlpack(read_only()), "is read-only"),
        (array.array("d", range(32)), "must have dtype float32, not float64"),
        (array.array("f", range(31)), "must have shape"),
        (memoryview(np.zeros(32, ">f4")), "must have dtype float32"),
        (memoryview(np.zeros(64, np.float32))[::2], "not contiguous"),
        (OnlyDlpack(torch.zeros(64)[::2]), "not contiguous"),
        (OnlyDlpack(torch.zeros(32), device=(2, 0)), "does not lie in the host's memory"),
        (OnlyDlpack(torch.zeros(32, requires_grad=True)), "`__dlpack__` fails: .*require gradient"),
        (SimpleNamespace(__dlpack__=lambda **_: None, __dlpack_device__=lambda: (1, 0)), "gives no capsule"),
        (OnlyDlpack(torch.zeros(32, dtype=torch.complex64)), "must have dtype float32, not complex64"),
        ([0.0] * 32, "not list"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(out, message):
    with pytest.raises(tilepipe.LaunchError, match=message):
        doubling(pl.DT_FP32)[None, 1](np.ones(32, np.float32), out)


@dataclasses.dataclass
class Fill:
    value: int


@pl.jit()
def fill(out: pl.Ptr[pl.DT_UINT8], count: pl.DT_INT64, tiling: Fill):
    with pl.section_vector():
        flat = pl.make_tensor(out, [count])
        for i in pl.range(count):
            flat[i] = tiling.value


class NarrowFill(ctypes.Structure):
    _fields_ = [("other", ctypes.c_int8), ("value", ctypes.c_int8)]


@pytest.mark.parametrize("tiling", [struct.pack("q", 7), NarrowFill(1, 7)], ids=["bytes", "fields"])
def test_bytes_serve_as_a_pointer_within_their_bounds_and_as_a_tiling(tiling):
    whole = bytearray(6)
    fill[None, 1](memoryview(whole)[1:5], 4, tiling)
    with pytest.raises(tilepipe.KernelError, match="out-of-bounds"):
        fill[None, 1](memoryview(whole)[1:5], 5, tiling)
    assert list(whole) == [0, 7, 7, 7, 7, 0]
    whole.append(0)  # No launch still holds its buffer.


def test_the_debugger_finds_the_launch_behind_such_an_array():
    out = OnlyDlpack(np.zeros(32, np.float32))
    with tilepipe.options(replay=True):
        doubling(pl.DT_FP32)[None, 1](array.array("f", range(32)), out)
    with pytest.raises(AssertionError, match="`double`"):
        tilepipe.assert_close(out, np.arange(32, dtype=np.float32))
