"""Expected times are worked out here from the chip's documented rates. Differences keep fitted figures out of them."""

import gc
import linecache

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import FIX, MTE2, MTE3, M, S, V, sync, tile

MHZ = 1650
#: An add of 8 KiB takes 95 cycles, of which 23 overlap the operation before it.
NEXT_ADD = 72
Floats = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
Space = pl.MemorySpace


def timeline_of(launch, *args, **options):
    with tilepipe.options(**{"check": "off", **options}), tilepipe.record(timeline=True) as run:
        launch(*args)
    return run.launches[0].timeline


def cycles(us):
    return us * MHZ


def floats(rows, cols=64):
    return np.zeros((rows, cols), np.float32)


@pl.jit()
def adds(count: pl.DT_INT64):
    x = tile([32, 64], pl.DT_FP32)
    with pl.section_vector():
        for _ in pl.range(count):
            pl.add(x, x, x)


@pl.jit()
def reads(x: Floats, passes: pl.DT_INT64):
    """The blocks share out the rows of `x`, in tiles of 128 KiB."""
    part = tile([512, 64], pl.DT_FP32)
    with pl.section_vector():
        for _ in pl.range(passes):
            for row in pl.range(512 * pl.get_block_idx(), x.shape[0], 512 * pl.get_block_num()):
                pl.load(part, x, [row, 0])


def test_only_those_who_ask_get_a_timeline():
    with tilepipe.options(check="off"), tilepipe.record() as outer:
        adds(1)
        with tilepipe.record(timeline=True) as inner:
            adds(1)
    assert [launch.timeline for launch in outer.launches] == [None, None]
    assert inner.launches[0].timeline.duration_us > 0


def test_a_tile_add_of_8_kib_takes_95_cycles():
    one, eleven = (timeline_of(adds, count) for count in (1, 11))
    assert cycles(eleven.busy_us["vector 0"]["V"]) == pytest.approx(95 + 10 * NEXT_ADD)
    assert cycles(eleven.duration_us - one.duration_us) == pytest.approx(10 * NEXT_ADD)


@pytest.mark.parametrize(("dtype", "macs"), [(pl.DT_FP16, 4096), (pl.DT_FP32, 256), (pl.DT_INT8, 8192)])
def test_the_cube_and_its_paths_run_at_their_rates(dtype, macs):
    sum_type = pl.DT_INT32 if dtype == pl.DT_INT8 else pl.DT_FP32
    width = {4096: 2, 256: 4, 8192: 1}[macs]

    def busy(k):
        @pl.jit()
        def kernel():
            staged, left = tile([64, k], dtype, 0, Space.Mat), tile([64, k], dtype, 0, Space.Left)
            right, sums = tile([k, 64], dtype, 0, Space.Right), tile([64, 64], sum_type, 0, Space.Acc)
            with pl.section_cube():
                pl.move(left, staged)
                pl.matmul(sums, left, right)
                pl.move(tile([64, 64], sum_type), sums)

        return {pipe: cycles(time) for pipe, time in timeline_of(kernel).busy_us["cube 0"].items()}

    short, long = busy(64), busy(128)
    assert long["M"] - short["M"] == pytest.approx(64**3 / macs)
    assert short["MTE1"] == pytest.approx(30 + 64 * 64 * width / 256)
    assert short["FIX"] - tilepipe._core.fitted_figures()["cube_latency"] == pytest.approx(26 + 64 * 64 * 4 / 128)


def added_by_another_pass(blocks, x):
    fewer, more = (timeline_of(reads[None, blocks], x, passes, l2="warm").duration_us for passes in (2, 3))
    return more - fewer


def test_one_core_is_held_to_the_rate_of_its_port():
    assert cycles(added_by_another_pass(1, floats(4096))) == pytest.approx(2**20 / 100)


@pytest.mark.parametrize(("mebibytes", "terabytes_a_second"), [(32, 5.2), (256, 1.6)])
def test_cores_share_the_bandwidth_of_l2_or_of_the_memory_behind_it(mebibytes, terabytes_a_second):
    x = floats(mebibytes * 4096)
    assert added_by_another_pass(64, x) == pytest.approx(x.nbytes / terabytes_a_second / 1e6, rel=0.03)


@pytest.mark.parametrize(("chip", "blocks", "waves"), [("950-32", 64, 1), ("950-32", 65, 2), ("950-28", 57, 2)])
def test_blocks_beyond_the_chip_wait_for_a_core(chip, blocks, waves):
    alone = timeline_of(adds, 100).duration_us
    timeline = timeline_of(adds[None, blocks], 100, chip=chip)
    assert cycles(timeline.duration_us - alone) == pytest.approx((waves - 1) * 100 * NEXT_ADD, abs=40)
    assert len(timeline.busy_us) == {"950-32": 64, "950-28": 56}[chip]


def test_a_full_queue_holds_up_the_other_pipes():
    @pl.jit()
    def kernel(x: Floats, count: pl.DT_INT64):
        small, large = tile([32, 64], pl.DT_FP32), tile([512, 64], pl.DT_FP32, 0x10000)
        with pl.section_vector():
            for _ in pl.range(count):
                pl.add(small, small, small)
            for _ in pl.range(10):
                pl.load(large, x, [0, 0])

    shorter, longer = (timeline_of(kernel, floats(512), count) for count in (100, 110))
    assert cycles(longer.duration_us - shorter.duration_us) == pytest.approx(10 * NEXT_ADD)
    # The last add is issued when the one that is 32 places before it starts.
    first_load = next(span for span in shorter.critical_path if span.operation.name == "load")
    assert cycles(first_load.start_us - shorter.critical_path[0].start_us) == pytest.approx(67 * NEXT_ADD, abs=50)
    assert [stall.through for stall in shorter.stalls] == ["a full queue"]


@pl.jit()
def chain(x: Floats, out: Floats):
    part = tile([32, 64], pl.DT_FP32)
    with pl.section_vector():
        for row in pl.range(32 * pl.get_block_idx(), x.shape[0], 32 * pl.get_block_num()):
            pl.load(part, x, [row, 0])
            sync(MTE2, V)
            pl.add(part, part, part)
            sync(V, MTE3)
            pl.store(out, part, [row, 0])
            sync(MTE3, MTE2)


def test_the_critical_path_and_the_stalls_follow_the_flags():
    timeline = timeline_of(chain, floats(96), floats(96))
    path = timeline.critical_path
    work = [span.operation.name for span in path if not span.operation.name.startswith("sync")]
    assert work == ["load", "add", "store"] * 3
    assert all(a.end_us == pytest.approx(b.start_us) for a, b in zip(path, path[1:], strict=False))
    assert path[-1].end_us == timeline.duration_us
    waits = {(stall.operation.pipe, stall.waits_for.name, stall.through, stall.count) for stall in timeline.stalls}
    assert waits == {("V", "load", "a flag", 3), ("MTE3", "add", "a flag", 3), ("MTE2", "store", "a flag", 3)}
    # The pipe that ends last is at all times either busy or stalled.
    (stall,) = (stall for stall in timeline.stalls if stall.operation.pipe == "MTE2")
    whole = timeline.duration_us - path[0].start_us
    assert stall.time_us + timeline.busy_us["vector 0"]["MTE2"] == pytest.approx(whole)


def test_each_line_has_its_time():
    timeline = timeline_of(chain[None, 2], floats(320), floats(320))
    by_text = {linecache.getline(__file__, line.location.line).strip(): line for line in timeline.lines}
    add, load = by_text["pl.add(part, part, part)"], by_text["pl.load(part, x, [row, 0])"]
    assert (cycles(add.busy_us), cycles(add.critical_us)) == pytest.approx((5 * 95, 5 * 95))
    assert load.busy_us == pytest.approx(sum(pipes["MTE2"] for pipes in timeline.busy_us.values()) / 2)
    assert sum(line.stalled_us for line in timeline.lines) == pytest.approx(sum(s.time_us for s in timeline.stalls))


def test_threads_and_checks_change_no_prediction():
    results = []
    for threads, check in ((1, "off"), (4, "off"), (3, "error")):
        timeline = timeline_of(chain[None, 100], floats(32 * 333), floats(32 * 333), threads=threads, check=check)
        results.append((timeline.duration_us, timeline.busy_us, timeline.stalls, timeline.critical_path))
    assert results[0] == results[1] == results[2]


def test_a_barrier_between_blocks_waits_for_the_slowest():
    @pl.jit()
    def kernel(count: pl.DT_INT64):
        x = tile([32, 64], pl.DT_FP32)
        with pl.section_vector():
            for phase in pl.range(2):
                if pl.get_block_idx() == phase:
                    for _ in pl.range(count):
                        pl.add(x, x, x)
                pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)

    short, long = (timeline_of(kernel[None, 3], count) for count in (10, 20))
    assert cycles(long.duration_us - short.duration_us) == pytest.approx(2 * 10 * NEXT_ADD)
    assert [span.core for span in long.critical_path if span.operation.name == "add"][::20] == ["vector 0", "vector 1"]
    assert "more than the chip has" in timeline_of(kernel[None, 65], 1).left_out[0]


@pytest.mark.usefixtures("host_threads")
def test_blocks_of_threads_wait_for_the_slowest_at_a_sync_of_the_grid():
    @pl.jit(mode="simt", max_threads=32)
    def kernel(out: pl.Tensor[[2], pl.DT_FP32], count: pl.DT_INT64, meets: pl.DT_BOOL):
        grid = pl.simt.this_grid()
        for phase in pl.range(2):
            if grid.block_rank() == phase:
                value = out[phase]
                for _ in pl.range(count):
                    value = value * 0.5 + 1.0
                out[phase] = value
            if meets:
                grid.sync()

    def run(count, meets):
        return timeline_of(kernel[2, 32], np.zeros(2, np.float32), count, meets)

    side_by_side, in_turn = (run(2000, meets).duration_us - run(1000, meets).duration_us for meets in (False, True))
    assert side_by_side > 0
    assert in_turn == pytest.approx(2 * side_by_side, rel=0.01)
    (stall,) = run(1000, True).stalls
    assert stall.through == "a rendezvous"
    assert linecache.getline(__file__, stall.operation.location.line).strip() == "grid.sync()"


def test_the_cube_core_waits_for_both_vector_cores():
    @pl.jit()
    def kernel():
        x = tile([32, 64], pl.DT_FP32)
        with pl.section_vector():
            for _ in pl.range(1 + 9 * pl.get_subblock_idx()):
                pl.add(x, x, x)
            pl.system.set_cross_core(pipe=V, event_id=0)
        with pl.section_cube():
            pl.system.wait_cross_core(pipe=S, event_id=0)

    timeline = timeline_of(kernel)
    assert list(timeline.busy_us) == ["cube 0", "vector 0", "vector 1"]
    assert {span.core for span in timeline.critical_path} == {"vector 1"}
    (stall,) = timeline.stalls
    assert (stall.through, stall.waits_for.name) == ("a cross-core event", "add")
    assert 10 * NEXT_ADD < cycles(stall.time_us) < 10 * NEXT_ADD + 500


def test_unit_flags_let_a_read_run_beside_its_matmul():
    def duration(phased):
        @pl.jit()
        def kernel():
            left, right = tile([128, 128], pl.DT_FP16, 0, Space.Left), tile([128, 128], pl.DT_FP16, 0, Space.Right)
            sums, result = tile([128, 128], pl.DT_FP32, 0, Space.Acc), tile([128, 128], pl.DT_FP32)
            with pl.section_cube():
                for _ in pl.range(4):
                    pl.matmul(sums, left, right, phase=pl.AccPhase.Partial if phased else None)
                pl.matmul(sums, left, right, phase=pl.AccPhase.Final if phased else None)
                if not phased:
                    sync(M, FIX)
                pl.move(result, sums, phase=pl.STPhase.Final if phased else None)

        return cycles(timeline_of(kernel).duration_us)

    assert duration(False) - duration(True) == pytest.approx(128**3 / 4096, abs=30)


def test_scalar_loops_take_time():
    @pl.jit()
    def kernel(out: Floats, count: pl.DT_INT64):
        with pl.section_vector():
            total = 0.0
            for i in pl.range(count):
                total = total + i
            out[0, 0] = total

    short, long = (timeline_of(kernel, floats(1), count).duration_us for count in (1000, 3000))
    # 4 cycles to go round, and 1 for the addition.
    assert cycles(long - short) == pytest.approx(2000 * 5)


def test_polling_is_left_out_and_said_to_be():
    @pl.jit()
    def kernel(flag: pl.Tensor[[16], pl.DT_INT32]):
        with pl.section_vector():
            if pl.get_block_idx() == 1:
                flag[0] = 1
            else:
                while flag[0] == 0:
                    pass

    timeline = timeline_of(kernel[None, 2], np.zeros(16, np.int32), threads=1)
    assert "polling" in timeline.left_out[0]
    assert cycles(timeline.busy_us["vector 0"]["S"]) < 200


def test_a_deadlock_leaves_the_timeline_up_to_it():
    @pl.jit()
    def kernel():
        x = tile([32, 64], pl.DT_FP32)
        with pl.section_vector():
            pl.add(x, x, x)
            pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
            pl.add(x, x, x)

    with tilepipe.record(timeline=True) as run, pytest.raises(tilepipe.KernelError):
        kernel()
    timeline = run.launches[0].timeline
    assert cycles(timeline.busy_us["vector 0"]["V"]) == pytest.approx(95)
    assert "did not run to its end" in timeline.left_out[0]


def test_a_kernel_that_needs_deeper_queues_says_so():
    @pl.jit()
    def kernel(count: pl.DT_INT64):
        x = tile([32, 64], pl.DT_FP32)
        with pl.section_vector():
            pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
            for _ in pl.range(count):
                pl.add(x, x, x)
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=0)

    assert timeline_of(kernel, 32).left_out == []
    assert "would hang" in timeline_of(kernel, 33).left_out[0]


def test_a_full_trace_says_what_it_left_out():
    @pl.jit()
    def kernel():
        x = tile([1, 64], pl.DT_FP32)
        with pl.section_vector():
            for _ in pl.range(1200 if pl.get_block_idx() == 7 else 1):
                pl.add(x, x, x)

    (sentence,) = timeline_of(kernel[None, 5000]).left_out
    assert "last 200 steps of 1 block" in sentence and "too short" in sentence


def test_a_timeline_outlives_its_kernel():
    @pl.jit()
    def kernel():
        x = tile([32, 64], pl.DT_FP32)
        with pl.section_vector():
            pl.add(x, x, x)

    timeline = timeline_of(kernel)
    del kernel
    gc.collect()
    assert [span.operation.name for span in timeline.critical_path] == ["add"]


def test_an_empty_kernel_takes_the_time_of_a_launch():
    timeline = timeline_of(adds[None, 3], 0)
    assert 1 < timeline.duration_us < 5
    assert timeline.critical_path == timeline.stalls == timeline.advice == []
