"""Arrays of other libraries, which offer the buffer protocol or DLPack, as NumPy views of their memory."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from tilepipe import _core
from tilepipe.errors import launch_error

#: DLPack's devices whose memory is the host's: the CPU, and memory that CUDA or ROCm has pinned.
_HOST_DEVICES = (1, 3, 11)
#: By DLPack's code. Those with a gap come in several widths.
_DTYPES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    5: "complex{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
    14: "float8_e8m0fnu",
}
_PAIR_OF_FP4 = (17, 4, 2)


class Lender:
    """The base of such a view. It keeps the memory alive, and knows whose that is."""

    def __init__(self, source: Any, keeper: Any, interface: dict[str, Any]) -> None:
        self.source = source
        self._keeper = keeper
        self.__array_interface__ = interface


def view_of(name: str, value: Any) -> Any:
    """Gives `value` itself if it offers neither."""
    # First, as only newer producers of DLPack say whether their memory is read-only.
    with contextlib.suppress(TypeError, ValueError, BufferError, NotImplementedError, RuntimeError):
        array = np.asarray(memoryview(value))
        return np.asarray(Lender(value, array, array.__array_interface__))
    return _view_through_dlpack(name, value) if hasattr(value, "__dlpack__") else value


def _export(value: Any) -> tuple[Any, ...]:
    try:
        # What a kernel writes to a copy would be lost.
        capsule = value.__dlpack__(max_version=(1, 1), copy=False)
    except TypeError:
        capsule = value.__dlpack__()
    if capsule is None or (exported := _core.read_dlpack(capsule)) is None:
        raise TypeError("it gives no capsule of DLPack")
    return exported


def _view_through_dlpack(name: str, value: Any) -> Any:
    # Imported for the dtypes that it gives NumPy.
    import ml_dtypes  # noqa: F401

    kind = type(value).__name__
    if not hasattr(value, "__dlpack_device__") or value.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise launch_error(f"`{name}` is a {kind} that does not lie in the host's memory", "copy it to the CPU first")
    try:
        keeper, address, shape, strides, (code, bits, lanes), is_writable = _export(value)
    except Exception as error:
        message = f"`{name}` is a {kind} whose `__dlpack__` fails: {error}"
        raise launch_error(message, "pass a NumPy array or a torch tensor") from None
    try:
        dtype = np.dtype("uint8" if (code, bits, lanes) == _PAIR_OF_FP4 else _DTYPES[code].format(bits))
    except (KeyError, TypeError):
        dtype = None
    if dtype is None or dtype.itemsize * 8 != bits * lanes or (lanes > 1 and bits >= 8):
        raise launch_error(f"`{name}` has a dtype that no kernel takes: DLPack's code {code}, of {lanes} x {bits} bits")
    if 0 in shape:
        return np.empty(shape, dtype)
    if address == 0:
        raise launch_error(f"`{name}` has the shape {shape}, but no memory for it")
    interface = {
        "version": 3,
        "data": (address, not is_writable),
        "shape": tuple(shape),
        "strides": tuple(stride * dtype.itemsize for stride in strides),
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(Lender(value, keeper, interface)).view(dtype)
