"""No broken form of a correct kernel goes unreported, and the edits that a race offers cure it."""

import pytest

from tools.kernel_text import module_of
from tools.races.kernels import cases
from tools.races.mutants import outcome_of, study, study_cures

CASES = cases()
SMALL = [name for name, case in CASES.items() if case.function]


@pytest.mark.parametrize("name", SMALL)
def test_the_kernel_is_right_and_silent(name):
    with module_of(CASES[name].file.read_text()) as names:
        names["CASES"][name]()


@pytest.mark.parametrize("name", SMALL)
def test_each_mutant_is_reported_or_still_ordered(name):
    outcomes = study(name, CASES[name])
    assert not [outcome for outcome in outcomes if outcome.isupper()]
    assert outcomes["race"] + outcomes["deadlock"] > 0


@pytest.mark.parametrize("name", CASES)
def test_every_fix_that_is_offered_cures(name):
    assert study_cures(name, CASES[name])["NOT CURED"] == 0


@pytest.mark.parametrize("name", [name for name in CASES if name not in SMALL])
def test_the_checker_and_the_oracle_both_find_an_example_ordered(name):
    assert outcome_of(CASES[name], CASES[name].file.read_text()) == "still ordered"
