"""SIMT launches: indices, memory, barriers, atomics and warps, and what the checker says of them."""

import inspect

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import (
    MTE2,
    MTE3,
    NUMPY,
    V,
    assert_blames,
    assert_refused,
    assert_same_values,
    findings_of,
    grades_of,
    random_bits,
    sync,
    tile,
)

simt = pl.simt
LANES = np.arange(32)


def kernel_of(body, threads, dtype=pl.DT_INT64):
    """Runs `body(thread number, x, out, a UB tile)` in each thread."""
    vector = pl.Tensor[[pl.DYNAMIC], dtype]

    @simt.function(max_threads=2048)
    def each(x, out, shared):
        body(simt.linear_thread_idx(), x, out, shared)

    @pl.jit
    def kernel(x: vector, out: vector):
        with pl.section_vector():
            shared = tile([1, 2048], dtype)
            each[threads](x, out, shared)

    return kernel


def run(body, threads, x=None, out=None, dtype=pl.DT_INT64):
    x = np.arange(np.prod(threads)) ** 2 if x is None else x
    out = np.zeros_like(x) if out is None else out
    kernel_of(body, threads, dtype)(x, out)
    return out


def findings(body, threads, notes=False):
    return findings_of(kernel_of(body, threads), np.arange(threads), np.zeros(threads, np.int64), notes=notes)


@pytest.fixture(params=["error", "off"])
def _with_and_without_checks(request):
    with tilepipe.options(check=request.param):
        yield


both_ways = pytest.mark.usefixtures("_with_and_without_checks")


@pytest.mark.parametrize("threads", [(70,), (5, 7), (4, 3, 5)])
def test_indices(threads):
    def body(i, x, out, shared):
        here, extent, core = simt.thread_idx(), simt.block_dim(), simt.block_idx()
        row = (core.x * extent.x * extent.y * extent.z + i) * 4
        simt.nop(3)
        out[row] = here.x + 100 * here.y + 10000 * here.z
        out[row + 1] = extent.x + 100 * extent.y + 10000 * extent.z
        out[row + 2] = simt.grid_dim().x + 100 * simt.grid_dim().y + 1000 * simt.grid_dim().z + core.y + core.z
        out[row + 3] = simt.lane_id() + 100 * simt.warp_size()

    nx, ny, nz = (*threads, 1, 1)[:3]
    out = np.zeros((3, nx * ny * nz, 4), np.int64)
    kernel_of(body, threads)[None, 3](np.zeros(1, np.int64), out.reshape(-1))
    expected = [
        [x + 100 * y + 10000 * z, nx + 100 * ny + 10000 * nz, 1103, 3200 + i % 32]
        for i, (z, y, x) in enumerate(np.ndindex(nz, ny, nx))
    ]
    assert out.tolist() == [expected] * 3


@pytest.mark.parametrize("name", ["eq", "lt", "le", "ge", "gt"])
def test_lane_masks(name):
    query = getattr(simt, f"lanemask_{name}")

    def body(i, x, out, shared):
        out[i] = query()

    holds = getattr(LANES, f"__{name}__")
    assert run(body, 40).tolist() == [(1 << LANES[holds(i % 32)]).sum() for i in range(40)]


@both_ways
@pytest.mark.parametrize("dtype", [dtype for dtype in NUMPY if "FP8" not in dtype.name])
def test_threads_exchange_elements_through_a_tile(dtype):
    def body(i, x, out, shared):
        shared[0, i] = x[i]
        simt.syncthreads()
        out[i] = shared[0, 299 - i]

    x = random_bits((300,), dtype)
    assert run(body, 300, x, dtype=dtype).tobytes() == x[::-1].tobytes()


@pl.vector_function(mode="simt")
def shifted(value: pl.DT_INT32, by: pl.DT_INT32) -> pl.DT_INT8:
    if value < 0:
        return 0
    return value + by


@pl.vector_function(mode="simt", max_threads=128)
def shift_valid_part(data: pl.Tile[[4, 32], pl.DT_INT32], by: pl.DT_INT32):
    row, col = simt.thread_idx().y, simt.thread_idx().x
    if row < data.valid_shape[0] and col < data.valid_shape[1]:
        data[row, col] = shifted(data[row, col], by)


def test_both_spellings_take_the_mutexes_and_the_valid_shape_at_issue():
    @pl.jit
    def kernel(x: pl.Tensor[[4, 32], pl.DT_INT32]):
        with pl.section_vector():
            data = pl.make_tile_group(type=pl.TileType([4, 32], pl.DT_INT32), addrs=0, mutex_ids=[0]).current()
            pl.load(data, x, [0, 0])
            pl.set_validshape(data, [3, 20])
            pl.simt.launch(shift_valid_part, threads=(32, 4), args=(data, 100))
            shift_valid_part[32, 4](data, 1)
            pl.set_validshape(data, [4, 32])
            pl.store(x, data, [0, 0])

    x = np.arange(-8, 120, dtype=np.int32).reshape(4, 32)
    expected = x.copy()
    for by in (100, 1):
        expected[:3, :20] = np.where(expected < 0, 0, expected + by).astype(np.int8)[:3, :20]
    kernel(x)
    np.testing.assert_array_equal(x, expected)


@both_ways
def test_a_tree_reduction_with_barriers_in_a_loop():
    def body(i, x, out, shared):
        shared[0, i] = x[i]
        step = 1024
        while step > 0:
            simt.syncthreads()
            if i < step:
                shared[0, i] += shared[0, i + step]
            step //= 2
        if i == 0:
            out[0] = shared[0, 0]

    assert run(body, 2048)[0] == (np.arange(2048) ** 2).sum()


WORDS = [pl.DT_INT32, pl.DT_UINT32, pl.DT_INT64, pl.DT_UINT64]
HALVES = [pl.DT_FP16, pl.DT_BF16]
ATOMICS = [
    ("add", [*WORDS, pl.DT_FP32], np.add),
    ("sub", [*WORDS, pl.DT_FP32], np.subtract),
    ("exch", [*WORDS, pl.DT_FP32], lambda old, value: value),
    ("max", [*WORDS, pl.DT_FP32], np.fmax),
    ("min", [*WORDS, pl.DT_FP32], np.fmin),
    ("and", WORDS, np.bitwise_and),
    ("or", WORDS, np.bitwise_or),
    ("xor", WORDS, np.bitwise_xor),
    ("inc", WORDS[1::2], lambda old, limit: np.where(old >= limit, 0, old + 1)),
    ("dec", WORDS[1::2], lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1)),
]


@both_ways
@pytest.mark.parametrize(("name", "dtypes", "reference"), ATOMICS)
def test_atomics_give_the_old_value(name, dtypes, reference):
    atomic = getattr(simt, f"atomic_{name}")

    def in_global_memory(i, x, out, shared):
        x[i] = atomic(out[i], x[i])

    def in_ub(i, x, out, shared):
        shared[0, i] = out[i]
        x[i] = atomic(shared, [0, i], x[i])
        out[i] = shared[0, i]

    for dtype in dtypes:
        for body in (in_global_memory, in_ub):
            old, values = random_bits((64,), dtype), random_bits((64,), dtype, 1)
            old[:3], values[:3] = (0, 5, 9), (5, 5, 5)
            if dtype == pl.DT_FP32:
                old[3:6], values[3:6] = (np.nan, 1, np.inf), (1, np.nan, -np.inf)
            x = values.copy()
            with np.errstate(all="ignore"):
                assert_same_values(run(body, 64, x, old.copy(), dtype), reference(old, values))
            assert_same_values(x, old)


@pytest.mark.parametrize("dtype", HALVES)
def test_atomics_on_halves(dtype):
    def body(i, x, out, shared):
        simt.atomic_add(out[0], x[i])
        simt.atomic_max(out[1], x[i])
        simt.atomic_min(out[2], value=x[i])

    assert run(body, 16, np.arange(-3, 13).astype(NUMPY[dtype]), dtype=dtype)[:3].tolist() == [72, 12, -3]


def test_compare_and_swap_compares_bits():
    def body(i, x, out, shared):
        x[i] = simt.atomic_cas(out[i], x[i], 7.0)

    old, x = np.array([0.0, np.nan, 1, 2], np.float32), np.array([-0.0, np.nan, 1, 3], np.float32)
    assert run(body, 4, x, old.copy(), pl.DT_FP32).tolist() == [0, 7, 7, 2]
    assert_same_values(x, old)


@both_ways
def test_atomics_of_many_blocks_lose_nothing():
    def body(i, x, out, shared):
        for k in pl.range(i, x.shape[0], 256):
            simt.atomic_add(out[x[k]], 1)

    x, out = np.random.default_rng(0).integers(0, 5, 3000), np.zeros(5, np.int64)
    with tilepipe.options(threads=2):
        kernel_of(body, 256)[None, 8](x, out)
    np.testing.assert_array_equal(out, 8 * np.bincount(x))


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


@pytest.mark.parametrize("cleared", [4, 3])
def test_bins_must_be_cleared_before_atomics_count_in_them(cleared):
    def body(i, x, out, shared):
        if i < cleared:
            shared[0, i] = 0
        simt.syncthreads()
        simt.atomic_add(shared[0, i % 4], 1)

    assert [finding.code for finding in findings(body, 64)] == ["undefined-data"] * (4 - cleared)


def mask_of(lanes):
    return int((1 << np.asarray(lanes, np.int64) % 32).sum())


COLLECTIVES = {
    "warp_ballot": lambda lanes, x: mask_of(lanes[x != 0]),
    "warp_all": lambda lanes, x: x.all(),
    "warp_any": lambda lanes, x: x.any(),
    "warp_reduce_add": lambda lanes, x: x.sum(),
    "warp_reduce_max": lambda lanes, x: x.max(),
    "warp_reduce_min": lambda lanes, x: x.min(),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_votes_and_reductions_cover_the_lanes_of_one_branch(name):
    collective = getattr(simt, name)

    def body(i, x, out, shared):
        if i % 7 == 0:
            return
        if i % 3 == 0:
            out[i] = collective(x[i])
        else:
            out[i] = -1 - collective(x[i])

    ids = np.arange(110)
    x = np.concatenate([np.zeros(32, int), LANES + 1, np.random.default_rng(0).integers(-2, 3, 46)])
    expected = np.zeros(110, int)
    for i in ids[ids % 7 != 0]:
        lanes = ids[(ids // 32 == i // 32) & (ids % 7 != 0) & ((ids % 3 == 0) == (i % 3 == 0))]
        value = int(COLLECTIVES[name](lanes, x[lanes]))
        expected[i] = value if i % 3 == 0 else -1 - value
    np.testing.assert_array_equal(run(body, 110, x), expected)


@pytest.mark.parametrize("dtype", [pl.DT_FP32, *HALVES, pl.DT_UINT32])
def test_reductions_of_other_dtypes(dtype):
    def body(i, x, out, shared):
        out[i] = simt.warp_reduce_add(x[i]) + simt.warp_reduce_max(x[i]) + simt.warp_reduce_min(x[i])

    assert run(body, 32, (LANES % 4 + 1).astype(NUMPY[dtype]), dtype=dtype).tolist() == [85] * 32


def test_lanes_join_again_after_branches_and_at_each_iteration():
    def body(i, x, out, shared):
        for k in pl.range(i % 4 + 1):
            if (i + k) % 3 == 0:
                continue
            out[i * 5 + k] = simt.warp_active_mask()
        out[i * 5 + 4] = simt.warp_active_mask()

    out = run(body, 32, out=np.zeros(160, np.int64)).reshape(32, 5)
    for k in range(4):
        active = (k <= LANES % 4) & ((LANES + k) % 3 != 0)
        np.testing.assert_array_equal(out[:, k], active * mask_of(LANES[active]))
    assert out[:, 4].tolist() == [2**32 - 1] * 32


@pytest.mark.parametrize("width", [1, 8, 32])
@pytest.mark.parametrize("by", [0, 3, 7])
@pytest.mark.parametrize("name", ["warp_shfl", "warp_shfl_up", "warp_shfl_down", "warp_shfl_xor"])
def test_shuffles(name, by, width):
    shuffle = getattr(simt, name)

    def body(i, x, out, shared):
        out[i] = shuffle(x[i], by, width)

    groups, places = (np.arange(64) ** 2).reshape(-1, width), np.arange(width)
    source = {"shfl": 0 * places + by % width, "up": places - by, "down": places + by, "xor": places ^ by}
    source = source[name.rpartition("_")[2]]
    expected = groups[:, np.where((source >= 0) & (source < width), source, places)].ravel()
    if name == "warp_shfl_xor" and by >= width:
        # A group may read from the groups before it.
        ids = np.arange(64)
        expected = np.minimum(ids, ids ^ by) ** 2
    np.testing.assert_array_equal(run(body, 64), expected)


def test_a_shuffle_from_an_absent_lane_is_a_note():
    def body(i, x, out, shared):
        out[i] = simt.warp_shfl_down(x[i], 1)

    assert [(each.severity, each.code) for each in findings(body, 20, notes=True)] == [("note", "undefined-data")]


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


def read_together(i, x, out, shared):
    out[i + 1] = out[0]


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


@pytest.mark.parametrize("index", [-1, 2048, 2**62])
@pytest.mark.parametrize("in_ub", [False, True])
def test_a_wild_index_skips_only_that_access(index, in_ub):
    def body(i, x, out, shared):
        if in_ub:
            shared[0, x[i]] = 1
        elif i == 2:
            simt.atomic_add(x[x[i]], 0)
        out[i] = 1

    memory = np.zeros(12, np.int64)
    (finding,) = findings_of(kernel_of(body, 4), np.array([0, 1, index, 3]), memory[4:8])
    assert finding.code == "out-of-bounds" and str(index) in finding.message and "thread 2" in str(finding)
    assert memory.tolist() == [0] * 4 + [1] * 4 + [0] * 4


def test_a_search_that_runs_off_the_end_stops():
    def body(i, x, out, shared):
        k = 0
        while x[k] != -1:
            k += 1

    assert [finding.code for finding in findings(body, 4)] == ["out-of-bounds"]


def test_what_a_launch_writes_must_be_writable():
    x, out = np.arange(4), np.arange(5)
    x.flags.writeable = False
    kernel_of(read_together, 4)(x, out)
    with pytest.raises(tilepipe.LaunchError):
        kernel_of(read_together, 3)(out, x)


def tile_operation(i, x, out, shared):
    pl.add(shared, shared, shared)


def flag(i, x, out, shared):
    pl.system.sync_src(set_pipe=V, wait_pipe=MTE3, event_id=0)


def atomic_on_a_copy(i, x, out, shared):
    copy = out[0]
    simt.atomic_add(copy, 1)


def signed_counter(i, x, out, shared):
    simt.atomic_inc(out[0], 5)


def odd_width(i, x, out, shared):
    simt.warp_shfl(i, 0, 12)


def nested_launch(i, x, out, shared):
    shift_valid_part[1](shared, 1)


@pytest.mark.parametrize(
    ("code", "blamed", "body", "threads"),
    [
        ("invalid-operation", "pl.add", tile_operation, 1),
        ("invalid-operation", "sync_src", flag, 1),
        ("type-mismatch", "atomic_add", atomic_on_a_copy, 1),
        ("dtype-mismatch", "atomic_inc", signed_counter, 1),
        ("invalid-argument", "warp_shfl", odd_width, 1),
        ("invalid-operation", "shift_valid_part", nested_launch, 1),
        ("invalid-argument", "each[threads]", read_together, (64, 33)),
        ("invalid-argument", "each[threads]", read_together, (-2, -2)),
        ("invalid-argument", "each[threads]", read_together, (1, 1, 1, 1)),
    ],
)
def test_refusals_in_a_launch(code, blamed, body, threads):
    assert_refused(code, blamed, kernel_of(body, threads), np.arange(4), np.arange(4))


def query_outside(n):
    simt.lane_id()


def helper_outside(n):
    shifted(n, n)


def not_launched(n):
    shift_valid_part(n, n)


def helper_launched(n):
    shifted[4](n, n)


def threads_at_run_time(n):
    shift_valid_part[n](tile([4, 32], pl.DT_INT32), n)


def other_dtype(n):
    shift_valid_part[4](tile([4, 32], pl.DT_FP32), n)


def other_shape(n):
    shift_valid_part[4](tile([8, 32], pl.DT_INT32), n)


@pytest.mark.parametrize(
    ("code", "body"),
    [
        *(("invalid-operation", body) for body in (query_outside, helper_outside, not_launched, helper_launched)),
        ("invalid-argument", threads_at_run_time),
        ("dtype-mismatch", other_dtype),
        ("shape-mismatch", other_shape),
    ],
)
def test_refusals_in_a_kernel(code, body):
    @pl.jit
    def kernel(n: pl.DT_INT32):
        with pl.section_vector():
            body(n)

    assert_refused(code, inspect.getsource(body).splitlines()[1].strip(), kernel, 4)
