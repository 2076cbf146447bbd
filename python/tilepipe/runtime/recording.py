"""Passes each finished launch to the open `record()` blocks and to the listeners."""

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
    #: None unless the launch was recorded with `timeline=True`.
    timeline: Timeline | None = None


@dataclass
class Run:
    """The launches made inside one `record()` block, in order."""

    launches: list[Launch] = field(default_factory=list)


#: The open `record()` blocks, each with whether it keeps timelines.
_runs: ContextVar[tuple[tuple[Run, bool], ...]] = ContextVar("tilepipe_runs", default=())

#: Called after each launch on any thread. For the command line and the pytest plugin.
listeners: list[Callable[[Launch], None]] = []
#: Like `listeners`, but also given the timeline. While there is one, every launch is traced.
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
    """Hands a launch to the runs and listeners. A trace is large, so only those that asked get the timeline."""
    timeline = None if trace is None else Timeline(trace)
    for run, wanted in _runs.get():
        run.launches.append(replace(launch, timeline=timeline) if wanted else launch)
    for listener in listeners:
        listener(launch)
    if timeline is not None:
        for timeline_listener in timeline_listeners:
            timeline_listener(launch, timeline)
