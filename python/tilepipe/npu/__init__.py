"""The emulated `npu` device of torch. Only the submodules import torch."""

from __future__ import annotations


def enable_npu() -> None:
    """Gives torch an emulated `npu` device and serves `torch_npu`, `pypto` and `pypto_pro`, until the process ends."""
    from tilepipe.npu.activation import enable_with_torch
    from tilepipe.npu.availability import require_device

    enable_with_torch()
    require_device()
