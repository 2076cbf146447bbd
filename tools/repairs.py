"""Measures `tilepipe fix`, through its command line.

`mutants` gives it each mutant of the race study that races or deadlocks. A repair counts if the oracle finds it free of
both, if it has the original's values, and if a second `fix` changes nothing. `stripped` gives it kernels with no sync.
"""

from __future__ import annotations

import argparse
import ast
import concurrent.futures
import itertools
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import tilepipe
from tools import ROOT
from tools.edits import replaced
from tools.kernel_text import module_of
from tools.races.kernels import Case, Outputs, cases
from tools.races.mutants import outcome_of, verdict_of
from tools.races.mutations import SYNC_CALLS, mutants_of, name_of

_DRIVER = """
import pickle, kernel
from tools.races.kernels import cases
assert cases()[{name!r}].launch(vars(kernel)) == pickle.load(open("right.pickle", "rb"))
"""


def without_sync(text: str, auto_mutex: bool = False) -> str:
    """No flag, barrier, mutex, event or mutex id is left. The event ids of an automatic pipeline stay."""
    changes: list[tuple[ast.expr | ast.keyword | ast.stmt, str]] = []
    tree = ast.parse(text)
    helpers = [each for each in tree.body if getattr(each, "name", "") in SYNC_CALLS]
    for node in (each for top in tree.body if top not in helpers for each in ast.walk(top)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            name = name_of(node.value.func)
            changes += [(node, "pass")] * (name in SYNC_CALLS or name.startswith("bar_"))
        if not isinstance(node, ast.Call):
            continue
        keywords = {each.arg: each for each in node.keywords}
        if name_of(node.func) == "make_tile_group" and (ids := keywords.get("mutex_ids")):
            depth = len(ids.value.elts) if isinstance(ids.value, ast.List) else f"len({ast.unparse(ids.value)})"
            changes.append((ids.value, "None") if "depth" in keywords else (ids, f"depth={depth}"))
        if name_of(node.func) == "jit" and not auto_mutex:
            others = [
                ast.unparse(each) for each in (*node.args, *node.keywords) if each is not keywords.get("auto_mutex")
            ]
            changes.append((node, f"{ast.unparse(node.func)}({', '.join([*others, 'auto_mutex=False'])})"))
    for node, new in sorted(changes, key=lambda each: (each[0].lineno, each[0].col_offset), reverse=True):
        text = replaced(text, node, new)
    return text


def run_case(case: Case, text: str) -> tuple[Outputs, float]:
    """Its outputs and its predicted time. Raises for any error finding."""
    with module_of(text) as names, tilepipe.options(ignore=["not-portable"]), tilepipe.record(timeline=True) as run:
        outputs = case.launch(names)
    return outputs, sum(launch.timeline.duration_us for launch in run.launches if launch.timeline)


@dataclass
class Repair:
    #: "repaired", "refused", or a failure in capitals.
    outcome: str
    seconds: float
    #: Predicted, over that of the original.
    time_ratio: float = 0
    detail: str = ""


def repair(name: str, text: str) -> Repair:
    case = cases()[name]
    right, original_us = run_case(case, case.file.read_text())
    with tempfile.TemporaryDirectory() as folder:
        kernel = Path(folder, "kernel.py")
        kernel.write_text(text)
        Path(folder, "script.py").write_text(_DRIVER.format(name=name))
        Path(folder, "right.pickle").write_bytes(pickle.dumps(right))

        def fix(*flags: str) -> subprocess.CompletedProcess[str]:
            command = [sys.executable, "-m", "tilepipe", "fix", *flags, "script.py"]
            return subprocess.run(
                command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
            )

        started = time.monotonic()
        first = fix("--write")
        seconds, mended = time.monotonic() - started, kernel.read_text()
        if first.returncode != 0:
            return Repair(
                "refused" if mended == text and "Traceback" not in first.stderr else "BROKEN", seconds, 0, first.stderr
            )
        if (second := fix()).returncode != 0 or second.stdout:
            return Repair("CHANGED AGAIN", seconds, 0, second.stdout + second.stderr)
    # The stand-in lacks that option, which does nothing where no tile has an id.
    verdict = verdict_of(case, mended.replace("auto_mutex=False", ""))
    if verdict.deadlocks or (verdict.races and not _are_small_matmuls(case, mended)):
        return Repair("STILL FAULTY", seconds, 0, first.stderr)
    outputs, duration_us = run_case(case, mended)
    return Repair("repaired" if outputs == right else "WRONG VALUES", seconds, duration_us / original_us, first.stderr)


def _are_small_matmuls(case: Case, text: str) -> bool:
    """Their race is only a note."""
    return outcome_of(case, text.replace("auto_mutex=False", "")) == "race of small matmuls"


def _subjects(study: str, name: str, case: Case) -> list[tuple[str, str]]:
    if study == "mutants":
        return [(change, text) for change, text in mutants_of(case) if outcome_of(case, text) in ("race", "deadlock")]
    text = case.file.read_text()
    by_hand = without_sync(text).replace("pl.jit(function)", "pl.jit(function, auto_mutex=False)")
    return [("without auto mutex", by_hand), ("with auto mutex", without_sync(text, auto_mutex=True))]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.repairs", description=__doc__)
    parser.add_argument("study", choices=["mutants", "stripped"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="kernels to study (default: all)")
    parser.add_argument("-v", "--verbose", action="store_true", help="print what `fix` said of each failure")
    arguments = parser.parse_args()
    chosen = {name: case for name, case in cases().items() if name in (arguments.names or [name])}
    subjects = [(name, *each) for name, case in chosen.items() for each in _subjects(arguments.study, name, case)]
    names, changes, texts = zip(*subjects, strict=True)
    repairs = []
    with concurrent.futures.ProcessPoolExecutor() as pool:
        for name, change, result in zip(names, changes, pool.map(repair, names, texts), strict=True):
            repairs.append(result)
            if arguments.study == "stripped" or result.outcome != "repaired" or result.time_ratio > 1.05:
                print(
                    f"{name}, {change}: {result.outcome} in {result.seconds:.1f} s, {result.time_ratio:.3f}x",
                    flush=True,
                )
                print(result.detail * (arguments.verbose and not 0 < result.time_ratio <= 1.05), end="")
    outcomes = Counter(each.outcome for each in repairs)
    print(", ".join(itertools.starmap("{1} {0}".format, outcomes.most_common())), "of", len(repairs))
    ratios = sorted(each.time_ratio for each in repairs if each.outcome == "repaired") or [0]
    print(f"predicted time over the original's: median {statistics.median(ratios):.3f}, most {ratios[-1]:.3f}")
    print(
        f"within 5%: {sum(each <= 1.05 for each in ratios)}; longest run {max(each.seconds for each in repairs):.1f} s"
    )
    return 1 if any(outcome.isupper() for outcome in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
