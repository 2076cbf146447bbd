"""A tiling as the device has it: the bytes of a C struct."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tilepipe import _core
from tilepipe.errors import host_finding, launch_error
from tilepipe.findings import Finding
from tilepipe.frontend.tiling import Tiling, read_tiling

_FORMATS = {"INT64": "<i8", "FP32": "<f4", "BOOL": "?"}


def _struct_of(tiling: Tiling) -> np.dtype[Any]:
    return np.dtype([(each.name, _FORMATS[each.dtype.name], each.length or ()) for each in tiling.fields], align=True)


def tiling_instance_to_bytes(instance: Any) -> bytes:
    try:
        if not dataclasses.is_dataclass(instance) or isinstance(instance, type):
            raise ValueError(f"a {type(instance).__name__} is no instance of a dataclass")
        tiling = read_tiling(type(instance))
        packed = np.zeros((), _struct_of(tiling))
        for field in tiling.fields:
            if np.shape(value := getattr(instance, field.name)) != packed[field.name].shape:
                raise ValueError(f"`{field.name}` must have {field.length or 1} items")
            packed[field.name] = value
    except (ValueError, TypeError, OverflowError) as error:
        raise launch_error(f"this tiling cannot be packed: {error}") from None
    return packed.tobytes()


def unpack_tiling(name: str, tiling: Tiling, raw: bytes) -> list[int]:
    """The bits of each scalar."""
    struct = _struct_of(tiling)
    if len(raw) < struct.itemsize:
        message = f"`{name}` holds {len(raw)} bytes, but a packed {tiling.name} has {struct.itemsize}"
        raise launch_error(message, "an int takes 8 bytes, a float 4 and a bool 1, each aligned to its size as in C")
    fields = np.frombuffer(raw, struct, count=1)
    bits: list[int] = []
    for field in tiling.fields:
        words = fields[field.name].ravel().view(f"<u{fields[field.name].itemsize}")
        bits += (np.minimum(words, 1) if field.dtype.name == "BOOL" else words).tolist()
    return bits


def judge_unwritten(name: str, tiling: Tiling, raw: bytes, marks: _core.StorageMarks, offset: int) -> list[Finding]:
    """A finding if fields still hold what `torch.empty` left. Only a note unless all do, as some may not be used."""
    if marks.is_sound:
        return []

    def is_unwritten(dtype: np.dtype[Any], start: int, *_: Any) -> bool:
        # A write through the raw storage changes the bytes, but not their marks.
        is_fresh = raw[start : start + dtype.itemsize] == b"\xff" * dtype.itemsize
        return is_fresh and not marks.is_defined(offset + start, dtype.itemsize)

    places = _struct_of(tiling).fields
    fields = [f"`{field}`" for field, place in places.items() if is_unwritten(*place)] if places else []
    if not fields:
        return []
    message = f"the tiling `{name}` lies in a tensor from torch.empty, where nothing has written {', '.join(fields)}"
    finding = host_finding("undefined-data", message, "fill the tensor before the launch")
    return [dataclasses.replace(finding, severity="warning" if len(fields) == len(tiling.fields) else "note")]


def packed_size(tiling: Tiling) -> int:
    return _struct_of(tiling).itemsize
