"""Refuses a launch that needs more cores than its stream allows. Only the emulated device has streams."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tilepipe.errors import launch_error
from tilepipe.runtime.platform import core_counts

if TYPE_CHECKING:
    from tilepipe import _core

#: Takes what a launch names as its stream, and returns "cube_core_num" and "vector_core_num".
LimitReader = Callable[[Any], Mapping[str, int]]

_read_limits: LimitReader | None = None


def set_limit_reader(reader: LimitReader) -> None:
    """The emulated device calls this as it loads. Until then, no launch has a limit."""
    global _read_limits
    _read_limits = reader


def require_enough_cores(stream: Any, block_dim: int, program: _core.Program) -> None:
    """Enforces only limits that host code has lowered: releases disagree on whether a launch may exceed the chip."""
    if _read_limits is None:
        return
    limits = _read_limits(stream)
    for kind, each, on_chip in zip(("cube", "vector"), program.cores_per_block(), core_counts(), strict=True):
        limit = limits[f"{kind}_core_num"]
        if limit < min(on_chip, block_dim * each):
            raise launch_error(f"{block_dim} blocks need {block_dim * each} {kind} cores, but the stream has {limit}")
