"""Breaks the sync of correct kernels, one change at a time, and compares the checker with the oracle on each mutant.

The two must agree on whether it deadlocks and whether it has a race, and each race that the checker names must be one
of the oracle's. The oracle learns what a mutant does from the stand-in, and nothing from Tilepipe.
"""

from __future__ import annotations

import contextlib
import functools
from collections import Counter

import tilepipe
from tools.kernel_text import findings_of, module_of
from tools.races.kernels import Case, Names, cases
from tools.races.mutations import mutants_of
from tools.races.oracle import Verdict, judge
from tools.races.stand_in.launch import account_of


def _launch(case: Case, names: Names) -> None:
    # A mutant may give wrong values, and the stand-in gives none.
    with contextlib.suppress(AssertionError):
        case.launch(names)


def verdict_of(case: Case, text: str) -> Verdict:
    return judge(account_of(text, functools.partial(_launch, case)))


def check(case: Case, text: str) -> tuple[bool, list[tilepipe.Finding]]:
    """Whether Tilepipe compiles the kernel, and what it finds."""
    with module_of(text) as names, tilepipe.options(threads=1, ignore=["not-portable"]), tilepipe.record() as run:
        findings = findings_of(lambda: _launch(case, names))
    return bool(run.launches), findings


def outcome_of(case: Case, text: str) -> str:
    """Outcomes in capitals are failures."""
    compiles, findings = check(case, text)
    serious = {each.code for each in findings if each.severity != "note"}
    if not compiles:
        return "refused by the compiler" if serious <= {"sync-protocol", "invalid-argument"} else "BROKEN"
    verdict = verdict_of(case, text)
    if verdict.deadlocks:
        return "deadlock" if "deadlock" in serious else "MISSED"
    races = {frozenset(place.line for place in each.locations[:2]) for each in findings if each.code == "race"}
    if "deadlock" in serious or not races <= verdict.races:
        return "FALSE ALARM"
    if verdict.races:
        return "race" if "race" in serious else "MISSED"
    return "other finding" if serious else "still ordered"


def study(name: str, case: Case, verbose: bool = False) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    if outcome_of(case, case.file.read_text()) != "still ordered":
        print(f"{name} is not correct to begin with")
        return Counter(BROKEN=1)
    for change, text in mutants_of(case):
        outcome = outcome_of(case, text)
        outcomes[outcome] += 1
        if verbose or outcome.isupper():
            print(f"{name}, {change}: {outcome}")
    return outcomes


def run(names: list[str], verbose: bool) -> int:
    known = cases()
    if unknown := set(names) - known.keys():
        raise SystemExit(f"no kernel {min(unknown)!r}; there are {', '.join(known)}")
    names = names or list(known)
    total = sum((study(name, known[name], verbose) for name in names), Counter[str]())
    print(f"{total.total()} mutants of {len(names)} kernels")
    for outcome, count in total.most_common():
        print(f"{count:6} {outcome}")
    return 1 if any(outcome.isupper() for outcome in total) else 0
