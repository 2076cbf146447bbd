"""Passes each finished launch to the open `record()` blocks and to the listeners."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from tilepipe.findings import Finding
from tilepipe.runtime.timeline import Succession, Timeline, Traced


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


#: The open `record()` blocks, each with its timelines if it keeps any.
_runs: ContextVar[tuple[tuple[Run, Succession | None], ...]] = ContextVar("tilepipe_runs", default=())

#: Called after each launch on any thread. For the command line and the pytest plugin.
listeners: list[Callable[[Launch], None]] = []
#: Like `listeners`, but also given the trace. While there is one, every launch is traced.
trace_listeners: list[Callable[[Launch, Traced], None]] = []


@contextlib.contextmanager
def record(*, timeline: bool = False) -> Iterator[Run]:
    """Collects the launches that this thread makes inside the `with` block, and their predicted timelines if asked."""
    run = Run()
    token = _runs.set((*_runs.get(), (run, Succession() if timeline else None)))
    try:
        yield run
    finally:
        _runs.reset(token)


def wants_timeline() -> bool:
    return bool(trace_listeners) or any(timelines for _, timelines in _runs.get())


def publish(launch: Launch, traced: Traced | None = None) -> None:
    """Hands a launch to the runs and listeners. A trace is large, so only those that asked get it."""
    for run, timelines in _runs.get():
        run.launches.append(replace(launch, timeline=timelines.add(traced)) if timelines and traced else launch)
    for listener in listeners:
        listener(launch)
    if traced:
        for trace_listener in list(trace_listeners):
            trace_listener(launch, traced)
