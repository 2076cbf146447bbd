"""Gives random programs to the checker and to the oracle, and counts the outcomes."""

from __future__ import annotations

import functools
import multiprocessing
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import tilepipe
from tools.kernel_text import findings_of, module_of
from tools.races.oracle import Verdict
from tools.races.random_programs.program import CONTENTS, Program, draw
from tools.races.random_programs.setting import arguments

OUTCOMES = ("clean", "race", "deadlock", "disagreement")
#: The numbers of worker threads that each program runs on, unless others are given.
WORKER_THREADS = (1, 2)
EXPECTED_CODES = {"race", "deadlock", "sync-protocol", "undefined-data", "tile-overlap"}


class Result(NamedTuple):
    contents: tuple[str, ...]
    outcome: str
    #: For a disagreement, the program and what each side says of it.
    story: str = ""


def check(program: Program, threads: Sequence[int]) -> dict[int, list[tilepipe.Finding]]:
    """The findings on each number of worker threads."""
    found = {}
    with module_of(program.text) as names:
        for count in threads:
            with tilepipe.options(threads=count, ignore=["not-portable"]):
                found[count] = findings_of(functools.partial(names["kernel"][None, program.blocks], *arguments()))
    return found


def objection(verdict: Verdict, findings: Sequence[tilepipe.Finding]) -> str:
    """How the findings differ from the verdict. Empty if they agree."""
    codes = {each.code for each in findings}
    races = {frozenset(place.line for place in each.locations[:2]) for each in findings if each.code == "race"}
    if not codes <= EXPECTED_CODES:
        return "unexpected finding"
    if verdict.deadlocks:
        return "" if "deadlock" in codes else "missed deadlock"
    if "deadlock" in codes:
        return "false deadlock"
    if not races <= verdict.races:
        return "false race"
    return "missed race" if verdict.races and not races else ""


def _story(title: str, program: Program, verdict: Verdict, found: Mapping[int, Sequence[tilepipe.Finding]]) -> str:
    story = [title, *(f"{number:3} {line}" for number, line in enumerate(program.text.splitlines(), 1))]
    story.append(f"oracle: {'deadlock' if verdict.deadlocks else f'races {sorted(map(sorted, verdict.races))}'}")
    # Findings quote their lines, which must be known meanwhile.
    with module_of(program.text):
        for count, findings in found.items():
            story += [f"checker with threads={count}: {len(findings)} findings", *map(str, findings)]
    return "\n".join(story)


def compare(seed: int, threads: Sequence[int] = WORKER_THREADS) -> Result:
    program, verdict = draw(seed)
    found = check(program, threads)
    objections = [objection(verdict, findings) for findings in found.values()]
    if any(findings != found[threads[0]] for findings in found.values()):
        objections.append("findings depend on the number of threads")
    if reason := next(filter(None, objections), ""):
        title = f"seed {seed}, {program.blocks} blocks: {reason}"
        return Result(program.contents, "disagreement", _story(title, program, verdict, found))
    return Result(program.contents, "deadlock" if verdict.deadlocks else "race" if verdict.races else "clean")


def results(seeds: range, threads: Sequence[int] = WORKER_THREADS, jobs: int = 1) -> Iterator[Result]:
    """In the order of the seeds."""
    compare_one = functools.partial(compare, threads=threads)
    if jobs == 1:
        yield from map(compare_one, seeds)
        return
    # Unlike a plain pool, this one raises if a worker crashes. Forking is unsafe once a launch has started threads.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(compare_one, seeds, chunksize=50)
    finally:
        pool.shutdown(cancel_futures=True)


def run(seeds: range, threads: Sequence[int] = WORKER_THREADS, jobs: int = 1) -> int:
    counts = {row: Counter[str]() for row in (*CONTENTS, "all")}
    for result in results(seeds, threads, jobs):
        if result.story:
            print(result.story, end="\n\n", flush=True)
        for row in (*result.contents, "all"):
            counts[row][result.outcome] += 1
    print(f"{'programs with':22}", *(f"{name:>12}" for name in (*OUTCOMES, "total")))
    for row, outcomes in counts.items():
        print(f"{row:22}", *(f"{outcomes[name]:12}" for name in OUTCOMES), f"{outcomes.total():12}")
    return 1 if counts["all"]["disagreement"] else 0
