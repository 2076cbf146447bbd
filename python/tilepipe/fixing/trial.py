"""Runs a script in a process of its own, with changed copies of its files in place of those on disk."""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import importlib.machinery
import importlib.util
import io
import linecache
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import time
import tokenize
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import IO, Any

from tilepipe.fixing.examination import Examination
from tilepipe.fixing.outcome import Outcome
from tilepipe.fixing.step import Version
from tilepipe.fixing.text import Sources
from tilepipe.npu.activation import enable_with_torch
from tilepipe.runtime.options import OPTIONS

#: Runs the script, and gives its exit status and the exception that ended it.
Runner = Callable[[], tuple[int, BaseException | None]]

# A changed kernel may spin for ever. It gets these seconds, and this many times what the longest run has taken.
GRACE_SECONDS = 60
GRACE_FACTOR = 10
_KEPT_OUTPUT = 4000


class Trials:
    def __init__(self, run_script: Runner, announce: Callable[[int], None]) -> None:
        """`announce` is given the number of each run."""
        self._run_script, self._announce = run_script, announce
        self._longest = 0.0
        self.count = 0

    def run(self, sources: Sources, earlier: Version | None = None) -> Outcome:
        """With `earlier`, the findings are those of `sources`, and all else is about the kernels as they were then.

        The process is forked, so that what this one has imported need not be imported again.
        """
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        patience = GRACE_SECONDS + GRACE_FACTOR * self._longest if self.count else None
        self.count += 1
        self._announce(self.count)
        started = time.monotonic()
        with tempfile.TemporaryFile() as output, receiver:
            child = context.Process(target=_examine, args=(self._run_script, sources, earlier, output, sender))
            try:
                child.start()
                sender.close()
                outcome = _receive(receiver, child, patience)
            finally:
                _end(child)
            output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
            outcome.output = output.read().decode(errors="replace") + outcome.output
        if outcome.launches:
            self._longest = max(self._longest, time.monotonic() - started)
        if outcome.has_loaded_torch and "torch" not in sys.modules:
            enable_with_torch()
            # The script may have found it on a path of its own.
            with contextlib.suppress(ImportError):
                importlib.import_module("torch")
        return outcome


def _receive(receiver: Connection, child: multiprocessing.process.BaseProcess, patience: float | None) -> Outcome:
    if not multiprocessing.connection.wait([receiver, child.sentinel], patience):
        return Outcome(1, f"it has not ended within {patience:.0f} s")
    with contextlib.suppress(EOFError):
        if receiver.poll():
            outcome: Outcome = receiver.recv()
            return outcome
    child.join()
    return Outcome(child.exitcode or 1, f"its process has ended early, with status {child.exitcode}")


def _end(child: multiprocessing.process.BaseProcess) -> None:
    """With whatever the script has started."""
    if child.pid is not None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join()


def _examine(
    run_script: Runner, sources: Sources, earlier: Version | None, output: IO[bytes], sender: Connection
) -> None:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    # A race must not end the script, as later launches may have others.
    os.environ |= {OPTIONS["check"].variable: "warn", "PYTHONBREAKPOINT": "0"}
    sys.dont_write_bytecode = True
    _serve_copies(sources)
    examination, process = Examination(sources, earlier), os.getpid()
    status, raised = run_script()
    if os.getpid() != process:
        os._exit(status)
    outcome = examination.finish(status, raised)
    for printed in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            printed.flush()
    sender.send(outcome)


def _serve_copies(sources: Sources) -> None:
    """To Python's imports, to `runpy`, to `linecache`, through which the front end reads, and to tools like pytest."""
    cached = tuple(importlib.util.cache_from_source(file).rpartition(".cpython")[0] + "." for file in sources.changed)
    loader: Any = importlib.machinery.SourceFileLoader
    get_code, open_file, open_text = loader.get_code, io.open, tokenize.open

    def open_copy(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        path = os.path.realpath(file) if isinstance(file, (str, os.PathLike)) and set(mode) <= set("rbt") else ""
        if isinstance(path, str) and path.startswith(cached):
            raise FileNotFoundError(file)
        if (text := sources.changed.get(path)) is None:
            return open_file(file, mode, *args, **kwargs)
        return io.BytesIO(text.content) if "b" in mode else io.TextIOWrapper(io.BytesIO(text.content), text.encoding)

    def get_code_of_copy(self: Any, name: str) -> Any:
        text = sources.changed.get(os.path.realpath(self.path))
        return self.source_to_code(text.content, self.path) if text else get_code(self, name)

    loader.get_code = get_code_of_copy
    vars(builtins)["open"] = open_copy
    vars(io).update(open=open_copy, open_code=functools.partial(open_copy, mode="rb"))
    vars(tokenize)["open"] = lambda file: (open_copy if os.path.realpath(file) in sources.changed else open_text)(file)
    linecache.clearcache()
