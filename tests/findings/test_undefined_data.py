"""Data that nothing wrote is reported where it matters, and only there."""

from pathlib import Path

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import NUMPY, assert_blames, findings_of, grades_of, tile

F32 = pl.Tensor[[16, 64], pl.DT_FP32]
I32 = pl.Tensor[[16, 64], pl.DT_INT32]
WARNING = [("warning", "undefined-data")]
Space = pl.MemorySpace


def arrays(dtype=np.float32):
    return np.ones((16, 64), dtype), np.zeros((16, 64), dtype)


def padded(loaded, stored, computes=True):
    @pl.jit()
    def kernel(x: F32, out: F32):
        with pl.section_vector():
            a = tile([16, 64], pl.DT_FP32)
            b = tile([16, 64], pl.DT_FP32, 0x1000)
            pl.set_validshape(a, loaded)
            pl.load(a, x, [0, 0])
            pl.set_validshape(a, [16, 64])
            pl.system.bar_all()
            if computes:
                pl.add(b, a, 1.0)
            else:
                pl.move(b, a)
            pl.system.bar_all()
            pl.set_validshape(b, stored)
            pl.store(out, b, [0, 0])

    return kernel


@pytest.mark.parametrize("loaded", [[16, 64], [16, 40], [9, 64], [9, 13]])
@pytest.mark.parametrize("stored", [[16, 64], [16, 41], [16, 40], [10, 8], [9, 13], [9, 17], [0, 64]])
def test_padding_is_reported_exactly_if_its_results_are_stored(loaded, stored):
    leaks = stored[0] > 0 and (stored[0] > loaded[0] or stored[1] > loaded[1])
    assert grades_of(padded(loaded, stored), *arrays(), notes=True) == (WARNING if leaks else [])


def test_the_warning_names_the_first_reader_and_the_element():
    (finding,) = findings_of(padded([9, 64], [16, 64]), *arrays())
    assert_blames(finding, "pl.store", "pl.add")
    assert "`out`" in finding.message and "`a`" in finding.notes[0] and "[9, 0]" in finding.notes[0]


def test_undefined_bytes_that_are_only_moved_are_a_note():
    assert grades_of(padded([1, 8], [16, 64], computes=False), *arrays(), notes=True) == [("note", "undefined-data")]


def test_an_atomic_store_is_arithmetic():
    @pl.jit()
    def kernel(x: F32, out: F32):
        with pl.section_vector():
            pl.store(out, tile([16, 64], pl.DT_FP32), [0, 0], atomic=pl.AtomicType.AtomicAdd)

    assert grades_of(kernel, *arrays()) == WARNING


@pytest.mark.parametrize(
    ("a_valid", "b_valid", "stored", "leaks"),
    [
        ([64, 64], [64, 64], [64, 64], False),
        ([48, 64], [64, 32], [48, 32], False),
        ([48, 64], [64, 32], [49, 32], True),
        ([48, 64], [64, 32], [48, 48], True),
        ([64, 48], [64, 64], [16, 16], True),
    ],
)
def test_a_matmul_spreads_along_rows_and_columns(a_valid, b_valid, stored, leaks):
    @pl.jit()
    def kernel(x: pl.Tensor[[64, 64], pl.DT_FP16], out: pl.Tensor[[64, 64], pl.DT_FP32]):
        with pl.section_cube():
            a = tile([64, 64], pl.DT_FP16, 0, Space.Mat)
            b = tile([64, 64], pl.DT_FP16, 0x2000, Space.Mat)
            left = tile([64, 64], pl.DT_FP16, 0, Space.Left)
            right = tile([64, 64], pl.DT_FP16, 0, Space.Right)
            acc = tile([64, 64], pl.DT_FP32, 0, Space.Acc, compact=0)
            pl.set_validshape(a, a_valid)
            pl.set_validshape(b, b_valid)
            pl.load(a, x, [0, 0])
            pl.load(b, x, [0, 0])
            pl.set_validshape(a, [64, 64])
            pl.set_validshape(b, [64, 64])
            pl.system.bar_all()
            pl.move(left, a)
            pl.move(right, b)
            pl.system.bar_all()
            pl.matmul(acc, left, right)
            pl.system.bar_all()
            pl.set_validshape(acc, stored)
            pl.store(out, acc, [0, 0])

    out = np.zeros((64, 64), np.float32)
    assert grades_of(kernel, np.ones((64, 64), np.float16), out) == (WARNING if leaks else [])
    assert np.isnan(out).any() == leaks


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_FP16])
@pytest.mark.parametrize("short", ["left", "right"])
@pytest.mark.parametrize("zeros_from", [32, 33])
def test_zeros_in_one_factor_hide_padding_of_integers_only(dtype, short, zeros_from):
    sums = pl.DT_INT32 if dtype == pl.DT_INT8 else pl.DT_FP32

    @pl.jit()
    def kernel(x: pl.Tensor[[64, 64], dtype], out: pl.Tensor[[64, 64], sums]):
        with pl.section_cube():
            a = tile([64, 64], dtype, 0, Space.Mat, compact=0)
            b = tile([64, 64], dtype, 0x2000, Space.Mat, compact=0)
            left, right = tile([64, 64], dtype, 0, Space.Left), tile([64, 64], dtype, 0, Space.Right)
            acc = tile([64, 64], sums, 0, Space.Acc)
            pl.set_validshape(a, [64, 32] if short == "left" else [64, 64])
            pl.set_validshape(b, [64, 64] if short == "left" else [32, 64])
            pl.load(a, x, [0, 0])
            pl.load(b, x, [0, 0])
            pl.set_validshape(a, [64, 64])
            pl.set_validshape(b, [64, 64])
            pl.system.bar_all()
            pl.move(left, a)
            pl.move(right, b)
            pl.system.bar_all()
            pl.matmul(acc, left, right)
            pl.system.bar_all()
            pl.store(out, acc, [0, 0])

    x = np.zeros((64, 64), NUMPY[dtype])
    x[:zeros_from, :zeros_from] = 1
    is_hidden = dtype == pl.DT_INT8 and zeros_from == 32
    assert grades_of(kernel, x, np.zeros((64, 64), NUMPY[sums])) == ([] if is_hidden else WARNING)


@pytest.mark.parametrize("use", ["branch", "loop", "offset", "output", "operand", "padding", "replaced"])
@pytest.mark.parametrize("is_written", [False, True])
def test_scalars_carry_it(use, is_written):
    @pl.jit()
    def kernel(x: I32, out: I32):
        with pl.section_vector():
            table = tile([1, 64], pl.DT_INT32)
            data = tile([1, 64], pl.DT_INT32, 0x1000)
            pl.load(data, x, [0, 0])
            if is_written:
                pl.setval(table, 3, 1)
            pl.system.bar_all()
            number = pl.getval(table, 3) * 2 + 4
            if use == "replaced":
                for i in pl.range(2):
                    number = pl.getval(data, i)
            if use == "branch" or use == "replaced":
                if number > 0:
                    pl.setval(out, 0, 1)
            elif use == "loop":
                for i in pl.range(number):
                    pl.setval(out, i, 1)
            elif use == "offset":
                pl.store(out, data, [number, 0])
            elif use == "output":
                pl.setval(out, 0, number)
            elif use == "operand":
                pl.add(data, data, number)
                pl.system.bar_all()
                pl.store(out, data, [0, 0])
            else:
                pl.setval(table, 4, number)

    findings = findings_of(kernel, *arrays(np.int32))
    if is_written or use in ("padding", "replaced"):
        assert findings == []
    else:
        assert [(each.severity, each.code) for each in findings] == WARNING
        assert_blames(findings[0], "pl.getval(table, 3)")


def test_device_tensors(python):
    pytest.importorskip("torch")
    cases = Path(__file__).with_name("undefined_tensor_cases.py")
    result = python("-m", "pytest", "-p", "tilepipe.pytest_plugin", "-p", "no:cacheprovider", "--tilepipe", cases)
    assert result.returncode == 0, result.stdout + result.stderr
