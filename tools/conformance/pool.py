"""Runs each upstream file in a forked child, so that a crash or a hang costs one case."""

from __future__ import annotations

import contextlib
import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from tools.conformance.cases import Case, Unit

_CHANGES = {"os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.truncate", "shutil.rmtree"}


def _protect(checkout: Path) -> None:
    """Fails a case that would write beside its source."""

    def refuse_writes(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            path = arguments[0]
            if not isinstance(path, int) and Path(os.path.abspath(os.fsdecode(path))).is_relative_to(checkout):
                raise PermissionError("the case writes into the checkout")

    sys.addaudithook(refuse_writes)


class _Child:
    def __init__(self, unit: Unit, done: set[str], scratch: str) -> None:
        self.unit, self.done = unit, done
        self.running: str | None = None
        self.deadline = time.monotonic() + max(unit.timeout, 60)
        self._log = Path(tempfile.mkdtemp(dir=scratch), "output.log")
        self._log.touch()
        self.pipe, sender = multiprocessing.Pipe(duplex=False)
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._work(sender)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        sender.close()

    def _work(self, sender: Any) -> None:
        os.setsid()
        os.chdir(self._log.parent)
        log = os.open(self._log, os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable()
        _protect(self.unit.checkout)
        self.unit.run(self.done, sender.send)
        sender.send(None)

    def stop(self) -> int:
        """Ends the child and whatever it started. Returns its exit code."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        os.kill(self.pid, signal.SIGKILL)
        self.pipe.close()
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def poll(self, cases: list[Case]) -> bool | None:
        """Takes in what the child has sent. None while it runs, and then whether its file is finished."""
        try:
            while self.pipe.poll():
                message = self.pipe.recv()
                if message is None:
                    self.stop()
                    return True
                self.deadline = time.monotonic() + self.unit.timeout
                self.running = message if isinstance(message, str) else None
                if isinstance(message, Case):
                    self.done.add(message.id)
                    cases.append(message)
        except (EOFError, OSError):
            code = self.stop()
            outcome, cause = "crashed", signal.strsignal(-code) if code < 0 else f"exit status {code}"
        else:
            if time.monotonic() < self.deadline:
                return None
            self.stop()
            outcome, cause = "timed out", f"no end after {self.unit.timeout:g} s"
        output = self._log.read_text(errors="replace")[-4000:]
        if self.running is None:
            cases.append(Case(self.unit.name, "not collected", f"{outcome}: {cause}", output))
            return True
        self.done.add(self.running)
        cases.append(Case(self.running, outcome, str(cause), output))
        return False


def run_units(units: list[Unit], jobs: int) -> list[Case]:
    cases: list[Case] = []
    waiting: list[tuple[Unit, set[str]]] = [(unit, set()) for unit in reversed(units)]
    children: list[_Child] = []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="tilepipe-conformance-") as scratch:
        try:
            while waiting or children:
                while waiting and len(children) < jobs:
                    children.append(_Child(*waiting.pop(), scratch))
                wait([child.pipe for child in children], timeout=0.5)
                for child in list(children):
                    if (finished := child.poll(cases)) is not None:
                        children.remove(child)
                        if not finished:
                            waiting.append((child.unit, child.done))
                if sys.stderr.isatty():
                    print(f"{len(cases)} cases, {len(waiting)} files waiting ", end="\r", file=sys.stderr)
        finally:
            for child in children:
                child.stop()
    return cases
