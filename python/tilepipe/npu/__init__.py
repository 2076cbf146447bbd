"""The emulated `npu` device of torch. Only the submodules import torch."""

from __future__ import annotations

import importlib


def enable_npu() -> None:
    """Gives torch an emulated `npu` device and serves `torch_npu`, `pypto` and `pypto_pro`, until the process ends."""
    from tilepipe.npu.activation import enable_with_torch

    enable_with_torch()
    importlib.import_module("torch")
