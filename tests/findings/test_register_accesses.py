"""Loads and stores of registers that are out of bounds, misaligned, unfinished or undefined."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, V, assert_blames, findings_of, grades_of, sync, tile
from kit.registers import prepare, run, untouched

vf = pl.Vf
A = np.arange(256, dtype=np.float32)


@pytest.mark.parametrize(
    ("offset", "grade"),
    [
        (3, ("error", "misaligned")),
        (256, ("warning", "out-of-bounds")),
        (-64, ("warning", "out-of-bounds")),
        (2**16, ("error", "out-of-bounds")),
        (-(2**20), ("error", "out-of-bounds")),
        (2**60, ("error", "out-of-bounds")),
    ],
)
def test_bounds_and_alignment(offset, grade):
    def loading(a, b, mask, out):
        vf.load_align(a, offset)

    def storing(a, b, mask, out):
        vf.store_align(a, vf.full(1.0), mask, offset)

    for body in loading, storing:
        (finding,) = findings_of(*prepare(body, A))
        assert (finding.severity, finding.code) == grade
        assert_blames(finding, "offset)")
        with tilepipe.options(check="off"):
            np.testing.assert_array_equal(run(body, A), untouched(256, np.float32))


def test_wild_indices_count_only_in_active_lanes():
    def body(a, b, mask, out):
        gathered = vf.gather(a, vf.load_align(b), mask)
        vf.scatter(out, gathered, vf.load_align(b), mask)

    indices = np.array([*range(63), 2**32 - 1], np.uint32)
    assert grades_of(*prepare(body, A, indices)) == [("error", "out-of-bounds")] * 2
    assert grades_of(*prepare(body, A, indices, bits=np.arange(256) < 252)) == []


@pytest.mark.parametrize("mask_type", [pl.DT_FP32, pl.DT_FP16])
def test_a_mask_that_is_too_wide_for_the_odd_lanes(mask_type):
    def body(a, b, mask, out):
        odd = vf.astype(vf.load_align(a), vf.create_mask(dtype=mask_type), pl.DT_FP32, pl.CastLayout.ONE)
        vf.store_align(out, odd, mask)
        vf.store_align(
            b, vf.astype(vf.load_align(a), vf.update_mask(1, pl.DT_FP16), pl.DT_FP32, pl.CastLayout.ONE), mask
        )

    a, is_faulty = np.arange(128, dtype=np.float16), mask_type == pl.DT_FP32
    kernel, *arrays = prepare(body, a, np.zeros(64, np.float32), out=(64, np.float32))
    assert grades_of(kernel, *arrays) == [("warning", "vector-mask")] * is_faulty
    np.testing.assert_array_equal(arrays[-1][0], 0 if is_faulty else a[1::2])


@pytest.mark.parametrize("flushes", [False, True])
def test_the_end_of_an_unaligned_store_is_lost_without_its_flush(flushes):
    def body(a, b, mask, out):
        stream = vf.unalign_reg_for_store()
        vf.store_unalign(out, vf.load_align(a), stream, 11, post_update=True)
        if flushes:
            vf.store_unalign_post(out, stream, 0, post_update=True)

    kernel, *arrays = prepare(body, A)
    findings = findings_of(kernel, *arrays)
    assert np.sum(arrays[-1] == A) == (11 if flushes else 8)
    assert len(findings) == (0 if flushes else 1)
    for finding in findings:
        assert "12 bytes" in finding.message and "store_unalign_post" in finding.help
        assert_blames(finding, "vf.store_unalign(")


@pytest.mark.parametrize("primes", [False, True])
def test_an_unaligned_load_needs_its_register_prepared(primes):
    def body(a, b, mask, out):
        stream = vf.load_unalign_init()
        if primes:
            vf.load_unalign_pre(stream, a + 1)
        vf.load_unalign(a + 1, stream)

    assert grades_of(*prepare(body, A)) == ([] if primes else [("error", "invalid-operation")])


def test_stored_bytes_count_as_defined():
    @pl.vector_function
    def fill(target, count):
        vf.store_align(target, vf.full(1.0), vf.update_mask(count))

    @pl.jit()
    def kernel(out: pl.Tensor[[1, 64], pl.DT_FP32], count: pl.DT_INT32):
        values = tile([1, 64], pl.DT_FP32)
        sync(MTE2, V)
        fill(values, count)
        pl.add(values, values, values)
        sync(V, MTE3)
        pl.store(out, values, [0, 0])

    assert grades_of(kernel, np.zeros((1, 64), np.float32), 64) == []
    assert grades_of(kernel, np.zeros((1, 64), np.float32), 63) == [("warning", "undefined-data")]


@pytest.mark.parametrize("filled_by", ["nothing", "tile operation", "same register", "barrier"])
def test_an_accumulator_that_was_never_filled(filled_by):
    @pl.vector_function
    def accumulate(totals):
        every = vf.create_mask()
        for i in pl.range(2):
            if filled_by == "same register":
                old = vf.full(0.0)
                vf.store_align(totals, old, every, [i, 0])
            if filled_by == "barrier":
                vf.store_align(totals, vf.full(0.0), every, [i, 0])
                vf.mem_bar()
            old = vf.load_align(totals, [i, 0])
            vf.store_align(totals, vf.exp(vf.adds(old, 1, every), every), every, [i, 0])

    @pl.jit()
    def kernel(out: pl.Tensor[[2, 64], pl.DT_FP32]):
        totals = tile([2, 64], pl.DT_FP32)
        if filled_by == "tile operation":
            pl.expands(totals, 0.0)
        accumulate(totals)
        sync(V, MTE3)
        pl.store(out, totals, [0, 0])

    findings = findings_of(kernel, np.zeros((2, 64), np.float32))
    assert [(each.severity, each.code) for each in findings] == [("warning", "undefined-data")] * (
        filled_by == "nothing"
    )
    for finding in findings:
        assert_blames(finding, "pl.store(", "old = vf.load_align")
