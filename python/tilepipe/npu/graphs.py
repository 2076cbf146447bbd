"""Graphs: the launches and operators of a capture are kept, and run at each replay."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from tilepipe.errors import launch_error
from tilepipe.npu.streams import Capture, Stream, current_stream, set_stream, wait_for_device

_pool_ids = itertools.count()


def graph_pool_handle() -> tuple[int, int]:
    """A graph keeps its tensors alive itself, so pools change nothing."""
    return 0, next(_pool_ids)


def is_current_stream_capturing() -> bool:
    return current_stream().captured_steps is not None


class NPUGraph:
    def __init__(self) -> None:
        self._capture: Capture | None = None
        self._pool = graph_pool_handle()

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        if self._capture is not None or is_current_stream_capturing():
            raise launch_error("this graph or this stream is captured already", "make a new graph, or call reset()")
        self._capture = current_stream().capture = Capture()

    def capture_end(self) -> None:
        if self._capture is None or not self._capture.is_open:
            raise launch_error("this graph is not being captured")
        self._capture.is_open = False

    def replay(self) -> None:
        if self._capture is None or self._capture.is_open:
            raise launch_error("this graph has no finished capture to replay")
        if (outer := current_stream().captured_steps) is not None:
            outer += self._capture.steps
            return
        for step in self._capture.steps:
            step()

    def reset(self) -> None:
        if self._capture is not None:
            self._capture.is_open = False
        self._capture = None

    def pool(self) -> tuple[int, int]:
        return self._pool


@contextlib.contextmanager
def graph(
    npu_graph: NPUGraph,
    pool: Any = None,
    stream: Stream | None = None,
    auto_dispatch_capture: bool = False,
    capture_error_mode: str = "global",
) -> Iterator[None]:
    """Captures the body of the `with` block, in which `stream` is the current stream."""
    wait_for_device()
    stream = stream or Stream()
    previous = current_stream(stream.device)
    set_stream(stream)
    try:
        npu_graph.capture_begin(pool)
        try:
            yield
        except BaseException:
            npu_graph.reset()
            raise
        npu_graph.capture_end()
    finally:
        set_stream(previous)
