"""Finds the kept launch that has written one side of a comparison."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilepipe import _core
from tilepipe.debugger.explanation import Explanation
from tilepipe.debugger.kept import Kept, KeptArgument, shelf
from tilepipe.debugger.layouts import Layout, numpy_dtype
from tilepipe.errors import Error
from tilepipe.findings import Location
from tilepipe.mismatch.comparing import Array, Comparison, are_same
from tilepipe.runtime.arguments import is_array
from tilepipe.runtime.keeping import layout_of
from tilepipe.runtime.storages import allocation_of

#: Each launch that is tried has to run again.
MAX_TRIES = 8

#: From an item for each element of an argument's memory to those of the compared array.
Picker = Callable[[Array], Array]


@dataclass
class Origin:
    kept: Kept
    argument: int
    replay: _core.Replay
    pick: Picker
    #: What the kernel has given, what it should have, and where the two differ.
    values: Array
    reference: Array
    wrong: Array
    #: Whether the kernel's values were passed as the expected ones.
    is_swapped: bool
    #: A later launch that had the same array, and wrote none of the wrong elements.
    later: Kept | None = None

    @property
    def layout(self) -> Layout:
        return self.kept.layout_of(self.argument)

    @functools.cached_property
    def writers(self) -> Array:
        """For each element, its row in `table`, or -1 if nothing wrote it."""
        return self.pick(self.replay.last_writers(self.argument))

    @functools.cached_property
    def table(self) -> tuple[list[tuple[str, Location, list[str]]], Array]:
        """The stores with their loop variables. Then for each writer its store, block, core and three loop values."""
        sites, rows = self.replay.writers()
        return sites, rows.reshape(-1, 6)

    def explain(self, index: tuple[int, ...]) -> Explanation:
        """Of an element of the compared array, which the parameter may index differently."""
        slots = np.arange(len(self.replay.bytes_of(self.argument)) // self.layout.itemsize)
        found = np.argwhere(self.layout.pick(slots) == self.pick(slots)[index])
        return self.kept.explain(self.replay, self.argument, tuple(map(int, found[0])))


def _view_picker(given: Any, argument: KeptArgument) -> Picker | None:
    """If the array lies in the argument's bytes."""
    if not is_array(given) or argument.layout is None:
        return None
    (allocation, first), (own, offset, size) = allocation_of(given), argument.place
    if allocation != own:
        return None
    host = getattr(given, "_tilepipe_host", given)
    address = host.ctypes.data if isinstance(host, np.ndarray) else host.data_ptr()
    layout = layout_of(given, address - first - offset)
    reaches = [(extent - 1) * stride for extent, stride in zip(layout.shape, layout.strides, strict=True)]
    begin, end = (layout.start + sum(each for each in reaches if sign * each > 0) for sign in (-1, 1))
    fits = layout.itemsize == argument.layout.itemsize and begin >= 0 and end + layout.itemsize <= size
    return layout.pick if fits else None


def _copy_picker(shape: tuple[int, ...], layout: Layout | None) -> Picker | None:
    """If the array could be a copy of the argument, as from `.cpu()`, or of its first rows and columns."""
    if layout is None:
        return None
    if math.prod(shape) == math.prod(layout.shape):
        return lambda flat: layout.pick(flat).reshape(shape)
    if len(shape) == len(layout.shape) and all(own <= whole for own, whole in zip(shape, layout.shape, strict=True)):
        return lambda flat: layout.pick(flat)[tuple(map(slice, shape))]
    return None


def _candidates(comparison: Comparison) -> Iterator[tuple[Kept, int, Picker, int, bool]]:
    """Each has the side of the comparison, and whether that is a view. The newest come first."""
    outputs = [
        (kept, number, each)
        for kept in shelf.newest_first()
        for number, each in enumerate(kept.arguments)
        if each.may_change
    ]
    for side in (0, 1):
        views = [(kept, number, _view_picker(comparison.given[side], each)) for kept, number, each in outputs]
        yield from ((kept, number, pick, side, True) for kept, number, pick in views if pick)
        # Another launch may have given the reference, and is then not to blame.
        if any(pick for _, _, pick in views):
            return
    for side, (kept, number, argument) in itertools.product((0, 1), outputs):
        if pick := _copy_picker(comparison.wrong.shape, argument.layout):
            yield kept, number, pick, side, False


def find_origin(comparison: Comparison) -> Origin | None:
    """A launch counts only if running it again gives the very values, as the host may have changed them since."""
    replays: dict[Kept, _core.Replay] = {}
    sides = comparison.actual, comparison.expected
    untouched: Origin | None = None
    for kept, number, pick, side, is_view in _candidates(comparison):
        if kept not in replays and len(replays) == MAX_TRIES:
            continue
        try:
            replays[kept] = replay = replays.get(kept) or kept.replay()
        except Error:
            continue
        origin = Origin(kept, number, replay, pick, sides[side], sides[1 - side], comparison.wrong, side == 1)
        layout, memory = origin.layout, replay.bytes_of(number)
        flat = memory[: len(memory) // layout.itemsize * layout.itemsize].view(
            numpy_dtype(layout.dtype, layout.itemsize)
        )
        with np.errstate(all="ignore"):
            same = are_same(pick(flat).astype(origin.values.dtype), origin.values)
        if not (same[origin.wrong] if is_view else same).all():
            continue
        if (origin.writers[origin.wrong] >= 0).any() or not is_view:
            origin.later = untouched.kept if untouched else None
            return origin
        untouched = untouched or origin
    return untouched
