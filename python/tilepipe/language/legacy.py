"""Names that only the 2026-08 release exports."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TypeVar

from tilepipe.frontend.operations import operations_in
from tilepipe.runtime.jit import jit as kernel
from tilepipe.runtime.kernel import Kernel as KernelDef

__all__ = ["KernelDef", "inline", "kernel", "mutex"]

_Function = TypeVar("_Function")

mutex = SimpleNamespace(**{name: operations_in("system")[name] for name in ("mutex_lock", "mutex_unlock")})


def inline(function: _Function) -> _Function:
    """Does nothing, because every helper is inlined anyway."""
    return function
