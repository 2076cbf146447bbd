"""`pl.pto_assert`, which prints the source of its condition."""

from __future__ import annotations

import ast
from typing import Any

from tilepipe.frontend.operations import builtin
from tilepipe.frontend.walk import Walk

__all__ = ["pto_assert"]


@builtin
def pto_assert(walk: Walk, /, condition: Any, format_str: Any = None, *args: Any, loc: Any = False) -> None:
    """If the condition is false, prints it and the message, and warns. The kernel goes on."""
    call = walk.node
    assert isinstance(call, ast.Call)
    node = call.args[0] if call.args else next(each.value for each in call.keywords if each.arg == "condition")
    message = [""] if format_str is None else [format_str, *args]
    walk.emit("ir.pto_assert", message, {"loc": loc, "condition": condition, "source": ast.unparse(node)})
