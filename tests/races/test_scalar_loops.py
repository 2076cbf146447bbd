"""A long loop of scalar accesses is checked to its last element, with and without auto mutex."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, S, assert_blames, findings_of, grades_of, sync, tile

SIZE = 2048
Row = pl.Tensor[[1, SIZE], pl.DT_FP32]
X = np.random.default_rng(0).integers(-4, 5, (1, SIZE)).astype(np.float32)
COUNTS = [1, 2, 3, 127, 128, 129, 256, 257, 1000]


def locked(addr, mutex):
    return pl.make_tile_group(type=pl.TileType([1, SIZE], pl.DT_FP32), addrs=addr, mutex_ids=[mutex]).next()


@pytest.mark.parametrize("count", COUNTS)
def test_auto_mutex_orders_a_scalar_loop_with_the_pipes_around_it(count, with_and_without_checks):
    @pl.jit()
    def kernel(x: Row, out: pl.Tensor[[3, SIZE], pl.DT_FP32], n: pl.DT_INT32):
        values, sums = locked(0, 0), locked(4 * SIZE, 1)
        with pl.section_vector():
            total = 0.0
            for turn in pl.range(3):
                pl.load(values, x, [0, 0])
                pl.expands(sums, 0.0)
                for i in pl.range(n):
                    total = total + values[0, i]
                    sums[0, i] = total
                pl.store(out, sums, [turn, 0])

    out = np.ones((3, SIZE), np.float32)
    assert findings_of(kernel, X, out, count, notes=True) == []
    np.testing.assert_array_equal(out[:, :count].ravel(), np.tile(X[0, :count], 3).cumsum())
    assert not out[:, count:].any()


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("writes_last", [False, True])
def test_the_last_unlock_covers_only_the_writes_before_it(count, writes_last):
    @pl.jit()
    def kernel(x: Row, out: Row, n: pl.DT_INT32):
        guarded, bare = locked(0, 0), tile([1, SIZE], pl.DT_FP32, 4 * SIZE)
        with pl.section_vector():
            pl.load(bare, x, [0, 0])
            pl.load(guarded, x, [0, 0])
            sync(MTE2, S)
            for i in pl.range(n):
                if writes_last:
                    value = guarded[0, i]
                    bare[0, i] = value
                else:
                    bare[0, i] = 1.0
                    guarded[0, i] = 2.0
            pl.add(guarded, guarded, bare)
            pl.store(out, guarded, [0, 0])

    findings = findings_of(kernel, X, X.copy(), count)
    assert [finding.code for finding in findings] == ["race"] * writes_last
    for finding in findings:
        assert_blames(finding, "bare[0, i] = value", "pl.add")
        assert f"i = {count - 1}" in str(finding)


@pytest.mark.parametrize(("count", "expected"), [(1024, []), (1025, [("error", "race")])])
@pytest.mark.parametrize("in_ub", [False, True])
def test_a_loop_races_from_the_first_element_that_a_transfer_touches(in_ub, count, expected):
    @pl.jit()
    def kernel(x: Row, out: Row, n: pl.DT_INT32):
        whole, upper = tile([1, SIZE], pl.DT_FP32), tile([1, 1024], pl.DT_FP32, 4096)
        with pl.section_vector():
            pl.load(whole, x, [0, 0])
            sync(MTE2, S)
            sync(MTE2, MTE3)
            pl.store(out, upper, [0, 1024])
            for i in pl.range(n):
                if in_ub:
                    whole[0, i] = 9.0
                else:
                    out[0, i] = 9.0

    assert grades_of(kernel, X, X.copy(), count) == expected


@pytest.mark.parametrize(("count", "code"), [(1024, None), (1025, "undefined-data"), (SIZE + 1, "out-of-bounds")])
def test_a_loop_is_caught_at_the_first_element_that_is_undefined_or_outside(count, code):
    @pl.jit()
    def kernel(x: Row, out: Row, n: pl.DT_INT32):
        values = locked(0, 0)
        with pl.section_vector():
            pl.set_validshape(values, [1, 1024])
            pl.load(values, x, [0, 0])
            total = 0.0
            for i in pl.range(n):
                total = total + pl.getval(values, i)
            out[0, 0] = total

    assert [finding.code for finding in findings_of(kernel, X, X.copy(), count)] == [code] * bool(code)
