"""The types that a kernel's parameters are annotated with."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

from tilepipe.frontend.enums import DType


class Extent(enum.Enum):
    #: Read from the argument at each launch.
    DYNAMIC = enum.auto()
    #: Read from the argument and compiled in.
    STATIC = enum.auto()


class Direction(enum.Enum):
    """Whether a tensor is an input or an output. Only the device's profiler reads this mark."""

    Input = enum.auto()
    Output = enum.auto()


@dataclass(frozen=True, init=False)
class Annotation:
    """Holds its items unchecked. They are checked when the kernel is compiled, so that an error can name the line."""

    items: tuple[Any, ...]

    def __init__(self, *items: Any) -> None:
        object.__setattr__(self, "items", items)

    def __class_getitem__(cls, items: Any) -> Any:
        return cls(*items) if isinstance(items, tuple) else cls(items)


class Tensor(Annotation):
    """`Tensor[shape, dtype]` or `Tensor[shape, dtype, layout]`: an array in global memory."""


class Ptr(Annotation):
    """`Ptr[dtype]`: the address of an array in global memory."""


class Tile(Annotation):
    """`Tile[shape, dtype]`: a tile, as the parameter of a helper."""


class Scalar(Annotation):
    """`Scalar[dtype]`: the same as the dtype alone."""


def scalar_dtype(annotation: Any) -> DType | None:
    """The dtype that an annotation gives a scalar, if it gives one."""
    if isinstance(annotation, Scalar) and len(annotation.items) == 1:
        annotation = annotation.items[0]
    return annotation if isinstance(annotation, DType) else None
