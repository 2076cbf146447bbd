"""The predicted timeline of one launch."""

from __future__ import annotations

import collections
import functools
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tilepipe.findings import Finding, Location
from tilepipe.runtime.timeline_picture import draw_timeline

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


@dataclass(frozen=True)
class LineTime:
    """Where one line of the source spends time. A line of a helper counts all its calls."""

    location: Location
    #: For how long its pipe works for it, and waits at it. Both are means over the cores that can run it.
    busy_us: float
    stalled_us: float
    #: Its part of the critical path.
    critical_us: float


class Traced(NamedTuple):
    """What a launch leaves for its prediction."""

    trace: _core.Trace
    #: By argument, as `storages.place_of` gives them.
    places: list[tuple[int, int, int]]
    #: The options `l2` and `ignore` at the launch.
    l2: str
    ignored: frozenset[str]


class Succession:
    """The timelines of one recording. Each launch leaves its data in L2, so they are predicted in order."""

    def __init__(self) -> None:
        from tilepipe import _core

        # Timelines share these two, and not `self`, which would make a cycle that keeps large traces alive.
        self._l2, self._lock = _core.L2Contents(), threading.RLock()
        self._last: Timeline | None = None

    def add(self, traced: Traced) -> Timeline:
        with self._lock:
            self._last = Timeline(traced, self._last, self._l2, self._lock)
            return self._last


class Timeline:
    """Predicted times, not measurements. The prediction is computed when a property is first read."""

    def __init__(self, traced: Traced, previous: Timeline | None, l2: _core.L2Contents, lock: threading.RLock) -> None:
        self._traced = traced
        self._previous, self._l2, self._lock = previous, l2, lock
        self._predicted: _core.Prediction | None = None

    @property
    def _prediction(self) -> _core.Prediction:
        with self._lock:
            waiting = []
            each: Timeline | None = self
            while each is not None and each._predicted is None:
                waiting.append(each)
                each = each._previous
            for each in reversed(waiting):
                trace, places, mode, _ = each._traced
                each._predicted, each._previous = trace.predict(places, self._l2, mode, {}), None
        assert self._predicted is not None
        return self._predicted

    @functools.cached_property
    def _summary(self) -> dict[str, Any]:
        return self._prediction.summary()

    @property
    def duration_us(self) -> float:
        """The predicted duration of the whole launch."""
        return self._prediction.duration_us()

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
    def lines(self) -> list[LineTime]:
        """The time of each line of the source that works or waits, in the order of the source."""
        return [LineTime(*line) for line in self._prediction.lines()]

    @functools.cached_property
    def advice(self) -> list[Finding]:
        """Notes on changes that would save time, each with the time that it predicts after the change."""
        return [note for note in self._prediction.advice() if note.code not in self._traced.ignored]

    @property
    def left_out(self) -> list[str]:
        """A sentence for each thing that these predictions do not cover."""
        return list(self._summary["left_out"])

    def _repr_html_(self) -> str:
        return draw_timeline(self._prediction, self._summary["tracks"], self.duration_us)

    def __repr__(self) -> str:
        return f"<Timeline: predicted {self.duration_us:.2f} us>"
