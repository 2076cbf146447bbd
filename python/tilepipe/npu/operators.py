"""The functions of `torch_npu` that prepare a kernel's arguments."""

from __future__ import annotations

import enum

import torch

from tilepipe.errors import unsupported
from tilepipe.npu import fractal
from tilepipe.npu import hifloat8 as hifloat8_codec
from tilepipe.npu.tensor import NpuTensor, values, wrap

#: Each release of the real package has the number of the torch that it is for.
__version__ = torch.__version__.partition("+")[0]

#: Torch has no such dtype, so it is named by a number and held as uint8.
hifloat8 = 290

_SCALE_BITS = 0xFFFFE000
_SIGNED_RESULT = 1 << 46
_OFFSET_SHIFT = 37


class Format(enum.IntEnum):
    NCHW = 0
    ND = 2
    FRACTAL_NZ = 29


def _on_device(tensor: object, function: str) -> NpuTensor:
    if not isinstance(tensor, NpuTensor):
        found = f"one on {tensor.device}" if isinstance(tensor, torch.Tensor) else type(tensor).__name__
        raise RuntimeError(f"`torch_npu.{function}` needs a tensor on the npu device, not {found}")
    return tensor


def npu_trans_quant_param(scale: torch.Tensor, offset: torch.Tensor | None = None, round_mode: int = 0) -> torch.Tensor:
    """Packs FP32 scales, cut to 10 mantissa bits, and 9-bit offsets into the words that quantising stores read."""
    scales = values(_on_device(scale, "npu_trans_quant_param"))
    if scales.dtype != torch.float32:
        raise RuntimeError(f"`torch_npu.npu_trans_quant_param` needs float32 scales, not {scales.dtype}")
    if round_mode != 0:
        raise unsupported(f"`torch_npu.npu_trans_quant_param` with round_mode={round_mode} is not supported")
    words = scales.view(torch.int32).long() & _SCALE_BITS | _SIGNED_RESULT
    if offset is not None:
        offsets = values(_on_device(offset, "npu_trans_quant_param")).round().clamp(-256, 255).long()
        words = words | (offsets & 0x1FF) << _OFFSET_SHIFT
    return wrap(words, scale.device)


def get_npu_format(tensor: torch.Tensor) -> Format:
    return Format.FRACTAL_NZ if _on_device(tensor, "get_npu_format")._tilepipe_fractal else Format.ND


def npu_format_cast(tensor: torch.Tensor, acl_format: int) -> torch.Tensor:
    """A copy of the tensor whose bytes are laid out in `acl_format`."""
    logical = values(_on_device(tensor, "npu_format_cast"))
    if acl_format in (Format.NCHW, Format.ND):
        return wrap(logical.clone(memory_format=torch.contiguous_format), tensor.device)
    if acl_format != Format.FRACTAL_NZ:
        raise unsupported(f"format {acl_format} is not supported; ND (2) and FRACTAL_NZ (29) are")
    columns = fractal.columns(logical)
    if logical.dim() < 2 or logical.shape[-2] % fractal.ROWS or logical.shape[-1] % columns:
        raise unsupported(
            f"FRACTAL_NZ is supported only for whole {fractal.ROWS} x {columns} fractals, not {list(logical.shape)}",
            "pad the last two axes first",
        )
    result = wrap(fractal.to_fractal(logical), tensor.device)
    result._tilepipe_fractal = True
    return result


def npu_dtype_cast(
    tensor: torch.Tensor, dtype: torch.dtype | int, input_dtype: torch.dtype | int | None = None
) -> torch.Tensor:
    """Converts values. `input_dtype=hifloat8` says that a uint8 tensor holds that type."""
    numbers = values(_on_device(tensor, "npu_dtype_cast"))
    if input_dtype == hifloat8:
        numbers = hifloat8_codec.decode(numbers.view(torch.uint8))
    elif input_dtype not in (None, tensor.dtype):
        raise unsupported(f"`torch_npu.npu_dtype_cast` from {input_dtype}, held as {tensor.dtype}, is not supported")
    if dtype == hifloat8:
        return wrap(hifloat8_codec.encode(numbers), tensor.device)
    if not isinstance(dtype, torch.dtype):
        raise unsupported(f"`torch_npu.npu_dtype_cast` to {dtype!r} is not supported")
    return wrap(numbers.to(dtype, copy=True), tensor.device)
