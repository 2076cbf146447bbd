"""Watches a launch while it runs: ends it at the timeout, and shows the progress of a long one on a terminal."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BEFORE_PROGRESS = 2.0


class Watchdog:
    def __init__(self, kernel: str, block_dim: int, timeout: float | None) -> None:
        self._kernel = kernel
        self._block_dim = block_dim
        self._timeout = timeout
        self._start = time.monotonic()
        self._progress: Progress | None = None

    def __call__(self, ended_blocks: int) -> bool:
        """The C++ core calls this about twenty times a second. Returns whether to stop the launch."""
        elapsed = self.elapsed()
        if elapsed > SECONDS_BEFORE_PROGRESS and sys.stderr is not None and sys.stderr.isatty():
            self._show(ended_blocks, elapsed)
        return self._timeout is not None and elapsed > self._timeout

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def close(self) -> None:
        if self._progress is not None:
            self._progress.stop()

    def _show(self, ended_blocks: int, elapsed: float) -> None:
        if self._progress is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            self._progress = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TextColumn("{task.completed}/{task.total} blocks, {task.fields[elapsed]:.0f} s"),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._progress.add_task(self._kernel, total=self._block_dim, elapsed=elapsed)
            self._progress.start()
        self._progress.update(self._progress.task_ids[0], completed=ended_blocks, elapsed=elapsed, refresh=True)
