"""Streams and events. Launches and operators run synchronously, so there is never anything to wait for."""

from __future__ import annotations

import itertools
import time
from typing import Any

from tilepipe.npu.selection import resolve

_stream_ids = itertools.count()


class Stream:
    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device = resolve(device)
        self.priority = priority
        self.npu_stream = self.stream_id = next(_stream_ids)
        #: Core counts that `set_stream_limit` has lowered.
        self.limits: dict[str, int] = {}

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        pass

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

    def record(self, stream: Stream | None = None) -> None:
        self._recorded_at = time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: Event) -> float:
        """Milliseconds on the host's clock, which say nothing about the device."""
        if not (self._timed and end_event._timed) or self._recorded_at is None or end_event._recorded_at is None:
            raise RuntimeError("both events must be made with enable_timing=True, and recorded")
        return (end_event._recorded_at - self._recorded_at) * 1000
