"""A finding that today's dialect has made says so. The reference is the same launch in the older dialect."""

import numpy as np
import pypto_pro.language as pl
import pytest
from pypto_pro.language import Vf as vf

import tilepipe
from kit import assert_refused, findings_of, tile
from tilepipe.runtime import launching

F32, I64 = pl.DT_FP32, pl.DT_INT64
Row, Bytes, Words = pl.Tensor[[1, 64], F32], pl.Tensor[[2], pl.DT_UINT8], pl.Tensor[[pl.DYNAMIC], I64]


def words(*values):
    return np.array(values, np.int64)


def names_dialect(finding):
    return 'dialect="2026-08"' in finding.help


@pl.jit
def marks_last_tile(out: Words, n: I64):
    with pl.section_vector():
        out[(n - 1) // 16] = 1


@pl.jit
def marks_remainder(out: Words, n: I64):
    with pl.section_vector():
        out[1 + n % 8] = 1


@pl.jit
def marks_sum(out: Words, x: Bytes):
    with pl.section_vector():
        out[x[0] + x[1]] = 1


@pl.vector_function
def round_lanes(values):
    every = vf.create_mask(dtype=F32)
    vf.store_align(values, vf.truncate(vf.load_align(values, 0), every), every)


@pl.jit
def marks_rounded(out: Words, x: Row):
    with pl.section_vector():
        values = tile([1, 64], F32)
        pl.load(values, x, [0, 0])
        pl.system.bar_all()
        round_lanes(values)
        pl.system.bar_all()
        out[pl.astype(values[0, 0], I64)] = 1


@pl.jit
def asserts_a_tie(out: Words, x: Row):
    with pl.section_vector():
        values, narrow = tile([1, 64], F32), tile([1, 64], pl.DT_FP8E4M3FN, 0x100)
        pl.load(values, x, [0, 0])
        pl.system.bar_all()
        pl.cast(narrow, values)
        pl.cast(values, narrow)
        pl.system.bar_all()
        out[2 if values[0, 0] == 1.0 else 0] = 1


@pl.vector_function
def copy_first_row_thrice(dst, src):
    for i in pl.range(3):
        vf.store_align(dst + 64 * i, vf.load(src, 64), vf.create_mask(dtype=F32))


@pl.jit
def strides(out: Words, x: Row):
    with pl.section_vector():
        src = tile([1, 64], F32)
        pl.load(src, x, [0, 0])
        pl.system.bar_all()
        copy_first_row_thrice(tile([3, 64], F32, 0x1000), src)


@pytest.mark.parametrize(
    ("kernel", "argument", "difference"),
    [
        (marks_last_tile, 0, "`//`"),
        (marks_remainder, -1, "`%`"),
        (marks_sum, np.uint8([200, 57]), "INT64"),
        (marks_rounded, np.full((1, 64), 1.75, np.float32), "vf.truncate"),
        (asserts_a_tie, np.full((1, 64), 1.0625, np.float32), "FP8"),
        (strides, np.ones((1, 64), np.float32), "vf.load"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_each_difference_is_named(kernel, argument, difference):
    with tilepipe.options(dialect="2026-08"):
        assert findings_of(kernel, words(0, 0), argument) == []
    for _ in range(2):
        (finding,) = findings_of(kernel, words(0, 0), argument)
        assert finding.code == "out-of-bounds" and names_dialect(finding) and difference in finding.help


def test_a_fault_of_both_dialects_does_not_name_one():
    (finding,) = findings_of(marks_last_tile, words(0, 0), 100)
    assert not names_dialect(finding)


def test_of_two_faults_only_the_dialects_names_it():
    @pl.jit
    def kernel(out: Words, n: I64):
        with pl.section_vector():
            out[n // 2] = 1
            out[n + 100] = 1

    assert [names_dialect(each) for each in findings_of(kernel, words(0), -1)] == [True, False]


def test_a_kernel_that_fails_otherwise_in_august_was_not_written_for_it():
    @pl.jit
    def kernel(out: Words, n: I64):
        with pl.section_vector():
            out[n // 2] = 1
            out[n % 2] = 1

    (finding,) = findings_of(kernel, words(0, 0), -1)
    assert not names_dialect(finding)


def test_a_fault_that_the_launch_itself_mends_is_not_put_down_to_the_dialect():
    @pl.jit
    def kernel(table: Words):
        with pl.section_vector():
            index = table[0]
            table[0] = 2
            table[index // 2] = 7

    (finding,) = findings_of(kernel, words(100, 0))
    assert not names_dialect(finding)


def test_the_trials_change_and_print_nothing_and_keep_arguments_overlapping(capsys):
    @pl.jit
    def kernel(first: Words, second: Words, n: I64):
        with pl.section_vector():
            pl.printf("once\n")
            first[1] = first[1] + 1
            # Within bounds only if the two still overlap.
            second[second[0] - first[1] + n // 2] = 9

    both = words(5, 5, 5)
    (finding,) = findings_of(kernel, both[:2], both[1:], -1)
    assert names_dialect(finding)
    assert both.tolist() == [5, 6, 5]
    assert capsys.readouterr().out == "once\n"


def test_a_kernel_that_never_ends_in_august(monkeypatch):
    @pl.jit
    def kernel(out: Words, n: I64):
        with pl.section_vector():
            while n // 2 == 0:
                out[0] = out[0] + 1
            out[n] = 1

    monkeypatch.setattr(launching, "TRIAL_SECONDS", 0.1)
    (finding,) = findings_of(kernel, words(0), -1)
    assert finding.code == "out-of-bounds" and not names_dialect(finding)


@pytest.mark.parametrize(("target", "is_the_dialects"), [(F32, True), (pl.DT_FP16, False)])
def test_a_refusal(target, is_the_dialects):
    @pl.vector_function(mode="simt", max_threads=1)
    def reinterpret(bits):
        pl.simt.bitcast(bits, target)

    @pl.jit
    def kernel(x: pl.Tensor[[1], pl.DT_INT32]):
        with pl.section_vector():
            reinterpret[1](x[0])

    finding = assert_refused("dtype-mismatch", "bitcast", kernel, np.zeros(1, np.int32))
    assert names_dialect(finding) == is_the_dialects


def test_a_fault_of_both_dialects_whose_input_the_launch_moves_to_where_they_differ():
    @pl.jit
    def kernel(out: Words, position: Words):
        with pl.section_vector():
            out[position[0] // 4] = 1
            position[0] = position[0] + 4

    (finding,) = findings_of(kernel, words(0), words(-5))
    assert not names_dialect(finding)


def test_an_interrupt_of_the_trial_keeps_the_launch(monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(launching, "_launch_on_copies", interrupted)
    with tilepipe.record() as run, pytest.raises(KeyboardInterrupt):
        marks_last_tile(words(0), 0)
    assert [each.code for each in run.launches[0].findings] == ["out-of-bounds"]
