"""Opens pdb at a line of a kernel, in a frame that has the kernel's names."""

from __future__ import annotations

import ast
import os
import pdb
import sys
from collections import ChainMap
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from tilepipe.debugger.errors import debugger_error
from tilepipe.debugger.state import State
from tilepipe.debugger.watches import Watch
from tilepipe.errors import Error


class _Prompt(pdb.Pdb):
    #: Set once the input has ended, so that a kernel does not stop thousands of times where nobody listens.
    has_no_input = False

    def do_EOF(self, arg: str) -> bool:
        self.message("")
        _Prompt.has_no_input = True
        return True

    def do_continue(self, arg: str) -> bool:
        return True

    def do_quit(self, arg: str) -> bool:
        self.quitting = True
        return True

    def do_next(self, arg: str) -> bool:
        self.error("a kernel is not stepped: `c` goes on to the next hit, and --break or breakpoint() adds one")
        return False

    do_c = do_cont = do_continue
    do_q = do_exit = do_quit
    do_n = do_s = do_step = do_r = do_return = do_unt = do_until = do_j = do_jump = do_b = do_break = do_next  # type: ignore[assignment]

    def open_at(self, frame: FrameType) -> None:
        self.reset()
        # The frames above it are Tilepipe's own.
        self.botframe = frame
        self.interaction(frame, None)
        if self.quitting:
            raise SystemExit("tilepipe: the debugger has ended the program")


def _surroundings(state: State) -> dict[str, Any]:
    return {"np": np, "block": state.block, "core": state.core, "thread": state.thread}


def _run_at(state: State, code: str, call: Callable[..., Any]) -> None:
    """Runs code that calls `call`, in a frame that seems to be at the state's line."""
    tree = ast.parse(code)
    for statement in tree.body:
        # Before Python 3.13, a debugger stops only when the next line starts.
        is_early = statement is not tree.body[-1] and sys.version_info < (3, 13)
        for node in ast.walk(statement):
            node.lineno = node.end_lineno = state.location.line - is_early  # type: ignore[attr-defined]
    compiled = compile(tree, state.location.file, "exec").replace(co_name="kernel")
    exec(compiled, {**_surroundings(state), "__call__": call}, dict(state))


def stop_at(state: State) -> None:
    if _Prompt.has_no_input:
        return
    thread = "" if state.thread is None else f", thread {state.thread}"
    print(f"stopped in block {state.block}, {state.core}{thread}", flush=True)
    _run_at(state, "__call__()", lambda: _Prompt(nosigint=True).open_at(sys._getframe(1)))


def stop_at_breakpoint(state: State) -> None:
    """Leaves the choice of debugger to Python's own hook, if that has been set, as pytest and IDEs do."""
    is_usual = sys.breakpointhook is sys.__breakpointhook__ and getattr(pdb.set_trace, "__module__", "") == "pdb"
    if is_usual and os.environ.get("PYTHONBREAKPOINT", "") in ("", "pdb.set_trace"):
        stop_at(state)
    else:
        _run_at(state, "__call__()\npass", breakpoint)


def parse_break(text: str) -> Watch:
    """For "file.py:41" or "file.py:41 if block == 3"."""
    place, _, condition = text.partition(" if ")
    try:
        code = compile(condition.strip() or "True", "the condition", "eval")
    except (SyntaxError, ValueError) as error:
        raise debugger_error(f"the condition of {text!r} is no expression: {error}") from None

    def stop_if(state: State) -> None:
        try:
            holds = bool(eval(code, {}, ChainMap(state, _surroundings(state))))  # type: ignore[arg-type]
        except Error:
            raise
        except Exception as error:
            names = ", ".join(dict.fromkeys([*state, *_surroundings(state)]))
            message = f"the condition of {text!r} fails with {type(error).__name__}: {error}"
            raise debugger_error(message, f"it can use {names}") from None
        if holds:
            stop_at(state)

    return Watch(place, stop_if)
