"""What a kernel has read from the modules around it, while it was compiled."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any


def is_breakpoint(value: Any) -> bool:
    if not isinstance(value, FunctionType):
        return value is builtins.breakpoint
    return (value.__module__, value.__name__) == ("pdb", "set_trace")


def _code_of(value: Any) -> CodeType | None:
    """Of a plain helper, or of one that a decorator of the language has wrapped."""
    is_wrapped = type(value).__module__.startswith("tilepipe.frontend.")
    function = getattr(value, "__wrapped__", None) if is_wrapped else value
    return function.__code__ if isinstance(function, FunctionType) else None


class OuterNames:
    """A name keeps the value that was first read, so a second compilation with this object gives the same kernel."""

    def __init__(self) -> None:
        # Each entry holds its namespace, so that no other can get that id.
        self._values: dict[tuple[int, str], tuple[Mapping[str, Any], Any]] = {}
        self._helpers: list[tuple[Mapping[str, Any], str, Any, CodeType]] = []
        self.has_breakpoint = False

    def read(self, names: Mapping[str, Any], name: str) -> Any:
        if (id(names), name) not in self._values:
            value = names[name]
            self._values[id(names), name] = names, value
            self.has_breakpoint = self.has_breakpoint or is_breakpoint(value)
            if code := _code_of(value):
                self._helpers.append((names, name, value, code))
        return self._values[id(names), name][1]

    def has_new_helper(self) -> bool:
        """Whether a helper's name now stands for another function, as after a notebook's cell has run again."""
        for names, name, value, code in self._helpers:
            now = names.get(name, value)
            new_code = _code_of(now)
            # IPython's autoreload keeps the function, and gives it new code.
            if new_code is not None and (now is not value or new_code is not code):
                return True
        return False
