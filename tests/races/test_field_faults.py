"""Faults that kernel authors report, each beside its repair, and correct patterns that look like faults."""

import pytest

from kit.twins import assert_twins, launch, run, source_of, story_of, twin


def test_groups_that_share_an_address_but_not_an_id():
    assert_twins(
        """
         staging = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0])
        -operands = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[1])
        +operands = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0])
         pl.load(staging.next(), x, [0, 0])
         pl.add(a, operands.next(), 1.0)
        """,
        "error[race]",
        *("pl.load(", "pl.add(", "MTE2 pipe", "V pipe", "staging = ", "operands = ", "mutex id 0", "mutex id 1"),
    )


def test_a_second_pass_that_loads_what_the_first_stored():
    assert_twins(
        """
         rows = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1])
         pl.load(rows.next(), x, [0, 0])
         pl.store(work, rows.current(), [5, 0])
        +sync(MTE3, MTE2)
         pl.load(rows.next(), work, [5, 0])
         pl.store(out, rows.current(), [0, 0])
        """,
        "error[race]",
        *("`work` rows 5..6", "does not cover global memory"),
    )


def test_a_vector_function_that_loads_what_it_stored():
    assert_twins(
        """
         pl.expands(a, 1.0)
        -copy_through(a, b, c, False)
        +copy_through(a, b, c, True)
        """,
        "error[race]",
        *("same vector function", "VST_VLD", "V pipe"),
    )


def test_auto_mutex_with_bare_tiles():
    assert_twins(
        """
        -row = pl.make_tile(ROW, addr=0)
        +row = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0])[0]
         pl.load(row, x, [0, 0])
         pl.store(out, row, [0, 0])
        """,
        "error[race]",
        "`row` has no mutex id, so auto mutex skips it",
    )


def test_overlapping_stores_of_different_data():
    assert_twins(
        """
         pl.load(a, x, [0, 0])
         pl.load(b, x, [1, 0])
         sync(MTE2, MTE3)
         pl.store(out, a, [0, 0])
        +pl.system.bar_mte3()
         pl.store(out, b, [0, 0])
        """,
        "error[race]",
        "pl.system.bar_mte3()",
    )


def test_a_wait_that_holds_the_wrong_pipe():
    assert_twins(
        """
         result = pl.make_tile(SQUARE, addr=0)
         with pl.section_cube():
             acc = square_of(h)
             sync(M, FIX)
             pl.move(result, acc)
             pl.system.set_cross_core(pipe=FIX, event_id=0)
         with pl.section_vector():
        -    pl.system.wait_cross_core(pipe=MTE3, event_id=0)
        +    pl.system.wait_cross_core(pipe=V, event_id=0)
             pl.add(result, result, 1.0)
        """,
        "error[race]",
        *("holds only MTE3", "runs on V", "wait_cross_core(pipe=MTE3"),
    )


def test_loops_that_exchange_different_numbers_of_events():
    assert_twins(
        """
         with pl.section_cube():
        -    for i in pl.range(n - 1):
        +    for i in pl.range(n):
                 pl.system.set_cross_core(pipe=FIX, event_id=2)
         with pl.section_vector():
             for i in pl.range(n):
                 pl.system.wait_cross_core(pipe=V, event_id=2)
        """,
        "error[deadlock]",
        *("event 2", "set 3 times so far", "i = 3", "vector core 1", "set_cross_core(pipe=FIX", "cube core has ended"),
    )


def test_an_accumulator_that_is_never_closed():
    assert_twins(
        """
         with pl.section_cube():
        -    acc = square_of(h, pl.AccPhase.Partial)
        +    acc = square_of(h, pl.AccPhase.Final)
             pl.store(out, acc, [0, 0], phase=pl.STPhase.Final)
        """,
        "error[deadlock]",
        *("pl.store(", "pl.matmul(", "AccPhase.Final"),
    )


def test_scalars_of_two_cores_in_one_cache_line():
    assert_twins(
        """
        -pl.setval(out, pl.get_block_idx(), 1.0)
        +pl.setval(out, 16 * pl.get_block_idx(), 1.0)
        """,
        "error[race]",
        "cache line",
        blocks=2,
    )


def test_a_loop_that_overshoots():
    assert_twins(
        """
        -for first in pl.range(0, 192, 64):
        +for first in pl.range(0, 100, 64):
             pl.set_validshape(a, [1, min(64, 100 - first)])
        """,
        "error[out-of-bounds]",
        *("-28", "first = 128"),
    )


PREFETCH = """
     rows = pl.make_tile_group(type=ROW, addrs=0, depth=2)
     pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=0)
     pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=1)
    -pl.system.sync_src(set_pipe=MTE2, wait_pipe=MTE3, event_id=0)
     for i in pl.range(n):
         pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=i % 2)
         pl.load(rows[i % 2], x, [i, 0])
    -    pl.system.sync_src(set_pipe=MTE2, wait_pipe=MTE3, event_id=(i + 1) % 2)
    +    pl.system.sync_src(set_pipe=MTE2, wait_pipe=MTE3, event_id=i % 2)
         pl.system.sync_dst(set_pipe=MTE2, wait_pipe=MTE3, event_id=i % 2)
         pl.store(out, rows[i % 2], [i, 0])
         pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=i % 2)
     pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=0)
     pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=1)
    -pl.system.sync_dst(set_pipe=MTE2, wait_pipe=MTE3, event_id=0)
"""


@pytest.mark.parametrize(("trips", "code"), [(4, "race"), (5, "deadlock")])
def test_a_prefetch_loop_that_is_primed_wrongly(trips, code):
    assert run(PREFETCH, n=trips) == []
    faulty = source_of(twin(PREFETCH, False))
    findings = launch(faulty, n=trips)
    assert {each.code for each in findings} == {code, "race"}
    if code == "deadlock":
        (deadlock,) = (each for each in findings if each.code == code)
        assert "flag 1 from MTE2 to MTE3 is set at" in story_of(deadlock, faulty)


@pytest.mark.parametrize(("shape", "address"), [("[1, 64]", 128), ("[1, 16]", 64), ("[1, 16]", 0)])
def test_live_tiles_at_overlapping_addresses(shape, address):
    assert_twins(
        f"""
         sums = pl.make_tile(ROW, addr=0)
        -scratch = pl.make_tile(pl.TileType({shape}, pl.DT_FP32), addr={address})
        +scratch = pl.make_tile(pl.TileType({shape}, pl.DT_FP32), addr=256)
         pl.expands(sums, 1.0)
         pl.expands(scratch, 2.0)
         pl.add(a, sums, 1.0)
         pl.add(scratch, scratch, 1.0)
        """,
        "warning[tile-overlap]",
        "the read of `sums` sees bytes last written through `scratch`",
    )


CORRECT = {
    "two views of one buffer": """
        column = pl.make_tile(pl.TileType([64, 1], pl.DT_FP32, layout=pl.DN), addr=0)
        row = pl.make_tile(ROW, addr=0)
        square = pl.make_tile(SQUARE, addr=0x1000)
        pl.expands(row, 2.0)
        pl.row_expand(square, column)
        sync(V, MTE3)
        pl.store(out, square, [0, 0])
    """,
    "a buffer reused between phases": """
        first, second = pl.make_tile(SQUARE, addr=0), pl.make_tile(ROW, addr=0x3F80)
        for i in pl.range(n):
            pl.expands(first, 1.0)
            pl.add(first, first, first)
            pl.expands(second, 2.0)
            pl.add(second, second, second)
    """,
    "a tile written through smaller ones": """
        whole, part = pl.make_tile(SQUARE, addr=0), pl.make_tile(ROW, addr=0x100)
        pl.expands(whole, 0.0)
        pl.expands(part, 1.0)
        pl.add(whole, whole, whole)
        pl.add(part, part, 1.0)
        pl.add(whole, whole, whole)
    """,
    "groups that share ids": """
        inputs = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1])
        outputs = pl.make_tile_group(type=ROW, addrs=0x1000, mutex_ids=[0, 1])
        for i in pl.range(n):
            pl.load(inputs.next(), x, [i, 0])
            pl.add(outputs.next(), inputs.current(), 1.0)
            pl.store(out, outputs.current(), [i, 0])
    """,
    "order through a pipe that only waits and sets": """
        pl.load(a, x, [0, 0])
        sync(MTE2, V)
        sync(V, MTE3)
        pl.store(out, a, [0, 0])
    """,
    "order through the other core, with one id both ways and credits left": """
        with pl.section_cube():
            pl.system.wait_cross_core(pipe=MTE1, event_id=0)
            pl.system.set_cross_core(pipe=MTE1, event_id=0)
            pl.system.set_cross_core(pipe=MTE1, event_id=0)
        with pl.section_vector():
            pl.load(a, x, [0, 0])
            pl.system.set_cross_core(pipe=MTE2, event_id=0)
            pl.system.wait_cross_core(pipe=MTE3, event_id=0)
            pl.store(out, a, [pl.get_block_idx(), 0])
    """,
    "padding that is computed on": """
        pl.set_validshape(a, [1, 24])
        pl.load(a, x, [0, 0])
        sync(MTE2, V)
        pl.exp(b, a)
        pl.set_validshape(b, [1, 24])
        sync(V, MTE3)
        pl.store(out, b, [0, 0])
    """,
    "a valid extent of zero": """
        pl.set_validshape(a, [1, n - 4])
        pl.load(a, x, [0, 0])
        pl.add(a, a, a)
        pl.store(out, a, [0, 0])
    """,
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_patterns_are_silent(name):
    assert run(CORRECT[name]) == []


def test_stores_of_two_cores_may_share_a_32_byte_block():
    body = """
        pl.set_validshape(a, [1, 3])
        pl.load(a, x, [pl.get_block_idx(), 0])
        sync(MTE2, MTE3)
        pl.store(out, a, [0, 3 * pl.get_block_idx()])
    """
    assert run(body, blocks=2, notes=True) == []
