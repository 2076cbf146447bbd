"""The control register, and what it does to stores."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_refused, grades_of, small_integers
from kit.cube import any_shape, loaded, multiplied

Flag = pl.SaturationFlagMode
F32 = any_shape(pl.DT_FP32)


def test_fields_are_set_read_and_reset():
    @pl.jit()
    def kernel(out: pl.Tensor[[5], pl.DT_INT64], value: pl.DT_INT32):
        with pl.section_vector():
            out[0] = pl.get_ctrl_spr(0, 63)
            pl.set_ctrl_spr(6, 10, value)
            pl.set_ctrl_spr(59, 60, 1)
            out[1] = pl.get_ctrl_spr(0, 63)
            out[2] = pl.get_ctrl_spr(7, 9)
            pl.reset_ctrl_spr(6, 8)
            pl.reset_ctrl_spr(48, 48)
            pl.reset_ctrl_spr(59, 60)
            out[3] = pl.get_ctrl_spr(0, 63)

    out = np.zeros(5, np.int64)
    for _ in range(2):
        kernel(out, 0b01101)
        assert list(out[:4]) == [
            1 << 60 | 1 << 48 | 8,
            1 << 59 | 1 << 48 | 0b01101 << 6 | 8,
            0b110,
            1 << 60 | 1 << 9 | 8,
        ]
    assert grades_of(kernel, out, 32) == [("error", "invalid-argument")]


@pytest.mark.parametrize("enable", [False, True])
@pytest.mark.parametrize(
    ("mode", "bit", "on"), [(Flag.FLOAT, 48, 0), (Flag.FLOAT8, 50, 0), (Flag.INT, 53, 1), (Flag.CAST, 59, 0)], ids=str
)
def test_each_saturation_flag_is_one_bit(mode, bit, on, enable):
    @pl.jit()
    def kernel(out: pl.Tensor[[2], pl.DT_INT64]):
        with pl.section_vector():
            pl.set_saturation_flag(mode=mode, enable=enable)
            out[0] = pl.get_ctrl_spr(bit, bit)
            out[1] = 1 if pl.get_saturation_flag(mode=mode) else 0

    out = np.zeros(2, np.int64)
    kernel(out)
    assert list(out) == [on if enable else 1 - on, enable]


@pytest.mark.parametrize("arguments", [(5, 6, 0), (48, 50, 0), (8, 6, 0), (60, 64, 0), (6, 8, 8), (6, 8, -1)], ids=str)
def test_bad_writes_are_refused(arguments):
    first, last, value = arguments

    @pl.jit()
    def kernel():
        with pl.section_vector():
            pl.set_ctrl_spr(first, last, value)

    assert_refused("invalid-argument", "set_ctrl_spr", kernel)


def atomic_kernel(dtype):
    @pl.jit()
    def kernel(x: any_shape(dtype), out: any_shape(dtype), plain: any_shape(dtype), bits: pl.DT_INT32):
        with pl.section_vector():
            part = loaded(x, [4, 32], dtype)
            pl.set_ctrl_spr(6, 10, bits)
            pl.store(out, part, [0, 0])
            pl.reset_ctrl_spr(6, 10)
            if pl.get_block_idx() == 0:
                pl.store(plain, part, [0, 0])

    return kernel


@pytest.mark.parametrize("operation", range(3))
@pytest.mark.parametrize(
    ("code", "dtype"),
    list(enumerate([pl.DT_FP32, pl.DT_FP16, pl.DT_INT16, pl.DT_INT32, pl.DT_INT8, pl.DT_BF16], 1)),
    ids=str,
)
def test_stores_are_atomic_while_the_bits_are_set(code, dtype, operation):
    x, out, plain = (small_integers((4, 32), dtype, seed) for seed in range(3))
    expected = [out + 8 * x, np.maximum(out, x), np.minimum(out, x)][operation]
    with tilepipe.options(threads=2):
        atomic_kernel(dtype)[None, 8](x, out, plain, operation << 3 | code)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(plain, x)


@pytest.mark.parametrize(("bits", "code"), [(2, "dtype-mismatch"), (7, "invalid-argument"), (25, "invalid-argument")])
def test_atomic_bits_that_do_not_fit_the_store(bits, code):
    arrays = [np.zeros((4, 32), np.float32) for _ in range(3)]
    assert grades_of(atomic_kernel(pl.DT_FP32), *arrays, bits) == [("error", code)]


@pytest.mark.parametrize(("enable", "expected"), [(False, np.inf), (True, 65504)])
def test_results_leave_l0c_saturated_if_the_flag_says_so(enable, expected):
    @pl.jit()
    def kernel(a: F32, out: any_shape(pl.DT_FP16)):
        with pl.section_cube():
            pl.set_saturation_flag(mode=Flag.FLOAT, enable=enable)
            pl.store(out, multiplied(a, a, pl.DT_FP32), [0, 0])

    out = np.zeros((1, 1), np.float16)
    kernel(np.float32([[1000]]), out)
    assert out[0, 0] == expected
