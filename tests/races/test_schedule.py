"""Blocks take their atomics in turn, so values and findings are the same on any number of threads."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import findings_of
from kit.memory import group

Rows = pl.Tensor[[pl.DYNAMIC, 8], pl.DT_FP32]
Counter = pl.Tensor[[1], pl.DT_INT32]


@pl.jit()
def work_queue(queue: Counter, work: Rows, out: Rows, slots: pl.DT_INT32):
    with pl.section_vector():
        tile, me = group([1, 8]).current(), pl.get_block_idx()
        row = pl.atomic_add(queue, 0, 1)
        while row < out.shape[0]:
            own = row % slots if slots > 0 else me
            pl.expands(tile, me)
            pl.store(work, tile, [own, 0])
            pl.load(tile, work, [own, 0])
            pl.store(out, tile, [row, 0])
            row = pl.atomic_add(queue, 0, 1)


@pl.jit()
def add_to_one_row(out: Rows):
    with pl.section_vector():
        tile = group([1, 8]).current()
        for _ in pl.range(200):
            pl.load(tile, out, [0, 0])
            pl.add(tile, tile, 1.0)
            pl.store(out, tile, [0, 0])


def launch_queue(threads, slots):
    """With no `slots`, each block has its own row of the workspace."""
    out = np.zeros((64, 8), np.float32)
    with tilepipe.options(threads=threads):
        findings = findings_of(work_queue[None, 4], np.zeros(1, np.int32), np.zeros((4, 8), np.float32), out, slots)
    return out[:, 0].tolist(), findings


def test_a_work_queue_is_dealt_out_in_turn():
    takers, findings = launch_queue(1, 0)
    assert (np.sort(np.reshape(takers, (16, 4))).tolist(), findings) == ([[0, 1, 2, 3]] * 16, [])
    for threads in (2, 2, 4):
        assert launch_queue(threads, 0) == (takers, [])


@pytest.mark.parametrize("slots", [1, 4])
def test_its_races_do_not_depend_on_the_threads(slots):
    values, findings = launch_queue(1, slots)
    assert {(each.severity, each.code, each.edits) for each in findings} == {("error", "race", ())}
    for threads in (2, 2, 4):
        assert launch_queue(threads, slots) == (values, findings)


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_racing_blocks_give_the_values_of_one_after_the_other(threads):
    out = np.zeros((1, 8), np.float32)
    with tilepipe.options(threads=threads):
        assert findings_of(add_to_one_row[None, 8], out)
    np.testing.assert_array_equal(out, 8 * 200)


SCRIPT = """
    import resource
    import numpy as np
    import pypto_pro.language as pl
    import tilepipe

    @pl.jit()
    def kernel(tickets: pl.Tensor[[1], pl.DT_INT32], out: pl.Tensor[[pl.DYNAMIC, 8], pl.DT_FP32], rounds: pl.DT_INT64):
        with pl.section_vector():
            tile = pl.make_tile_group(type=pl.TileType([1, 8], pl.DT_FP32), addrs=0, mutex_ids=[0]).current()
            row = pl.atomic_add(tickets, 0, 1)
            for _ in pl.range(rounds):
                pl.expands(tile, 1.0)
            pl.store(out, tile, [row, 0])

    def launch(blocks, rounds, threads=1):
        out = np.zeros((blocks, 8), np.float32)
        with tilepipe.options(threads=threads, ignore=["not-portable"]):
            kernel[None, blocks](np.zeros(1, np.int32), out, rounds)
        return out

    launch(1, 1)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20), -1))
    assert launch(16000, 1).all()
    for threads in (1, 4):
        try:
            with tilepipe.record(timeline=True):
                launch(threads, 1 << 40, threads)
        except tilepipe.KernelError as error:
            print(*(each.code for each in error.findings))
    assert launch(2, 1).all()
"""


@pytest.mark.skipif(not tilepipe._core.__file__.endswith("linux-gnu.so"), reason="needs Linux's limit on memory")
def test_tickets_fit_in_bounded_memory_and_running_out_is_a_finding(python):
    result = python("script.py", files={"script.py": SCRIPT})
    assert (result.returncode, result.stdout) == (0, "limit\nlimit\n"), result.stderr


def test_a_launch_that_is_repeated_adds_its_atomic_stores_once():
    @pl.jit()
    def kernel(sums: Rows, shared: Rows):
        with pl.section_vector():
            tile = group([1, 8]).current()
            pl.expands(tile, pl.get_block_idx())
            pl.store(sums, tile, [0, 0], atomic=pl.AtomicType.AtomicAdd)
            pl.store(shared, tile, [0, 0])

    sums, shared = np.ones((1, 8), np.float32), np.zeros((1, 8), np.float32)
    with tilepipe.options(threads=2):
        assert [each.code for each in findings_of(kernel[None, 8], sums, shared)] == ["race"]
    assert (sums[0, 0], shared[0, 0]) == (1 + sum(range(8)), 7)


def test_blocks_that_write_equal_garbage_get_the_same_findings_on_any_threads():
    @pl.jit()
    def kernel(out: Rows):
        with pl.section_vector():
            one, other = (group([1, 8], addrs=0).current(), group([1, 8], addrs=64, ids=[1]).current())
            if pl.get_block_idx() == 0:
                # On two threads, block 1 has long ended when this one stores.
                for _ in pl.range(100_000):
                    pl.add(one, one, 1.0)
                pl.store(out, one, [0, 0])
            else:
                pl.add(other, other, 1.0)
                pl.store(out, other, [0, 0])

    def findings(threads):
        with tilepipe.options(threads=threads):
            return findings_of(kernel[None, 2], np.zeros((1, 8), np.float32))

    assert "undefined-data" in [each.code for each in findings(1)]
    assert findings(2) == findings(1)


def test_a_queue_in_a_counted_loop_is_offered_no_barrier():
    @pl.jit()
    def kernel(tickets: pl.Tensor[[1], pl.DT_INT32], scratch: pl.Tensor[[1, 8], pl.DT_FP32]):
        with pl.section_vector():
            tile = pl.make_tile_group(type=pl.TileType([1, 8], pl.DT_FP32), addrs=0, mutex_ids=[0]).current()
            for _ in pl.range(100):
                ticket = pl.atomic_add(tickets, 0, 1)
                if ticket >= 10:
                    break
                pl.expands(tile, ticket)
                pl.store(scratch, tile, [0, 0])
                pl.load(tile, scratch, [0, 0])

    findings = findings_of(kernel[None, 4], np.zeros(1, np.int32), np.zeros((1, 8), np.float32))
    assert {(each.code, each.edits) for each in findings} == {("race", ())}
