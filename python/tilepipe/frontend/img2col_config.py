"""`pl.Img2ColConfig`, which both kernels and host code can construct."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tilepipe import _core
from tilepipe.frontend.records import RECORDS
from tilepipe.frontend.symbolic import Compound
from tilepipe.frontend.walk import Walk


@dataclasses.dataclass(frozen=True, kw_only=True)
class Img2ColConfig(Compound):
    """The window of a convolution. Each pair is height and width, and `padding` is top, bottom, left and right."""

    kernel: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]
    padding: Sequence[Any]
    pad_value: Any = 0

    def describe(self) -> str:
        return "an Img2ColConfig"

    def attribute(self, walk: Walk, name: str) -> Any:
        return vars(self)[name] if name in vars(self) else super().attribute(walk, name)

    def layout(self) -> Any:
        return repr([list(self.kernel), list(self.stride), list(self.dilation)])

    def parts(self) -> Sequence[Any]:
        return (*self.padding, self.pad_value)

    def with_parts(self, parts: Sequence[Any]) -> Img2ColConfig:
        return dataclasses.replace(self, padding=parts[:-1], pad_value=parts[-1])

    def _as_operand(self, builder: _core.Builder) -> Any:
        return builder.call(RECORDS["ir.Img2ColConfig"], (), vars(self), ())
