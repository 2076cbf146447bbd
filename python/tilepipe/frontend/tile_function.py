"""Vector functions with `mode="simd_tile"`. The device fuses their tile operations, which keep their meaning."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from tilepipe import _core
from tilepipe.frontend.calls import bind_parameters, inline
from tilepipe.frontend.merging import leaves_of
from tilepipe.frontend.operations import Builtin
from tilepipe.frontend.symbolic import describe, is_kind
from tilepipe.frontend.walk import Walk


class TileFunction(Builtin):
    def __init__(self, function: FunctionType) -> None:
        super().__init__(function.__name__, function.__doc__ or "")
        self.__wrapped__ = function

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> None:
        if walk.builder.scope not in (_core.Scope.KERNEL, _core.Scope.TILE_FUNCTION):
            message = f"{self.describe()} is a `simd_tile` function, which another kind of vector function cannot call"
            walk.fail("invalid-operation", message, "call it from the vector section")
        if walk.cube:
            message = f"{self.describe()} runs on the vector core, but this line runs on the cube core"
            walk.fail("wrong-core", message, "put it inside `with pl.section_vector():`")
        if self.__wrapped__ in walk.scope.functions:
            walk.fail("invalid-operation", f"{self.describe()} is a `simd_tile` function, so it cannot call itself")
        names = bind_parameters(walk, self.__wrapped__, args, kwargs)
        for name, value in names.items():
            for leaf in leaves_of(value):
                if isinstance(leaf, _core.Value) and not is_kind(leaf, "scalar", "tile"):
                    walk.fail("type-mismatch", f"`{name}` must be a tile or a scalar, not {describe(leaf)}")
                if is_kind(leaf, "tile") and leaf.space != "Vec":
                    walk.fail("memory-space", f"`{name}` must be a tile in UB, not {describe(leaf)}")
        with walk.within(_core.Scope.TILE_FUNCTION):
            if inline(walk, self.__wrapped__, names) is not None:
                walk.fail("invalid-operation", f"{self.describe()} cannot return a value", "store the result in a tile")
