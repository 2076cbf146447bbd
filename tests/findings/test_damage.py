"""No result depends on what fresh memory holds without a finding."""

from collections import Counter

import numpy as np
import pytest

from tools import ROOT
from tools.damage import mutants
from tools.damage.kernels import CORPUS, cases
from tools.damage.mutants import Outcome
from tools.damage.mutations import mutants_of, text_of
from tools.kernel_text import findings_of, module_of

CASES = cases()
OWN = [name for name, case in CASES.items() if case.file == CORPUS]


@pytest.mark.parametrize("name", OWN)
def test_the_kernel_is_right_and_silent(name):
    pairs = []
    with module_of(CORPUS.read_text()) as names:
        findings = findings_of(lambda: pairs.extend(names["CASES"][name](lambda *shape: np.full(shape, np.nan, "f4"))))
    assert [each for each in findings if each.severity != "note"] == []
    assert pairs
    for result, reference in pairs:
        np.testing.assert_array_equal(result, reference)


def test_no_mutant_of_the_corpus_is_missed(python):
    """The kernels of the study of races are left to the full study, as they would triple the time."""
    pytest.importorskip("torch")
    result = python("-m", "tools.damage", *OWN, path=[ROOT])
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_study_reports_a_miss_for_each_finding_that_is_withheld(monkeypatch):
    honest = mutants.study("add_once", CASES["add_once"])
    monkeypatch.setattr(mutants, "findings_of", lambda launch: findings_of(launch)[:0])
    blinded = mutants.study("add_once", CASES["add_once"])
    assert blinded[Outcome.MISSED] == honest[Outcome.REPORTED] + honest[Outcome.NOTED] > 0


def test_a_mutant_changes_one_line_of_its_own_kernel():
    original = text_of(CASES["threads_count"])
    assert "def count_values" in original
    assert "def sum_by_warps" not in original
    changed = Counter(
        sum(old != new for old, new in zip(original.splitlines(), text.splitlines(), strict=True))
        for _, text in mutants_of(original)
    )
    assert list(changed) == [1]
