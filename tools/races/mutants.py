"""Breaks the sync of correct kernels, one change at a time, and compares the checker with the oracle on each mutant.

The two must agree on whether it deadlocks and whether it has a race, and each race that the checker names must be one
of the oracle's. The oracle learns what a mutant does from the stand-in, and nothing from Tilepipe.

The edits that a race offers are then made, and must cure the mutant.
"""

from __future__ import annotations

from collections import Counter

import tilepipe
from tilepipe.findings import Edit
from tools.edits import applied
from tools.kernel_text import findings_of, module_of
from tools.races.kernels import Case, Outputs, cases
from tools.races.mutations import mutants_of
from tools.races.oracle import Verdict, judge
from tools.races.stand_in.launch import account_of

#: How often edits are made. Mending one race may bring the next to light.
ROUNDS = 4


def verdict_of(case: Case, text: str) -> Verdict:
    return judge(account_of(text, case.launch))


def _trial(case: Case, text: str) -> tuple[bool, list[tilepipe.Finding], Outputs]:
    """A launch that raises has no outputs."""
    outputs: Outputs = []
    with module_of(text) as names, tilepipe.options(threads=1, ignore=["not-portable"]), tilepipe.record() as run:
        findings = findings_of(lambda: outputs.extend(case.launch(names)))
    return bool(run.launches), findings, outputs


def check(case: Case, text: str) -> tuple[bool, list[tilepipe.Finding]]:
    """Whether Tilepipe compiles the kernel, and what it finds."""
    return _trial(case, text)[:2]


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
    if verdict.races and "race" not in serious:
        # The oracle knows no grades, and two small matmuls on one accumulator get only a note.
        accesses = [place for each in findings if each.code == "race" for place in each.locations[:2]]
        on_m = accesses and all(place.detail.startswith("M pipe") for place in accesses)
        return "race of small matmuls" if on_m else "MISSED"
    if verdict.races:
        return "race"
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


def cure_of(case: Case, text: str, right: Outputs) -> tuple[str, str] | None:
    """What comes of the edits that the mutant's races offer, and why if they fail. None if it has no race."""

    def serious(findings: list[tilepipe.Finding]) -> list[tilepipe.Finding]:
        return [each for each in findings if each.severity != "note"]

    _, findings, outputs = _trial(case, text)
    at_first = {each.code for each in serious(findings)}
    if "race" not in at_first:
        return None
    made: list[Edit] = []
    for _ in range(ROUNDS):
        edits = [edit for each in serious(findings) for edit in each.edits]
        if not edits:
            break
        made += edits
        text = applied(text, edits)
        _, findings, outputs = _trial(case, text)
    if not made:
        return "no edits offered", ""
    # A mutant may also misuse a flag or wait for ever, which the edits for a race do not claim to mend.
    left = {each.code for each in serious(findings)}
    if faults := left - (at_first - {"race"}):
        fault = " and ".join(sorted(faults))
    elif outputs and outputs != right:
        fault = "wrong values"
    else:
        return "cured", ""
    steps = "".join(f"\n    {edit.side} line {edit.line}: {'; '.join(edit.lines)}" for edit in made)
    return "NOT CURED", f", as it has {fault} after these edits:{steps}"


def study_cures(name: str, case: Case, verbose: bool = False) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    *_, right = _trial(case, case.file.read_text())
    for change, text in mutants_of(case):
        if cure := cure_of(case, text, right):
            outcome, reason = cure
            outcomes[outcome] += 1
            if verbose or outcome.isupper():
                print(f"{name}, {change}: {outcome}{reason}")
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
    cures = sum((study_cures(name, known[name], verbose) for name in names), Counter[str]())
    print(f"{cures.total()} mutants get a race finding")
    for outcome in ("cured", "NOT CURED", "no edits offered"):
        print(f"{cures[outcome]:6} {outcome}")
    return 1 if any(outcome.isupper() for outcome in total + cures) else 0
