"""The dataclass that a tiling argument is an instance of."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from tilepipe import _core
from tilepipe.frontend.enums import DataType, DType
from tilepipe.frontend.named_tuple import NamedTuple
from tilepipe.frontend.walk import Walk

MAX_ITEMS = 2048

_DTYPES = {"int": DataType.INT64, "float": DataType.FP32, "bool": DataType.BOOL}
# Python cannot evaluate `int[4]`, so such annotations are postponed and reach us as text.
_ANNOTATION = re.compile(r"""['"]?(int|float|bool)\s*(?:\[\s*(\d{1,9})\s*\])?['"]?""")


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    dtype: DType
    #: The number of items in an array, and None for a scalar.
    length: int | None


@dataclasses.dataclass(frozen=True)
class Tiling:
    name: str
    fields: tuple[Field, ...]

    def unpack(self, walk: Walk, packed: _core.Value) -> NamedTuple:
        dtypes = [field.dtype.value for field in self.fields for _ in range(field.length or 1)]
        values = walk.emit("ir.unpack", [packed, dtypes])
        items = iter(values if len(dtypes) > 1 else [values])
        fields = {
            field.name: next(items) if field.length is None else tuple(next(items) for _ in range(field.length))
            for field in self.fields
        }
        return NamedTuple(fields, f"the tiling `{self.name}`")


def read_tiling(cls: Any) -> Tiling:
    """Raises ValueError with what is wrong with the dataclass."""
    fields = []
    for field in dataclasses.fields(cls):
        text = field.type if isinstance(field.type, str) else getattr(field.type, "__name__", repr(field.type))
        match = _ANNOTATION.fullmatch(text)
        if match is None or (match[2] and not 1 <= int(match[2]) <= MAX_ITEMS):
            raise ValueError(f"the field `{cls.__name__}.{field.name}` has the type {text}")
        fields.append(Field(field.name, _DTYPES[match[1]], int(match[2]) if match[2] else None))
    if not fields:
        raise ValueError(f"`{cls.__name__}` has no fields")
    return Tiling(cls.__name__, tuple(fields))
