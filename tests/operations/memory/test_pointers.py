"""Pointers, views of tensors, and strides."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import grades_of
from kit.memory import F32, I32, I64, OUT_OF_BOUNDS, WILD, Matrix, group, ramp, zeros


def test_pointers_count_elements_and_views_follow_their_strides():
    @pl.jit()
    def kernel(raw: pl.Ptr[pl.DT_UINT8], out: Matrix, skip: I64, pitch: I64):
        start = pl.addptr(pl.make_ptr(pl.addptr(raw, 8), F32), skip) + 1
        view = pl.make_tensor(start, [4, 12], [pitch, 1])
        part = group([2, 8]).next()
        pl.load(part, view, [1, 2])
        pl.store(out, part, [0, 0])
        pl.load(part, pl.tensor_view(view, [2, 1], [2, 9]), [0, 1])
        pl.store(pl.tensor_view(out, 16, [2, 8]), part, [0, 0])

    x, out = ramp(100), zeros(4, 8)
    kernel(x, out, 5, 20)
    view = x[8:88].reshape(4, 20)
    np.testing.assert_array_equal(out, np.vstack([view[1:3, 2:10], view[2:4, 2:10]]))


def test_set_stride_spaces_the_rows_of_a_transfer_but_not_its_offsets():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix, step: I64):
        pair = group([2, 8]).next()
        pl.set_stride(x, [step, 1])
        pl.load(pair, x, [1, 0])
        pl.store(out, pair, [0, 0])

    x, out = ramp(6, 8), zeros(2, 8)
    kernel(x, out, 24)
    np.testing.assert_array_equal(out, x[[1, 4]])
    for step in [40, *WILD]:
        assert grades_of(kernel, x, out, step)[:1] == OUT_OF_BOUNDS


@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize("place", range(5))
def test_wild_offsets_extents_and_strides_are_findings(place, wild):
    @pl.jit()
    def kernel(x: pl.Ptr[F32], offset: I64, rows: I64, pitch: I64, step: I64, corner: I64):
        view = pl.make_tensor(pl.addptr(x, offset), [rows, 8], [pitch, step])
        part = group([4, 8]).next()
        pl.load(part, pl.tensor_view(view, [corner, 0], [rows, 8]), [0, 0])

    arguments = [0, 4, 8, 1, 0]
    assert grades_of(kernel, ramp(32), *arguments) == []
    arguments[place] = wild
    assert set(grades_of(kernel, ramp(32), *arguments)) == set(OUT_OF_BOUNDS)


def test_a_pointer_past_the_end_is_harmless_until_it_is_used():
    @pl.jit()
    def kernel(x: pl.Ptr[F32], uses: I32):
        beyond = pl.make_tensor(pl.addptr(x, 8), [8])
        if uses:
            beyond[0] = 1

    memory = zeros(16)
    assert grades_of(kernel, memory[:8], 0) == []
    assert grades_of(kernel, memory[:8], 1) == OUT_OF_BOUNDS
    assert not memory.any()


def test_scalar_access_ignores_strides_and_says_so():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        out[0, 0] = pl.make_tensor(x, [2, 4], [8, 1])[1, 2]

    out = zeros(1, 1)
    assert grades_of(kernel, ramp(2, 8), out) == [("warning", "layout-mismatch")]
    assert out[0, 0] == 6


def test_a_scalar_at_an_odd_address_is_misaligned():
    @pl.jit()
    def kernel(x: pl.Ptr[pl.DT_UINT8]):
        pl.make_tensor(pl.addptr(x, 2), [1], dtype=F32)[0] = 1

    assert grades_of(kernel, zeros(4)) == [("error", "misaligned")]
