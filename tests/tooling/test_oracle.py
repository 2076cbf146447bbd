"""The mutation study can fail: its oracle judges a kernel without Tilepipe, and guesses nothing."""

import textwrap

import numpy as np
import pytest

from tools import ROOT
from tools.races import mutants
from tools.races.kernels import cases
from tools.races.oracle import byte_set, judge
from tools.races.stand_in.core import NotModelled
from tools.races.stand_in.launch import account_of

CASES = cases()
HEAD = """\
import pypto_pro.language as pl
@pl.jit()
def kernel(x: pl.Tensor[[64, 64], pl.DT_FP32]):
    kind = pl.TileType([4, 16], pl.DT_FP32)
    a, b = pl.make_tile(kind, addr=0), pl.make_tile_group(type=kind, addrs=512, mutex_ids=[3, 4])
    with pl.section_vector():
"""


def account(body):
    text = HEAD + textwrap.indent(body, " " * 8)
    return account_of(text, lambda names: names["kernel"][None, 1](np.zeros((64, 64), np.float32)))


def test_the_oracle_finds_a_race_where_tilepipe_cannot_be_imported(python):
    script = """
        import sys
        from pathlib import Path
        sys.modules["tilepipe"] = sys.modules["pypto_pro"] = None
        import numpy as np
        from tools.races.oracle import judge
        from tools.races.stand_in.launch import account_of

        for file in sys.argv[1:]:
            text = Path(file).read_text()
            account = account_of(text, lambda names: names["twice"][None, 1](*np.zeros((2, 128, 64), np.float32)))
            lines = {text.splitlines()[line - 1].strip() for race in judge(account).races for line in race}
            print(*sorted(line.partition("(")[0] for line in lines))
    """
    twins = [ROOT / "examples" / name for name in ("first_kernel.py", "first_kernel_racy.py")]
    result = python("judge.py", *twins, files={"judge.py": script}, path=[ROOT])
    assert result.stdout.splitlines() == ["", "pl.add pl.load_tile pl.store_tile"], result.stderr


@pytest.mark.parametrize("code", ["race", "deadlock"])
def test_the_study_reports_a_miss_for_each_finding_that_is_withheld(monkeypatch, code):
    honest = mutants.study("add_once", CASES["add_once"]) + mutants.study("ring", CASES["ring"])
    findings_of = mutants.findings_of
    monkeypatch.setattr(mutants, "findings_of", lambda launch: [x for x in findings_of(launch) if x.code != code])
    blinded = mutants.study("add_once", CASES["add_once"]) + mutants.study("ring", CASES["ring"])
    assert blinded["MISSED"] == honest[code] > 0


def test_the_study_reports_a_race_that_the_kernel_does_not_have(monkeypatch):
    case = CASES["barriers_only"]
    text = case.file.read_text()
    of_a_mutant = mutants.check(case, text.replace("pl.system.bar_all()", "pass"))
    monkeypatch.setattr(mutants, "check", lambda case, text: of_a_mutant)
    assert mutants.outcome_of(case, text) == "FALSE ALARM"


def test_the_account_has_the_bytes_of_a_tail_and_the_locks_of_auto_mutex():
    (instructions,) = account("pl.set_validshape(b[1], [2, 9])\npl.load(b[1], x, [3, 8])").values()
    lock, load, unlock = instructions
    assert [(each.kind, each.pipe, each.id) for each in (lock, unlock)] == [("lock", "MTE2", 4), ("unlock", "MTE2", 4)]
    # A load completes the last 32-byte block of each row in UB.
    assert load.touches == [("GM x", byte_set(800, 36, 256, 2), "read"), ("UB 1", byte_set(768, 128), "write")]


def test_auto_mutex_orders_only_the_tiles_of_groups():
    copy = "pl.load({0}, x, [0, 0])\npl.store(x, {0}, [4, 0])"
    assert judge(account(copy.format("a"))).races == {frozenset({7, 8})}
    assert judge(account(copy.format("b[0]"))).races == set()


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        ("pl.transpose(a, a)", NotModelled, "pl.transpose"),
        ("pl.store(x, a, [0, 0], scale=2.0)", TypeError, "scale"),
        ("if pl.getval(a, 0) == 0:\n    pass", NotModelled, "depends on data"),
        ("pl.load(a, x, [pl.getval(a, 0), 0])", NotModelled, "depends on data"),
        ("pl.load(a, x, [61, 0])", NotModelled, "outside its tensor"),
        ("pl.make_tile_group(type=kind, addrs=544, mutex_ids='auto', depth=1)", NotModelled, "overlap in part"),
    ],
)
def test_what_the_stand_in_does_not_model_raises(body, error, words):
    with pytest.raises(error, match=words):
        account(body)
