"""`bar_all`, and the barriers of single pipes."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import FIX, MTE1, MTE2, MTE3, M, assert_refused, grades_of, sync, tile
from kit.rows import ROW, Rows, arrays, lock, on_vector, unlock


def no_barrier():
    pass


@pytest.mark.parametrize(
    ("barrier", "orders"),
    [(no_barrier, False), (pl.system.bar_mte3, False), (pl.system.bar_mte2, True), (pl.system.bar_all, True)],
)
def test_a_mutex_does_not_order_two_loads_but_a_barrier_does(barrier, orders):
    def body(x, out, n):
        row = pl.make_tile(ROW, addr=0)
        for i in pl.range(2):
            lock(MTE2)
            pl.load(row, x, [i, 0])
            unlock(MTE2)
            barrier()
        lock(MTE3)
        pl.store(out, row, [0, 0])
        unlock(MTE3)

    assert grades_of(on_vector(body), *arrays(), 0) == ([] if orders else [("error", "race")])


@pytest.mark.parametrize(("barrier", "orders"), [(no_barrier, False), (pl.system.bar_mte3, True)])
def test_two_stores_to_one_place_need_a_barrier(barrier, orders):
    def body(x, out, n):
        rows = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1])
        for i in pl.range(2):
            pl.load(rows.next(), x, [i, 0])
            pl.store(out, rows.current(), [0, 0])
            barrier()

    assert grades_of(on_vector(body), *arrays(), 0) == ([] if orders else [("error", "race")])


@pytest.mark.parametrize("omitted", [None, "bar_mte1", "bar_m", "bar_fix"])
def test_each_barrier_of_the_cube_orders_its_own_pipe(omitted):
    bar_mte1, bar_m, bar_fix = (
        no_barrier if name == omitted else getattr(pl.system, name) for name in ("bar_mte1", "bar_m", "bar_fix")
    )

    @pl.jit()
    def kernel(x: Rows, out: Rows):
        first = tile([16, 16], pl.DT_FP32, 0, pl.MemorySpace.Mat)
        second = tile([16, 16], pl.DT_FP32, 1024, pl.MemorySpace.Mat)
        left = tile([16, 16], pl.DT_FP32, 0, pl.MemorySpace.Left)
        right = tile([16, 16], pl.DT_FP32, 0, pl.MemorySpace.Right)
        sums = tile([16, 16], pl.DT_FP32, 0, pl.MemorySpace.Acc)
        with pl.section_cube():
            pl.load(first, x, [0, 0])
            pl.load(second, x, [16, 0])
            sync(MTE2, MTE1)
            pl.move(right, first)
            pl.move(left, first)
            bar_mte1()
            pl.move(left, second)
            sync(MTE1, M)
            pl.matmul(sums, left, right)
            bar_m()
            pl.matmul_acc(sums, sums, left, right)
            sync(M, FIX)
            pl.store(out, sums, [0, 0], scale=3.0)
            bar_fix()
            pl.store(out, sums, [0, 0])

    x, out = arrays()
    x %= 7
    grade = "note" if omitted == "bar_m" else "warning"
    assert grades_of(kernel, x, out, notes=omitted == "bar_m") == ([(grade, "race")] if omitted else [])
    np.testing.assert_array_equal(out[:16, :16], 2 * x[16:, :16] @ x[:16, :16])


def test_a_barrier_on_one_pipe_orders_nothing_across_pipes():
    def body(x, out, n):
        row = pl.make_tile(ROW, addr=0)
        pl.load(row, x, [0, 0])
        pl.system.bar_mte2()
        pl.system.bar_mte3()
        if n > 0:
            pl.system.bar_all()
        pl.store(out, row, [0, 0])

    assert grades_of(on_vector(body), *arrays(), 0) == [("error", "race")]
    assert grades_of(on_vector(body), *arrays(), 1) == []


@pytest.mark.parametrize("barrier", [pl.system.bar_m, pl.system.bar_mte1, pl.system.bar_fix])
def test_the_vector_core_has_no_barriers_of_the_cube(barrier):
    def body(x, out, n):
        barrier()

    assert_refused("wrong-core", "barrier()", on_vector(body), *arrays(), 0)
