"""Ranks the variants of a kernel by their predicted times."""

from __future__ import annotations

import concurrent.futures
import itertools
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tilepipe.errors import Error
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
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{arguments}: " + (f"rejected: {self.reason}" if self.reason else f"{self.duration_us:,.2f} us")


@dataclass(frozen=True)
class Tuning:
    #: The variants that pass, fastest first.
    ranking: list[Variant]
    rejected: list[Variant]

    def __str__(self) -> str:
        return "\n".join(map(str, self.ranking + self.rejected))


def tune(
    case: Callable[..., object],
    choices: Mapping[str, Iterable[Any]],
    executor: concurrent.futures.Executor | None = None,
) -> Tuning:
    """Calls `case`, which launches kernels and asserts, with each combination of the choices as keyword arguments."""
    if not callable(case):
        raise TypeError(f"the case must be a function, not {type(case).__name__}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")
    combinations = _combinations(choices)
    variants: dict[int, Variant] = {}
    for number, variant in _try_all(case, combinations, executor):
        variants[number] = replace(variant, arguments=combinations[number])
        print(f"tilepipe.tune {len(variants)}/{len(combinations)}: {variants[number]}", file=sys.stderr, flush=True)
    judged = _reject_own_warnings([variants[number] for number in range(len(combinations))])
    passing = sorted((each for each in judged if not each.reason), key=lambda each: each.duration_us or 0)
    return Tuning(passing, [each for each in judged if each.reason])


def _combinations(choices: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    if not isinstance(choices, Mapping):
        raise TypeError(f"the choices must map each name to its values, not be {type(choices).__name__}")
    listed = {}
    for name, values in choices.items():
        if not isinstance(name, str) or isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
            raise TypeError(f"the choices must map each name to a list of values, not {name!r} to {values!r}")
        listed[name] = list(values)
        if not listed[name]:
            raise ValueError(f"there is no value to choose for {name!r}")
    return [dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values())]


def _try_all(
    case: Callable[..., object], combinations: list[dict[str, Any]], executor: concurrent.futures.Executor | None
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


def _try(case: Callable[..., object], arguments: dict[str, Any], settings: dict[str, Any]) -> Variant:
    """A recording of its own gives each variant the same L2 to start from."""
    raised = None
    with options(**settings), record(timeline=True) as run:
        try:
            case(**arguments)
        except Exception as error:
            # Its frames would keep the arrays of every rejected variant alive.
            raised = error.with_traceback(None)
    findings = [finding for launch in run.launches for finding in launch.findings]
    if isinstance(raised, Error):
        findings += [finding for finding in raised.findings if finding not in findings]
    if reason := _why_rejected(run.launches, findings, raised):
        return Variant({}, None, tuple(findings), reason, raised)
    return Variant({}, sum(launch.timeline.duration_us for launch in run.launches if launch.timeline), tuple(findings))


def _try_elsewhere(case: Callable[..., object], arguments: dict[str, Any], settings: dict[str, Any]) -> Variant:
    """An exception that cannot come back from another process would break the whole pool."""
    variant = _try(case, arguments, settings)
    try:
        pickle.loads(pickle.dumps(variant.exception))
    except Exception:
        return replace(variant, exception=None)
    return variant


def _why_rejected(launches: list[Launch], findings: list[Finding], raised: Exception | None) -> str:
    for finding in findings:
        if finding.severity == "error":
            return _headline(finding)
    if raised is not None:
        return ": ".join([type(raised).__name__, *str(raised).strip().splitlines()[:1]])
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
        judged.append(replace(variant, reason=_headline(own[0])) if own and not variant.reason else variant)
    return judged


def _headline(finding: Finding) -> str:
    return f"{finding.severity}[{finding.code}]: {finding.message}"
