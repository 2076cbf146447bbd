"""Counts the planted faults that `tilepipe.explore` finds in 200 runs, and those that 200 uniform draws find.

Exits with 1 if a fault is not as rare as 1%, if a run contradicts its condition, or if a correct kernel fails.
"""

from __future__ import annotations

import argparse
import concurrent.futures
import contextlib
import functools
import io
import itertools
import random
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import tilepipe
from tools.kernel_text import module_of
from tools.rare_faults.faults import FAULTS, Fault
from tools.rare_faults.subjects import SUBJECTS, Subject

RUNS = 200


class Search(NamedTuple):
    failures: list[dict[str, Any]]
    #: The arguments of each call, and whether it has failed.
    calls: list[tuple[dict[str, Any], bool]]


def draws(subject: Subject, seed: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(seed)
    while True:
        yield {name: chance.choice(values) for name, values in subject.choices.items()}


def share_of(fault: Fault, count: int = 200_000) -> float:
    return sum(fault.fails(**each) for each in itertools.islice(draws(SUBJECTS[fault.subject], 0), count)) / count


def search(subject: Subject, text: str, seed: int, is_uniform: bool = False) -> Search:
    calls = []
    with module_of(text) as names, warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore", tilepipe.KernelWarning)

        def case(**arguments: Any) -> None:
            calls.append((arguments, True))
            subject.case(names, **arguments)
            calls[-1] = arguments, False

        if not is_uniform:
            return Search(
                [each.arguments for each in tilepipe.explore(case, subject.choices, RUNS, seed).failures], calls
            )
        for arguments in itertools.islice(draws(subject, seed), RUNS):
            try:
                case(**arguments)
            except (AssertionError, tilepipe.Error):
                return Search([arguments], calls)
    return Search([], calls)


def is_smallest(fault: Fault, arguments: dict[str, Any]) -> bool:
    """Whether no one argument could be smaller."""
    smaller = (
        arguments | {name: value}
        for name, values in SUBJECTS[fault.subject].choices.items()
        for value in values[: values.index(arguments[name])]
    )
    return not any(fault.fails(**each) for each in smaller)


def _study(seeds: int, number: int) -> tuple[str, list[bool], list[bool], int, bool]:
    fault = FAULTS[number]
    steered, uniform = (
        [search(SUBJECTS[fault.subject], fault.text, seed + 1000 * is_uniform, is_uniform) for seed in range(seeds)]
        for is_uniform in (False, True)
    )
    found = [[bool(each.failures) for each in searches] for searches in (steered, uniform)]
    smallest = sum(is_smallest(fault, each.failures[0]) for each in steered if each.failures)
    firsts = [next((n for n, (_, failed) in enumerate(each.calls, 1) if failed), None) for each in steered]
    wrong = [call for each in steered + uniform for call in each.calls if fault.fails(**call[0]) != call[1]]
    share = share_of(fault)
    line = f"{share:7.3%}  steered {sum(found[0])}, uniform {sum(found[1])}, first at {firsts}: {fault.name}"
    return (
        line + f"; CONTRADICTED by {wrong[:1]}" * bool(wrong),
        found[0],
        found[1],
        smallest,
        not wrong and share < 0.01,
    )


def _false_alarms(name: str) -> list[dict[str, Any]]:
    return search(SUBJECTS[name], SUBJECTS[name].text, 0).failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.rare_faults", description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="how many, from 0 (default: 5)")
    seeds = parser.parse_args().seeds
    rows = []
    with concurrent.futures.ProcessPoolExecutor() as pool:
        for row in pool.map(functools.partial(_study, seeds), range(len(FAULTS))):
            print(row[0], flush=True)
            rows.append(row)
        alarms = {name: found for name, found in zip(SUBJECTS, pool.map(_false_alarms, SUBJECTS), strict=True) if found}
    _, steered, uniform, smallest, are_sound = zip(*rows, strict=True)
    for label, found in ("explore", steered), ("uniform", uniform):
        print(f"{label} finds, of {len(FAULTS)}, by seed: {[sum(each) for each in zip(*found, strict=True)]}")
    print(f"{sum(smallest)} of {sum(map(sum, steered))} are shrunk so that no one argument could be smaller")
    print(f"failures of the {len(SUBJECTS)} correct kernels: {alarms or 'none'}")
    return 0 if all(are_sound) and not alarms else 1


if __name__ == "__main__":
    sys.exit(main())
