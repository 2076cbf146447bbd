"""Routing for a mixture of experts: sorts the tokens' choices by expert, counts them, and copies a row for each."""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from .common import group, hold

TOKENS, EXPERTS, WIDTH = 2048, 8, 32
CHOICES = TOKENS * EXPERTS
# Four runs are sorted in UB, and merged through a window on each. A record is two FP32 elements.
RUN, WINDOW, LANES, THREADS = CHOICES // 4, 1024, 64, 2048
F32, I32, PIPE = pl.DT_FP32, pl.DT_INT32, pl.PipeType


def barrier():
    pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)


def clear(tensor):
    zeros = group([1, EXPERTS], I32, 0x24000, [12]).current()
    pl.expands(zeros, 0)
    pl.store(tensor, zeros, [0, 0])
    hold(PIPE.MTE2, PIPE.MTE3)


@pl.vector_function
def negate(keys):
    """Sorts descend. A choice of no expert goes last."""
    lanes = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    last = vf.full(-3e38, lanes, dtype=F32)
    for at in pl.range(0, RUN, LANES):
        key = vf.load_align(keys, at)
        unused = vf.lt(key, 0.0, lanes)
        key = vf.muls(key, -1.0, lanes)
        key = vf.select(last, key, unused)
        vf.store_align(keys + at, key, lanes)


def sort_run(choices, runs, run):
    experts = group([1, RUN], I32, 0, [0]).current()
    keys = pl.reinterpret(experts, dtype=F32, shape=[1, RUN])
    places = group([1, RUN], pl.DT_UINT32, 0x4000, [1]).current()
    records, spare = group([1, 2 * RUN], F32, 0x8000, [4]).current(), group([1, 2 * RUN], F32, 0x10000, [5]).current()
    head = group([1, 8], F32, 0x24020, [13]).current()
    pl.load(experts, choices, [0, run * RUN])
    hold(PIPE.S, PIPE.MTE3)
    pl.fill_index(places, run * RUN)
    pl.cast(keys, experts, mode=pl.RoundMode.CAST_ROUND)
    negate(keys)
    pl.sort32(records, keys, places)
    pl.mrgsort(spare, records, block_len=64)
    pl.mrgsort(records, spare, block_len=256)
    pl.mrgsort(spare, records, block_len=1024)
    pl.mrgsort2(head, spare[:, :RUN], records, spare[:, RUN:])
    pl.store(runs, records, [0, 2 * run * RUN])


def merge_plan(choices):
    """How far each run has been used before each round, as a Pro kernel cannot ask how much a merge took."""
    origins = np.argsort(choices, kind="stable") // RUN
    ranks = [np.flatnonzero(origins == run) for run in range(4)]
    plan = [[0] * 4]
    while sum(plan[-1]) < CHOICES:
        last = min(rank[min(used + WINDOW, RUN) - 1] for rank, used in zip(ranks, plan[-1], strict=True) if used < RUN)
        plan.append([int((rank <= last).sum()) for rank in ranks])
    return tuple(used for row in plan for used in row)


def merge_round(runs, plan, turn, merged):
    """Merges until a window is empty. Ties go to the earlier run, so the runs end in their order."""
    windows = group([1, 2 * WINDOW], F32, 0, [0, 1, 2, 3])
    head = group([1, 8], F32, 0x24020, [13]).current()
    hold(PIPE.MTE2, PIPE.MTE3)
    live = 0
    for run in pl.range(4):
        used = plan[4 * turn + run]
        if used < RUN:
            window = windows[live]
            pl.set_validshape(window, [1, 2 * min(WINDOW, RUN - used)])
            pl.load(window, runs, [0, 2 * (run * RUN + used)])
            live = live + 1
    if live == 4:
        pl.mrgsort2(head, windows[0], merged, windows[1], windows[2], windows[3], exhausted=True)
    elif live == 3:
        pl.mrgsort2(head, windows[0], merged, windows[1], windows[2], exhausted=True)
    elif live == 2:
        pl.mrgsort2(head, windows[0], merged, windows[1], exhausted=True)
    else:
        last = windows[0]
        pl.set_validshape(merged, [1, last.valid_shape[1]])
        pl.move(merged, last)
    # The kernel that was timed waits here to learn how much the merge took.
    hold(PIPE.S, PIPE.V)


def unpack(records, count, experts, order, first):
    keys, places = group([1, RUN], F32, 0x10000, [5]).current(), group([1, RUN], F32, 0x14000, [6]).current()
    numbers, indices = (
        pl.reinterpret(keys, dtype=I32, shape=[1, RUN]),
        pl.reinterpret(places, dtype=I32, shape=[1, RUN]),
    )
    pl.set_validshape(keys, [1, count])
    pl.set_validshape(places, [1, count])
    pl.set_validshape(numbers, [1, count])
    pl.set_validshape(indices, [1, count])
    pl.gathermask(keys, records, pattern_mode=1)
    pl.gathermask(places, records, pattern_mode=2)
    pl.mul(keys, keys, -1.0)
    pl.cast(numbers, keys, mode=pl.RoundMode.CAST_ROUND)
    pl.store(experts, numbers, [0, first])
    pl.store(order, indices, [0, first])


def merge(runs, whole, experts, order, plan, rounds, two_passes):
    merged = group([1, 2 * RUN], F32, 0x8000, [4]).current()
    first = 0
    for turn in pl.range(rounds):
        pl.set_validshape(merged, [1, 2 * RUN])
        merge_round(runs, plan, turn, merged)
        end = plan[4 * turn + 4] + plan[4 * turn + 5] + plan[4 * turn + 6] + plan[4 * turn + 7]
        pl.set_validshape(merged, [1, 2 * (end - first)])
        if pl.constexpr(two_passes):
            pl.store(whole, merged, [0, 2 * first])
        else:
            unpack(merged, end - first, experts, order, first)
        first = end
    if pl.constexpr(two_passes):
        window = group([1, 2 * WINDOW], F32, 0, [0]).current()
        pl.set_validshape(merged, [1, 2 * WINDOW])
        for start in pl.range(0, CHOICES, WINDOW):
            hold(PIPE.MTE2, PIPE.MTE3)
            pl.load(window, whole, [0, 2 * start])
            pl.move(merged, window)
            unpack(merged, WINDOW, experts, order, start)


def count_by_scalars(experts, sums, total, first, share):
    mine = group([1, share], I32, 0, [0]).current()
    counts, found = group([1, EXPERTS], I32, 0x24040, [14]).current(), group([1, 8], I32, 0x24060, [15]).current()
    pl.load(mine, experts, [0, first])
    pl.expands(counts, 0)
    current, since = pl.getval(mine, 0), 0
    for i in pl.range(1, share):
        if current < 0 or current >= sums.shape[1]:
            break
        expert = pl.getval(mine, i)
        if expert != current:
            pl.setval(counts, current, i - since)
            current, since = expert, i
    pl.setval(counts, current, share - since)
    pl.store(sums, counts, [0, 0], atomic=pl.AtomicType.AtomicAdd)
    pl.setval(found, 0, share)
    pl.set_validshape(found, [1, 1])
    pl.store(total, found, [0, 0], atomic=pl.AtomicType.AtomicAdd)


@pl.vector_function(mode="simt", max_threads=THREADS)
def mark_starts(experts, counts, first: pl.DT_INT32, share: pl.DT_INT32):
    for i in pl.range(pl.simt.thread_idx().x, share, THREADS):
        expert = experts[0, first + i]
        if expert < EXPERTS and (i == 0 or expert != experts[0, first + i - 1]):
            counts[0, expert] = pl.astype(i, I32)


@pl.vector_function(mode="simt", max_threads=THREADS)
def measure_to_ends(experts, counts, first: pl.DT_INT32, share: pl.DT_INT32):
    for i in pl.range(pl.simt.thread_idx().x, share, THREADS):
        expert = experts[0, first + i]
        if expert < EXPERTS and (i == share - 1 or expert != experts[0, first + i + 1]):
            counts[0, expert] = pl.astype(i + 1, I32) - counts[0, expert]


def count_by_threads(experts, sums, first, share):
    counts = group([1, EXPERTS], I32, 0x24040, [14]).current()
    pl.expands(counts, 0)
    mark_starts[THREADS](experts, counts, first, share)
    measure_to_ends[THREADS](experts, counts, first, share)
    pl.store(sums, counts, [0, 0], atomic=pl.AtomicType.AtomicAdd)


def widen(sums, counts, total, with_total):
    narrow = group([1, EXPERTS], I32, 0x24040, [14]).current()
    wide = group([1, EXPERTS], pl.DT_INT64, 0x24080, [16]).current()
    pl.load(narrow, sums, [0, 0])
    if pl.constexpr(with_total):
        found = group([1, 8], I32, 0x24060, [15]).current()
        so_far = 0
        for expert in pl.range(EXPERTS):
            count = pl.astype(pl.getval(narrow, expert), pl.DT_INT64)
            pl.setval(wide, expert, count)
            so_far = so_far + count
        pl.setval(found, 0, so_far)
        pl.set_validshape(found, [1, 1])
        pl.store(total, found, [0, 0])
    else:
        pl.cast(wide, narrow)
    pl.store(counts, wide, [0, 0])


@pl.vector_function(mode="simt", max_threads=THREADS)
def fetch_rows(x, places, rows, count: pl.DT_INT32):
    """The lanes of a warp take different rows, as in the kernel that was timed."""
    for row in pl.range(pl.simt.thread_idx().x, count, 64):
        token = places[0, row] // EXPERTS
        for col in pl.range(pl.simt.thread_idx().y, x.shape[1], 32):
            rows[row, col] = x[token, col]


def route(cores=64, buffers=1, copy="rows"):
    """`copy` is "rows" for a store of each row, "block" for one store by each core, or "threads" for SIMT."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 10, (TOKENS, WIDTH)).astype(np.float32)
    choices = rng.permuted(np.tile(np.arange(EXPERTS, dtype=np.int32), (TOKENS, 1)), axis=1).reshape(1, -1)
    plan = merge_plan(choices[0])
    rounds, share, slots = len(plan) // 4 - 1, CHOICES // cores, list(range(1, buffers + 1))
    alone, by_rows, by_threads = cores == 1, copy == "rows", copy == "threads"

    def meet():
        if pl.constexpr(alone):
            hold(PIPE.MTE2, PIPE.MTE3)
        else:
            barrier()

    @pl.jit()
    def kernel(
        x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
        choices: pl.Tensor[[1, pl.DYNAMIC], pl.DT_INT32],
        runs: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
        whole: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
        experts: pl.Tensor[[1, pl.DYNAMIC], pl.DT_INT32],
        sums: pl.Tensor[[1, pl.DYNAMIC], pl.DT_INT32],
        total: pl.Tensor[[1, pl.DYNAMIC], pl.DT_INT32],
        order: pl.Tensor[[1, pl.DYNAMIC], pl.DT_INT32],
        counts: pl.Tensor[[1, EXPERTS], pl.DT_INT64],
        out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
        per_token: pl.DT_INT64,
    ):
        with pl.section_vector():
            core = pl.get_block_idx()
            first = core * share
            if core == 0:
                clear(sums)
            for run in pl.range(core, 4, cores):
                sort_run(choices, runs, run)
            meet()
            if core == 0:
                merge(runs, whole, experts, order, plan, rounds, alone)
            barrier()

            if core == 0:
                clear(total)
            meet()
            if pl.constexpr(by_threads):
                count_by_threads(experts, sums, first, share)
            else:
                count_by_scalars(experts, sums, total, first, share)
            meet()
            if core == 0:
                widen(sums, counts, total, by_threads)
            if pl.constexpr(alone):
                hold(PIPE.S, PIPE.MTE3)
            else:
                barrier()

            pl.system.dcci(total, 0, cache_line=pl.CacheLine.SINGLE_CACHE_LINE)
            count = pl.getval(total, 0) // cores
            places = group([1, share], I32, 0, [0]).current()
            pl.load(places, order, [0, first])
            if pl.constexpr(by_rows):
                rows = group([1, WIDTH], F32, 0x10000, slots)
                for i in pl.range(count):
                    row = rows.next()
                    pl.load(row, x, [pl.getval(places, i) // per_token, 0])
                    pl.store(out, row, [first + i, 0])
            elif pl.constexpr(by_threads):
                block = group([share, WIDTH], F32, 0x10000, [1]).current()
                fetch_rows[64, 32](x, places, block, count)
                barrier()
                pl.store(out, block, [first, 0])
            else:
                # A mutex on the block would make each load wait for the one before it.
                block = pl.make_tile(pl.TileType(shape=[share, WIDTH], dtype=F32), addr=0x10000)
                for i in pl.range(count):
                    pl.load(block[i : i + 1, :], x, [pl.getval(places, i) // per_token, 0])
                hold(PIPE.MTE3, PIPE.MTE2)
                pl.store(out, block, [first, 0])

    runs, whole = (np.empty((1, 2 * CHOICES), np.float32) for _ in range(2))
    experts, sums, total, order = (np.empty((1, size), np.int32) for size in (CHOICES, EXPERTS, 8, CHOICES))
    counts, out = np.empty((1, EXPERTS), np.int64), np.empty((CHOICES, WIDTH), np.float32)
    kernel[None, cores](x, choices, runs, whole, experts, sums, total, order, counts, out, EXPERTS)
    np.testing.assert_array_equal(order, np.argsort(choices, kind="stable"))
    np.testing.assert_array_equal(counts, TOKENS)
    np.testing.assert_array_equal(out, x[order[0] // EXPERTS])
