"""Copies the arguments of a launch, so that the debugger can run it again."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilepipe import _core
from tilepipe.debugger.kept import Kept, KeptArgument, shelf
from tilepipe.debugger.layouts import Layout
from tilepipe.runtime.arguments import BoundArgument, is_array
from tilepipe.runtime.options import current
from tilepipe.runtime.storages import place_of


def layout_of(array: Any, start: int) -> Layout:
    """Of a NumPy array or a torch tensor whose first element lies at that byte."""
    if isinstance(array, np.ndarray):
        return Layout(array.shape, array.strides, array.itemsize, start, 0, array.dtype.name)
    size = array.element_size()
    strip = (32 if size == 1 else 16) if getattr(array, "_tilepipe_fractal", False) else 0
    strides = tuple(stride * size for stride in getattr(array, "_tilepipe_host", array).stride())
    return Layout(tuple(array.shape), strides, size, start, strip, str(array.dtype).removeprefix("torch."))


def _layout_of(argument: BoundArgument) -> Layout | None:
    if not isinstance(argument.value, tuple) or argument.is_tiling:
        return None
    _, size, _, _, start, *_ = argument.value
    array = argument.owner if argument.view is None else argument.view
    # Of a tensor in a list, only the address is known.
    return layout_of(array, start) if is_array(array) else Layout((size - start,), (1,), 1, start)


def copy_inputs(program: _core.Program, shape: Any, bound: list[BoundArgument]) -> _core.KeptLaunch:
    layouts = [_layout_of(each) or Layout() for each in bound]
    return _core.KeptLaunch(program, [each.value for each in bound], shape, current("chip"), layouts)


def keep(program: _core.Program, kernel: str, shape: Any, bound: list[BoundArgument]) -> Kept:
    named = zip(program.parameters, bound, program.may_write, strict=True)
    arguments = [KeptArgument(name, _layout_of(each), may_change, place_of(each)) for name, each, may_change in named]
    kept = Kept(kernel, arguments, _core.kept_bytes([each.value for each in bound]))
    if shelf.make_room_for(kept):
        kept.inputs = copy_inputs(program, shape, bound)
    return kept
