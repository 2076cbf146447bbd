"""Launches that can be run again, and the questions that this answers."""

from __future__ import annotations

import collections
import contextlib
import operator
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilepipe.debugger.errors import debugger_error
from tilepipe.debugger.explanation import Explanation
from tilepipe.debugger.layouts import Layout
from tilepipe.debugger.watches import refuse_while_stopped
from tilepipe.findings import Finding, Location

if TYPE_CHECKING:
    from tilepipe import _core

#: What all kept launches of a process may take together.
MAX_KEPT_BYTES = 1 << 30
#: What a launch counts for at least, which bounds their number.
_LEAST_BYTES = 1 << 16


@dataclass(frozen=True)
class KeptArgument:
    name: str
    #: None for a scalar or a tiling.
    layout: Layout | None
    may_change: bool
    #: As `storages.place_of` gives it.
    place: tuple[int, int, int]


class Kept:
    """A launch that was made with `replay`. It loses its `inputs` when later launches need the room."""

    def __init__(self, kernel: str, arguments: Sequence[KeptArgument], size: int) -> None:
        self.kernel = kernel
        self.arguments = arguments
        #: The numbers of the arguments that are no scalars.
        self.array_names = {each.name: number for number, each in enumerate(arguments) if each.layout is not None}
        self.size = max(size, _LEAST_BYTES)
        self.inputs: _core.KeptLaunch | None = None
        self._why_dropped = f"its arguments take more than the {MAX_KEPT_BYTES >> 20} MiB that are kept"

    def drop(self, reason: str) -> None:
        self.inputs, self._why_dropped = None, reason

    def why(self, parameter: str, index: int | Sequence[int]) -> Explanation:
        number = self.number_of(parameter)
        indices = self._checked(number, index)
        return self.explain(self.replay(), number, indices)

    def replay(self) -> _core.Replay:
        from tilepipe import _core

        with _asking():
            return _core.Replay(self._inputs())

    def explain(self, replay: _core.Replay, number: int, index: tuple[int, ...]) -> Explanation:
        with _asking():
            account = replay.explain(number, index)
        layout, has_decisions = self.layout_of(number), replay.has_decisions

        def find_sources() -> frozenset[tuple[str, tuple[int, ...]]]:
            with _asking():
                found = self.replay().find_sources(number, index) if has_decisions else account[-1]
            return frozenset(pair for argument, elements, _ in found for pair in self._named(argument, elements))

        value = layout.values(replay.bytes_of(number))[index]
        headline = f"{self.arguments[number].name}{list(index)} = {value!s} after `{self.kernel}`"
        return Explanation(headline, account, has_decisions, find_sources)

    def number_of(self, parameter: str) -> int:
        arrays = self.array_names
        if not isinstance(parameter, str) or parameter not in arrays:
            message = f"`{self.kernel}` has no tensor or pointer parameter `{parameter}`"
            raise debugger_error(message, f"it has {', '.join(list(arrays)[:20]) or 'none'}", "undefined-name")
        return arrays[parameter]

    def layout_of(self, number: int) -> Layout:
        layout = self.arguments[number].layout
        assert layout is not None
        return layout

    def _inputs(self) -> _core.KeptLaunch:
        if (inputs := self.inputs) is None:
            message = f"this launch of `{self.kernel}` cannot be run again: {self._why_dropped}"
            raise debugger_error(message, code="limit")
        return inputs

    def _checked(self, number: int, index: Any) -> tuple[int, ...]:
        name, shape = self.arguments[number].name, self.layout_of(number).shape
        try:
            is_sequence = hasattr(index, "__iter__") and getattr(index, "ndim", 1) > 0
            indices = tuple(map(operator.index, index if is_sequence else [index]))
        except TypeError:
            raise debugger_error(f"an index is an integer for each dimension, not {index!r}") from None
        if len(indices) != len(shape) or not all(-size <= at < size for at, size in zip(indices, shape, strict=True)):
            message = f"index {list(indices)} is out of range for `{name}`, whose shape is {list(shape)}"
            raise debugger_error(message, code="out-of-bounds")
        return tuple(at % size for at, size in zip(indices, shape, strict=True))

    def _named(self, number: int, elements: Any) -> Iterator[tuple[str, tuple[int, ...]]]:
        import numpy as np

        name, shape = self.arguments[number].name, self.layout_of(number).shape
        axes = [axis.tolist() for axis in np.unravel_index(elements, shape)] if shape else []
        return ((name, index) for index in (zip(*axes, strict=True) if axes else [()]))


def _too_large() -> str:
    from tilepipe import _core

    return f"following this launch would take more than {_core.JOURNAL_BYTES >> 20} MiB"


@contextlib.contextmanager
def _asking() -> Iterator[None]:
    from tilepipe import _core

    refuse_while_stopped()
    try:
        yield
    except _core.TooLarge:
        raise debugger_error(_too_large(), "launch a smaller problem, or more blocks", "limit") from None


def find_non_finite(inputs: _core.KeptLaunch, kernel: Location) -> list[Finding]:
    from tilepipe import _core

    try:
        return inputs.find_non_finite()
    except _core.TooLarge:
        message = f"a NaN or an infinity reaches global memory, and its origin is not known: {_too_large()}"
        return [Finding("limit", "warning", message, "launch a smaller problem, or more blocks", (kernel,))]


class _Shelf:
    """The kept launches of the process, oldest first."""

    def __init__(self) -> None:
        self._launches: collections.deque[Kept] = collections.deque()
        self._size = 0
        self._lock = threading.Lock()

    def make_room_for(self, kept: Kept) -> bool:
        """Adds the launch, unless it is too large."""
        if kept.size > MAX_KEPT_BYTES:
            return False
        with self._lock:
            self._launches.append(kept)
            self._size += kept.size
            while self._size > MAX_KEPT_BYTES:
                oldest = self._launches.popleft()
                self._size -= oldest.size
                oldest.drop(f"later launches have taken its place in the {MAX_KEPT_BYTES >> 20} MiB that are kept")
        return True

    def newest_first(self) -> list[Kept]:
        with self._lock:
            return [each for each in reversed(self._launches) if each.inputs is not None]


shelf = _Shelf()
