"""sync_src and sync_dst."""

import itertools

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import FIX, MTE1, MTE2, MTE3, M, S, V, assert_blames, assert_refused, findings_of, grades_of, sync, tile

Rows = pl.Tensor[[8, 64], pl.DT_FP32]
PIPES = [S, V, M, MTE1, MTE2, MTE3, FIX, pl.PipeType.ALL]

# From the manual's two tables.
VECTOR_PAIRS = set(itertools.permutations([S, V, MTE2, MTE3], 2))
CUBE_PAIRS = {
    (source, target)
    for source, targets in {
        MTE1: [MTE2, M, MTE3, FIX],
        MTE2: [MTE1, M, MTE3, S, FIX],
        MTE3: [MTE1, MTE2, S],
        M: [MTE1, MTE2, FIX, S],
        S: [MTE2, MTE3],
        FIX: [M, MTE2, S, MTE3, MTE1],
    }.items()
    for target in targets
}


def arrays():
    return np.arange(512, dtype=np.float32).reshape(8, 64), np.zeros((8, 64), np.float32)


def send(event_id=0):
    pl.system.sync_src(set_pipe=MTE2, wait_pipe=MTE3, event_id=event_id)


def receive(event_id=0):
    pl.system.sync_dst(set_pipe=MTE2, wait_pipe=MTE3, event_id=event_id)


def copy_with(between):
    """A kernel that loads, calls `between(n)` and stores."""

    @pl.jit()
    def copy(x: Rows, out: Rows, n: pl.DT_INT32):
        rows = tile([8, 64], pl.DT_FP32)
        with pl.section_vector():
            pl.load(rows, x, [0, 0])
            between(n)
            pl.store(out, rows, [0, 0])

    return copy


@pytest.mark.parametrize(("section", "legal"), [(pl.section_vector, VECTOR_PAIRS), (pl.section_cube, CUBE_PAIRS)])
def test_exactly_the_listed_pairs_of_pipes_have_flags(section, legal):
    for source, target in itertools.product(PIPES, PIPES):

        @pl.jit()
        def both(x: Rows):
            with section():
                sync(source, target)  # noqa: B023

        @pl.jit()
        def wait(x: Rows):
            with section():
                pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=0)  # noqa: B023

        if (source, target) in legal:
            assert findings_of(both, arrays()[0], notes=True) == []
        else:
            assert_refused("sync-protocol", "sync_src", both, arrays()[0])
            assert_refused("sync-protocol", "sync_dst", wait, arrays()[0])


@pytest.mark.parametrize("event_id", range(8))
def test_each_id_works_as_a_constant_and_while_running(event_id):
    def between(n):
        send(event_id * 2 // 2)
        receive(n)

    x, out = arrays()
    copy_with(between)(x, out, event_id)
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize(
    ("event_id", "code"), [(-1, "sync-protocol"), (8, "sync-protocol"), (True, "type-mismatch"), (1.0, "type-mismatch")]
)
def test_a_bad_constant_id_is_refused(event_id, code):
    def between(n):
        send(event_id)

    assert_refused(code, "sync_src", copy_with(between), *arrays(), 0)


def test_a_run_time_bool_is_no_id():
    def between(n):
        send(n > 0)

    assert_refused("type-mismatch", "sync_src", copy_with(between), *arrays(), 0)


@pytest.mark.parametrize("event_id", [-1, 8])
def test_a_bad_run_time_id_is_an_error(event_id):
    def between(n):
        sync(MTE2, MTE3)
        send(n)

    (finding,) = findings_of(copy_with(between), *arrays(), event_id)
    assert (finding.severity, finding.code) == ("error", "sync-protocol")
    assert f"not {event_id}" in finding.message
    assert_blames(finding, "sync_src")


def test_the_arguments_are_keywords():
    def between(n):
        pl.system.sync_src(MTE2, MTE3, 0)

    assert_refused("invalid-argument", "sync_src", copy_with(between), *arrays(), 0)


def test_a_missing_flag_is_a_race_though_the_values_come_out_right():
    def between(n):
        pass

    x, out = arrays()
    (finding,) = findings_of(copy_with(between), x, out, 0)
    np.testing.assert_array_equal(out, x)
    assert (finding.severity, finding.code) == ("error", "race")
    assert "`rows`" in finding.message
    assert_blames(finding, "pl.load", "pl.store")


def test_a_flag_orders_only_its_own_pipes():
    def between(n):
        sync(MTE2, V)

    assert grades_of(copy_with(between), *arrays(), 0) == [("error", "race")]


@pytest.mark.parametrize("middle", [V, S])
def test_order_passes_through_a_third_pipe(middle):
    def between(n):
        sync(MTE2, middle)
        sync(middle, MTE3)

    assert findings_of(copy_with(between), *arrays(), 0, notes=True) == []


def test_a_wait_on_the_scalar_pipe_holds_back_every_pipe():
    def between(n):
        sync(MTE2, S)

    assert findings_of(copy_with(between), *arrays(), 0, notes=True) == []


def test_a_flag_does_not_cover_work_issued_after_its_set():
    @pl.jit()
    def early(x: Rows, out: Rows):
        rows = tile([8, 64], pl.DT_FP32)
        with pl.section_vector():
            send()
            pl.load(rows, x, [0, 0])
            receive()
            pl.store(out, rows, [0, 0])

    assert grades_of(early, *arrays()) == [("error", "race")]


@pytest.mark.parametrize("check", ["error", "warn", "off"])
def test_a_wait_with_another_id_is_a_deadlock_in_every_mode(check):
    def between(n):
        send(0)
        receive(1)

    with tilepipe.options(check=check), pytest.raises(tilepipe.KernelError) as caught:
        copy_with(between)(*arrays(), 0)
    (finding,) = caught.value.findings
    assert finding.code == "deadlock"
    assert_blames(finding, "sync_dst")


def test_a_set_on_one_path_only_deadlocks_on_the_other():
    def between(n):
        if n > 0:
            send()
        receive()

    kernel = copy_with(between)
    assert grades_of(kernel, *arrays(), 1) == []
    assert grades_of(kernel, *arrays(), 0) == [("error", "deadlock")]


def test_a_deadlock_inside_an_endless_loop_is_still_reported():
    def between(n):
        while n == 0:
            receive()

    assert grades_of(copy_with(between), *arrays(), 0) == [("error", "deadlock")]


def test_a_wait_before_its_set_is_a_warning():
    def between(n):
        receive()
        send()

    (finding,) = findings_of(copy_with(between), *arrays(), 0)
    assert (finding.severity, finding.code) == ("warning", "sync-protocol")
    assert_blames(finding, "sync_src", "sync_dst")


def test_a_scalar_wait_before_its_set_is_a_deadlock():
    def between(n):
        pl.system.sync_dst(set_pipe=MTE2, wait_pipe=S, event_id=0)
        pl.system.sync_src(set_pipe=MTE2, wait_pipe=S, event_id=0)

    assert grades_of(copy_with(between), *arrays(), 0) == [("error", "deadlock")]


def test_an_id_can_be_used_again_after_its_wait():
    def between(n):
        for _ in pl.range(n):
            send()
            receive()

    assert findings_of(copy_with(between), *arrays(), 5, notes=True) == []


def test_a_second_set_before_the_wait_is_a_warning_and_with_a_barrier_an_error():
    def between(n):
        send()
        send()
        if n > 0:
            pl.system.bar_all()
        receive()
        receive()

    kernel = copy_with(between)
    assert grades_of(kernel, *arrays(), 0) == [("warning", "sync-protocol")]
    assert ("error", "sync-protocol") in grades_of(kernel, *arrays(), 1)


def test_a_flag_left_set_is_a_warning_and_the_next_launch_starts_clear():
    def between(n):
        sync(MTE2, MTE3)
        if n > 0:
            send(3)
        else:
            receive(3)

    kernel = copy_with(between)
    assert grades_of(kernel, *arrays(), 1) == [("warning", "sync-protocol")]
    assert grades_of(kernel, *arrays(), 0) == [("error", "deadlock")]


def test_each_core_has_flags_of_its_own():
    @pl.jit()
    def across(x: Rows):
        with pl.section_cube():
            send()
        with pl.section_vector():
            receive()

    assert ("error", "deadlock") in grades_of(across, arrays()[0])
