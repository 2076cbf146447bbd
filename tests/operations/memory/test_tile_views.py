"""Slices of tiles, `reinterpret`, and the mutex ids of tiles that share bytes."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import assert_blames, findings_of, grades_of, to_nz
from kit.memory import I64, OUT_OF_BOUNDS, Matrix, group, ramp, zeros


@pl.jit()
def slicing(x: Matrix, out: Matrix, first: I64, end: I64):
    whole = group([8, 32]).next()
    pl.set_validshape(whole, [6, 28])
    pl.load(whole, x, [0, 0])
    part = whole[first:end, 8:][:, 8:]
    pl.store(out, part, [0, 0])


@pytest.mark.parametrize(("first", "end"), [(0, 8), (2, 5), (5, 99), (3, 3), (7, 8)])
def test_a_slice_is_cut_to_the_valid_shape(first, end):
    x, out, expected = ramp(8, 32), zeros(8, 32), zeros(8, 32)
    slicing(x, out, first, end)
    part = x[:6, :28][first:end, 16:]
    expected[: len(part), :12] = part
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("first", "end"), [(-1, 3), (4, 3), (9, 10), (2**62, 2**63 - 1)])
def test_a_slice_outside_its_tile_is_a_finding(first, end):
    (finding,) = findings_of(slicing, ramp(8, 32), zeros(8, 32), first, end)
    assert finding.code == "out-of-bounds"
    assert_blames(finding, "whole[first:end")


def test_an_index_counts_from_the_corner_of_a_slice():
    @pl.jit()
    def kernel(x: Matrix, col: I64):
        whole = group([4, 16]).next()
        pl.load(whole, x, [0, 0])
        x[0, 0] = whole[1:, 8:][1, col]

    x = ramp(4, 16)
    kernel(x, 7)
    assert x[0, 0] == 47
    assert grades_of(kernel, x, 8) == OUT_OF_BOUNDS


def test_a_slice_that_a_loop_keeps_is_not_moved_by_the_next():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        whole = group([4, 8]).next()
        pl.load(whole, x, [0, 0])
        last = whole[0:1, :]
        for i in pl.range(1, 4):
            row = whole[i : i + 1, :]
            out[i, 0] = last[0, 2]
            last = row

    out = zeros(4, 1)
    kernel(ramp(4, 8), out)
    assert out.ravel().tolist() == [0, 2, 10, 18]


def test_a_reinterpreted_group_shares_bytes_cursor_and_mutexes():
    @pl.jit()
    def kernel(x: Matrix, out: pl.Tensor[[12, 32], pl.DT_UINT8]):
        floats = group([2, 16], ids=[0, 1])
        raw = pl.reinterpret(floats, dtype=pl.DT_UINT8, shape=[4, 32])
        for i in pl.range(3):
            pl.load(floats.next(), x, [2 * i, 0])
            pl.store(out, raw.current(), [4 * i, 0])

    x, out = ramp(6, 16), np.zeros((12, 32), np.uint8)
    kernel(x, out)
    assert out.tobytes() == x.tobytes()


def test_reinterpret_changes_the_layout_and_starts_at_a_slice():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        whole = group([32, 16]).next()
        pl.load(whole, x, [0, 0])
        blocks = pl.reinterpret(whole[16:, :], shape=[16, 16], layout=pl.NZ)
        pl.store(out, pl.reinterpret(blocks[:, 8:], shape=[16, 8], layout=pl.ND), [0, 0])

    matrix, out = ramp(16, 16), zeros(16, 8)
    kernel(np.vstack([zeros(16, 16), to_nz(matrix, 8)]), out)
    np.testing.assert_array_equal(out, matrix[:, 8:])


def test_automatic_mutex_ids_order_a_tile_with_those_inside_it():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        both = group([2, 8], ids="auto", depth=1)
        rows = group([1, 8], ids="auto", depth=2)
        for i in pl.range(0, 6, 2):
            pl.load(rows.next(), x, [i + 1, 0])
            pl.load(rows.next(), x, [i, 0])
            pl.store(out, both.next(), [i, 0])

    x, out = ramp(6, 8), zeros(6, 8)
    kernel(x, out)
    np.testing.assert_array_equal(out, x[[1, 0, 3, 2, 5, 4]])
