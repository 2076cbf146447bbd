"""Passes each finished launch to the open `record()` blocks and to the listeners."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tilepipe.debugger.errors import debugger_error
from tilepipe.debugger.explanation import Explanation
from tilepipe.debugger.kept import Kept
from tilepipe.findings import Finding
from tilepipe.runtime.options import current
from tilepipe.runtime.timeline import Succession, Timeline, Traced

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
    _kept: Kept | None = field(default=None, repr=False, compare=False)
    _census: _core.Census | None = field(default=None, repr=False, compare=False)

    def why(self, parameter: str, index: int | Sequence[int]) -> Explanation:
        """Explains one element of an argument, as the launch left it. The launch must have had `replay` on."""
        if self._kept is None:
            help = "use tilepipe.record(replay=True), or the option `replay`"
            raise debugger_error(f"this launch of `{self.kernel}` was recorded without `replay`", help)
        return self._kept.why(parameter, index)


@dataclass
class Run:
    """The launches made inside one `record()` block, in order."""

    launches: list[Launch] = field(default_factory=list)


#: The open `record()` blocks, each with its timelines if it keeps any, and whether it wants replays.
_runs: ContextVar[tuple[tuple[Run, Succession | None, bool], ...]] = ContextVar("tilepipe_runs", default=())
_takes_census = ContextVar("tilepipe_census", default=False)

#: Called after each launch on any thread. For the command line and the pytest plugin.
listeners: list[Callable[[Launch], None]] = []
#: Like `listeners`, but also given the trace. While there is one, every launch is traced.
trace_listeners: list[Callable[[Launch, Traced], None]] = []


@contextlib.contextmanager
def record(*, timeline: bool = False, replay: bool = False) -> Iterator[Run]:
    """Collects the launches that this thread makes inside the `with` block.

    With `timeline` each has its predicted times, and with `replay` it can explain its results.
    """
    run = Run()
    token = _runs.set((*_runs.get(), (run, Succession() if timeline else None, replay)))
    try:
        yield run
    finally:
        _runs.reset(token)


@contextlib.contextmanager
def record_with_census() -> Iterator[Run]:
    """Each launch also tells which edge cases it has met. For `tilepipe.explore`."""
    token = _takes_census.set(True)
    try:
        with record() as run:
            yield run
    finally:
        _takes_census.reset(token)


def wants_census() -> bool:
    return _takes_census.get()


def wants_timeline() -> bool:
    return bool(trace_listeners) or any(timelines for _, timelines, _ in _runs.get())


def wants_replay() -> bool:
    return bool(current("replay")) or any(replay for _, _, replay in _runs.get())


def publish(launch: Launch, traced: Traced | None = None) -> None:
    """Hands a launch to the runs and listeners. A trace is large, so only those that asked get it."""
    for run, timelines, _ in _runs.get():
        run.launches.append(replace(launch, timeline=timelines.add(traced)) if timelines and traced else launch)
    for listener in listeners:
        listener(launch)
    if traced:
        for trace_listener in list(trace_listeners):
            trace_listener(launch, traced)
