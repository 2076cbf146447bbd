"""Counters, barriers, atomics and scalar caches."""

import pytest

from kit.twins import assert_twins, run

INTER_BLOCK = "sync_mode=Mode.INTER_BLOCK"
SYNC_ALL = "pl.system.sync_all(core_type=Cores.AIV_ONLY)"


def grades(findings):
    return [f"{each.severity}[{each.code}]" for each in findings]


def test_a_counter_that_two_pipes_raise_guarantees_neither():
    assert_twins(
        """
         with pl.section_vector():
             pl.expands(a, 1.0)
             sync(V, MTE3)
             pl.store(work, a, [pl.get_subblock_idx(), 0])
             pl.system.set_cross_core(pipe=MTE3, event_id=0)
             pl.load(b, x, [0, 0])
             pl.system.set_cross_core(pipe=MTE2, event_id=0)
         with pl.section_cube():
             pl.system.wait_cross_core(pipe=MTE2, event_id=0)
        +    pl.system.wait_cross_core(pipe=MTE2, event_id=0)
             pl.load(pl.make_tile(pl.TileType([16, 64], pl.DT_FP32, Space.Mat), addr=0), work, [0, 0])
        -    pl.system.wait_cross_core(pipe=MTE2, event_id=0)
        """,
        "error[race]",
        "cannot tell whose count it takes",
    )


def test_sets_of_two_pipes_that_are_ordered_pair_in_order():
    body = """
        with pl.section_vector():
            pl.expands(a, 1.0)
            sync(V, MTE3)
            pl.store(work, a, [pl.get_subblock_idx(), 0])
            pl.system.set_cross_core(pipe=MTE3, event_id=0)
            sync(MTE3, MTE2)
            pl.system.set_cross_core(pipe=MTE2, event_id=0)
        with pl.section_cube():
            pl.system.wait_cross_core(pipe=MTE2, event_id=0)
            pl.load(pl.make_tile(pl.TileType([16, 64], pl.DT_FP32, Space.Mat), addr=0), work, [0, 0])
            pl.system.wait_cross_core(pipe=MTE2, event_id=0)
    """
    assert run(body) == []


@pytest.mark.parametrize(
    ("sets", "ending", "expected"),
    [
        (15, "", []),
        (15, "late", []),
        (16, "", ["warning[sync-protocol]"]),
        (16, "late", ["error[sync-protocol]"]),
        (16, "never", ["error[sync-protocol]"]),
    ],
)
def test_a_counter_holds_fifteen(sets, ending, expected):
    body = f"""
        with pl.section_cube():
            for i in pl.range(n):
                pl.system.set_cross_core(pipe=FIX, event_id=0)
            pl.system.set_cross_core(pipe=FIX, event_id=1)
        with pl.section_vector():
            if {ending == "late"}:
                pl.system.wait_cross_core(pipe=V, event_id=1)
            for i in pl.range({0 if ending == "never" else sets}):
                pl.system.wait_cross_core(pipe=V, event_id=0)
    """
    assert grades(run(body, n=sets)) == expected


@pytest.mark.parametrize(
    ("credits", "expected"), [(1, []), (15, []), (16, ["error[sync-protocol]", "warning[sync-protocol]"])]
)
def test_credits_keep_a_counter_from_overflowing(credits, expected):
    body = f"""
        with pl.section_cube():
            for i in pl.range(100):
                if i >= {credits}:
                    pl.system.wait_cross_core(pipe=FIX, event_id=1)
                pl.system.set_cross_core(pipe=FIX, event_id=0)
        with pl.section_vector():
            for i in pl.range(100):
                pl.system.wait_cross_core(pipe=V, event_id=0)
                pl.system.set_cross_core(pipe=V, event_id=1)
    """
    assert grades(run(body)) == expected


def test_an_event_pending_at_sync_all_clashes_with_its_id():
    assert_twins(
        f"""
         pl.system.set_cross_core(pipe=V, event_id=14, {INTER_BLOCK})
        -{SYNC_ALL}
         pl.system.wait_cross_core(pipe=V, event_id=14, {INTER_BLOCK})
        +{SYNC_ALL}
        """,
        "error[sync-protocol]",
        "`sync_all` uses cross-core event 14",
        blocks=2,
    )


def test_the_mixed_barrier_uses_ids_within_the_block():
    assert_twins(
        """
        -event = 13
        +event = 12
         with pl.section_cube():
             pl.system.set_cross_core(pipe=FIX, event_id=event)
             pl.system.sync_all()
         with pl.section_vector():
             pl.system.sync_all()
             pl.system.wait_cross_core(pipe=V, event_id=event)
        """,
        "error[sync-protocol]",
        "event 13",
    )


def test_an_id_must_be_drained_before_it_changes_mode():
    assert_twins(
        f"""
         pl.system.set_cross_core(pipe=V, event_id=3, {INTER_BLOCK})
        +pl.system.wait_cross_core(pipe=V, event_id=3, {INTER_BLOCK})
         pl.system.set_cross_core(pipe=V, event_id=3, sync_mode=Mode.INTER_SUBBLOCK)
        """,
        "error[sync-protocol]",
        "pending in INTER_BLOCK mode",
    )


def test_a_soft_barrier_for_some_cores_orders_those():
    diff = """
         me = pl.get_block_idx()
         pl.load(a, x, [me, 0])
         sync(MTE2, MTE3)
         pl.store(out, a, [me, 0])
        -if me < 3:
        +if me < 2:
             pl.system.sync_all([work, c, 2], core_type=Cores.AIV_ONLY, mode=pl.SyncAllMode.SOFT)
         if me < 2:
             pl.load(b, out, [me + n - 3 - 2 * me, 0])
    """
    assert_twins(diff, "error[sync-protocol]", "first 2 cores", blocks=4)
    assert grades(run(diff, blocks=4, n=5)) == ["error[race]"]


def test_atomic_stores_need_order_only_against_plain_ones():
    assert_twins(
        f"""
         pl.expands(a, 0.0)
         pl.expands(b, 1.0)
         sync(V, MTE3)
         if pl.get_block_idx() == 0:
             pl.store(out, a, [0, 0])
             pl.system.bar_mte3()
        +{SYNC_ALL}
         pl.store(out, b, [0, 0], atomic=pl.AtomicType.AtomicAdd)
        """,
        "error[race]",
        "updated atomically",
        blocks=4,
    )


@pytest.mark.parametrize("reader", ["pl.getval(work, 3)", "pl.load(a, work, [0, 0])"])
@pytest.mark.parametrize("clean", ["work", "work, 15, cache_line=pl.CacheLine.SINGLE_CACHE_LINE"])
@pytest.mark.parametrize("mixed", [False, True])
def test_a_scalar_write_needs_dcci_before_others_read_it(reader, clean, mixed):
    diff = f"""
         with pl.section_vector():
             if pl.get_block_idx() == 0:
                 pl.setval(work, 3, 1.0)
        -        pl.system.dcci(work, 16, cache_line=pl.CacheLine.SINGLE_CACHE_LINE)
        +        pl.system.dcci({clean})
             {SYNC_ALL}
             if pl.get_block_idx() == 1:
                 {reader}
         with pl.section_{"cube" if mixed else "vector"}():
             pass
    """
    assert_twins(diff, "warning[race]", "no `dcci` after a scalar write", blocks=1 if mixed else 2)


@pytest.mark.parametrize("mixed", [False, True])
def test_a_reader_that_holds_the_line_needs_dcci(mixed):
    diff = f"""
         with pl.section_vector():
             pl.getval(work, 3)
             pl.expands(a, 1.0)
             {SYNC_ALL}
             if pl.get_block_idx() == 0:
                 pl.store(work, a, [0, 0])
             {SYNC_ALL}
             if pl.get_block_idx() == 1:
        +        pl.system.dcci(work)
                 pl.getval(work, 3)
         with pl.section_{"cube" if mixed else "vector"}():
             pass
    """
    assert_twins(diff, "warning[race]", "already holds this line", blocks=1 if mixed else 2)


def test_cores_may_share_a_line_in_turn_with_dcci():
    assert_twins(
        f"""
         for turn in pl.range(2):
             if pl.get_block_idx() == turn:
                 pl.setval(out, turn, 1.0)
        +        pl.system.dcci(out)
             {SYNC_ALL}
        """,
        "error[race]",
        "cache line",
        blocks=2,
    )


def test_scalars_for_the_host_need_no_dcci():
    assert run("for i in pl.range(2048):\n    pl.setval(out, 2048 * pl.get_block_idx() + i, 1.0)", blocks=2) == []
    assert run("pl.setval(out, 0, 1.0)\npl.setval(out, 1, 2.0)", blocks=4) == []


def test_a_scalar_write_before_an_event_of_another_pipe_is_a_warning():
    assert_twins(
        f"""
         if pl.get_block_idx() == 0:
             pl.setval(work, 0, 1.0)
             pl.system.dcci(work)
        +    sync(S, MTE3)
         pl.system.set_cross_core(pipe=MTE3, event_id=0, {INTER_BLOCK})
         pl.system.wait_cross_core(pipe=MTE2, event_id=0, {INTER_BLOCK})
         if pl.get_block_idx() == 1:
             pl.load(a, work, [0, 0])
        """,
        "warning[race]",
        "promises that it has landed",
        blocks=2,
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_blocks_that_write_equal_values_get_a_note(threads):
    body = """
        for i in pl.range(64):
            pl.load(a, x, [i if i < n else pl.get_block_idx(), 0])
            sync(MTE2, MTE3)
            pl.store(out, a, [i, 0])
            sync(MTE3, MTE2)
    """
    assert grades(run(body, blocks=8, n=64, notes=True, threads=threads)) == ["note[race]"]
    assert grades(run(body, blocks=8, n=63, notes=True, threads=threads)) == ["error[race]"]


@pytest.mark.parametrize("late", [0, 7, 19])
@pytest.mark.parametrize("barrier", [SYNC_ALL, "meet"])
def test_one_bad_round_among_many_barriers_is_found(late, barrier):
    if barrier == "meet":
        event = f"_cross_core(pipe=S, event_id=0, {INTER_BLOCK})"
        barrier = f"pl.system.bar_all(); pl.system.set{event}; pl.system.wait{event}"
    diff = f"""
         me = pl.get_block_idx()
         for i in pl.range(20):
             pl.store(work, a, [me, 0])
        -    if i != {late}:
        +    if True:
                 {barrier}
             pl.load(b, work, [(me + 1) % 4, 0])
             {barrier}
    """
    assert_twins(diff, "error[race]", f"i = {late}", blocks=4)
