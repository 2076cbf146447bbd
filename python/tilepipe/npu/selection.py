"""The device that each thread has selected, and the device that an argument such as "npu:0" or None means."""

from __future__ import annotations

import threading
from typing import Any

import torch


class _Selection(threading.local):
    index = 0


selected = _Selection()


def index_of(device: Any) -> int:
    if isinstance(device, str):
        device = torch.device(device)
    if device is not None and not isinstance(device, int):
        if device.type != "npu":
            raise ValueError(f"Expected an npu device, but got: {device}")
        device = device.index
    return selected.index if device is None or device < 0 else int(device)


def resolve(device: Any) -> torch.device:
    """The `torch.device`, with its index, that a number, name, device or None stands for."""
    return torch.device("npu", index_of(device))
