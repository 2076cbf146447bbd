"""`mutex_lock` and `mutex_unlock`."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import FIX, MTE1, MTE2, MTE3, M, S, V, assert_blames, assert_refused, findings_of, grades_of
from kit.rows import ROW, Rows, arrays, lock, on_vector, unlock


def locked_copy(x, out, load_id, store_id):
    row = pl.make_tile(ROW, addr=0)
    for i in pl.range(32):
        lock(MTE2, load_id)
        pl.load(row, x, [i, 0])
        unlock(MTE2, load_id)
        lock(MTE3, store_id)
        pl.store(out, row, [i, 0])
        unlock(MTE3, store_id)


@pytest.mark.parametrize("mutex_id", range(32))
def test_each_id_works_as_a_constant_and_while_running(mutex_id):
    def body(x, out, n):
        locked_copy(x, out, mutex_id, n)

    x, out = arrays()
    on_vector(body)(x, out, mutex_id)
    np.testing.assert_array_equal(out, x)


def test_different_ids_order_nothing():
    def body(x, out, n):
        locked_copy(x, out, 0, n)

    assert set(grades_of(on_vector(body), *arrays(), 1)) == {("error", "race")}


@pytest.mark.parametrize(("mutex_id", "code"), [(-1, "sync-protocol"), (32, "sync-protocol"), (False, "type-mismatch")])
@pytest.mark.parametrize("action", [lock, unlock])
def test_a_bad_constant_id_is_refused(action, mutex_id, code):
    def body(x, out, n):
        action(V, mutex_id)

    assert_refused(code, f"mutex_{action.__name__}", on_vector(body), *arrays(), 0)


@pytest.mark.parametrize("mutex_id", [-1, 32])
def test_a_bad_run_time_id_is_an_error(mutex_id):
    def body(x, out, n):
        lock(V, n)

    assert grades_of(on_vector(body), *arrays(), mutex_id) == [("error", "sync-protocol")]


@pytest.mark.parametrize("pipe", [S, V, M, MTE1, MTE2, MTE3, FIX, pl.PipeType.ALL])
@pytest.mark.parametrize(
    ("section", "pipes"), [(pl.section_vector, [S, V, MTE2, MTE3]), (pl.section_cube, [S, M, MTE1, MTE2, MTE3, FIX])]
)
def test_the_pipe_must_be_one_of_the_core(section, pipes, pipe):
    @pl.jit()
    def kernel(x: Rows):
        with section():
            lock(pipe)
            unlock(pipe)

    if pipe in pipes:
        assert findings_of(kernel, arrays()[0], notes=True) == []
    else:
        assert_refused("sync-protocol", "mutex_lock", kernel, arrays()[0])


def test_locking_a_held_id_again_is_a_deadlock():
    def body(x, out, n):
        lock(V, 4)
        lock(V, n)
        unlock(V, n)
        unlock(V, 4)

    kernel = on_vector(body)
    assert grades_of(kernel, *arrays(), 5) == []
    assert grades_of(kernel, *arrays(), 4) == [("error", "deadlock")]


@pytest.mark.parametrize(("first", "second"), [(MTE2, V), (V, MTE2)])
def test_holds_of_one_id_must_not_nest_across_pipes(first, second):
    def body(x, out, n):
        lock(MTE2)
        lock(V)
        unlock(first)
        unlock(second)

    assert grades_of(on_vector(body), *arrays(), 0) == [("error", "sync-protocol")]


def test_an_unlock_needs_a_lock_of_its_own_pipe():
    def body(x, out, n):
        lock(MTE2)
        unlock(V)
        unlock(MTE2)

    (finding,) = findings_of(on_vector(body), *arrays(), 0)
    assert (finding.severity, finding.code) == ("error", "sync-protocol")
    assert_blames(finding, "mutex_unlock")


def test_an_unlock_on_one_path_only_is_an_error_on_the_other():
    def body(x, out, n):
        lock(MTE2)
        if n == 0:
            unlock(MTE2)
        if n == 2:
            lock(V)
            unlock(V)

    kernel = on_vector(body)
    assert grades_of(kernel, *arrays(), 0) == []
    assert grades_of(kernel, *arrays(), 1) == [("error", "sync-protocol")]
    assert ("error", "deadlock") in grades_of(kernel, *arrays(), 2)


def test_a_mutex_never_orders_two_cores():
    @pl.jit()
    def kernel(x: Rows, out: Rows):
        with pl.section_cube():
            pass
        with pl.section_vector():
            row = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0]).current()
            pl.load(row, x, [pl.get_subblock_idx(), 0])
            pl.store(out, row, [0, 0])

    assert grades_of(kernel, *arrays()) == [("error", "race")]
