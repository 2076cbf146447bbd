"""Each kernel that earns a note stands beside twins that must not."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import FIX, MTE2, MTE3, V, assert_blames, sync, tile

Floats = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]


def advice_for(kernel, code, rows=1024, **options):
    x = np.ones((rows, 64), np.float32)
    with tilepipe.options(**options), tilepipe.record(timeline=True) as run:
        kernel(x, np.empty_like(x))
    advice = run.launches[0].timeline.advice
    assert all(note.severity == "note" for note in advice)
    return [note for note in advice if note.code == code]


def pipeline(in_ids, out_ids):
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        tile_type = pl.TileType([128, 64], pl.DT_FP32)
        sources = pl.make_tile_group(type=tile_type, addrs=0, mutex_ids=in_ids)
        results = pl.make_tile_group(type=tile_type, addrs=0x10000, mutex_ids=out_ids)
        with pl.section_vector():
            for row in pl.range(0, x.shape[0], 128):
                source, result = sources.next(), results.next()
                pl.load(source, x, [row, 0])
                pl.exp(result, source)
                pl.store(out, result, [row, 0])

    return kernel


@pytest.mark.parametrize(
    ("in_ids", "out_ids", "name", "refill", "awaited"),
    [([0], [2, 3], "`sources`", "pl.load", "pl.exp"), ([0, 1], [2], "`results`", "pl.exp", "pl.store")],
)
def test_a_single_buffer_on_the_critical_path_is_named(in_ids, out_ids, name, refill, awaited):
    (note,) = advice_for(pipeline(in_ids, out_ids), "single-buffer")
    assert name in note.message
    assert_blames(note, refill, awaited, "make_tile_group")


def test_double_buffers_and_a_buffer_that_is_used_once_earn_no_note():
    assert advice_for(pipeline([0, 1], [2, 3]), "single-buffer") == []
    assert advice_for(pipeline([0], [2]), "single-buffer", rows=128) == []


def test_two_tiles_that_are_used_in_turn_are_a_double_buffer():
    def step(part, x, out, row):
        pl.load(part, x, [row, 0])
        pl.exp(part, part)
        pl.store(out, part, [row, 0])

    @pl.jit()
    def kernel(x: Floats, out: Floats):
        tile_type = pl.TileType([128, 64], pl.DT_FP32)
        ping = pl.make_tile_group(type=tile_type, addrs=0, mutex_ids=[0]).current()
        pong = pl.make_tile_group(type=tile_type, addrs=0x10000, mutex_ids=[1]).current()
        with pl.section_vector():
            for row in pl.range(0, x.shape[0], 256):
                step(ping, x, out, row)
                step(pong, x, out, row + 128)

    assert advice_for(kernel, "single-buffer") == []


def test_a_wait_for_another_cores_data_is_no_reuse():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        work = tile([128, 64], pl.DT_FP32)
        with pl.section_vector():
            for _ in pl.range(8):
                pl.exp(work, work)
                pl.system.set_cross_core(pipe=V, event_id=0)
        with pl.section_cube():
            staged = tile([128, 64], pl.DT_FP32, space=pl.MemorySpace.Mat)
            for row in pl.range(0, 1024, 128):
                pl.system.wait_cross_core(pipe=MTE2, event_id=0)
                pl.load(staged, x, [row, 0])

    assert advice_for(kernel, "single-buffer", check="off") == []


def test_a_single_buffer_between_two_cores_is_named():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        handed = tile([64, 64], pl.DT_FP32)
        with pl.section_cube():
            sums = tile([128, 64], pl.DT_FP32, space=pl.MemorySpace.Acc)
            for _ in pl.range(8):
                pl.move(handed, sums, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
                pl.system.set_cross_core(pipe=FIX, event_id=0)
                pl.system.wait_cross_core(pipe=FIX, event_id=1)
        with pl.section_vector():
            for _ in pl.range(8):
                pl.system.wait_cross_core(pipe=V, event_id=0)
                pl.exp(tile([64, 64], pl.DT_FP32, 0x10000), handed)
                pl.system.set_cross_core(pipe=V, event_id=1)

    (note,) = advice_for(kernel, "single-buffer", check="off")
    assert "`handed`" in note.message


def test_advice_can_be_silenced_like_any_finding():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            pl.system.bar_mte2()  # tilepipe: ignore[redundant-sync]
            pl.system.bar_mte3()

    (note,) = advice_for(kernel, "redundant-sync")
    assert_blames(note, "bar_mte3")
    assert advice_for(kernel, "redundant-sync", ignore="redundant-sync, not-portable") == []


def by_flags(extra):
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        part = tile([128, 64], pl.DT_FP32)
        with pl.section_vector():
            for row in pl.range(0, x.shape[0], 128):
                pl.load(part, x, [row, 0])
                sync(MTE2, V)
                pl.exp(part, part)
                sync(V, MTE3)
                if extra == "flag":
                    pl.system.sync_src(set_pipe=MTE2, wait_pipe=MTE3, event_id=5)
                    pl.system.sync_dst(set_pipe=MTE2, wait_pipe=MTE3, event_id=5)
                pl.store(out, part, [row, 0])
                sync(MTE3, MTE2)
                if extra == "order":
                    pl.system.sync_src(set_pipe=V, wait_pipe=pl.PipeType.S, event_id=5)
                    pl.system.sync_dst(set_pipe=V, wait_pipe=pl.PipeType.S, event_id=5)
                if extra == "barrier":
                    pl.system.bar_mte2()
                if extra == "dump":
                    pl.dump_data(part, [0, 0], [1, 1])
                if extra == "mutex":
                    pl.system.mutex_lock(pipe=V, mutex_id=9)
                    pl.system.mutex_unlock(pipe=V, mutex_id=9)

    return kernel


@pytest.mark.parametrize(
    ("extra", "texts"),
    [
        ("flag", ["sync_src(set_pipe=MTE2, wait_pipe=MTE3", "sync_dst(set_pipe=MTE2, wait_pipe=MTE3"]),
        ("barrier", ["bar_mte2"]),
        ("mutex", ["mutex_lock", "mutex_unlock"]),
    ],
)
def test_a_sync_that_adds_no_order_is_named(extra, texts):
    (note,) = advice_for(by_flags(extra), "redundant-sync")
    assert_blames(note, *texts)
    assert note.count == 8 and len(note.locations) == len(texts)


def test_a_flag_that_orders_something_but_protects_no_data_is_named_although_it_costs_nothing():
    (note,) = advice_for(by_flags("order"), "redundant-sync")
    assert_blames(note, "sync_src(set_pipe=V, wait_pipe=pl", "sync_dst(set_pipe=V, wait_pipe=pl")
    assert "protected no data" in note.message


def test_needed_syncs_and_those_of_auto_mutex_earn_no_note():
    assert advice_for(by_flags(None), "redundant-sync") == []
    assert advice_for(pipeline([0], [2]), "redundant-sync", rows=128) == []


def test_a_loop_with_one_turn_or_a_dump_makes_no_sync_needless():
    assert advice_for(by_flags(None), "redundant-sync", rows=128) == []
    assert advice_for(by_flags("dump"), "redundant-sync") == []


def test_a_flag_that_is_primed_before_its_loop_is_needed():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        part = tile([128, 64], pl.DT_FP32)
        with pl.section_vector():
            pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=0)
            for row in pl.range(0, x.shape[0], 128):
                pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=0)
                pl.load(part, x, [row, 0])
                sync(MTE2, MTE3)
                pl.store(out, part, [row, 0])
                pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=0)
            pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=0)

    assert advice_for(kernel, "redundant-sync") == []
    assert len(advice_for(kernel, "single-buffer")) == 1


def test_syncs_are_judged_without_the_checker_too():
    (note,) = advice_for(by_flags("flag"), "redundant-sync", check="off")
    assert [note] == advice_for(by_flags("flag"), "redundant-sync")
