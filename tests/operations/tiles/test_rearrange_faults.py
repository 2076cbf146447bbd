"""What the operations that rearrange, sort or quantise say of bad operands."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, V, assert_blames, assert_refused, findings_of, sync
from kit import tile as make
from kit.rearranging import program, zeros


def assert_finds(severity, code, blamed, body, *arrays):
    (finding,) = findings_of(*program(body, *arrays, pad=pl.TilePad.zero))
    assert (finding.severity, finding.code) == (severity, code), str(finding)
    assert_blames(finding, blamed)


@pytest.mark.parametrize(("highest", "races"), [(31, False), (32, True)])
def test_gather_races_only_on_the_elements_that_it_takes(highest, races):
    @pl.jit
    def kernel(x: pl.Tensor[[1, 32], pl.DT_FP32], index: pl.Tensor[[1, 8], pl.DT_INT32]):
        with pl.section_vector():
            low, high = make([1, 32], pl.DT_FP32, 0), make([1, 32], pl.DT_FP32, 128)
            places = make([1, 8], pl.DT_INT32, 512)
            pl.load(low, x, [0, 0])
            pl.load(places, index, [0, 0])
            sync(MTE2, V)
            pl.load(high, x, [0, 0])
            pl.gather(make([1, 8], pl.DT_FP32, 1024), make([2, 32], pl.DT_FP32, 0), places)

    findings = findings_of(kernel, zeros((1, 32)), np.array([[0, 2, 4, 9, 9, 10, 20, highest]], np.int32))
    assert [finding.code for finding in findings] == ["race"] * races


def gather(a, b, c, d, e):
    pl.gather(a, b, c)


def gatherb(a, b, c, d, e):
    pl.gatherb(a, b, c)


def scatter(a, b, c, d, e):
    pl.scatter(a, b, c)


def gather_equal(a, b, c, d, e):
    pl.gather(a, b, c, d, e)


def gathermask(a, b, c, d, e):
    pl.gathermask(a, b, pattern_mode=1)


def sort32(a, b, c, d, e):
    pl.sort32(a, b, c)


def mrgsort(a, b, c, d, e):
    pl.mrgsort(a, b, block_len=64)


def mrgsort2(a, b, c, d, e):
    pl.mrgsort2(a, b, c, d)


def transpose(a, b, c, d, e):
    pl.transpose(a, b)


def transpose_in_place(a, b, c, d, e):
    pl.transpose(a, a)


def fillpad(a, b, c, d, e):
    pl.fillpad(a, b)


def fillpad_apart(a, b, c, d, e):
    pl.fillpad(a, b, mode=pl.FillPadMode.INPLACE)


def fill_index(a, b, c, d, e):
    pl.fill_index(a, 0)


def histogram(a, b, c, d, e):
    pl.histogram(a, b, c, is_msb=True)


def quant_asymmetric(a, b, c, d, e):
    pl.quant(a, b, c, mode=pl.QuantMode.ASYM)


@pytest.mark.parametrize("body", [gather, gatherb, scatter])
@pytest.mark.parametrize("wild", [256, 2**31, 2**32 - 1])
def test_a_wild_index_is_a_finding_and_changes_nothing(body, wild):
    out, index = np.ones((1, 64), np.float32), zeros((1, 64), np.uint32)
    index[0, 5] = wild
    assert_finds("error", "out-of-bounds", f"pl.{body.__name__}", body, out, zeros((1, 64)), index)
    assert out.all()


@pytest.mark.parametrize("body", [gather, gatherb, scatter, sort32])
@pytest.mark.parametrize("written", [8, 32])
def test_undefined_data_follows_the_elements(body, written):
    """All but the sort take the first 8 elements to the end, and keep them apart from the rest."""

    @pl.jit
    def kernel(x: pl.Tensor[[1, 32], pl.DT_FP32], index: pl.Tensor[[1, 32], pl.DT_UINT32], first: pl.DT_INT64):
        with pl.section_vector():
            out, src = make([1, 64 if body is sort32 else 32], pl.DT_FP32, 0), make([1, 32], pl.DT_FP32, 256)
            places = make([1, 32], pl.DT_UINT32, 512)
            pl.load(make([1, written], pl.DT_FP32, 256), x, [0, 0])
            pl.load(places, index, [0, 0])
            sync(MTE2, V)
            body(out, src, places, None, None)
            pl.add(out, out, 1.0)
            sync(V, MTE3)
            pl.store(x, out[:, first : first + 8], [0, 0])

    index = np.arange(32, dtype=np.uint32)[None]
    index = (3 - index % 4) * 32 if body is gatherb else index[:, ::-1].copy()
    for first in (0, 24):
        is_undefined = written == 8 and (first == 0 or body is sort32)
        assert [each.code for each in findings_of(kernel, row(32), index, first)] == ["undefined-data"] * is_undefined


def row(cols, host=np.float32, value=0):
    return np.full((1, cols), value, host)


RAMP = np.arange(256, dtype=np.float32)[None]


@pytest.mark.parametrize(
    ("severity", "code", "body", "arrays"),
    [
        ("error", "misaligned", gatherb, [row(64), row(64), row(8, np.uint32, 4)]),
        ("error", "shape-mismatch", gather, [row(64), row(64), row(8, np.uint32)]),
        ("error", "out-of-bounds", gather_equal, [row(8, np.uint32), row(64), row(8), row(8, np.uint32)]),
        ("error", "pitch-mismatch", gathermask, [zeros((2, 64)), zeros((2, 64))]),
        ("warning", "undefined-data", scatter, [row(256), RAMP, row(256, np.int32)]),
        ("error", "shape-mismatch", sort32, [row(80), row(40), row(40, np.uint32)]),
        ("error", "out-of-bounds", sort32, [row(32), row(32), row(32, np.uint32)]),
        ("error", "shape-mismatch", mrgsort, [row(320), row(320)]),
        ("warning", "invalid-argument", mrgsort, [row(256), RAMP]),
        ("error", "out-of-bounds", mrgsort2, [row(64), row(64), row(64), row(64)]),
        ("error", "out-of-bounds", transpose, [zeros((8, 16)), zeros((8, 16))]),
        ("error", "invalid-argument", transpose_in_place, [zeros((8, 8))]),
        ("error", "invalid-argument", fillpad_apart, [row(8), row(8)]),
    ],
)
def test_faults_found_while_running(severity, code, body, arrays):
    assert_finds(severity, code, "pl.", body, *arrays)


@pytest.mark.parametrize(
    ("code", "body", "arrays"),
    [
        ("invalid-argument", fillpad, [row(8), row(8)]),
        ("dtype-mismatch", fillpad, [row(16), row(16, np.float16)]),
        ("dtype-mismatch", transpose, [zeros((8, 8), np.int64)] * 2),
        ("shape-mismatch", fill_index, [zeros((2, 8), np.int32)]),
        ("dtype-mismatch", fill_index, [row(8)]),
        ("dtype-mismatch", scatter, [row(16), row(16), row(16, np.int16)]),
        ("dtype-mismatch", sort32, [row(64), row(32), row(32, np.int32)]),
        ("shape-mismatch", mrgsort, [zeros((2, 256))] * 2),
        ("shape-mismatch", mrgsort2, [row(64), row(32), row(32), row(32)]),
        ("shape-mismatch", histogram, [row(128, np.uint32), row(32, np.uint32), row(32, np.uint8)]),
        ("invalid-argument", quant_asymmetric, [row(32, np.uint8), row(32), row(8)]),
    ],
)
def test_what_the_manual_forbids_is_refused(code, body, arrays):
    assert_refused(code, "pl.", *program(body, *arrays))
