"""Tells kernels from host functions that carry `pl.jit`, which PyPTO Pro leaves as they are."""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from tilepipe.frontend.symbolic import Symbolic


def _mentioned(function: FunctionType) -> Iterator[Any]:
    """The globals and closure values that `function` names, and in turn those of the functions among them."""
    seen, pending = {function}, [function]
    while pending:
        function = pending.pop()
        values = [function.__globals__.get(name) for name in function.__code__.co_names]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                values.append(cell.cell_contents)
        for value in values:
            yield value
            if isinstance(value, FunctionType) and value not in seen:
                seen.add(value)
                pending.append(value)


def _is_host_type(annotation: Any) -> bool:
    return hasattr(builtins, annotation if isinstance(annotation, str) else getattr(annotation, "__name__", ""))


def is_host_code(function: Any, kernel_class: type) -> bool:
    """A kernel has a parameter of the language's types, or uses the language and neither torch nor another kernel."""
    if not isinstance(function, FunctionType):
        return True
    if not all(_is_host_type(each) for name, each in function.__annotations__.items() if name != "return"):
        return False
    uses_language = False
    for value in _mentioned(function):
        module = value.__name__ if isinstance(value, ModuleType) else ""
        if isinstance(value, kernel_class) or module == "torch":
            return True
        uses_language |= isinstance(value, Symbolic) or module.startswith(("tilepipe.language", "pypto_pro"))
    return not uses_language
