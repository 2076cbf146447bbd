"""Draws the arguments of a launch, and watches the bytes around them."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the names of the narrow floats)
import numpy as np

from tilepipe.frontend.parameters import Parameter
from tilepipe.frontend.tiling import Tiling
from tilepipe.runtime.tensor_lists import note_address_taken
from tools.fuzz.calls import EXTREMES, Dice

#: A pointer of this name gets the descriptor of a tensor list.
LIST_PARAMETER = "listed"
_GUARD, _GUARD_BYTE, _POINTER_BYTES = 4096, 0xA5, 65536
_HOST_DTYPES = {"FP16": "float16", "BF16": "bfloat16", "FP32": "float32", "BOOL": "bool"}
_RANDOM = np.random.default_rng(0)
#: As indices they are all valid, mostly valid, or wild.
_CONTENTS = [
    np.zeros(1 << 18, np.uint8),
    _RANDOM.integers(0, 16, 1 << 16, np.int32).view(np.uint8),
    _RANDOM.integers(-2, 300, 1 << 17, np.int16).view(np.uint8),
    _RANDOM.integers(0, 256, 1 << 18, np.uint8),
    _RANDOM.standard_normal(1 << 16, np.float32).view(np.uint8),
    _RANDOM.choice(np.array(EXTREMES), 1 << 15).view(np.uint8),
    _RANDOM.choice(np.array(EXTREMES), 1 << 16).astype(np.int32).view(np.uint8),
]
_PROCESS = ctypes.CDLL(None)


class Fault(Exception):
    """Tilepipe broke a promise."""


class _Storage:
    """Stands for the storage of a device tensor, so that a list can name an array without torch."""

    def __init__(self, array: Any) -> None:
        self._array = array
        note_address_taken(self)

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def nbytes(self) -> int:
        return int(self._array.nbytes)


def through_dlpack(value: Any) -> Any:
    """An array as one of another library."""
    if not isinstance(value, np.ndarray):
        return value
    return SimpleNamespace(__dlpack__=value.__dlpack__, __dlpack_device__=value.__dlpack_device__)


class Arguments:
    """Arrays between guard bytes. Under AddressSanitizer, reading a guard is reported too."""

    def __init__(self, dice: Dice, parameters: list[Parameter], is_wild: bool) -> None:
        self._dice = dice
        self._wildness = 0.5 if is_wild else 0.0
        self._buffers: list[Any] = []
        #: Addresses resolve only while these live.
        self._listed: list[_Storage] = []
        self.values = [self._draw(parameter) for parameter in parameters]

    def _draw(self, parameter: Parameter) -> Any:
        dice, dtype = self._dice, parameter.dtype
        if parameter.tiling:
            return self._tiling(parameter.tiling)
        if parameter.kind == "scalar":
            return self._scalar(dtype)
        if dice.chance(self._wildness / 20):
            return None
        if parameter.name == LIST_PARAMETER:
            return self._descriptor()
        if parameter.kind == "pointer":
            array = self._bytes(dice.pick(0, 1, 100, 4096) if dice.chance(self._wildness / 5) else _POINTER_BYTES)
            return self._strided(array) if array.size >= 4096 and dice.chance(self._wildness / 2) else array
        usual = (64, 64, 128) if len(parameter.shape) <= 2 else (2, 16, 32)
        shape = [
            extent if isinstance(extent, int) else dice.choice((0, 1, 17, 33) if dice.chance(self._wildness) else usual)
            for extent in parameter.shape
        ]
        is_plain = dtype.is_int() and dtype.bits() >= 8
        host = np.dtype(dtype.name.lower() if is_plain else _HOST_DTYPES.get(dtype.name, "uint8"))
        return self._bytes(math.prod(shape) * host.itemsize).view(host).reshape(shape)

    def _scalar(self, dtype: Any) -> float:
        dice, is_wild = self._dice, self._dice.chance(self._wildness)
        if dtype.is_float():
            return dice.pick(math.nan, math.inf, -1e38, 1e-45, 0.0) if is_wild else 1.5
        value = dice.choice(EXTREMES) if is_wild else dice.pick(0, 1, 1, 2, 2, 3, 8, 16, 16)
        return int(value % (2 if dtype.name == "BOOL" else 1 << dtype.bits()))

    def _strided(self, array: Any) -> Any:
        """A kernel may reach all of a view's base. The memoryview keeps the guards out of that."""
        base = np.frombuffer(memoryview(array), np.uint8).reshape(-1, 256)
        return self._dice.pick(
            base[:, 64:], base[::2], base.T, base[::-1], base[:, ::-1], base[-2:, 3::7], base[8:, :32],
            base.view(np.float32)[1:, 5], np.broadcast_to(base[1], (4, 256)),
        )  # fmt: skip

    def _tiling(self, tiling: Tiling) -> Any:
        """An object with the fields, or the bytes of a C struct."""
        dice, values, formats = self._dice, {}, []
        for each in tiling.fields:
            items = [self._scalar(each.dtype) for _ in range(each.length or 1)]
            values[each.name] = items if each.length else items[0]
            formats.append((each.name, {"INT64": "u8", "FP32": "f4", "BOOL": "?"}[each.dtype.name], each.length or ()))
        if dice.chance(0.3):
            return SimpleNamespace(**values)
        packed = np.frombuffer(np.array(tuple(values.values()), np.dtype(formats, align=True)).tobytes(), np.uint8)
        if dice.chance(self._wildness):
            return self._bytes(dice.pick(0, packed.size - 1, packed.size, packed.size, packed.size + 5))
        array = self._bytes(packed.size)
        array[:] = packed
        return array

    def _descriptor(self) -> Any:
        """The words of a tensor list, of which a wild launch spoils some."""
        dice = self._dice
        count, rank = dice.pick(1, 3, 4, 4, 17), dice.pick(0, 1, 9) if dice.chance(self._wildness / 2) else 2
        shapes = [[dice.pick(1, 8, 16, 32) for _ in range(min(rank, 2))] + [1] * (rank - 2) for _ in range(count)]
        storages = [_Storage(self._bytes(8 * math.prod(shape), may_share=False)) for shape in shapes]
        self._listed += storages
        header = [word for shape in shapes for word in (0, *shape)] if rank else [0, 0xFFFFFFFF]
        header[0] = count << 32 | rank
        words = [8 * (1 + len(header)), *header, *(each.data_ptr() for each in storages)]
        while dice.chance(self._wildness):
            at = dice.pick(0, 1, -1, -count, dice.randrange(len(words)))
            step = dice.pick(1, -1, 8, -8, 64, 1 << 32, -(1 << 32))
            words[at] = dice.pick(dice.choice(EXTREMES), words[at] + step, dice.choice(words))
        if dice.chance(self._wildness / 3):
            words = words[: dice.randrange(len(words))]
        array = self._bytes(8 * len(words), may_share=False).view(np.uint64)
        array[:] = [word % 2**64 for word in words]
        return array.view(np.int64)

    def _bytes(self, size: int, may_share: bool = True) -> Any:
        dice = self._dice
        roomy = [buffer for buffer in self._buffers if buffer.size - 2 * _GUARD >= size]
        if may_share and roomy and dice.chance(self._wildness / 3):
            shared = dice.choice(roomy)[_GUARD:-_GUARD]
            start = dice.pick(0, shared.size - size)
            return shared[start : start + size]
        buffer = np.full(size + 2 * _GUARD, _GUARD_BYTE, np.uint8)
        contents = dice.choice(_CONTENTS)
        buffer[_GUARD:-_GUARD] = contents[:size] if size <= contents.size else np.resize(contents, size)
        self._buffers.append(buffer)
        return buffer[_GUARD:-_GUARD]

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        guards = [guard for buffer in self._buffers for guard in (buffer[:_GUARD], buffer[-_GUARD:])]
        _tell_sanitizer("__asan_poison_memory_region", guards)
        try:
            yield
        finally:
            _tell_sanitizer("__asan_unpoison_memory_region", guards)
            if any(guard.tobytes().count(_GUARD_BYTE) != _GUARD for guard in guards):
                raise Fault("a byte outside the arguments was written")


def _tell_sanitizer(function: str, guards: list[Any]) -> None:
    if tell := getattr(_PROCESS, function, None):
        for guard in guards:
            tell(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(guard.size))
