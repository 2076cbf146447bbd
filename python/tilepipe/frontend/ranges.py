"""The value that `pl.range` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilepipe.frontend.symbolic import Symbolic
from tilepipe.frontend.walk import Walk


@dataclass(frozen=True, eq=False)
class Range(Symbolic):
    #: Start, stop and step.
    bounds: tuple[Any, ...]

    def describe(self) -> str:
        return "a range"

    def contains(self, walk: Walk, item: Any) -> Any:
        def apply(name: str, *operands: Any) -> Any:
            return walk.emit(f"scalar.{name}", operands)

        start, stop, step = self.bounds
        rises = apply("and", apply("gt", step, 0), apply("and", apply("le", start, item), apply("lt", item, stop)))
        falls = apply("and", apply("lt", step, 0), apply("and", apply("ge", start, item), apply("gt", item, stop)))
        return apply("and", apply("or", rises, falls), apply("eq", apply("mod", apply("sub", item, start), step), 0))
