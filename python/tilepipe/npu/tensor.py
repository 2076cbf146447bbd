"""A tensor on the emulated device: a wrapper without storage, around the CPU tensor that holds its bytes."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

from tilepipe.errors import unsupported
from tilepipe.npu.fractal import from_fractal, to_fractal
from tilepipe.npu.selection import resolve
from tilepipe.npu.streams import current_stream, wait_for_device
from tilepipe.runtime import marks
from tilepipe.runtime.tensor_lists import note_address_taken

_CPU = torch.device("cpu")
#: Code for the device, then for any device. Torch crashes on a call by a key under which nothing is registered.
_DEVICE_KEYS = [
    getattr(torch._C.DispatchKey, name)
    for name in (
        "PrivateUse1",
        "CompositeExplicitAutogradNonFunctional",
        "CompositeExplicitAutograd",
        "CompositeImplicitAutograd",
    )
]
_BASE_DATA: Any = vars(torch._C.TensorBase)["data"]

_ALLOCATORS = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
_READERS = {"_local_scalar_dense", "allclose", "equal", "is_nonzero"}
_INDEXERS = {"index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index", "_unsafe_index_put"}


class NpuTensor(torch.Tensor):
    #: The CPU tensor that holds the bytes, which a launch reads and writes.
    _tilepipe_host: torch.Tensor
    _tilepipe_device: torch.device
    #: Whether the bytes are in FRACTAL_NZ order. Torch operations see the logical order all the same.
    _tilepipe_fractal = False

    __torch_function__: Any = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: OpOverload, types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return run_on_host(func, *args, **(kwargs or {}))

    @property
    def data(self) -> torch.Tensor:
        alias: torch.Tensor = _BASE_DATA.__get__(self)
        return alias

    @data.setter
    def data(self, other: Any) -> None:
        _BASE_DATA.__set__(self, other)
        self._tilepipe_host = other._tilepipe_host.detach()
        self._tilepipe_device = other._tilepipe_device
        self._tilepipe_fractal = other._tilepipe_fractal

    def item(self) -> Any:
        wait_for_device()
        return self._tilepipe_host.item()

    def tolist(self) -> Any:
        return _awaited(self).tolist()

    def data_ptr(self) -> int:
        note_address_taken(self._tilepipe_host.untyped_storage())
        return self._tilepipe_host.data_ptr()

    def untyped_storage(self) -> torch.UntypedStorage:
        storage = self._tilepipe_host.untyped_storage()
        note_address_taken(storage)
        return storage

    def record_stream(self, stream: object) -> None:
        """Does nothing: launches and operators run synchronously, so memory is never reused too early."""

    def numpy(self, *, force: bool = False) -> Any:
        if force:
            return _awaited(self).clone().numpy(force=True)
        raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")

    def __dlpack__(self, **kwargs: Any) -> Any:
        raise BufferError(f"can't export a tensor on {self.device}. Use Tensor.cpu() first.")

    def __repr__(self, *, tensor_contents: object = None) -> str:  # type: ignore[override]
        grad = ", requires_grad=True" if self.requires_grad else ""
        return f"{repr(_awaited(self))[:-1]}, device='{self.device}'{grad})"

    def __format__(self, format_spec: str) -> str:
        return format(self.item() if self.dim() == 0 else repr(self), format_spec)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # Torch's own rebuild function, so that `torch.load` accepts the pickle and honours `map_location`.
        rebuild = torch._utils._rebuild_device_tensor_from_cpu_tensor
        return rebuild, (_awaited(self), self.dtype, str(self.device), self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> NpuTensor:
        twin = wrap(self._tilepipe_host, self._tilepipe_device)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        twin.requires_grad_(self.requires_grad)
        twin.grad = copy.deepcopy(self.grad, memo) if self.is_leaf else None
        return twin


def wrap(host: torch.Tensor, device: torch.device) -> NpuTensor:
    """A device tensor on the bytes of `host`."""
    if host.is_inference() != torch.is_inference_mode_enabled():
        # A view is an inference tensor exactly if its base is one, whatever the mode that it is taken in.
        with torch.inference_mode(host.is_inference()):
            return wrap(host, device)
    tensor: NpuTensor = torch.Tensor._make_wrapper_subclass(
        NpuTensor, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=device
    )
    tensor._tilepipe_host = host
    tensor._tilepipe_device = device
    return tensor


def values(tensor: NpuTensor) -> torch.Tensor:
    """The elements in logical order, on the host."""
    return from_fractal(tensor._tilepipe_host) if tensor._tilepipe_fractal else tensor._tilepipe_host


def _awaited(tensor: NpuTensor) -> torch.Tensor:
    wait_for_device()
    return values(tensor)


@dataclass(frozen=True)
class _Traits:
    """What an operator needs besides being run on the host tensors."""

    #: Position and name of each argument that the operator writes.
    written: tuple[tuple[int, str], ...]
    #: False for an operator that changes only their shape or strides.
    writes_elements: bool
    #: False for one that only allocates, or makes or changes a view. A capture runs those at once.
    computes: bool
    name: str
    #: For an operator of the user's own that takes device tensors, and may launch kernels on them: its code's key.
    custom_key: Any


@functools.cache
def _traits(func: OpOverload) -> _Traits:
    arguments = enumerate(func._schema.arguments)
    return _Traits(
        written=tuple((at, each.name) for at, each in arguments if each.alias_info and each.alias_info.is_write),
        writes_elements=torch.Tag.inplace_view not in func.tags,
        computes=not (
            func.is_view or torch.Tag.inplace_view in func.tags or func._opname in (*_ALLOCATORS, "_unsafe_view")
        ),
        name=func._opname,
        custom_key=None
        if func.namespace in ("aten", "prims")
        else next(filter(func.has_kernel_for_dispatch_key, _DEVICE_KEYS), None),
    )


class _Operands:
    """Unwraps the arguments of one call and notes which devices they were on."""

    def __init__(self) -> None:
        self.device: torch.device | None = None
        #: A second device among the operands.
        self.stray: torch.device | None = None
        self.fractal: list[tuple[NpuTensor, torch.Tensor]] = []

    def unwrap(self, value: Any) -> Any:
        if isinstance(value, NpuTensor):
            if self.device is None:
                self.device = value._tilepipe_device
            elif self.device != value._tilepipe_device:
                self.stray = value._tilepipe_device
            if value._tilepipe_fractal:
                self.fractal.append((value, values(value)))
                return self.fractal[-1][1]
            return value._tilepipe_host
        if isinstance(value, list | tuple):
            return [self.unwrap(item) for item in value]
        if isinstance(value, torch.Tensor) and value.dim():
            self.stray = value.device
        return value


def run_on_host(func: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """Runs an operator whose operands or result are on the device."""
    traits = _traits(func)
    if traits.custom_key is not None:
        return func._op_dk(traits.custom_key, *args, **kwargs)
    if _gives_to_host(traits, args, kwargs):
        wait_for_device()
    elif (steps := current_stream().captured_steps) is not None and traits.computes:
        return _capture(steps, func, traits, args, kwargs)
    return _run_now(func, traits, args, kwargs)


def _gives_to_host(traits: _Traits, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if traits.name == "copy_":
        return not isinstance(args[0], NpuTensor)
    return traits.name in _READERS or (traits.name == "_to_copy" and kwargs.get("device") == _CPU)


def _capture(
    steps: list[Callable[[], object]], func: OpOverload, traits: _Traits, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Gives results that hold nothing yet, and adds the step that fills them."""
    if traits.written:
        written = _written(traits, args, kwargs)
        results = None if not func._schema.returns else written[0] if len(func._schema.returns) == 1 else written
    else:
        results = _allocate_results(func, args, kwargs)
    is_inference = torch.is_inference_mode_enabled()
    # Aliases keep the places, whatever later becomes of the user's tensors.
    args, kwargs, targets = tree_map_only(NpuTensor, _alias, (args, kwargs, results))
    shapes = [each.shape for each in _written(traits, args, kwargs)]

    def step() -> None:
        with torch.inference_mode(is_inference), torch.no_grad():
            fresh = _run_now(func, traits, args, kwargs)
            if shapes != [each.shape for each in _written(traits, args, kwargs)]:
                message = f"`{func._opname}` resizes its output, which a graph cannot do"
                raise unsupported(message, "give `out` the shape of the result before the capture")
            for target, source in zip(tree_leaves(targets), tree_leaves(fresh), strict=True):
                if not traits.written and isinstance(target, NpuTensor):
                    target._tilepipe_host.copy_(source._tilepipe_host)
                    marks.define(target._tilepipe_host)

    steps.append(step)
    return results


def _alias(tensor: NpuTensor) -> NpuTensor:
    alias = wrap(tensor._tilepipe_host.detach(), tensor._tilepipe_device)
    alias._tilepipe_fractal = tensor._tilepipe_fractal
    return alias


def _allocate_results(func: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    operands = [each for each in tree_leaves((args, kwargs)) if isinstance(each, NpuTensor)]
    device = operands[0]._tilepipe_device if operands else resolve(kwargs.get("device"))
    args, kwargs = tree_map_only(NpuTensor, lambda each: each._tilepipe_host.to("meta"), (args, kwargs))
    try:
        shapes = func(*args, **kwargs | ({"device": torch.device("meta")} if kwargs.get("device") else {}))
    except NotImplementedError:
        raise unsupported(
            f"`{func._opname}` cannot be captured, as the shape of its result depends on values"
        ) from None

    def allocate(like: torch.Tensor) -> NpuTensor:
        host = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=_CPU)
        _mark_undefined(host)
        return wrap(host, device)

    return tree_map_only(torch.Tensor, allocate, shapes)


def _mark_undefined(host: torch.Tensor) -> None:
    # All ones is NaN in the float types, so that an output which no kernel wrote cannot look right.
    marks.mark_undefined(host.untyped_storage(), 1 if host.dtype == torch.bool else 0xFF)


def _run_now(func: OpOverload, traits: _Traits, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    operands = _Operands()
    if traits.name in _INDEXERS and isinstance(args[0], NpuTensor):
        indices = [values(index) if isinstance(index, NpuTensor) else index for index in args[1]]
        host_args = [operands.unwrap(args[0]), indices, *map(operands.unwrap, args[2:])]
    else:
        host_args = [operands.unwrap(value) for value in args]
    host_kwargs = {name: operands.unwrap(value) for name, value in kwargs.items()}
    written = _written(traits, args, kwargs) if traits.written else ()
    if traits.name != "copy_" and (operands.stray or not all(isinstance(each, NpuTensor) for each in written)):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{operands.device} and {operands.stray or _CPU}! (in {func})"
        )
    if operands.fractal and func.is_view:
        return _fractal_alias(traits, args[0])

    device = operands.device
    if (target := kwargs.get("device")) is not None:
        device = resolve(target) if target.type == "npu" else None
        if device is not None:
            host_kwargs["device"] = _CPU
    host_kwargs.pop("non_blocking", None)  # On the host, this would ask for pinned memory.
    result = func(*host_args, **host_kwargs)

    if traits.written:
        for tensor, logical in operands.fractal:
            if any(tensor is each for each in written):
                tensor._tilepipe_host.copy_(to_fractal(logical))
        for output in written:
            _refresh_shape(output)
            if isinstance(output, NpuTensor) and traits.writes_elements:
                marks.define(output._tilepipe_host)
        return _wrap_results(result, device, written)
    if device is None:
        return result
    if traits.name in _ALLOCATORS:
        _mark_undefined(result)
    return _wrap_results(result, device, ())


def _written(traits: _Traits, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    tensors: list[torch.Tensor] = []
    for position, name in traits.written:
        value = args[position] if position < len(args) else kwargs.get(name)
        if value is not None:
            tensors += value if isinstance(value, list | tuple) else [value]
    return tuple(tensors)


def _wrap_results(result: Any, device: Any, written: tuple[torch.Tensor, ...]) -> Any:
    if isinstance(result, torch.Tensor):
        for tensor in written:
            if result is getattr(tensor, "_tilepipe_host", tensor) or getattr(tensor, "_tilepipe_fractal", False):
                return tensor
        return wrap(result, device)
    if isinstance(result, list | tuple):
        return type(result)([_wrap_results(item, device, written) for item in result])
    return result


def _refresh_shape(tensor: torch.Tensor) -> None:
    """Updates a wrapper's shape and strides after an operator has changed those of its host tensor."""
    if isinstance(tensor, NpuTensor):
        host = tensor._tilepipe_host
        if (
            tensor.shape != host.shape
            or tensor.stride() != host.stride()
            or tensor.storage_offset() != host.storage_offset()
        ):
            _BASE_DATA.__set__(tensor, wrap(host, tensor._tilepipe_device))


def _fractal_alias(traits: _Traits, tensor: NpuTensor) -> NpuTensor:
    if traits.name not in ("alias", "detach"):
        raise unsupported(
            f"`{traits.name}` takes a view of a FRACTAL_NZ tensor, which is not supported",
            "convert it first, with `torch_npu.npu_format_cast(tensor, 2)`",
        )
    return _alias(tensor)
