"""The enums of the language, made from the core's table."""

from __future__ import annotations

import enum
from typing import Any

from tilepipe import _core

_C_TYPES = {
    "BOOL": "bool",
    "FP16": "half",
    "FP32": "float",
    "BF16": "bfloat16_t",
    "HF8": "hifloat8_t",
    "FP8E4M3FN": "float8_e4m3_t",
    "FP8E5M2": "float8_e5m2_t",
    "FP8E8M0": "float8_e8m0_t",
    "FP4E2M1": "float4_e2m1x2_t",
    "FP4E1M2": "float4_e1m2x2_t",
}


class DType(enum.Enum):
    """The methods of `pl.DataType`."""

    def bits(self) -> int:
        return _core.dtype_bits(self.value)

    def is_signed(self) -> bool:
        return self.name.startswith("INT")

    def is_unsigned(self) -> bool:
        return self.name.startswith("UINT")

    def is_int(self) -> bool:
        return self.is_signed() or self.is_unsigned()

    def is_float(self) -> bool:
        return not self.is_int() and self.name != "BOOL"

    def to_c_type_string(self) -> str:
        return _C_TYPES.get(self.name, f"{self}_t")

    def __str__(self) -> str:
        return self.name.lower()

    get_bit = bits
    is_signed_int = is_signed
    is_unsigned_int = is_unsigned
    to_string = __str__


def _make_enum(name: str, members: list[str]) -> Any:
    base: Any = DType if name == "DataType" else enum.Enum
    made = base(name, members, start=0, module="tilepipe.language")
    # The core's builder recognises a member of the language's enums by this attribute.
    made._enum_name = name
    return made


ENUMS: dict[str, Any] = {name: _make_enum(name, members) for name, members in _core.enums().items()}
MEMBERS: dict[str, list[Any]] = {name: list(made) for name, made in ENUMS.items()}

DataType = ENUMS["DataType"]
Layout = ENUMS["Layout"]
