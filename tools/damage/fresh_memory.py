"""Chooses the byte that memory holds before anything has written it, on the chip and in global memory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from tilepipe import _core
from tilepipe.runtime.marks import mark_undefined

#: What users get, which is NaN or -1, and a byte that gives an ordinary number in every dtype.
USUAL, FINITE = 0xFF, 0x3C

_filling = ContextVar("filling", default=USUAL)


@contextlib.contextmanager
def filled_with(byte: int) -> Iterator[None]:
    token = _filling.set(byte)
    _core.set_fresh_byte(byte)
    try:
        yield
    finally:
        _filling.reset(token)
        _core.set_fresh_byte(_filling.get())


def empty(rows: int, cols: int) -> Any:
    """An FP32 tensor on the emulated device, which must be enabled."""
    # Imported late, as it takes seconds and few kernels need it.
    import torch

    tensor: Any = torch.empty(rows, cols, device="npu")
    mark_undefined(tensor.untyped_storage(), _filling.get())
    return tensor
