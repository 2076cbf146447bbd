"""Runs upstream's device tests, or the programs of its manual, on Tilepipe, where they lie and unmodified.

Prints the passes by folder, the cause of each failure and the portability rules that the cases break. A case passes
only if it really tried a kernel. With --refusals, runs the unit tests that expect a refusal, and prints our answer to
each.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import dataclasses
import fnmatch
import gc
import importlib
import json
import os
import sys
import time
import warnings
from pathlib import Path

import tilepipe
from tilepipe.report.data import from_data
from tools.conformance.cases import Case, ManualPage, TestFile, Unit
from tools.conformance.pool import run_units
from tools.conformance.portability import print_rules
from tools.conformance.refusals import EXEMPT, EXPECTS_REFUSAL, MET, RefusalFile, print_refusals

TESTS = "python/tests/st/pypto_pro/frontend"
UNIT_TESTS = "python/tests/ut/pypto_pro"
MANUAL = "docs/zh/pypto_pro"
HEAVY = ("fa/*", "lightning_indexer/*", "matmul/test_matmul_perf_*", "matmul/test_matmul_8k_*")
LIGHT_SECONDS, HEAVY_SECONDS = 180, 3600
JSON_VERSION = 1


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(prog="python -m tools.conformance", description=__doc__)
    add = result.add_argument
    add("checkout", type=Path, help="upstream's repository")
    add("filters", nargs="*", help="folders, files, globs or parts of a path, such as `datacopy` or `fa/*_dn.py`")
    add("-k", default="", metavar="TEXT", help="only cases with TEXT in their id; alone, opens only files that have it")
    mode = result.add_mutually_exclusive_group().add_argument
    mode("--manual", action="store_true", help="run the manual's programs instead of the tests")
    mode("--refusals", action="store_true", help="run the unit tests that expect a refusal instead")
    add("--light", action="store_true", help="leave out attention, the indexer and the large matmuls")
    add("--list", action="store_true", help="list the cases without running them")
    add("-j", "--jobs", type=int, default=1, help="files to run at a time (default: 1)")
    add("--timeout", type=float, help=f"seconds per case (default: {LIGHT_SECONDS}, or {HEAVY_SECONDS} if heavy)")
    add("--findings", action="store_true", help="list error and warning findings by upstream's file and line")
    add("-v", "--verbose", action="store_true", help="show each failure in full")
    add("--json", type=Path, metavar="FILE", help="write every case to FILE")
    return result


def matches(name: str, pattern: str, root: Path) -> bool:
    pattern = pattern.removeprefix(f"{root}/").rstrip("/")
    if (root / pattern).exists():
        return f"{name}/".startswith(f"{pattern}/")
    return fnmatch.fnmatch(name, f"*{pattern}*")


def select_units(arguments: argparse.Namespace, checkout: Path, root: Path) -> list[Unit]:
    units: list[Unit] = []
    words = arguments.k.partition("[")[0].split("::")
    for path in sorted(root.rglob("*.md" if arguments.manual else "test_*.py")):
        name = path.relative_to(root).as_posix()
        heavy = any(fnmatch.fnmatch(name, pattern) for pattern in HEAVY)
        if arguments.filters:
            wanted = any(matches(name, pattern, root) for pattern in arguments.filters)
        else:
            wanted = all(word in name or word in path.read_text(encoding="utf-8") for word in words)
        if arguments.refusals:
            wanted = wanted and bool(EXPECTS_REFUSAL.search(path.read_text(encoding="utf-8")))
        if wanted and not (heavy and arguments.light):
            seconds = arguments.timeout or (HEAVY_SECONDS if heavy else LIGHT_SECONDS)
            kind = ManualPage if arguments.manual else RefusalFile if arguments.refusals else TestFile
            unit = kind(checkout, path, name, seconds, arguments.k, arguments.list)
            if not isinstance(unit, ManualPage) or unit.programs():
                units.append(unit)
    return units


def prepare_process(jobs: int) -> None:
    """Does once, before forking, what every case would otherwise repeat."""
    os.environ.update(TILEPIPE_CHECK="warn", TILEPIPE_DIALECT="2026-08", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    for variable in ("PARALLEL_COMPILE", "PYTEST_ADDOPTS", "TILEPIPE_STRICT", "TILEPIPE_IGNORE"):
        os.environ.pop(variable, None)
    if jobs > 1:
        for variable in ("TILEPIPE_THREADS", "OMP_NUM_THREADS"):
            os.environ.setdefault(variable, str(max(1, (os.cpu_count() or 1) // jobs)))
    warnings.simplefilter("ignore", tilepipe.KernelWarning)
    tilepipe.enable_npu()
    for module in ("pypto_pro.language", "tilepipe.npu.operators", "rich.cells"):
        with contextlib.suppress(ImportError):  # The files that need it will report it.
            importlib.import_module(module)
    torch = importlib.import_module("torch")
    torch.testing.assert_close(torch.ones(1), torch.ones(1))  # The first call spends a second on imports.
    gc.freeze()  # Pytest collects garbage as it ends, which would walk all of torch for every file.


def print_findings(cases: list[Case], root: Path) -> None:
    groups = collections.defaultdict(list)
    for case in cases:
        for finding in map(from_data, case.findings):
            places = tuple((each.file.removeprefix(f"{root}/"), each.line) for each in finding.locations)
            groups[places, finding.severity, finding.code].append((case.id, finding.message))
    print(f"\nFindings ({len(groups)})")
    for (places, severity, code), seen in sorted(groups.items()):
        where = ", ".join(f"{file}:{line}" for file, line in dict.fromkeys(places)) or seen[0][0]
        print(f"  {where}\n    {severity}[{code}]: {seen[0][1]} (cases: {len(dict(seen))})")


def print_report(cases: list[Case], verbose: bool) -> None:
    by_cause = collections.defaultdict(list)
    for case in cases:
        if case.outcome != "passed":
            by_cause[f"{case.outcome}: {case.cause}"].append(case)
    for cause, group in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        print(f"\n{len(group):4}  {cause}")
        for case in group:
            print(f"        {case.id}")
            if verbose and case.detail:
                print("\n".join(f"          | {line}" for line in case.detail.splitlines()))
    folders = collections.defaultdict(list)
    for case in cases:
        folders[os.path.dirname(case.id.partition("::")[0])].append(case)
    if not any(case.id.partition("::")[0].endswith(".md") for case in cases):
        merged: collections.defaultdict[str, list[Case]] = collections.defaultdict(list)
        for folder, group in folders.items():
            merged[folder.partition("/")[0]] += group
        folders = merged
    width = max(map(len, [*folders, "total"]))
    print()
    for folder, group in [*sorted(folders.items()), ("total", cases)]:
        print(f"{folder:<{width}}  {sum(case.outcome == 'passed' for case in group):4} / {len(group)}")
    if unread := sum(case.outcome == "not collected" for case in cases):
        print(f"{unread} files could not be collected; each counts as one case")
    if refused := sum(case.outcome == "passed" and "unsupported" in case.raised for case in cases):
        print(f"{refused} passes expected an error and got `unsupported`, which may be a gap of ours")


def main() -> int:
    sys.dont_write_bytecode = True  # Importing from the checkout must leave nothing in it.
    options = parser()
    arguments = options.parse_intermixed_args()
    checkout = arguments.checkout.resolve()
    root = checkout / (MANUAL if arguments.manual else UNIT_TESTS if arguments.refusals else TESTS)
    if not root.is_dir():
        options.error(f"{root} is not a folder")
    if arguments.jobs < 1:
        options.error("--jobs must be at least 1")
    units = select_units(arguments, checkout, root)
    if not units:
        options.error("no file matches")
    started = time.monotonic()
    prepare_process(arguments.jobs)
    cases = sorted(run_units(units, arguments.jobs), key=lambda case: case.id)
    if arguments.json:
        report = {"version": JSON_VERSION, "cases": [dataclasses.asdict(case) for case in cases]}
        arguments.json.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    if arguments.list:
        for case in cases:
            print(case.id if case.outcome == "listed" else f"{case.id}  {case.outcome}: {case.cause}")
        print(f"{sum(case.outcome == 'listed' for case in cases)} cases")
    else:
        if arguments.findings:
            print_findings(cases, root)
        if arguments.refusals:
            print_refusals(cases, arguments.verbose)
        else:
            print_rules(cases, root)
            print_report(cases, arguments.verbose)
        print(f"{time.monotonic() - started:.0f} s")
    return 0 if cases and all(case.outcome in ("passed", "listed", *MET, *EXEMPT) for case in cases) else 1


if __name__ == "__main__":
    sys.exit(main())
