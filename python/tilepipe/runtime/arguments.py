"""Checks the arguments of a launch against the kernel's parameters, and finds their bytes."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import dataclasses
import numbers
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilepipe import _core
from tilepipe.errors import launch_error
from tilepipe.findings import Finding
from tilepipe.frontend.annotations import Extent
from tilepipe.frontend.enums import DType, Layout
from tilepipe.frontend.parameters import ABSENT, Parameter
from tilepipe.frontend.tiling import Tiling
from tilepipe.runtime.foreign_arrays import view_of
from tilepipe.runtime.marks import marks_of
from tilepipe.runtime.tiling_bytes import judge_unwritten, packed_size, unpack_tiling

_RAW_BYTES = ("uint8", "int8")

# The host dtypes that each dtype is accepted as. Bits are never converted.
_HOST_DTYPES = {
    "BOOL": ("bool", "uint8"),
    "INT8": ("int8",),
    "UINT8": ("uint8",),
    "INT16": ("int16", "uint16"),
    "UINT16": ("uint16", "int16"),
    "INT32": ("int32",),
    "UINT32": ("uint32", "int32"),
    "INT64": ("int64",),
    "UINT64": ("uint64", "int64"),
    "FP16": ("float16",),
    "BF16": ("bfloat16",),
    "FP32": ("float32",),
    "FP8E4M3FN": ("float8_e4m3fn", *_RAW_BYTES),
    "FP8E5M2": ("float8_e5m2", *_RAW_BYTES),
    "FP8E8M0": ("float8_e8m0fnu", *_RAW_BYTES),
    "FP4E2M1": (*_RAW_BYTES, "float4_e2m1fn_x2"),
}


@dataclass
class HostArray:
    address: int
    size: int
    shape: tuple[int, ...]
    dtype: str
    is_contiguous: bool
    is_writable: bool = True
    #: For a device tensor: the marks of its storage, and its offset there.
    marks: tuple[Any, ...] = ()


@dataclass
class BoundArgument:
    """One argument, ready for the core."""

    #: A scalar's bits, or an array's (address, bytes, shape, counts_pairs, start, *marks). See bindings/launch.cpp.
    value: Any
    #: The extents that are compiled in, and -1 for the others.
    static_shape: tuple[int, ...] = ()
    is_writable: bool = True
    #: The array, tensor or storage that has its bytes.
    owner: Any = None
    #: About bytes that have been read on the host.
    findings: Sequence[Finding] = ()
    #: The strided view that was passed, if `owner` is all of its storage.
    view: Any = None
    #: Whether its bytes are the fields of a tiling, which the kernel takes as scalars.
    is_tiling: bool = False


def adopt(parameter: Parameter, value: Any) -> Any:
    """Gives a NumPy view in place of another library's array, and anything else as it is."""
    if is_array(value) or parameter.kind == "scalar" or value is None or isinstance(value, np.generic):
        return value
    # A structure of ctypes has both a tiling's fields and a buffer.
    if parameter.tiling and all(hasattr(value, field.name) for field in parameter.tiling.fields):
        return value
    return view_of(parameter.name, value)


def bind(parameter: Parameter, value: Any) -> BoundArgument:
    if parameter.kind == "scalar":
        return BoundArgument(_scalar_bits(parameter.name, parameter.dtype, value))
    if parameter.tiling:
        return _bind_tiling(parameter, parameter.tiling, value)
    if value is None and parameter.kind == "pointer":
        return BoundArgument((0, 0, (), False, 0), ABSENT)
    if value is None:
        # An absent tensor has no bytes, so that any access to it is out of bounds.
        shape = tuple(extent if isinstance(extent, int) else 0 for extent in parameter.shape if extent is not ...)
        return BoundArgument((0, 0, shape, False, 0), _static_shape(parameter, shape))
    array = _host_array(parameter, value)
    if parameter.kind == "pointer" and not array.is_contiguous:
        return dataclasses.replace(_within_storage(parameter, value, array), view=value)
    _require_contiguous(parameter, array)
    if parameter.kind == "pointer":
        return BoundArgument((array.address, array.size, (), False, 0, *array.marks), (), array.is_writable, value)

    accepted = _HOST_DTYPES.get(parameter.dtype.name, _RAW_BYTES)
    if array.dtype not in accepted:
        help = "4-bit elements are passed two to a byte" if parameter.dtype.bits() == 4 else ""
        raise launch_error(f"`{parameter.name}` must have dtype {' or '.join(accepted)}, not {array.dtype}", help)
    shape = elements = array.shape
    counts_pairs = False
    if parameter.dtype.bits() == 4 and shape:
        # The annotation may count the last dimension in elements or in bytes.
        elements = (*shape[:-1], 2 * shape[-1])
        counts_pairs = parameter.shape[-1:] != elements[-1:]
        shape = shape if counts_pairs else elements
    return BoundArgument(
        (array.address, array.size, elements, counts_pairs, 0, *array.marks),
        _static_shape(parameter, shape),
        array.is_writable,
        value,
    )


def is_on_device(value: Any) -> bool:
    return hasattr(value, "_tilepipe_host")


def snapshot(value: Any) -> Any:
    """What a captured launch keeps of an argument: the place of an array, and the present value of anything else."""
    if isinstance(value, np.ndarray):
        return value.view() if value.ndim else value.copy()
    return value.detach() if is_array(value) else copy.deepcopy(value)


def bind_storage(storage: Any, address: int, is_device: bool = True) -> BoundArgument:
    """A pointer to `address`, from which all of a torch storage can be reached."""
    marks = (marks_of(storage), 0) if is_device else ()
    first = storage.data_ptr()
    return BoundArgument((first, storage.nbytes(), (), False, address - first, *marks), owner=storage)


def _within_storage(parameter: Parameter, value: Any, view: HostArray) -> BoundArgument:
    """The device gets only the address of a strided view, and the kernel applies the strides."""
    if not isinstance(value, np.ndarray):
        return bind_storage(value.untyped_storage(), view.address, is_on_device(value))
    whole = value
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not whole.flags.forc:
        _require_contiguous(parameter, view)
    first = whole.ctypes.data
    return BoundArgument((first, whole.nbytes, (), False, view.address - first), (), view.is_writable, whole)


def _require_contiguous(parameter: Parameter, array: HostArray) -> None:
    if not array.is_contiguous:
        message = f"`{parameter.name}` is not contiguous, and the device would ignore its strides"
        raise launch_error(message, "pass .contiguous() or np.ascontiguousarray(...), and copy an output back")


def is_array(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return isinstance(value, np.ndarray) or (torch is not None and isinstance(value, torch.Tensor))


def _static_shape(parameter: Parameter, shape: tuple[int, ...]) -> tuple[int, ...]:
    wanted = parameter.shape
    if wanted[-1:] == (...,):
        wanted = wanted[:-1] + (Extent.STATIC,) * (len(shape) - len(wanted) + 1)
    if len(wanted) == len(shape):
        # A plain loop, as this runs for each argument of each launch.
        static, dynamic = [], Extent.DYNAMIC
        for want, have in zip(wanted, shape, strict=True):
            if type(want) is int and want != have:
                break
            static.append(-1 if want is dynamic else have)
        else:
            return tuple(static)
    text = ", ".join("..." if extent is ... else getattr(extent, "name", str(extent)) for extent in parameter.shape)
    raise launch_error(f"`{parameter.name}` must have shape [{text}], not {list(shape)}")


def _host_array(parameter: Parameter, value: Any) -> HostArray:
    by_columns = parameter.layout is Layout.DN
    if isinstance(value, np.ndarray):
        flags = value.flags
        is_contiguous = flags.c_contiguous or (
            by_columns and value.ndim > 1 and value.swapaxes(-1, -2).flags.c_contiguous
        )
        dtype = value.dtype.name if value.dtype.isnative else value.dtype.str
        if value.dtype.hasobject:
            raise launch_error(f"`{parameter.name}` holds Python objects, not numbers")
        return HostArray(value.ctypes.data, value.nbytes, value.shape, dtype, is_contiguous, flags.writeable)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        message = f"`{parameter.name}` must be a NumPy array or a torch tensor, not {type(value).__name__}"
        raise launch_error(message, "any other array that offers DLPack or the buffer protocol will do too")
    tensor = getattr(value, "_tilepipe_host", value)
    if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested:
        raise launch_error(
            f"`{parameter.name}` must be a dense tensor on cpu or npu, not {tensor.layout} on {tensor.device}"
        )
    if tensor.is_neg() or tensor.is_conj():
        message = f"`{parameter.name}` is a view that torch negates or conjugates on access, and a kernel would not"
        raise launch_error(message, "pass .resolve_conj().resolve_neg()")
    _require_memory(parameter.name, tensor)
    is_contiguous = tensor.is_contiguous() or (by_columns and tensor.dim() > 1 and tensor.mT.is_contiguous())
    dtype = str(tensor.dtype).removeprefix("torch.")
    marks: tuple[Any, ...] = ()
    # Writes to a CPU tensor cannot be seen, so only a device tensor can stay undefined between launches.
    if tensor is not value and tensor.nbytes > 0:
        marks = (marks_of(tensor.untyped_storage()), tensor.storage_offset() * tensor.element_size())
    return HostArray(tensor.data_ptr(), tensor.nbytes, tuple(tensor.shape), dtype, is_contiguous, marks=marks)


def _has_memory(tensor: Any) -> bool:
    count = tensor.numel()
    if count == 0:
        return True
    if not tensor.is_contiguous():
        count = 1 + sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    try:
        storage = tensor.untyped_storage()
        # The storage of a fake tensor is on the meta device, and warns if it is asked for its address.
        is_real = storage.device.type == "cpu" and storage.data_ptr() != 0
    except RuntimeError:
        return False
    return bool(is_real and (tensor.storage_offset() + count) * tensor.element_size() <= storage.nbytes())


def _require_memory(name: str, tensor: Any) -> None:
    """Torch lets a tensor have a shape without the bytes for it, and then gives an address that means nothing."""
    if not _has_memory(tensor):
        help = "pass a tensor that holds its data, not a fake or wrapped one, or one whose storage was freed"
        raise launch_error(f"`{name}` has the shape {list(tensor.shape)}, but no memory for it", help)


def _with_memory(name: str, value: Any) -> Any:
    """Returns `value`, once a torch tensor is known to have memory. For arguments that are read on the host."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        _require_memory(name, getattr(value, "_tilepipe_host", value))
    return value


def _bind_tiling(parameter: Parameter, tiling: Tiling, value: Any) -> BoundArgument:
    name, findings = parameter.name, []
    if is_array(value) and not isinstance(value, np.recarray):
        array = _host_array(parameter, value)
        _require_contiguous(parameter, array)
        raw = ctypes.string_at(array.address, min(array.size, packed_size(tiling)))
        bits = unpack_tiling(name, tiling, raw)
        if array.marks:
            findings = judge_unwritten(name, tiling, raw, *array.marks)
    else:
        bits = _tiling_bits(name, tiling, value)
    packed = np.array(bits, np.uint64)
    return BoundArgument(
        (packed.ctypes.data, packed.nbytes, (), False, 0), owner=packed, findings=findings, is_tiling=True
    )


def _tiling_bits(name: str, tiling: Tiling, value: Any) -> list[int]:
    bits = []
    for field in tiling.fields:
        if not hasattr(value, field.name):
            raise launch_error(f"`{name}` must be a {tiling.name}, not {type(value).__name__}")
        label, held = f"{name}.{field.name}", getattr(value, field.name)
        if field.length is None:
            bits.append(_scalar_bits(label, field.dtype, held))
            continue
        items = _with_memory(label, held).tolist() if hasattr(held, "tolist") else held
        if not isinstance(items, (list, tuple, range)) or len(items) != field.length:
            found = len(items) if isinstance(items, (list, tuple, range)) else f"be {type(held).__name__}"
            raise launch_error(f"`{label}` must have {field.length} items, not {found}")
        if field.dtype.is_signed() and set(map(type, items)) == {int} and min(items) >= 0 and max(items) < 1 << 63:
            bits += items
        else:
            bits += [_scalar_bits(f"{label}[{index}]", field.dtype, item) for index, item in enumerate(items)]
    return bits


def _scalar_bits(name: str, dtype: DType, value: Any) -> int:
    if getattr(value, "ndim", None) == 0:
        value = _with_memory(name, value).item()
    if dtype.is_float() and isinstance(value, numbers.Real):
        with contextlib.suppress(OverflowError):
            return _core.float_bits(float(value), dtype.value)
    if not isinstance(value, int) or dtype.is_float():
        wanted = "a float" if dtype.is_float() else "an integer"
        raise launch_error(f"`{name}` is {dtype.name} and must be {wanted}, not {type(value).__name__}")
    bits = 1 if dtype.name == "BOOL" else dtype.bits()
    # A signed parameter also takes a bit pattern, such as that of a negative FP32 scale.
    if not (-(1 << bits - 1) if dtype.is_signed() else 0) <= value < 1 << bits:
        raise launch_error(f"`{name}` is {dtype.name}, which cannot hold {value}")
    if dtype.is_signed() and value >> bits - 1 == 1:
        value -= 1 << bits
    return int(value % (1 << 64))
