"""The predicted timeline of one launch."""

from __future__ import annotations

import collections
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilepipe.findings import Finding, Location
from tilepipe.runtime.options import current

if TYPE_CHECKING:
    from tilepipe import _core


@dataclass(frozen=True)
class Operation:
    """An operation in the user's source, on the pipe that runs it."""

    name: str
    pipe: str
    location: Location


@dataclass(frozen=True)
class Stall:
    """The predicted time for which one operation holds up its pipe, waiting for another."""

    operation: Operation
    waits_for: Operation
    #: The synchronisation that the operation waits on, such as "a mutex".
    through: str
    #: The mean over the cube cores or the vector cores, so that the time can be compared with the launch's duration.
    time_us: float
    count: int


@dataclass(frozen=True)
class Span:
    """The part of the critical path that one execution of an operation accounts for."""

    operation: Operation
    core: str
    start_us: float
    end_us: float


class Timeline:
    """Predicted times, not measurements. The prediction is computed when a property is first read."""

    def __init__(self, trace: _core.Trace) -> None:
        self._trace = trace
        self._ignored = current("ignore")

    @functools.cached_property
    def _prediction(self) -> _core.Prediction:
        return self._trace.predict({})

    @functools.cached_property
    def _summary(self) -> dict[str, Any]:
        return self._prediction.summary()

    @property
    def duration_us(self) -> float:
        """The predicted duration of the whole launch."""
        return float(self._summary["duration_us"])

    @functools.cached_property
    def busy_us(self) -> dict[str, dict[str, float]]:
        """The time for which each pipe works, by core and pipe, as in `busy_us["vector 0"]["MTE2"]`."""
        busy: dict[str, dict[str, float]] = {}
        for core, pipe, time in self._summary["tracks"]:
            busy.setdefault(core, {})[pipe] = time
        return busy

    @functools.cached_property
    def stalls(self) -> list[Stall]:
        """Where pipes wait for each other, with the longest stall first."""
        cores = collections.Counter(core.split()[0] for core in self.busy_us)
        stalls = [
            Stall(Operation(*waiter), Operation(*culprit), through, time / cores[kind], count)
            for kind, waiter, culprit, through, time, count in self._prediction.stalls()
        ]
        return sorted(stalls, key=lambda stall: -stall.time_us)

    @functools.cached_property
    def critical_path(self) -> list[Span]:
        """The chain of operations that sets the duration, in order. Gaps are launch overhead and scalar work."""
        sites, legs = self._prediction.critical_path()
        tracks = self._summary["tracks"]
        return [
            Span(Operation(sites[site][0], tracks[track][1], sites[site][1]), tracks[track][0], start, end)
            for track, site, start, end in legs
        ]

    @functools.cached_property
    def advice(self) -> list[Finding]:
        """Notes on single buffers that cost time, and on syncs that ordered nothing."""
        return [note for note in self._prediction.advice() if note.code not in self._ignored]

    @property
    def left_out(self) -> list[str]:
        """A sentence for each thing that these predictions do not cover."""
        return list(self._summary["left_out"])

    def __repr__(self) -> str:
        return f"<Timeline: predicted {self.duration_us:.2f} us>"
