"""A race says where it is, why, and what mends it; and it can be silenced."""

import pytest

import tilepipe
from kit.twins import assert_twins, launch, run, source_of, story_of, twin, with_help_applied

PIPELINE = """
    for i in pl.range(n):
        pl.load(a, x, [i, 0])
        pl.load(b, x, [i + 1, 0])
        pl.add(c, a, b)
        pl.store(out, c, [i, 0])
"""

#: Each with its number of blocks.
FAULTY = {
    "no sync in a loop": (PIPELINE, 1),
    "ids in use": (
        """
        pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=0)
        pl.load(a, x, [0, 0])
        pl.add(b, a, a)
        pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
        """,
        1,
    ),
    "two loads into one tile": ("pl.load(a, x, [0, 0])\npl.load(a, x, [1, 0])\nsync(MTE2, V)\npl.add(b, a, a)", 1),
    "a vector function": ("pl.load(a, x, [0, 0])\ncopy_through(a, b, c, True)", 1),
    "a scalar read": ("pl.load(a, x, [0, 0])\npl.setval(out, 0, pl.getval(a, 0))", 1),
    "a scalar write": ("pl.setval(a, 0, 1.0)\npl.add(b, a, a)", 1),
    "a scalar for a transfer": ("pl.setval(work, 0, 1.0)\nsync(S, MTE2)\npl.load(a, work, [0, 0])", 1),
    "the cube's pipes": (
        "with pl.section_cube():\n    for i in pl.range(2):\n        acc = square_of(h)\n"
        "        pl.store(out, acc, [0, 0])",
        1,
    ),
    "pipes with no flag between them": (
        "with pl.section_cube():\n    pl.store(out, square_of(h, pl.AccPhase.Final), [0, 0], phase=pl.STPhase.Final)\n"
        "    pl.getval(out, 0)",
        1,
    ),
    "cube to vector": (
        """
        result = pl.make_tile(SQUARE, addr=0)
        with pl.section_cube():
            acc = square_of(h)
            sync(M, FIX)
            pl.move(result, acc)
        with pl.section_vector():
            pl.add(result, result, 1.0)
        """,
        1,
    ),
    "vector to cube": (
        """
        with pl.section_vector():
            pl.store(work, a, [pl.get_subblock_idx(), 0])
        with pl.section_cube():
            pl.load(pl.make_tile(pl.TileType([16, 64], pl.DT_FP32, Space.Mat), addr=0), work, [0, 0])
        """,
        1,
    ),
    "the two vector cores": (
        """
        with pl.section_cube():
            pass
        with pl.section_vector():
            pl.store(work, a, [pl.get_subblock_idx(), 0])
            pl.load(b, work, [1 - pl.get_subblock_idx(), 0])
        """,
        1,
    ),
    "blocks": ("pl.store(work, a, [pl.get_block_idx(), 0])\npl.load(b, work, [3 - pl.get_block_idx(), 0])", 4),
}


@pytest.mark.parametrize("name", FAULTY)
def test_following_the_help_mends_the_kernel(name):
    body, blocks = FAULTY[name]
    source = source_of(twin(body, False))
    findings = launch(source, blocks)
    assert {each.code for each in findings} == {"race"}
    mended = with_help_applied(source, findings)
    assert [story_of(each, mended) for each in launch(mended, blocks)] == [], mended


def test_one_missing_flag_is_one_finding_with_a_count():
    finding = assert_twins(
        """
         for i in pl.range(n):
             pl.load(a, x, [i, 0])
             pl.load(b, x, [i + 1, 0])
        +    sync(MTE2, V)
             pl.add(c, a, b)
             pl.add(b, b, c)
             sync(V, MTE3)
             pl.store(out, a, [i, 0])
             sync(MTE3, MTE2)
        """,
        "error[race]",
        *("pl.load(a", "pl.load(b", "pl.add(c", "i = 0", "3 more like it"),
    )
    assert finding.count == 4


def test_a_race_names_the_round_of_each_access():
    body = """
        pl.load(a, x, [0, 0])
        sync(MTE2, MTE3)
        for i in pl.range(8):
            for j in pl.range(0, 16, 2):
                pl.store(work, a, [8 * i + j // 2, 0])
        pl.load(b, work, [43, 0])
    """
    (finding,) = run(body)
    assert "`work` rows 43..44" in finding.message and "i = 5, j = 6" in finding.locations[1].detail


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ("sync(V, MTE2)", "leads the other way"),
        ("sync(MTE2, MTE3)", "holds MTE3, not V"),
        ("sync(MTE3, V)", "is for the work of MTE3, not of MTE2"),
        ("pl.system.bar_mte2()", "orders only the work of MTE2 itself"),
    ],
)
def test_a_race_says_why_the_sync_there_does_not_help(wrong, reason):
    assert_twins(f" pl.load(a, x, [0, 0])\n-{wrong}\n+sync(MTE2, V)\n pl.add(b, a, a)", "error[race]", reason)


def test_a_race_shows_the_calls_that_led_to_it():
    (finding,) = run("with pl.section_cube():\n    pl.store(out, square_of(h), [0, 0])")
    assert finding.locations[1].caller.line == finding.locations[0].line


def test_a_deadlock_names_the_sets_that_nearly_match():
    assert_twins(
        """
        -pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=1)
        +pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=0)
         pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
        """,
        "error[deadlock]",
        *("no sync_src of the vector core sets this flag", "another id"),
    )


def test_flags_left_set_are_one_finding():
    body = "for i in pl.range(8):\n    pl.system.sync_src(set_pipe=V, wait_pipe=MTE2, event_id=i)"
    (finding,) = run(body)
    assert finding.severity == "warning" and "8 flags are still set" in finding.message


TWO_RACES = "pl.load(a, x, [0, 0])  {}\npl.load(b, x, [0, 0])\npl.add(c, a, a)  {}\npl.add(c, b, b)"


@pytest.mark.parametrize("comments", [("# tilepipe: ignore[race]", ""), ("", "#tilepipe: ignore[limit, race]")])
def test_a_comment_silences_its_line_and_hides_nothing_else(comments):
    (finding,) = run(TWO_RACES.format(*comments))
    assert "`b`" in finding.message


def test_a_comment_silences_only_its_codes():
    (finding,) = run(TWO_RACES.format("# tilepipe: ignore[deadlock]", ""))
    assert "`a`" in finding.message
    assert run("pl.system.sync_src(set_pipe=V, wait_pipe=MTE2, event_id=0)  # tilepipe: ignore[sync-protocol]") == []


def test_the_option_silences_codes(monkeypatch):
    racy = TWO_RACES.format("", "")
    assert run(racy, ignore=["race", "not-portable"]) == run(racy, ignore="not-portable,race") == []
    assert run(racy, ignore=["not-portable"]) != []
    monkeypatch.setenv("TILEPIPE_IGNORE", "race,not-portable")
    assert run(racy) == []
    with pytest.raises(ValueError, match="finding codes"), tilepipe.options(ignore=["races"]):
        pass


def test_a_deadlock_cannot_be_silenced():
    body = "pl.system.sync_dst(set_pipe=V, wait_pipe=MTE2, event_id=0)  # tilepipe: ignore[deadlock]"
    assert [each.code for each in run(body, ignore=["deadlock", "not-portable"])] == ["deadlock"]
