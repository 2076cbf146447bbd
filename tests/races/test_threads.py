"""What the checker says of SIMT launches: races between threads, and threads that wait for ever."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, V, assert_blames, findings_of, grades_of, sync, tile
from kit.threads import findings, kernel_of, read_together, run

simt = pl.simt


both_ways = pytest.mark.usefixtures("with_and_without_checks")


@pytest.mark.parametrize("fence", [simt.threadfence, simt.threadfence_block, None])
def test_a_lock_orders_threads_only_with_a_fence(fence):
    def body(i, x, out, shared):
        while simt.atomic_cas(out, [1], 0, 1) != 0:
            pass
        out[0] += x[i]
        if fence is not None:
            fence()
        simt.atomic_exch(out[1], 0)

    if fence is None:
        assert {finding.code for finding in findings(body, 70)} == {"race"}
    else:
        assert run(body, 70)[0] == (np.arange(70) ** 2).sum()


def test_a_thread_may_wait_for_a_later_one():
    def body(i, x, out, shared):
        if i == 99:
            out[1] = 42
            simt.threadfence_block()
            simt.atomic_exch(out[0], 1)
        if i == 0:
            while simt.atomic_add(out[0], 0) == 0:
                pass
            out[2] = out[1]

    assert run(body, 100)[:3].tolist() == [1, 42, 42]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("fence", [simt.threadfence, simt.threadfence_block])
def test_the_last_core_may_read_what_the_others_fenced(fence, threads):
    def body(i, x, out, shared):
        x[simt.block_idx().x] = simt.block_idx().x + 10
        fence()
        if simt.atomic_add(out[0], 1) == 3:
            out[1] = x[0] + x[1] + x[2] + x[3]

    out = np.zeros(2, np.int64)
    with tilepipe.options(threads=threads):
        grades = grades_of(kernel_of(body, 1)[None, 4], np.zeros(4, np.int64), out)
    if fence is simt.threadfence:
        assert (grades, out[1]) == ([], 46)
    else:
        assert grades == [("error", "race")]


@pytest.mark.parametrize(("blocks", "threads"), [(6, 1), (1, 6), (2, 3)])
@pytest.mark.parametrize(("ticket", "grades"), [(5, set()), (2, {("error", "race")})])
def test_only_the_last_ticket_may_reset_the_counter(blocks, threads, ticket, grades):
    def body(i, x, out, shared):
        if simt.atomic_add(out[0], 1) == ticket:
            out[0] = 100

    assert set(grades_of(kernel_of(body, threads)[None, blocks], np.arange(1), np.arange(1))) == grades


def test_a_missing_fence_is_named_and_no_barrier_is_advised():
    def body(i, x, out, shared):
        x[simt.block_idx().x] = 7
        if simt.atomic_add(out[0], 1) == 1:
            out[1] = x[0] + x[1]

    (finding,) = findings_of(kernel_of(body, 1)[None, 2], np.arange(2), np.zeros(2, np.int64))
    assert "are read with no ordering after a write" in finding.message
    assert "threadfence()" in finding.help and "sync_all" not in finding.help and not finding.edits


@pytest.mark.parametrize(("fence", "grades"), [(simt.threadfence, []), (simt.threadfence_block, [("error", "race")])])
def test_another_core_may_pass_order_from_one_thread_to_its_neighbour(fence, grades):
    def body(i, x, out, shared):
        if simt.block_idx().x == 1:
            while simt.atomic_add(out[0], 0) == 0:
                pass
            simt.atomic_add(out[1], 1)
        elif i == 0:
            x[0] = 42
            fence()
            simt.atomic_add(out[0], 1)
        else:
            while simt.atomic_add(out[1], 0) == 0:
                pass
            x[1] = x[0]

    assert grades_of(kernel_of(body, 2)[None, 2], np.zeros(2, np.int64), np.zeros(2, np.int64)) == grades


@pytest.mark.parametrize(("partner", "meets", "races"), [(1, False, True), (1, True, False), (32, True, True)])
def test_a_warp_operation_orders_only_its_own_lanes(partner, meets, races):
    def body(i, x, out, shared):
        shared[0, i] = x[i]
        if meets:
            simt.warp_any(True)
        out[i] = shared[0, i ^ partner]

    found = findings(body, 64)
    assert [finding.code for finding in found] == ["race"] * races
    if races:
        assert_blames(found[0], "shared[0, i] = x[i]", "out[i] = shared")
        assert f"thread 0 and thread {partner}" in found[0].message and "`shared`" in found[0].message


def test_a_missing_second_barrier_is_a_race():
    def body(i, x, out, shared):
        for k in pl.range(2):
            shared[0, i] = x[i] + k
            simt.syncthreads()
            out[i] += shared[0, 0]

    (finding,) = findings(body, 64)
    assert (finding.severity, finding.code) == ("error", "race")


def write_differently(i, x, out, shared):
    out[0] = i + 1


def write_equally(i, x, out, shared):
    shared[0, 0] = 5
    out[i] = shared[0, 0]


def read_beside_atomics(i, x, out, shared):
    simt.atomic_add(out[0], 1)
    if i == 39:
        x[0] = out[0]


@pytest.mark.parametrize(
    ("body", "severities"),
    [
        (write_differently, {"error"}),
        (write_equally, {"note"}),
        (read_beside_atomics, {"error"}),
        (read_together, set()),
    ],
)
def test_grades_of_thread_races(body, severities):
    grades = grades_of(kernel_of(body, 40), np.arange(41), np.zeros(41, np.int64), notes=True)
    assert set(grades) == {(severity, "race") for severity in severities}


def test_races_are_found_through_arguments_that_overlap():
    def body(i, x, out, shared):
        out[i] = x[i]

    memory = np.arange(33)
    assert grades_of(kernel_of(body, 32), memory[1:], memory[:32]) == [("error", "race")]
    assert grades_of(kernel_of(body, 32), memory, memory) == []


@pytest.mark.parametrize("threads", [1, 2])
def test_blocks_that_write_one_element_race(threads):
    def body(i, x, out, shared):
        out[i] = simt.block_idx().x

    with tilepipe.options(threads=threads):
        (finding,) = findings_of(kernel_of(body, 8)[None, 2], np.arange(8), np.arange(8))
    assert (finding.severity, finding.code) == ("error", "race")
    assert_blames(finding, "out[i] = simt.block_idx().x")


@pytest.mark.parametrize(("first", "reads", "races"), [(0, True, False), (1, True, True), (1, False, True)])
def test_a_launch_races_with_other_pipes_only_on_what_it_touches(first, reads, races):
    @simt.function(max_threads=32)
    def touch(data, out):
        i = simt.linear_thread_idx()
        if reads:
            out[0, i] = data[0, first + i]
        else:
            data[0, first + i] = 7

    @pl.jit
    def kernel(x: pl.Tensor[[1, 32], pl.DT_FP32]):
        with pl.section_vector():
            out = tile([1, 32], pl.DT_FP32, 512)
            pl.load(tile([1, 32], pl.DT_FP32, 0), x, [0, 0])
            sync(MTE2, V)
            pl.load(tile([1, 32], pl.DT_FP32, 128), x, [0, 0])
            touch[32](tile([1, 64], pl.DT_FP32, 0), out)
            pl.system.bar_all()
            sync(V, MTE3)
            pl.store(x, out, [0, 0])

    found = [each for each in findings_of(kernel, np.ones((1, 32), np.float32)) if each.code == "race"]
    assert [finding.severity for finding in found] == ["error"] * races
    if races:
        assert_blames(found[0], "data[0, first + i]", "128), x")


def barrier_in_a_branch(i, x, out, shared):
    if i < 40:
        simt.syncthreads()


def two_barriers(i, x, out, shared):
    if i % 2 == 0:
        simt.syncthreads()
    else:
        simt.syncthreads()


def uneven_loop(i, x, out, shared):
    for _ in pl.range(i, 100, 64):
        simt.syncthreads()


def spin_for_ever(i, x, out, shared):
    while out[0] == 0:
        pass


@both_ways
@pytest.mark.parametrize("body", [barrier_in_a_branch, two_barriers, uneven_loop, spin_for_ever])
def test_threads_that_wait_for_ever_are_a_deadlock(body):
    (finding,) = findings(body, 64)
    assert finding.code == "deadlock"
    assert_blames(finding, "while" if body is spin_for_ever else "syncthreads")
