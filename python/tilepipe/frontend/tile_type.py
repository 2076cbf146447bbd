"""`pl.TileType`, which both kernels and host code can construct."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilepipe import _core
from tilepipe.frontend.enums import ENUMS
from tilepipe.frontend.records import RECORDS

_VEC = ENUMS["MemorySpace"].Vec


@dataclass(frozen=True)
class TileType:
    """The shape, dtype, memory and layout of a tile."""

    shape: Sequence[int]
    dtype: Any
    target_memory: Any = _VEC
    valid_shape: Sequence[int] | None = None
    layout: Any = None
    fractal: int | None = None
    pad: Any = None
    compact: int | None = None

    def _as_operand(self, builder: _core.Builder) -> Any:
        return builder.call(RECORDS["ir.TileType"], (), vars(self), ())
