"""Runs each damaged kernel on two fillings of fresh memory. If its outputs differ, it must get a finding.

The fillings are the judge, so the study knows nothing of how the checker follows undefined data.
"""

from __future__ import annotations

import enum
from collections import Counter
from dataclasses import dataclass

import tilepipe
from tools.damage.fresh_memory import FINITE, USUAL, filled_with
from tools.damage.kernels import cases
from tools.damage.mutations import mutants_of, text_of
from tools.kernel_text import findings_of, module_of
from tools.races.kernels import Case, Names, Outputs

#: They say nothing about data.
IGNORED = ["not-portable", "block-dim"]
DATA_CODES = {"undefined-data", "tile-overlap"}
#: In seconds. Undefined data may set the bound of a loop.
TIMEOUT = 10


class Outcome(enum.Enum):
    REFUSED = "refused by the compiler"
    STOPPED = "stopped by an error, with no outputs"
    REPORTED = "outputs differ: error or warning"
    NOTED = "outputs differ: only a note"
    MISSED = "outputs differ: MISSED"
    WRONG_REPORTED = "same outputs, wrong: error or warning"
    WRONG_NOTED = "same outputs, wrong: only a note"
    WRONG_SILENT = "same outputs, wrong: no finding"
    RIGHT_DOUBTED = "same outputs, right: undefined-data or tile-overlap warning"
    RIGHT_REPORTED = "same outputs, right: another error or warning"
    RIGHT_NOTED = "same outputs, right: only a note"
    RIGHT_SILENT = "same outputs, right: no finding"
    BROKEN = "NOT CORRECT TO BEGIN WITH"


FAILURES = {Outcome.MISSED, Outcome.BROKEN}


@dataclass(frozen=True)
class Remark:
    """As much of a finding as stays the same from a kernel to its mutants."""

    severity: str
    code: str
    lines: tuple[int, ...]


@dataclass
class Trial:
    compiles: bool
    remarks: set[Remark]
    #: Empty if a launch raised.
    outputs: Outputs


def _trial(case: Case, names: Names, byte: int) -> Trial:
    outputs: Outputs = []
    settings = tilepipe.options(check="warn", threads=1, ignore=IGNORED, timeout=TIMEOUT)
    with filled_with(byte), settings, tilepipe.record() as run:
        findings = findings_of(lambda: outputs.extend(case.launch(names)))
    # The compiler's findings belong to no launch, though an earlier kernel of the case may have run.
    compiles = set(findings) <= {finding for launch in run.launches for finding in launch.findings}
    remarks = {Remark(each.severity, each.code, tuple(place.line for place in each.locations)) for each in findings}
    return Trial(compiles, remarks, outputs)


def _trials(case: Case, text: str) -> tuple[Trial, Trial]:
    with module_of(text) as names:
        usual = _trial(case, names, USUAL)
        return usual, _trial(case, names, FINITE) if usual.outputs else usual


def _judge(usual: Trial, finite: Trial, correct: Trial) -> Outcome:
    """Only findings on the usual filling count, as users get no other, and only those that the damage brought."""
    if not usual.compiles:
        return Outcome.REFUSED
    if not usual.outputs:
        return Outcome.STOPPED
    remarks = usual.remarks - correct.remarks
    serious = {each.code for each in remarks if each.severity != "note"}
    if usual.outputs != finite.outputs:
        return Outcome.REPORTED if serious else Outcome.NOTED if remarks else Outcome.MISSED
    if usual.outputs != correct.outputs:
        return Outcome.WRONG_REPORTED if serious else Outcome.WRONG_NOTED if remarks else Outcome.WRONG_SILENT
    if serious & DATA_CODES:
        return Outcome.RIGHT_DOUBTED
    return Outcome.RIGHT_REPORTED if serious else Outcome.RIGHT_NOTED if remarks else Outcome.RIGHT_SILENT


def _summary(trial: Trial) -> str:
    return "".join(sorted({f" {each.severity}[{each.code}]" for each in trial.remarks}))


def study(name: str, case: Case, verbose: bool = False) -> Counter[Outcome]:
    original = text_of(case)
    correct, again = _trials(case, original)
    if correct.outputs != again.outputs or any(each.severity != "note" for each in correct.remarks):
        print(f"{name}: {Outcome.BROKEN.value}{_summary(correct)}")
        return Counter([Outcome.BROKEN])
    outcomes: Counter[Outcome] = Counter()
    for change, text in mutants_of(original):
        usual, finite = _trials(case, text)
        outcome = _judge(usual, finite, correct)
        outcomes[outcome] += 1
        # A warning on right outputs may be a false alarm, which only a reader can tell.
        if verbose or outcome in (Outcome.MISSED, Outcome.RIGHT_DOUBTED):
            print(f"{name}, {change}: {outcome.value}{_summary(usual)}", flush=True)
    return outcomes


def run(names: list[str], verbose: bool) -> int:
    known = cases()
    if unknown := set(names) - known.keys():
        raise SystemExit(f"no kernel {min(unknown)!r}; there are {', '.join(known)}")
    names = names or list(known)
    total = sum((study(name, known[name], verbose) for name in names), Counter[Outcome]())
    print(f"{total.total()} mutants of {len(names)} kernels")
    for outcome in Outcome:
        if total[outcome] or outcome is not Outcome.BROKEN:
            print(f"{total[outcome]:6} {outcome.value}")
    return 1 if FAILURES & total.keys() else 0
