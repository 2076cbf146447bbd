"""mutex_lock and mutex_unlock, the barriers, and auto mutex."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import FIX, MTE1, MTE2, MTE3, M, S, V, assert_blames, assert_refused, findings_of, grades_of, sync, tile

Rows = pl.Tensor[[32, 64], pl.DT_FP32]
ROW = pl.TileType([1, 64], pl.DT_FP32)


def arrays():
    return np.arange(2048, dtype=np.float32).reshape(32, 64), np.zeros((32, 64), np.float32)


def lock(pipe, mutex_id=0):
    pl.system.mutex_lock(pipe=pipe, mutex_id=mutex_id)


def unlock(pipe, mutex_id=0):
    pl.system.mutex_unlock(pipe=pipe, mutex_id=mutex_id)


def on_vector(body, auto_mutex=True):
    @pl.jit(auto_mutex=auto_mutex)
    def kernel(x: Rows, out: Rows, n: pl.DT_INT64):
        with pl.section_vector():
            body(x, out, n)

    return kernel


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
    assert grades_of(kernel, x, out) == ([("warning", "race")] if omitted else [])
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


def double_rows(x, out, n):
    inputs = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1, 2])
    results = pl.make_tile_group(type=ROW, addrs=[4096, 1024], mutex_ids=[[3, 30], [4, 31]])
    for i in pl.range(32):
        pl.load(inputs.next(), x, [i, 0])
        pl.add(results[i % 2], inputs.current(), inputs.current())
        pl.store(out, results[i % 2], [i, 0])


def test_auto_mutex_orders_the_tiles_of_groups():
    x, out = arrays()
    assert findings_of(on_vector(double_rows), x, out, 0, notes=True) == []
    np.testing.assert_array_equal(out, 2 * x)


def test_without_auto_mutex_groups_race():
    assert set(grades_of(on_vector(double_rows, auto_mutex=False), *arrays(), 0)) == {("error", "race")}


def test_next_starts_at_the_first_tile_and_previous_trails_it():
    def body(x, out, n):
        rows = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1, 2])
        for i in pl.range(3):
            pl.load(rows[i], x, [i, 0])
        for i in pl.range(0, 12, 3):
            pl.store(out, rows.next(), [i, 0])
            pl.store(out, rows.current(), [i + 1, 0])
            pl.store(out, rows.previous(), [i + 2, 0])

    x, out = arrays()
    on_vector(body)(x, out, 0)
    np.testing.assert_array_equal(out[:12], x[[0, 0, 2, 1, 1, 0, 2, 2, 1, 0, 0, 2]])


def test_an_index_outside_the_group_is_out_of_bounds():
    def at(index):
        def body(x, out, n):
            rows = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1])
            pl.load(rows[n if index is None else index], x, [0, 0])

        return on_vector(body)

    assert_refused("out-of-bounds", "rows[", at(2), *arrays(), 0)
    for index in (-1, 2):
        assert grades_of(at(None), *arrays(), index) == [("error", "out-of-bounds")]


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"mutex_ids": [32]}, "sync-protocol"),
        ({"mutex_ids": [True]}, "sync-protocol"),
        ({"mutex_ids": [[1, 1]]}, "sync-protocol"),
        ({"mutex_ids": []}, "invalid-argument"),
        ({"mutex_ids": [0, 1], "depth": 3}, "invalid-argument"),
        ({"mutex_ids": [0, 1], "addrs": [0]}, "invalid-argument"),
        ({"mutex_ids": [0], "addrs": 16}, "misaligned"),
        ({"mutex_ids": [0, 1], "addrs": 256 * 1024 - 256}, "out-of-bounds"),
    ],
)
def test_a_bad_group_is_refused(settings, code):
    addrs, ids, depth = settings.get("addrs", 0), settings["mutex_ids"], settings.get("depth")

    def body(x, out, n):
        pl.make_tile_group(type=ROW, addrs=addrs, mutex_ids=ids, depth=depth)

    assert_refused(code, "make_tile_group", on_vector(body), *arrays(), 0)


def test_auto_mutex_mixes_with_locks_and_flags_by_hand():
    def body(x, out, n):
        guarded = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[7]).current()
        alias = pl.make_tile(ROW, addr=0)
        bare = pl.make_tile(ROW, addr=256)
        for i in pl.range(32):
            pl.load(guarded, x, [i, 0])
            lock(V, 7)
            pl.add(bare, alias, alias)
            unlock(V, 7)
            sync(V, MTE3)
            pl.store(out, bare, [i, 0])
            sync(MTE3, V)

    x, out = arrays()
    assert findings_of(on_vector(body), x, out, 0, notes=True) == []
    np.testing.assert_array_equal(out, 2 * x)


@pytest.mark.parametrize(("pipe", "code"), [(MTE2, "deadlock"), (V, "sync-protocol")])
def test_a_lock_by_hand_must_not_enclose_an_automatic_one_of_its_id(pipe, code):
    def body(x, out, n):
        rows = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0])
        lock(pipe)
        pl.load(rows.current(), x, [0, 0])
        unlock(pipe)

    (finding,) = findings_of(on_vector(body), *arrays(), 0)
    assert (finding.severity, finding.code) == ("error", code)
    assert_blames(finding, "pl.load", "mutex_lock")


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
