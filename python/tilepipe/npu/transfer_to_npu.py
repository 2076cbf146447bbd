"""`torch_npu.contrib.transfer_to_npu`. Importing it sends code that was written for CUDA to the device."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import torch

from tilepipe.npu import amp, device

_FUNCTIONS = """
    arange as_tensor asarray bartlett_window blackman_window empty empty_like empty_strided eye full full_like
    hamming_window hann_window kaiser_window linspace logspace normal ones ones_like rand rand_like randint randint_like
    randn randn_like randperm scalar_tensor tensor tril_indices triu_indices zeros zeros_like
""".split()
_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros to".split()
_OF_THE_MODULE = """
    Event Stream current_device current_stream default_stream device_count empty_cache get_device_name
    get_device_properties init is_available is_bf16_supported is_current_stream_capturing manual_seed manual_seed_all
    memory_reserved set_device set_stream stream synchronize
""".split()


def _redirected(value: Any) -> Any:
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("npu", value.index) if value.index is not None else torch.device("npu")
    return "npu" + value[4:] if isinstance(value, str) and re.fullmatch(r"cuda(:\d+)?", value) else value


def _redirecting(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def on_npu(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_redirected, args), **{name: _redirected(each) for name, each in kwargs.items()})

    return on_npu


def _redirect() -> None:
    wrapped: list[tuple[Any, list[str]]] = [
        (torch, _FUNCTIONS),
        (torch.Tensor, _METHODS),
        (torch.nn.Module, ["to", "to_empty"]),
        (torch.amp.autocast_mode.autocast, ["__init__"]),
        (torch.amp.grad_scaler.GradScaler, ["__init__"]),
        (torch.Generator, ["__new__"]),
        (device.device, ["__init__"]),
        (device.Stream, ["__init__"]),
    ]
    for owner, names in wrapped:
        for name in names:
            setattr(owner, name, _redirecting(getattr(owner, name)))
    for name in _OF_THE_MODULE:
        ours = getattr(device, name)
        setattr(torch.cuda, name, ours if isinstance(ours, type) else _redirecting(ours))
    replaced = [
        (torch.cuda, "device", device.device),
        (torch.cuda.amp, "autocast", amp.autocast),
        (torch.cuda.amp, "GradScaler", amp.GradScaler),
        (torch.Tensor, "cuda", _redirecting(vars(torch.Tensor)["npu"])),
        (torch.Tensor, "is_cuda", vars(torch.Tensor)["is_npu"]),
        (torch.nn.Module, "cuda", _redirecting(vars(torch.nn.Module)["npu"])),
    ]
    for owner, name, ours in replaced:
        setattr(owner, name, ours)


_redirect()
