"""Keeps the launches that a program makes, for those who ask."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from tilepipe.findings import Finding


@dataclass(frozen=True)
class Launch:
    """One launch that ran, whether or not it then raised."""

    kernel: str
    block_dim: int
    findings: list[Finding]


@dataclass
class Run:
    """The launches made inside one `record()` block, in order."""

    launches: list[Launch] = field(default_factory=list)


_runs: ContextVar[tuple[Run, ...]] = ContextVar("tilepipe_runs", default=())

#: Told of the launches of every thread. For the command line and the pytest plugin.
listeners: list[Callable[[Launch], None]] = []


@contextlib.contextmanager
def record() -> Iterator[Run]:
    """Collects the launches that this thread makes inside the `with` block."""
    run = Run()
    token = _runs.set((*_runs.get(), run))
    try:
        yield run
    finally:
        _runs.reset(token)


def publish(launch: Launch) -> None:
    for run in _runs.get():
        run.launches.append(launch)
    for listener in listeners:
        listener(launch)
