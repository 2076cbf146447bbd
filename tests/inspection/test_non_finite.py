"""The option `nan` names the operation that first made a NaN or an infinity, if that reaches global memory."""

import math
import runpy

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import findings_of, lines_of, tile
from kit.subjects import Floats, vf
from tools import ROOT


@pytest.fixture(autouse=True)
def looking():
    with tilepipe.options(nan=True):
        yield


def found_in(body, x, blocks=1):
    """`body` works on the tile `a`, which has a row of `x`, and on `b`. Then `a` is stored."""

    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            a, b = tile([1, 64], pl.DT_FP32), tile([1, 64], pl.DT_FP32, 0x100)
            pl.load(a, x, [pl.get_block_idx(), 0])
            pl.system.bar_all()
            body(a, b)
            pl.system.bar_all()
            pl.store(out, a, [pl.get_block_idx(), 0])

    x = np.broadcast_to(np.float32(x), (blocks, 64)).copy()
    return findings_of(kernel[None, blocks], x, np.zeros_like(x))


def exponentials(a, b):
    pl.exp(b, a)
    pl.sub(a, b, b)
    pl.add(a, a, 1.0)


def test_the_first_operation_is_named_with_its_operands():
    x = np.ones((6, 64))
    x[4, 17] = 100
    (finding,) = found_in(exponentials, x, blocks=6)
    assert (finding.code, finding.severity) == ("non-finite", "warning")
    assert lines_of(finding) == ["pl.exp(b, a)", "pl.store(out, a, [pl.get_block_idx(), 0])"]
    assert "block 4" in finding.locations[0].detail
    assert finding.notes == ("b[0, 17] = inf comes from a[0, 17] = 100",)


def test_it_is_off_by_default_and_without_checks():
    for options in {"nan": False}, {"check": "off"}, {"ignore": ["non-finite", "not-portable"]}:
        with tilepipe.options(**options):
            assert found_in(exponentials, 100) == []


def test_an_infinity_that_does_not_reach_global_memory_is_silent():
    def body(a, b):
        pl.exp(b, a)
        pl.recip(a, b)

    assert found_in(body, 100) == []


@pytest.mark.parametrize("given", [math.nan, math.inf])
def test_what_the_input_brings_is_silent(given):
    def body(a, b):
        pl.mul(a, a, 2.0)

    assert found_in(body, given) == []


def masking(a, b):
    pl.expands(b, 0.0)
    pl.expands(b[:, 32:64], -math.inf)
    pl.add(a, a, b)


def test_a_mask_is_silent_even_where_it_is_stored():
    assert found_in(masking, 1, blocks=9) == []


def test_an_infinity_among_those_of_a_mask_is_found():
    def body(a, b):
        pl.log(a, a)
        masking(a, b)

    x = np.ones((9, 64))
    x[8, 3] = 0
    (finding,) = found_in(body, x, blocks=9)
    assert (lines_of(finding)[0], finding.notes) == ("pl.log(a, a)", ("a[0, 3] = -inf comes from a[0, 3] = 0",))


def test_a_nan_from_the_infinities_of_a_mask_is_found():
    def body(a, b):
        masking(a, b)
        pl.sub(a, a, b)

    (finding,) = found_in(body, 1)
    assert (lines_of(finding)[0], "a NaN from infinities" in finding.message) == ("pl.sub(a, a, b)", True)


def test_in_registers_through_a_reduction_and_a_broadcast():
    @pl.vector_function
    def normalise(data, spare):
        every = vf.create_mask()
        values = vf.load_align(data, 0)
        total = vf.reduce_sum(values, every)
        total = vf.full(total, every)
        values = vf.mul(values, total, every)
        vf.store_align(data, values, every)

    (finding,) = found_in(normalise, np.linspace(1e37, 2e37, 64))
    assert lines_of(finding)[0] == "total = vf.reduce_sum(values, every)"
    assert finding.notes == ("total[0] = inf comes from 64 elements, of which the largest is values[63] = 2e+37",)


def test_a_conversion_that_overflows():
    def body(a, b):
        narrow = tile([1, 64], pl.DT_FP16, 0x200)
        pl.cast(narrow, a)
        pl.cast(a, narrow)

    (finding,) = found_in(body, 70000)
    assert lines_of(finding)[0] == "pl.cast(narrow, a)"


def test_in_threads():
    @pl.jit(mode="simt", max_threads=32)
    def kernel(x: Floats, out: Floats):
        lane = pl.simt.thread_idx().x
        value = x[0, lane]
        ratio = value / value
        out[0, lane] = ratio + 1.0

    x = np.ones((1, 32), np.float32)
    x[0, 9] = 0
    (finding,) = findings_of(kernel[1, 32], x, x.copy())
    assert (lines_of(finding)[0], finding.notes) == ("ratio = value / value", ("ratio = nan comes from value = 0",))
    assert finding.locations[0].detail.startswith("thread 9")


def test_a_comment_silences_it():
    def body(a, b):
        pl.log(a, a)  # tilepipe: ignore[non-finite]

    assert found_in(body, 0) == []


@pytest.mark.parametrize("example", ["softmax", "softmax_registers", "flash_attention"])
def test_the_examples_are_silent(example):
    with tilepipe.record() as run:
        runpy.run_path(str(ROOT / "examples" / f"{example}.py"), run_name="__main__")
    assert run.launches and not [
        each for launch in run.launches for each in launch.findings if each.code == "non-finite"
    ]
