"""Cooperative groups: who belongs to one, what its methods give, and what its `sync` orders."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import FLOATS, assert_blames, assert_refused, findings_of, grades_of, random_bits
from kit.threads import findings, helper_giving, kernel_of, run

simt = pl.simt
RACE, DEADLOCK = [("error", "race")], [("error", "deadlock")]
THREADS = 64


def grades(body, threads=THREADS, notes=False):
    return [(each.severity, each.code) for each in findings(body, threads, notes)]


def tile_of(size):
    return simt.tiled_partition(simt.this_thread_block(), size)


def maker(expression):
    return helper_giving(expression, "i", globals())


#: How thread i makes its group; the key that members share; and the group's rank and count among its siblings.
GROUPS = {
    "single": ("tile_of(1)", lambda i: i, lambda i: (i, 64)),
    "tile": ("tile_of(8)", lambda i: i // 8, lambda i: (i // 8, 8)),
    "warp": ("tile_of(32)", lambda i: i // 32, lambda i: (i // 32, 2)),
    "run-time size": ("tile_of(simt.block_dim().x // 4)", lambda i: i // 16, lambda i: (i // 16, 4)),
    "nested": ("simt.tiled_partition(tile_of(16), 4)", lambda i: i // 4, lambda i: (i % 16 // 4, 4)),
    "coalesced": ("simt.coalesced_threads()", lambda i: i // 32, lambda i: (0, 1)),
    "split": ("simt.binary_partition(tile_of(16), i % 3)", lambda i: (i // 16, i % 3 != 0), lambda i: (i % 3 != 0, 2)),
    "unanimous": ("simt.binary_partition(tile_of(8), i < 32)", lambda i: i // 8, lambda i: (0, 1)),
    "split twice": (
        "simt.binary_partition(simt.binary_partition(tile_of(32), i % 3), i % 5 == 0)",
        lambda i: (i // 32, i % 3 != 0, i % 5 == 0),
        lambda i: (i % 5 == 0, 2),
    ),
}


def test_the_classes_annotate_the_handles_that_a_helper_takes():
    @pl.vector_function(mode="simt")
    def sizes(grid: simt.GridGroup, block: simt.ThreadBlock, tile: simt.ThreadBlockTile, odd: simt.CoalescedGroup):
        return ((grid.size() * 100 + block.size()) * 100 + tile.size()) * 100 + odd.size()

    @pl.jit(mode="simt", max_threads=32)
    def kernel(out: pl.Tensor[[64], pl.DT_INT64]):
        grid, tile = simt.this_grid(), tile_of(8)
        odd = simt.binary_partition(tile, tile.thread_rank() % 2)
        out[grid.thread_rank()] = sizes(grid, simt.this_thread_block(), tile, odd)

    out = np.zeros(64, np.int64)
    kernel[2, 32](out)
    assert out.tolist() == [64_32_08_04] * 64


@pytest.mark.usefixtures("with_and_without_checks")
@pytest.mark.parametrize("name", GROUPS)
def test_methods_of_groups_within_a_warp(name):
    expression, key, siblings = GROUPS[name]
    make, has_gaps = maker(expression), name == "coalesced"

    def body(i, x, out, shared):
        if has_gaps and i % 3 == 1:
            return
        group = make(i)
        value = x[i]
        out[13 * i] = group.thread_rank()
        out[13 * i + 1] = group.size()
        out[13 * i + 2] = group.meta_group_rank()
        out[13 * i + 3] = group.meta_group_size()
        out[13 * i + 4] = group.shfl(value, i + 5)
        out[13 * i + 5] = group.shfl(value, -1)
        out[13 * i + 6] = group.shfl_up(value, 2)
        out[13 * i + 7] = group.shfl_down(value, i % 4)
        out[13 * i + 8] = group.shfl_up(value, 0xFFFFFFFF)
        out[13 * i + 9] = group.shfl_down(value, 0xFFFFFFFF)
        out[13 * i + 10] = group.ballot(value & 6)
        out[13 * i + 11] = group.any(value % 16 == 0)
        out[13 * i + 12] = group.all(value % 16)

    x = np.random.default_rng(0).integers(0, 2**40, THREADS)
    active = [i for i in range(THREADS) if not (has_gaps and i % 3 == 1)]
    expected = np.zeros((THREADS, 13), np.int64)
    for i in active:
        members = [j for j in active if key(j) == key(i)]
        r, n, values = members.index(i), len(members), x[members]
        sources = [(i + 5) % n, (2**32 - 1) % n, r - 2 if r >= 2 else r, r + i % 4 if r + i % 4 < n else r, r, r]
        ballot = sum(1 << rank for rank in range(n) if values[rank] & 6)
        expected[i] = [r, n, *siblings(i), *values[sources], ballot, any(values % 16 == 0), all(values % 16)]
    np.testing.assert_array_equal(run(body, THREADS, x, np.zeros(expected.size, np.int64)), expected.ravel())


@pytest.mark.parametrize("dtype", [*FLOATS, pl.DT_INT32, pl.DT_UINT32, pl.DT_INT64, pl.DT_UINT64])
def test_shuffles_keep_every_bit(dtype):
    def body(i, x, out, shared):
        out[i] = tile_of(8).shfl_xor(x[i], 5)

    x = random_bits((2048,), dtype)
    assert run(body, 2048, x, dtype=dtype).tobytes() == x[np.arange(2048) ^ 5].tobytes()


def test_membership_is_fixed_when_the_handle_is_made():
    def body(i, x, out, shared):
        is_odd = i % 2 == 1
        group = simt.binary_partition(tile_of(8), is_odd)
        is_odd = False
        if i % 4 == 3:
            out[i] = group.thread_rank() + 10 * group.size() + 100 * group.meta_group_rank()

    assert run(body, 16).tolist() == [0, 0, 0, 141, 0, 0, 0, 143] * 2


def test_coalesced_threads_follow_the_iterations_of_a_loop():
    def body(i, x, out, shared):
        for k in pl.range(i % 4 + 1):
            group = simt.coalesced_threads()
            group.sync()
            out[i] += group.size() << 8 * k

    sizes = [np.array([32, 24, 16, 8]), np.array([8, 6, 4, 2])]
    assert run(body, 40).tolist() == [np.cumsum(sizes[i // 32] * 256 ** np.arange(4))[i % 4] for i in range(40)]


@pytest.mark.usefixtures("strict")
def test_methods_of_the_block_and_the_grid():
    @pl.jit(mode="simt", max_threads=64)
    def kernel(out: pl.Tensor[[12, 30, 12], pl.DT_INT64]):
        block = pl.simt.this_thread_block()
        grid = pl.simt.this_grid()
        b = grid.block_rank()
        t = block.thread_rank()
        out[b, t, 0] = block.size()
        out[b, t, 1] = block.group_index().y
        out[b, t, 2] = block.thread_index().z
        out[b, t, 3] = block.group_dim().y
        out[b, t, 4] = grid.thread_rank()
        out[b, t, 5] = grid.size()
        out[b, t, 6] = grid.num_blocks()
        out[b, t, 7] = grid.group_dim().y
        out[b, t, 8] = grid.block_index().z
        out[b, t, 9] = grid.is_valid()
        out[b, t, 10] = block.thread_index().x
        out[b, t, 11] = grid.block_index().x

    out = np.zeros((12, 30, 12), np.int64)
    kernel[(2, 3, 2), (3, 5, 2)](out)
    assert out.tolist() == [
        [[30, b // 2 % 3, t // 15, 5, b * 30 + t, 360, 12, 3, b // 6, 1, t % 3, b % 2] for t in range(30)]
        for b in range(12)
    ]


@pytest.mark.usefixtures("strict", "host_threads")
def test_a_reduction_and_a_compaction_are_portable():
    @pl.jit(mode="simt", max_threads=64)
    def kernel(
        x: pl.Tensor[[pl.STATIC], pl.DT_INT32],
        kept: pl.Tensor[[pl.STATIC], pl.DT_INT32],
        totals: pl.Tensor[[2], pl.DT_INT32],
        size: pl.DT_UINT32,
    ):
        grid = pl.simt.this_grid()
        block = pl.simt.this_thread_block()
        group = pl.simt.tiled_partition(block, size)
        own = x[grid.thread_rank()]
        total = own
        step = size // 2
        while step > 0:
            total += group.shfl_down(total, step)
            step //= 2
        if group.thread_rank() == 0:
            pl.simt.atomic_add(totals, [0], total)
        if own > 0:
            active = pl.simt.coalesced_threads()
            first = 0
            if active.thread_rank() == 0:
                first = pl.simt.atomic_add(totals, [1], pl.simt.cast(active.size(), pl.DT_INT32))
            kept[active.shfl(first, 0) + active.thread_rank()] = own

    x = np.random.default_rng(0).integers(-99, 99, 70 * 64).astype(np.int32)
    kept, totals = np.zeros_like(x), np.zeros(2, np.int32)
    kernel[70, 64](x, kept, totals, 16)
    assert totals.tolist() == [x.sum(), (x > 0).sum()]
    np.testing.assert_array_equal(np.sort(kept[: totals[1]]), np.sort(x[x > 0]))


@pytest.mark.parametrize(
    ("expression", "member", "stranger"),
    [
        ("simt.this_thread_block()", 63, None),
        ("tile_of(32)", 31, 32),
        ("tile_of(8)", 7, 8),
        ("simt.tiled_partition(tile_of(16), 4)", 3, 4),
        ("simt.binary_partition(tile_of(8), i % 2)", 6, 1),
        ("simt.coalesced_threads()", 31, 32),
    ],
)
def test_sync_orders_the_members_and_no_others(expression, member, stranger):
    make = maker(expression)

    def exchange(distance):
        def body(i, x, out, shared):
            group = make(i)
            shared[0, i] = x[i]
            group.sync()
            out[i] = shared[0, i ^ distance]

        return body

    np.testing.assert_array_equal(run(exchange(member), THREADS), (np.arange(THREADS) ^ member) ** 2)
    assert stranger is None or RACE[0] in grades(exchange(stranger))


def test_a_coalesced_group_syncs_inside_its_branch():
    def exchange(distance):
        def body(i, x, out, shared):
            shared[0, i] = x[i]
            if i % 2 == 0:
                simt.coalesced_threads().sync()
                out[i] = shared[0, i ^ distance]

        return body

    assert (grades(exchange(2)), grades(exchange(1))) == ([], RACE)


def test_order_passes_from_one_group_to_the_next():
    def body(i, x, out, shared):
        pairs, evens = tile_of(2), simt.binary_partition(tile_of(4), i % 2)
        shared[0, i] = x[i]
        pairs.sync()
        evens.sync()
        out[i] = shared[0, i ^ 3]

    np.testing.assert_array_equal(run(body, THREADS), (np.arange(THREADS) ^ 3) ** 2)


def test_tiles_sync_independently_of_each_other():
    def body(i, x, out, shared):
        group = tile_of(4)
        value = x[i]
        for _ in pl.range(group.meta_group_rank()):
            shared[0, i] = value
            group.sync()
            value = shared[0, i - i % 4 + (i + 1) % 4]
            group.sync()
        out[i] = value

    assert run(body, THREADS).tolist() == [(i - i % 4 + (i + i // 4) % 4) ** 2 for i in range(THREADS)]


def skips_the_block(i, x, out, shared):
    if i != 40:
        simt.this_thread_block().sync()


def skips_the_tile(i, x, out, shared):
    group = tile_of(8)
    if i != 40:
        group.sync()


def waits_at_another_barrier(i, x, out, shared):
    group = tile_of(8)
    if i % 2 == 0:
        group.sync()
    simt.syncthreads()


def waits_in_another_group(i, x, out, shared):
    small, large = tile_of(2), tile_of(4)
    if i % 2 == 0:
        small.sync()
    else:
        large.sync()


@pytest.mark.parametrize("body", [skips_the_block, skips_the_tile, waits_at_another_barrier, waits_in_another_group])
def test_a_sync_that_a_member_misses_is_a_deadlock(body):
    (finding,) = findings(body, THREADS)
    assert finding.code == "deadlock"
    assert_blames(finding, ".sync()")


@pytest.mark.parametrize("source", [0, 1])
def test_a_shuffle_carries_undefined_data_from_its_source_alone(source):
    def body(i, x, out, shared):
        if i % 4 == 0:
            shared[0, i] = x[i]
        out[i] = tile_of(4).shfl(shared[0, i], source)

    assert [code for _, code in grades(body, notes=True)] == ["undefined-data"] * source


@pytest.mark.parametrize("thread", [0, 9])
def test_a_vote_is_undefined_in_the_group_of_an_undefined_predicate(thread):
    def body(i, x, out, shared):
        if i != 15:
            shared[0, i] = x[i]
        votes = tile_of(8).ballot(shared[0, i] > 3)
        if i == thread:
            out[0] = votes

    assert [code for _, code in grades(body)] == ["undefined-data"] * (thread == 9)


def test_a_shuffle_from_a_member_that_is_elsewhere_is_a_note():
    def body(i, x, out, shared):
        group = tile_of(4)
        if i % 4 != 0:
            out[i] = group.shfl(x[i], 0)

    assert grades(body, notes=True) == [("note", "undefined-data")]


REFUSED = [
    ("invalid-argument", "simt.tiled_partition(simt.this_thread_block(), 0)"),
    ("invalid-argument", "simt.tiled_partition(simt.this_thread_block(), 12)"),
    ("invalid-argument", "simt.tiled_partition(simt.this_thread_block(), 64)"),
    ("invalid-argument", "simt.tiled_partition(tile_of(8), 8)"),
    ("invalid-argument", "simt.tiled_partition(tile_of(8), 16)"),
    ("type-mismatch", "simt.tiled_partition(simt.coalesced_threads(), 2)"),
    ("type-mismatch", "simt.binary_partition(simt.this_thread_block(), True)"),
    ("type-mismatch", "simt.coalesced_threads().ballot(0.5)"),
    ("dtype-mismatch", "simt.coalesced_threads().shfl(simt.cast(i, pl.DT_INT16), 0)"),
    ("invalid-argument", "simt.coalesced_threads().shfl(i, src_rank=0)"),
    ("undefined-name", "simt.coalesced_threads().shfl_xor(i, 1)"),
    ("undefined-name", "simt.this_thread_block().shfl(i, 0)"),
    ("invalid-operation", "simt.this_grid()"),
]


@pytest.mark.parametrize(("code", "expression"), REFUSED)
def test_refusals(code, expression):
    use = maker(expression)

    def body(i, x, out, shared):
        use(i)

    assert_refused(code, expression, kernel_of(body, THREADS), np.arange(4), np.arange(4))


@pytest.mark.usefixtures("with_and_without_checks")
@pytest.mark.parametrize(("threads", "size"), [(32, 0), (32, -4), (48, 12), (64, 64), (40, 16), (32, 2**32 + 4)])
def test_a_wrong_size_at_run_time_stops_the_launch(threads, size):
    @pl.jit(mode="simt", max_threads=64)
    def kernel(size: pl.DT_INT64):
        simt.tiled_partition(simt.this_thread_block(), size).sync()

    assert grades_of(kernel[2, threads], size) == [("error", "invalid-argument")]


@pl.vector_function(mode="simt")
def meet(fences: pl.DT_BOOL):
    if fences:
        pl.simt.threadfence()
    grid = pl.simt.this_grid()
    grid.sync()


@pl.jit(mode="simt", max_threads=64)
def rotate(x: pl.Tensor[[pl.STATIC], pl.DT_INT32], rounds: pl.DT_INT32, fences: pl.DT_BOOL, waits: pl.DT_BOOL):
    grid = pl.simt.this_grid()
    i = grid.thread_rank()
    for _ in pl.range(rounds):
        value = x[(i + 41) % grid.size()]
        if waits:
            meet(False)
        x[i] = value + 1
        meet(fences)


@pytest.mark.usefixtures("strict", "host_threads", "with_and_without_checks")
@pytest.mark.parametrize("blocks", [1, 3, 64])
def test_the_grid_passes_values_round(blocks):
    x = np.arange(blocks * 40, dtype=np.int32)
    expected = np.roll(x, -41 * 3) + 3
    rotate[blocks, 40](x, 3, True, True)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.usefixtures("host_threads")
def test_accesses_between_two_syncs_of_the_grid_race():
    assert grades_of(rotate[3, 40], np.arange(120, dtype=np.int32), 2, True, False) == RACE


@pytest.mark.usefixtures("host_threads")
def test_a_plain_write_across_the_grid_is_portable_only_with_a_fence():
    x = np.arange(120, dtype=np.int32)
    with tilepipe.options(ignore=[]):
        (finding,) = findings_of(rotate[3, 40], x, 2, False, True)
    assert (finding.severity, finding.code) == ("warning", "not-portable") and "threadfence" in str(finding)
    np.testing.assert_array_equal(x, np.roll(np.arange(120), -82) + 2)


@pytest.mark.usefixtures("strict", "host_threads")
def test_atomics_cross_the_sync_of_the_grid_with_no_fence():
    @pl.jit(mode="simt", max_threads=32)
    def kernel(total: pl.Tensor[[1], pl.DT_INT32], out: pl.Tensor[[160], pl.DT_INT32]):
        grid = pl.simt.this_grid()
        pl.simt.atomic_add(total, [0], 1)
        grid.sync()
        out[grid.thread_rank()] = pl.simt.atomic_add(total, [0], 0)

    out = np.zeros(160, np.int32)
    kernel[5, 32](np.zeros(1, np.int32), out)
    assert out.tolist() == [160] * 160


@pl.jit(mode="simt", max_threads=8)
def first_threads_meet(n: pl.DT_INT64):
    grid = pl.simt.this_grid()
    if grid.thread_rank() < n:
        grid.sync()


@pytest.mark.usefixtures("host_threads", "with_and_without_checks")
@pytest.mark.parametrize(
    ("chip", "blocks", "threads", "expected"),
    [
        ("950-32", 4, 24, DEADLOCK),
        ("950-32", 4, 31, DEADLOCK),
        ("950-32", 65, 520, DEADLOCK),
        ("950-28", 57, 456, DEADLOCK),
        ("950-28", 56, 448, []),
        ("950-32", 500, 0, []),
    ],
)
def test_the_whole_grid_must_meet_and_fit_the_chip(chip, blocks, threads, expected):
    with tilepipe.options(chip=chip):
        assert grades_of(first_threads_meet[blocks, 8], threads) == expected


def test_tiles_whose_size_differs_between_threads():
    def body(i, x, out, shared):
        out[i] = tile_of(2 << (i % 2)).shfl(x[i], 0)

    (finding,) = findings(body, THREADS)
    assert finding.code == "invalid-argument" and "same size" in finding.help
