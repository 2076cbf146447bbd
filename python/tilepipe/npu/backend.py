"""Registers the device with torch, in the slot that torch keeps for out-of-tree backends."""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from tilepipe.npu.device_guard import claim_slot

# Operators without a tensor operand, which therefore never reach the tensor subclass.
# The remaining factories are built by torch from these.
_FACTORIES = (
    *("empty.memory_format", "empty_strided", "zeros", "ones", "full", "scalar_tensor", "rand", "randn"),
    *("arange", "arange.start", "arange.start_step", "eye", "eye.m", "linspace", "logspace"),
    *("randperm", "randperm.generator", "tril_indices", "triu_indices"),
)

# Torch drops an operator's registration when its `Library` is garbage-collected, so the libraries are kept here.
_libraries: list[torch.library.Library] = []


def register() -> None:
    if _libraries:
        return
    from tilepipe.npu import amp, device

    claim_slot("npu", device)
    sys.modules["torch.npu"] = device
    sys.modules["torch.npu.amp"] = amp
    _libraries.extend([_device_operators(), amp.register_casts(), _fall_through("AutocastPrivateUse1")])
    # An older torch leaves it to the device to let through a custom operator that has no derivative.
    if not torch._C._dispatch_has_backend_fallback(torch._C.DispatchKey.AutogradPrivateUse1):
        _libraries.append(_fall_through("AutogradPrivateUse1"))
    for module in (torch.autograd, torch.autograd.graph):
        vars(module)["_engine_run_backward"] = _on_the_calling_thread(vars(module)["_engine_run_backward"])
    # `Module.to` must change the class of each parameter, which assigning to `.data` cannot do.
    torch.__future__.set_swap_module_params_on_conversion(True)
    setattr(torch, "Generator", _Generator)  # noqa: B010
    setattr(torch, "compile", _with_graph_backend(torch.compile))  # noqa: B010


def _fall_through(key: str) -> torch.library.Library:
    """An operator with no kernel for this dispatch key goes on to the next key."""
    library: Any = torch.library.Library("_", "IMPL")  # type: ignore[no-untyped-call]
    library.fallback(torch.library.fallthrough_kernel, key)
    return library  # type: ignore[no-any-return]


def _on_the_calling_thread(run_backward: Callable[..., Any]) -> Callable[..., Any]:
    """Torch's own thread for the device would see no `options` or `record`, and may abort the process at its exit."""

    @functools.wraps(run_backward)
    def run_here(*args: Any, **kwargs: Any) -> Any:
        try:
            with torch.autograd.set_multithreading_enabled(False):
                return run_backward(*args, **kwargs)
        finally:
            _let_idle_thread_start()

    return run_here


@functools.cache
def _let_idle_thread_start() -> None:
    """The first pass still starts that thread. It needs the GIL once, and an exit before then would stall for 10 s."""
    time.sleep(0.05)


def _with_graph_backend(compile: Callable[..., Any]) -> Callable[..., Any]:
    """The device's backend of `torch.compile` captures a function as a graph, which gives the values of eager code."""

    @functools.wraps(compile)
    def compile_or_keep(model: Any = None, **options: Any) -> Any:
        if options.get("backend") != "npugraph_ex":
            return compile(model, **options)
        return model if model is not None else lambda function: function

    return compile_or_keep


def _device_operators() -> torch.library.Library:
    from tilepipe.npu.tensor import NpuTensor, run_on_host

    # `torch.compile` must not trace the device's own workings.
    frames: Any = torch._C._dynamo.eval_frame
    for function in (run_on_host, NpuTensor.__torch_dispatch__):
        if hasattr(frames, "set_code_exec_strategy"):
            skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
            frames.set_code_exec_strategy(function.__code__, skip)
        else:
            frames.skip_code(function.__code__)

    def copy_from(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> Any:
        return run_on_host(torch.ops.aten.copy_.default, target, source)

    def factory(name: str, *args: Any, **kwargs: Any) -> Any:
        packet, _, overload = name.partition(".")
        return run_on_host(getattr(getattr(torch.ops.aten, packet), overload or "default"), *args, **kwargs)

    def can_share_data(first: torch.Tensor, second: torch.Tensor) -> bool:
        return isinstance(first, NpuTensor) and isinstance(second, NpuTensor)

    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    for name in _FACTORIES:
        library.impl(name, functools.partial(factory, name), "PrivateUse1")
    # `torch.tensor` calls these two with tensor subclasses switched off.
    library.impl("_copy_from", copy_from, "PrivateUse1")
    library.impl("_local_scalar_dense", NpuTensor.item, "PrivateUse1")
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        library.impl("_has_compatible_shallow_copy_type", can_share_data, key)
    return library  # type: ignore[no-any-return]


class _AnyGenerator(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(torch._C.Generator, metaclass=_AnyGenerator):
    """Stands for `torch.Generator`, as a Python backend cannot give torch generators of its own."""

    _device: torch.device

    def __new__(cls, device: Any = "cpu") -> Any:
        if torch.device(device).type != "npu":
            return torch._C.Generator(device)
        generator = super().__new__(cls)
        generator._device = torch.device(device)
        return generator

    def __init__(self, device: Any = "cpu") -> None:
        pass

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self._device
