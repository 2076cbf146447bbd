"""What a watched line sees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilepipe import _core
from tilepipe.debugger.errors import debugger_error
from tilepipe.debugger.layouts import numpy_dtype
from tilepipe.findings import place_text
from tilepipe.frontend.probes import Probe, Probed

_HOST_NAMES = {"FP16": "float16", "BF16": "bfloat16", "FP32": "float32", "FP8E8M0": "float8_e8m0fnu"}
_HOST_NAMES |= {"FP8E4M3FN": "float8_e4m3fn", "FP8E5M2": "float8_e5m2"}


def _to_numpy(seen: Any) -> Any:
    """See `look_at` in cpp/bindings/inspection.cpp."""
    if not isinstance(seen, tuple):
        return seen and tuple(map(_to_numpy, seen))
    name, shape, memory, *view = seen
    dtype = numpy_dtype(_HOST_NAMES.get(name, name.lower()), 1)
    if not view:
        array = np.frombuffer(memory, dtype).reshape(shape)
        return array.copy() if shape else array.item()
    offset, strides = view
    try:
        return np.ndarray(shape, dtype, memory, offset, [stride * dtype.itemsize for stride in strides])
    except (ValueError, TypeError, OverflowError):
        # A view that reaches beyond its argument.
        return None


class State(Mapping[str, Any]):
    """The names of a function, just before one of its lines runs. A tile is a copy of its valid part."""

    def __init__(self, probe: Probe, block: int, core: str, thread: int | None, sight: _core.Sight) -> None:
        self.location = probe.location
        self.block, self.core, self.thread = block, core, thread
        self._names, self._sight = probe.names, sight
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            message = f"there is no name `{name}` before {place_text(self.location)} runs"
            raise debugger_error(message, f"there are {', '.join(self._names) or 'none'}", "undefined-name")
        if name not in self._values:
            self._values[name] = self._filled(self._names[name])
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        thread = "" if self.thread is None else f", thread {self.thread}"
        return f"<before {place_text(self.location)}: block {self.block}, {self.core}{thread}>"

    def _filled(self, shown: Any) -> Any:
        if isinstance(shown, Probed):
            return _to_numpy(self._sight.look_at(shown.number))
        if isinstance(shown, SimpleNamespace):
            return SimpleNamespace(**{name: self._filled(each) for name, each in vars(shown).items()})
        return tuple(map(self._filled, shown)) if isinstance(shown, tuple) else shown
