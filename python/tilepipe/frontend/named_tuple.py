"""Values with named fields that never change: what `pl.make_tuple` gives, and a tiling argument."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilepipe.frontend.expressions import sequence_item
from tilepipe.frontend.symbolic import Compound
from tilepipe.frontend.walk import Walk


@dataclass(frozen=True, eq=False)
class NamedTuple(Compound):
    fields: Mapping[str, Any]
    description: str = "a named tuple"

    def describe(self) -> str:
        return self.description

    def layout(self) -> Any:
        return tuple(self.fields)

    def parts(self) -> Sequence[Any]:
        return tuple(self.fields.values())

    def with_parts(self, parts: Sequence[Any]) -> NamedTuple:
        return NamedTuple(dict(zip(self.fields, parts, strict=True)), self.description)

    def attribute(self, walk: Walk, name: str) -> Any:
        if name not in self.fields:
            walk.fail("undefined-name", f"{self.describe()} has no field `{name}`", f"it has {', '.join(self.fields)}")
        return self.fields[name]

    def set_attribute(self, walk: Walk, name: str, value: Any) -> None:
        help = "the fields of a pl.struct can"
        walk.fail("invalid-operation", f"the fields of {self.describe()} cannot be assigned", help)

    def item(self, walk: Walk, index: Any) -> Any:
        return sequence_item(walk, self.parts(), index)

    def unpacked(self, walk: Walk) -> Sequence[Any]:
        return self.parts()

    def _as_operand(self, builder: Any) -> Any:
        return self.parts()
