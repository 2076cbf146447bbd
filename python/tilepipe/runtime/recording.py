"""Keeps the launches that a program makes, for those who ask."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tilepipe.findings import Finding
from tilepipe.runtime.timeline import Timeline

if TYPE_CHECKING:
    from tilepipe import _core


@dataclass(frozen=True)
class Launch:
    """One launch that ran, whether or not it then raised."""

    kernel: str
    block_dim: int
    findings: list[Finding]
    #: None unless it was asked for.
    timeline: Timeline | None = None


@dataclass
class Run:
    """The launches made inside one `record()` block, in order."""

    launches: list[Launch] = field(default_factory=list)


#: Each with whether it keeps timelines.
_runs: ContextVar[tuple[tuple[Run, bool], ...]] = ContextVar("tilepipe_runs", default=())

#: Told of the launches of every thread. For the command line and the pytest plugin.
listeners: list[Callable[[Launch], None]] = []
#: The same, for those that need timelines.
timeline_listeners: list[Callable[[Launch, Timeline], None]] = []


@contextlib.contextmanager
def record(*, timeline: bool = False) -> Iterator[Run]:
    """Collects the launches that this thread makes inside the `with` block, and their predicted timelines if asked."""
    run = Run()
    token = _runs.set((*_runs.get(), (run, timeline)))
    try:
        yield run
    finally:
        _runs.reset(token)


def wants_timeline() -> bool:
    return bool(timeline_listeners) or any(wanted for _, wanted in _runs.get())


def publish(launch: Launch, trace: _core.Trace | None = None) -> None:
    """A trace is large, so only those who asked for timelines get one."""
    timeline = None if trace is None else Timeline(trace)
    for run, wanted in _runs.get():
        run.launches.append(replace(launch, timeline=timeline) if wanted else launch)
    for listener in listeners:
        listener(launch)
    if timeline is not None:
        for timeline_listener in timeline_listeners:
            timeline_listener(launch, timeline)
