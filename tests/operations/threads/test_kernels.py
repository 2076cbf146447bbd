"""Kernels whose whole body is SIMT code: grids, launches, refusals and what is found in them."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_blames, assert_refused, findings_of, grades_of

pytestmark = pytest.mark.usefixtures("strict")


def three(extents):
    return (*np.atleast_1d(extents).tolist(), 1, 1)[:3]


def zeros(*shape):
    return np.zeros(shape, np.int32)


@pl.vector_function(mode="simt")
def packed(x: pl.DT_INT64, y: pl.DT_INT64, z: pl.DT_INT64) -> pl.DT_INT64:
    return x + 100 * y + 10000 * z


@pl.jit(mode="simt", max_threads=2048)
def places(out: pl.Tensor[[pl.STATIC, pl.STATIC, 5], pl.DT_INT64]):
    block = pl.simt.block_idx()
    grid = pl.simt.grid_dim()
    thread = pl.simt.thread_idx()
    extent = pl.simt.block_dim()
    b = (block.z * grid.y + block.y) * grid.x + block.x
    t = pl.simt.linear_thread_idx()
    out[b, t, 0] = packed(block.x, block.y, block.z)
    out[b, t, 1] = packed(grid.x, grid.y, grid.z)
    out[b, t, 2] = packed(thread.x, thread.y, thread.z)
    out[b, t, 3] = packed(extent.x, extent.y, extent.z)
    out[b, t, 4] = pl.simt.lane_id()


@pl.jit(mode="simt", max_threads=64)
def count(total: pl.Tensor[[1], pl.DT_INT32], step: pl.DT_INT32):
    pl.simt.atomic_add(total, [0], step)


@pytest.mark.usefixtures("with_and_without_checks", "host_threads")
@pytest.mark.parametrize(
    ("grid", "block"), [(1, 1), (2, 2048), ((3, 2), [5, 7]), ([2, 3, 4], (4, 3, 5)), ((1, 1, 70), (3,)), (200, 33)]
)
def test_indices(grid, block):
    def pack(z, y, x):
        return x + 100 * y + 10000 * z

    blocks, threads = three(grid)[::-1], three(block)[::-1]
    expected = [
        [[pack(*b), pack(*blocks), pack(*t), pack(*threads), i % 32] for i, t in enumerate(np.ndindex(threads))]
        for b in np.ndindex(blocks)
    ]
    out = np.zeros_like(expected)
    assert findings_of(places[grid, block], out, notes=True) == []
    np.testing.assert_array_equal(out, expected)


def test_the_largest_grid_runs_every_block():
    total = zeros(1)
    count[(255, 257), 2](total, 3)
    assert total[0] == 65535 * 2 * 3


def test_a_launch_takes_no_stream_and_numpy_integers():
    total = zeros(1)
    count[None, np.int64(3), (np.int32(2), 4)](total, 1)
    assert total[0] == 24


def test_another_grid_or_block_compiles_nothing_new():
    step = 1

    @pl.jit(mode="simt", max_threads=64)
    def kernel(total: pl.Tensor[[1], pl.DT_INT32]):
        pl.simt.atomic_add(total, [0], step)

    total = zeros(1)
    kernel[1, 1](total)
    step = 1000
    kernel[(2, 3), (8, 8)](total)
    assert total[0] == 1 + 6 * 64


def test_the_timeline_grows_with_the_waves_of_blocks():
    def duration(blocks):
        with tilepipe.record(timeline=True) as run:
            count[blocks, 64](zeros(1), 1)
        return run.launches[0].timeline.duration_us

    assert 0 < duration(64) < duration(640)


@pytest.mark.parametrize(
    "settings",
    [
        4,
        (0, 1),
        (1, 0),
        (-1, 1),
        (True, 1),
        (1, (2, True)),
        (2.0, 1),
        ("2", 1),
        ((), 1),
        ((1, 1, 1, 1), 1),
        ((-2, -2), 1),
        (65536, 1),
        ((256, 256), 1),
        (1, 65),
        (1, (4, 4, 5)),
        (None, 4),
        (1, 2, 3),
        (None, 1, 1, 1),
    ],
    ids=str,
)
def test_refused_launches(settings):
    with pytest.raises(tilepipe.LaunchError):
        count[settings](zeros(1), 1)


def test_a_launch_needs_brackets():
    with pytest.raises(tilepipe.LaunchError, match=r"count\[grid, block\]"):
        count(zeros(1), 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_threads": 0},
        {"max_threads": 2049},
        {"max_threads": True},
        {"max_threads": 8, "pipeline": pl.pipeline.PipelineConfig(preload=1)},
        {"max_threads": 8, "tiling_key": type("Key", (), {})},
        {"max_threads": 8, "datatype": {"x": "T"}},
        {"max_threads": 8, "sanitizer": True},
    ],
    ids=lambda options: list(options or ["nothing"])[-1],
)
def test_refused_options(options):
    def kernel(x: pl.Tensor[[8], pl.DT_INT32]):
        x[0] = 1

    with pytest.raises(tilepipe.CompileError, match=list(options or ["max_threads"])[-1]):
        pl.jit(mode="simt", **options)(kernel)[1, 1](zeros(8))


@pl.vector_function(mode="simt", max_threads=8)
def launched(x):
    x[0, 0] = 1


def with_a_section(x: pl.Tensor[[16, 16], pl.DT_INT32]):
    with pl.section_vector():
        x[0, 0] = 1


def with_a_tile(x: pl.Tensor[[16, 16], pl.DT_INT32]):
    pl.make_tile(pl.TileType([8, 8], pl.DT_INT32), addr=0)


def with_a_launch(x: pl.Tensor[[16, 16], pl.DT_INT32]):
    launched[8](x)


def with_a_barrier_of_cores(x: pl.Tensor[[16, 16], pl.DT_INT32]):
    pl.system.sync_all()


def with_a_pointer(x: pl.Ptr[pl.DT_INT32]):
    pass


def with_fractals(x: pl.Tensor[[16, 16], pl.DT_INT32, pl.NZ]):
    pass


def with_no_annotation(x):
    pl.simt.syncthreads()


@pytest.mark.parametrize(
    ("code", "blamed", "function"),
    [
        ("unsupported", "section_vector", with_a_section),
        ("invalid-operation", "make_tile", with_a_tile),
        ("invalid-operation", "launched[8]", with_a_launch),
        ("invalid-operation", "sync_all", with_a_barrier_of_cores),
        ("type-mismatch", "pl.Ptr", with_a_pointer),
        ("type-mismatch", "pl.NZ", with_fractals),
        ("type-mismatch", "(x)", with_no_annotation),
    ],
)
def test_refused_kernels(code, blamed, function):
    assert_refused(code, blamed, pl.jit(mode="simt", max_threads=8)(function)[1, 1], zeros(16, 16))


def test_august_runs_it_but_not_portably():
    total = zeros(1)
    with tilepipe.options(dialect="2026-08"):
        assert {code for _, code in grades_of(count[3, 4], total, 1)} == {"not-portable"}
    assert total[0] == 12


@pl.jit(mode="simt", max_threads=64)
def block_sums(x: pl.Tensor[[pl.STATIC, 64], pl.DT_INT32], waits: pl.DT_BOOL):
    b = pl.simt.block_idx().x
    t = pl.simt.linear_thread_idx()
    step = 32
    while step > 0:
        if t < step:
            x[b, t] += x[b, t + step]
        if waits:
            pl.simt.syncthreads()
        step //= 2


@pytest.mark.usefixtures("host_threads")
def test_syncthreads_orders_a_block():
    x = np.arange(100 * 64, dtype=np.int32).reshape(100, 64)
    expected = x.sum(1)
    block_sums[100, 64](x, True)
    np.testing.assert_array_equal(x[:, 0], expected)
    assert grades_of(block_sums[100, 64], x, False) == [("error", "race")]


@pytest.mark.usefixtures("host_threads")
@pytest.mark.parametrize("other", [1, 64, 199])
def test_syncthreads_does_not_order_blocks_even_on_one_core(other):
    @pl.jit(mode="simt", max_threads=1)
    def kernel(box: pl.Tensor[[1], pl.DT_INT32], out: pl.Tensor[[1], pl.DT_INT32]):
        if pl.simt.block_idx().x == 0:
            box[0] = 7
        pl.simt.threadfence()
        pl.simt.syncthreads()
        if pl.simt.block_idx().x == other:
            out[0] = box[0]

    (race,) = findings_of(kernel[200, 1], zeros(1), zeros(1))
    assert race.code == "race" and f"block {other}" in str(race)
    assert_blames(race, "box[0] = 7", "out[0] = box[0]")


@pl.jit(mode="simt", max_threads=1)
def last_block_adds(
    parts: pl.Tensor[[pl.STATIC], pl.DT_INT32], tickets: pl.Tensor[[2], pl.DT_INT32], fences: pl.DT_BOOL
):
    b = pl.simt.block_idx().x
    parts[b] = b + 1
    if fences:
        pl.simt.threadfence()
    else:
        pl.simt.threadfence_block()
    if pl.simt.atomic_add(tickets, [0], 1) == pl.simt.grid_dim().x - 1:
        for i in pl.range(parts.shape[0]):
            tickets[1] += parts[i]


@pytest.mark.usefixtures("host_threads")
@pytest.mark.parametrize("blocks", [5, 300])
def test_a_ticket_after_a_fence_orders_blocks(blocks):
    tickets = zeros(2)
    last_block_adds[blocks, 1](zeros(blocks), tickets, True)
    assert tickets.tolist() == [blocks, blocks * (blocks + 1) // 2]
    assert grades_of(last_block_adds[blocks, 1], zeros(blocks), zeros(2), False) == [("error", "race")]


def test_threads_that_skip_a_barrier_in_one_block_are_a_deadlock():
    @pl.jit(mode="simt", max_threads=8)
    def kernel(n: pl.DT_INT32):
        if pl.simt.block_idx().x * 8 + pl.simt.linear_thread_idx() < n:
            pl.simt.syncthreads()

    assert grades_of(kernel[100, 8], 792) == []
    assert grades_of(kernel[100, 8], 795) == [("error", "deadlock")]


@pl.jit(mode="simt", max_threads=32)
def copy(x: pl.Tensor[[pl.STATIC], pl.DT_INT32], out: pl.Tensor[[pl.STATIC], pl.DT_INT32]):
    i = pl.simt.block_idx().x * 32 + pl.simt.linear_thread_idx()
    out[i] = x[i]


def test_a_missing_guard_is_out_of_bounds_and_writes_nothing_there():
    memory = zeros(128)
    assert grades_of(copy[4, 32], np.ones(128, np.int32), memory[:100]) == [("error", "out-of-bounds")]
    assert memory.tolist() == [1] * 100 + [0] * 28


@pytest.mark.usefixtures("host_threads", "with_and_without_checks")
@pytest.mark.parametrize(
    ("blocks", "expected"), [(64, []), (65, [("error", "deadlock")]), (5000, [("error", "deadlock")])]
)
def test_a_barrier_made_by_hand_needs_all_blocks_on_the_chip(blocks, expected):
    @pl.jit(mode="simt", max_threads=1)
    def kernel(arrived: pl.Tensor[[1], pl.DT_UINT32]):
        pl.simt.atomic_add(arrived, [0], 1)
        while pl.simt.atomic_add(arrived, [0], 0) < pl.simt.grid_dim().x:
            pass

    assert grades_of(kernel[blocks, 1], np.zeros(1, np.uint32)) == expected


@pytest.mark.usefixtures("host_threads")
def test_a_lock_passes_through_more_blocks_than_the_chip_has_cores():
    @pl.jit(mode="simt", max_threads=1)
    def kernel(lock: pl.Tensor[[1], pl.DT_INT32], total: pl.Tensor[[1], pl.DT_INT32]):
        while pl.simt.atomic_cas(lock, [0], 0, 1) != 0:
            pass
        total[0] = total[0] + 1
        pl.simt.threadfence()
        pl.simt.atomic_exch(lock, [0], 0)

    total = np.zeros(1, np.int32)
    kernel[200, 1](np.zeros(1, np.int32), total)
    assert total[0] == 200


@pytest.mark.parametrize(("mode", "settings"), [("simt", (1, 1)), ("aicpu_kernel", None)])
def test_a_function_with_a_mode_is_never_host_code(mode, settings):
    @pl.jit(mode=mode, max_threads=1)
    def kernel(out):
        out[0] = 1

    assert_refused("type-mismatch", "def kernel(out)", lambda out: kernel[settings](out), np.zeros(1))
