"""Streams and events. Launches and operators run synchronously, so there is never anything to wait for."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tilepipe.errors import Error, launch_error
from tilepipe.npu.selection import index_of, resolve

_stream_ids = itertools.count()
#: Of tasks that have failed since the host last waited.
_failures: list[Error] = []


@dataclass
class Capture:
    """What the streams of a graph's capture are given in place of running it."""

    steps: list[Callable[[], object]] = field(default_factory=list)
    is_open: bool = True


class Stream:
    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device = resolve(device)
        self.priority = priority
        self.npu_stream = self.stream_id = next(_stream_ids)
        #: Core counts that `set_stream_limit` has lowered.
        self.limits: dict[str, int] = {}
        #: The latest capture that it has started, or has joined by waiting for a stream of it.
        self.capture: Capture | None = None

    @property
    def captured_steps(self) -> list[Callable[[], object]] | None:
        return self.capture.steps if self.capture and self.capture.is_open else None

    def synchronize(self) -> None:
        wait_for_device(self)

    def query(self) -> bool:
        return True

    def wait_event(self, event: Event) -> None:
        if event.capture and event.capture.is_open:
            self.capture = event.capture

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def __repr__(self) -> str:
        return f"<torch.npu.Stream device={self.device} npu_stream={self.npu_stream}>"


class Event:
    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self._timed = enable_timing
        self._recorded_at: float | None = None
        self.capture: Capture | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._recorded_at = time.perf_counter()
        self.capture = named_or_current(stream).capture

    def wait(self, stream: Stream | None = None) -> None:
        named_or_current(stream).wait_event(self)

    def synchronize(self) -> None:
        wait_for_device()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: Event) -> float:
        """Milliseconds on the host's clock, which say nothing about the device."""
        if not (self._timed and end_event._timed) or self._recorded_at is None or end_event._recorded_at is None:
            raise RuntimeError("both events must be made with enable_timing=True, and recorded")
        return (end_event._recorded_at - self._recorded_at) * 1000


class _CurrentStreams(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int, Stream] = {}


_current_streams = _CurrentStreams()
_default_streams: dict[int, Stream] = {}


def default_stream(device: Any = None) -> Stream:
    index = index_of(device)
    return _default_streams.get(index) or _default_streams.setdefault(index, Stream(index))


def current_stream(device: Any = None) -> Stream:
    return _current_streams.by_device.get(index_of(device)) or default_stream(device)


def set_stream(stream: Stream) -> None:
    _current_streams.by_device[stream.device.index] = stream


def named_or_current(stream: Any) -> Stream:
    """A launch that names anything but a `Stream` runs on the current stream."""
    return stream if isinstance(stream, Stream) else current_stream()


def defer(failure: Error) -> None:
    _failures.append(failure)


def wait_for_device(stream: Stream | None = None) -> None:
    """Raises the error of the first task that has failed since the last wait."""
    if named_or_current(stream).captured_steps is not None:
        message = "the host cannot wait for a stream, or read a result, while that stream is captured for a graph"
        raise launch_error(message, "nothing runs before the replay, so move this out of the capture")
    if _failures:
        failure = _failures[0]
        _failures.clear()
        raise failure
