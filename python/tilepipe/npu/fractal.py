"""The FRACTAL_NZ arrangement of a tensor's last two axes. Both arrangements keep the logical shape."""

from __future__ import annotations

import torch

ROWS = 16


def columns(tensor: torch.Tensor) -> int:
    return 32 if tensor.element_size() == 1 else 16


def to_fractal(tensor: torch.Tensor) -> torch.Tensor:
    *outer, width = tensor.shape
    strips = tensor.reshape(*outer, width // columns(tensor), columns(tensor)).transpose(-2, -3)
    return strips.clone(memory_format=torch.contiguous_format).view(tensor.shape)


def from_fractal(tensor: torch.Tensor) -> torch.Tensor:
    *batch, height, width = tensor.shape
    strips = tensor.view(*batch, width // columns(tensor), height, columns(tensor))
    return strips.transpose(-2, -3).clone(memory_format=torch.contiguous_format).view(tensor.shape)
