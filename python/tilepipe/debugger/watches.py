"""`tilepipe.watch`: the lines that are being watched, and what is called at each."""

from __future__ import annotations

import ast
import contextlib
import linecache
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilepipe.debugger.errors import debugger_error

if TYPE_CHECKING:
    from tilepipe.debugger.state import State


@dataclass(frozen=True)
class Target:
    #: A path, or the end of one.
    file: str
    line: int

    def is_in(self, path: str) -> bool:
        own, other = os.path.normpath(self.file), os.path.normpath(path)
        return other == own or other.endswith(os.sep + own) or os.path.realpath(own) == os.path.realpath(other)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Watch:
    def __init__(self, place: str, callback: Callable[[State], Any]) -> None:
        file, _, line = place.strip().rpartition(":") if isinstance(place, str) else ("", "", "")
        if not file or not line.isdecimal() or int(line) < 1:
            raise debugger_error(f'a line is given as "file.py:41", not as {place!r}')
        if not callable(callback):
            raise debugger_error(f"the callback of a watch must be callable, not {type(callback).__name__}")
        self.target = Target(file, int(line))
        self.callback = callback
        #: Whether a kernel that has the line has been launched.
        self.is_found = False
        self._refuse_empty_line()

    def _refuse_empty_line(self) -> None:
        """Saves a whole run where the file shows that the line can have no operation."""
        from tilepipe.frontend.source import lines_of_operation

        loaded = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
        # A notebook's cell is no module, and only the launches can tell about it.
        name = os.path.basename(self.target.file)
        files = [each for each in loaded if isinstance(each, str) and each.endswith(name) and self.target.is_in(each)]
        if not os.path.isfile(self.target.file) and len(files) != 1:
            return
        path = self.target.file if os.path.isfile(self.target.file) else files[0]
        try:
            tree = ast.parse("".join(linecache.getlines(path)))
        except (SyntaxError, ValueError):
            return
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        statements = (node for each in functions for node in ast.walk(each) if isinstance(node, ast.stmt))
        if not any(self.target.line in lines_of_operation(statement) for statement in statements):
            raise debugger_error(f"{self.target} has no operation", "give the line of a statement in a kernel")

    def refuse_if_not_found(self) -> None:
        if not self.is_found:
            help = "check the file and the line; a branch that is decided at compile time leaves no operation"
            raise debugger_error(f"{self.target} has no operation in any kernel that was launched", help)


_watches: ContextVar[tuple[Watch, ...]] = ContextVar("tilepipe_watches", default=())
#: For launches on any thread, as `tilepipe run --break` wants.
process_watches: list[Watch] = []
_stopped = threading.local()


@contextlib.contextmanager
def watch(place: str, callback: Callable[[State], Any]) -> Iterator[None]:
    """Calls `callback(state)` before each execution of a line such as "file.py:41", in this thread's launches."""
    own = Watch(place, callback)
    token = _watches.set((*_watches.get(), own))
    try:
        yield
    finally:
        _watches.reset(token)
    own.refuse_if_not_found()


def current_watches() -> tuple[Watch, ...]:
    return (*process_watches, *_watches.get())


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """While this thread is in the middle of a kernel. Its engines cannot run another."""
    _stopped.is_set = True
    try:
        yield
    finally:
        _stopped.is_set = False


def refuse_while_stopped() -> None:
    if getattr(_stopped, "is_set", False):
        message = "a kernel is stopped on this thread, so no other can run on it"
        raise debugger_error(message, "do this after the launch has ended", "invalid-operation")
