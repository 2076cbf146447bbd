"""Builds the IR of a kernel.

The source is walked once for each kind of core, skipping the sections of the other. So a name can hold different
things on the two kinds, as it can on the device.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilepipe import _core
from tilepipe.errors import compile_error
from tilepipe.findings import Finding, Location
from tilepipe.frontend.calls import walk_body
from tilepipe.frontend.enums import MEMBERS
from tilepipe.frontend.outer_names import OuterNames
from tilepipe.frontend.parameters import ABSENT, Parameter
from tilepipe.frontend.simt import MAX_THREADS
from tilepipe.frontend.source import Source
from tilepipe.frontend.walk import Listener, Walk, locate


def translate(
    source: Source,
    parameters: Sequence[Parameter],
    shapes: Sequence[tuple[int, ...]],
    *,
    kind: _core.KernelKind,
    auto_mutex: bool,
    constants: Mapping[str, Any],
    latest: bool,
    listed: Sequence[tuple[int, int]],
    make_listener: Callable[[], Listener],
    outer_names: OuterNames,
) -> _core.Module:
    """`shapes` has -1 for an extent that is dynamic. `constants` are names that the kernel uses without defining.

    `listed` has, for each parameter that is a tensor list, its index and the number of parameters to add for it.
    """
    # The kinds of core to build for: True is cube, False is vector. This first guess is from the kernel's own text.
    # Helpers and dead branches can prove the guess wrong, and the kernel is then walked again.
    used = source.function.__code__.co_names if kind is _core.KernelKind.TILES else ()
    kinds = {cube for cube in (False, True) if ("section_cube" if cube else "section_vector") in used} or {False}
    widened_types: dict[Any, Any] = {}
    is_guess = True
    while True:
        module = _core.Module(source.function.__name__, latest, auto_mutex, kind)
        _declare_parameters(module, source, parameters, shapes, listed)
        listener = make_listener()
        walks = [
            Walk(_core.Builder(module, cube, MEMBERS), cube, source, constants, widened_types, listener, outer_names)
            for cube in sorted(kinds)
        ]
        for walk in walks:
            _walk_kernel(walk, parameters, shapes)
        kinds_met = {cube for walk in walks for cube in walk.sections} or {False}
        if (kinds_met == kinds or (kinds_met < kinds and not is_guess)) and not any(
            walk.needs_another_walk for walk in walks
        ):
            listener.finish(module)
            return module
        if kinds_met != kinds:
            # After the first guess, `kinds` only grows. Otherwise this loop would never end for a kernel in which each
            # kind's walk meets only the sections of the other kind.
            kinds, is_guess = kinds_met if is_guess else kinds | kinds_met, False


def _declare_parameters(
    module: _core.Module,
    source: Source,
    parameters: Sequence[Parameter],
    shapes: Sequence[tuple[int, ...]],
    listed: Sequence[tuple[int, int]],
) -> None:
    def declare(name: str, parameter: Parameter, extents: Sequence[int], listed_in: int) -> None:
        where = locate(source.file, parameter.node)
        module.add_parameter(
            name, where, parameter.kind, parameter.dtype.value, extents, parameter.layout.value, listed_in
        )

    for parameter, shape in zip(parameters, shapes, strict=True):
        # A tensor that is absent has no elements, whatever its annotation says.
        extents = (0,) * max(len(parameter.shape), 1) if shape == ABSENT else shape
        declare(parameter.name, parameter, extents if parameter.kind == "tensor" else (), -1)
    for index, count in listed:
        for entry in range(count):
            declare(f"{parameters[index].name}[{entry}]", parameters[index], (), index)


def _walk_kernel(walk: Walk, parameters: Sequence[Parameter], shapes: Sequence[tuple[int, ...]]) -> None:
    for parameter, shape, value in zip(parameters, shapes, walk.builder.parameters, strict=False):
        if shape == ABSENT:
            walk.absent_parameters.append(value)
        walk.scope.names[parameter.name] = parameter.tiling.unpack(walk, value) if parameter.tiling else value
    try:
        if walk.builder.kernel_kind is not _core.KernelKind.SIMT:
            walk_body(walk)
            return
        with walk.within(_core.Scope.SIMT_FUNCTION), walk.inside(_core.Region()) as body:
            walk_body(walk)
        walk.emit("ir.simt_launch", [[], MAX_THREADS, []], regions=[body])
    except RecursionError:
        where = Location(walk.scope.source.file, getattr(walk.node, "lineno", 0))
        raise compile_error([Finding("limit", "error", "the kernel is nested too deeply", "", (where,))]) from None
