"""Ranks the variants of a kernel by their predicted times."""

from __future__ import annotations

import concurrent.futures
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tilepipe.cases import Case, arguments_text, can_travel, checked_choices, findings_in, headline_of
from tilepipe.findings import Finding
from tilepipe.runtime.options import options, overridden
from tilepipe.runtime.recording import Launch, record


@dataclass(frozen=True)
class Variant:
    """What one call of the case came to."""

    arguments: dict[str, Any]
    #: The predicted time of all its launches. None if it has not run to its end.
    duration_us: float | None = None
    findings: tuple[Finding, ...] = ()
    #: Why it was rejected, or "".
    reason: str = ""
    #: What the case raised. None also if that cannot be pickled.
    exception: Exception | None = None

    def __str__(self) -> str:
        outcome = f"rejected: {self.reason}" if self.reason else f"{self.duration_us:,.2f} us"
        return f"{arguments_text(self.arguments)}: {outcome}"


@dataclass(frozen=True)
class Tuning:
    #: The variants that pass, fastest first.
    ranking: list[Variant]
    rejected: list[Variant]

    def __str__(self) -> str:
        return "\n".join(map(str, self.ranking + self.rejected))


def tune(
    case: Case,
    choices: Mapping[str, Iterable[Any]],
    executor: concurrent.futures.Executor | None = None,
) -> Tuning:
    """Calls `case`, which launches kernels and asserts, with each combination of the choices as keyword arguments."""
    listed = checked_choices(case, choices, executor)
    combinations = [dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values())]
    variants: dict[int, Variant] = {}
    for number, variant in _try_all(case, combinations, executor):
        variants[number] = replace(variant, arguments=combinations[number])
        print(f"tilepipe.tune {len(variants)}/{len(combinations)}: {variants[number]}", file=sys.stderr, flush=True)
    judged = _reject_own_warnings([variants[number] for number in range(len(combinations))])
    passing = sorted((each for each in judged if not each.reason), key=lambda each: each.duration_us or 0)
    return Tuning(passing, [each for each in judged if each.reason])


def _try_all(
    case: Case, combinations: list[dict[str, Any]], executor: concurrent.futures.Executor | None
) -> Iterator[tuple[int, Variant]]:
    settings = overridden()
    if executor is None:
        yield from ((number, _try(case, arguments, settings)) for number, arguments in enumerate(combinations))
        return
    futures = {}
    try:
        for number, arguments in enumerate(combinations):
            futures[executor.submit(_try_elsewhere, case, arguments, settings)] = number
        for future in concurrent.futures.as_completed(futures):
            yield futures[future], future.result()
    finally:
        for future in futures:
            future.cancel()


def _try(case: Case, arguments: dict[str, Any], settings: dict[str, Any]) -> Variant:
    """A recording of its own gives each variant the same L2 to start from."""
    raised = None
    with options(**settings), record(timeline=True) as run:
        try:
            case(**arguments)
        except Exception as error:
            # Its frames would keep the arrays of every rejected variant alive.
            raised = error.with_traceback(None)
    findings = findings_in(run.launches, raised)
    if reason := _why_rejected(run.launches, findings, raised):
        return Variant({}, None, tuple(findings), reason, raised)
    return Variant({}, sum(launch.timeline.duration_us for launch in run.launches if launch.timeline), tuple(findings))


def _try_elsewhere(case: Case, arguments: dict[str, Any], settings: dict[str, Any]) -> Variant:
    variant = _try(case, arguments, settings)
    return variant if can_travel(variant.exception) else replace(variant, exception=None)


def _why_rejected(launches: list[Launch], findings: list[Finding], raised: Exception | None) -> str:
    for finding in findings:
        if finding.severity == "error":
            return headline_of(finding)
    if raised is not None:
        return headline_of(raised)
    for launch in launches:
        if launch.timeline and not launch.timeline._summary["is_complete"]:
            return launch.timeline.left_out[0]
    return "" if launches else "it launched no kernel on the thread that called it"


def _reject_own_warnings(variants: list[Variant]) -> list[Variant]:
    """A warning that every passing variant has says nothing about the choice between them."""

    def warnings_of(variant: Variant) -> dict[Any, Finding]:
        return {
            (each.code, *((at.file, at.line) for at in each.locations[:1])): each
            for each in variant.findings
            if each.severity == "warning"
        }

    passing = [set(warnings_of(each)) for each in variants if not each.reason]
    shared = set.intersection(*passing) if passing else set()
    judged = []
    for variant in variants:
        own = [finding for key, finding in warnings_of(variant).items() if key not in shared]
        judged.append(replace(variant, reason=headline_of(own[0])) if own and not variant.reason else variant)
    return judged
