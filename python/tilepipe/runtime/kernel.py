"""A kernel, its compiled variants and its launches."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from tilepipe import _core
from tilepipe.errors import Error, KernelWarning, launch_error, without_our_frames
from tilepipe.findings import Finding, Location
from tilepipe.frontend import stages
from tilepipe.frontend.parameters import Parameter, read_parameters
from tilepipe.frontend.source import Source, find_source, read_closure, read_lines
from tilepipe.frontend.translate import translate
from tilepipe.kernel_coverage.measurement import current_measurement
from tilepipe.portability.launches import judge_launch
from tilepipe.runtime import arguments, device
from tilepipe.runtime.arguments import BoundArgument
from tilepipe.runtime.compiled import Compiled, compile_kernel
from tilepipe.runtime.launching import ONE_BLOCK, LaunchShape, run
from tilepipe.runtime.options import LATEST, current
from tilepipe.runtime.specialisation import Constants, Specialisation
from tilepipe.runtime.tensor_lists import bind_listed


def __tracebackhide__(raised: Any) -> bool:
    """Pytest asks this whether to leave out the frames of this file that a raise adds."""
    return raised is not None and isinstance(raised.value, (Error, KernelWarning))


class Kernel:
    """Launch it as `kernel[stream, block_dim](*args)`."""

    __name__: str
    _KIND = _core.KernelKind.TILES

    def __init__(
        self,
        function: FunctionType,
        defining_names: Mapping[str, Any],
        specialisation: Specialisation,
        auto_mutex: bool,
        pipeline: stages.PipelineConfig | None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.func_name = function.__name__
        self._function = function
        self._where = Location(function.__code__.co_filename, function.__code__.co_firstlineno)
        self._lines = read_lines(function)
        self._closure = read_closure(function)
        self._defining_names = defining_names
        self._auto_mutex = auto_mutex
        self._pipeline = {stages.CONFIG: pipeline}
        self._specialisation = specialisation
        self._parameters_by_constants: dict[Constants, list[Parameter]] = {}
        # These two caches have PyPTO Pro's names, because code for the device reads and clears them. The first holds
        # `translate` bound to the kernel's static shapes and constants.
        self._kernel_def_by_static_signature: dict[Any, Callable[..., _core.Module]] = {}
        self._compiled_by_signature: dict[Any, Compiled] = {}

    @functools.cached_property
    def _source(self) -> Source:
        return dataclasses.replace(find_source(self._function, self._lines), closure=self._closure)

    def _parameters(self, constants: Constants) -> list[Parameter]:
        if constants not in self._parameters_by_constants:
            names = {**self._defining_names, **dict(constants)}
            self._parameters_by_constants[constants] = read_parameters(self._source, names)
        return self._parameters_by_constants[constants]

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self._launch(None, None, self._specialisation.constants(()), *args, **kwargs)

    def __getitem__(self, settings: Any) -> Callable[..., None]:
        # Launches run in the order in which they are made, which is right for every stream.
        stream, block_dim, *rest = settings if isinstance(settings, tuple) and len(settings) > 1 else (None, settings)
        shape = LaunchShape((_checked_block_dim(block_dim), 1, 1))
        return functools.partial(self._launch, stream, shape, self._specialisation.constants(rest))

    def _launch(
        self, stream: Any, shape: LaunchShape | None, constants: Constants, /, *args: Any, **kwargs: Any
    ) -> None:
        """`shape` is None for a launch without brackets."""
        try:
            self._check_and_run(stream, shape, constants, args, kwargs)
        except (Error, KernelWarning) as error:
            error.__traceback__ = without_our_frames(error.__traceback__)
            raise error

    def _check_and_run(
        self,
        stream: Any,
        shape: LaunchShape | None,
        constants: Constants,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        parameters = self._parameters(constants)
        if kwargs or len(args) != len(parameters) or self._function.__code__.co_kwonlyargcount:
            args = self._in_order(args, kwargs)
        args = tuple(map(arguments.adopt, parameters, args))
        dialect = current("dialect")
        compiled, bound = self._prepare(constants, dialect, args)
        shape = shape or _shape_without_brackets(stream, compiled.program, dialect, args)
        if self._KIND is _core.KernelKind.TILES:
            device.require_enough_cores(stream, shape.blocks[0], compiled.program)
        elif self._KIND is _core.KernelKind.SIMT and device.active:
            shape = shape._replace(core_limit=device.blocks_that_fit(stream, compiled.program))
        host_findings = judge_launch(parameters, args, dialect)
        capture = device.active.capture(stream) if device.active else None
        if capture is None:
            self._run(compiled, bound, shape, host_findings, args)
            return
        # A replay finds the bytes again, as a tiling or a list may lie in a tensor that has changed.
        kept = tuple(map(arguments.snapshot, args))
        capture.append(lambda: self._run(*self._prepare(constants, dialect, kept), shape, host_findings, kept))

    def _prepare(self, constants: Constants, dialect: str, args: Sequence[Any]) -> tuple[Compiled, list[BoundArgument]]:
        parameters = self._parameters(constants)
        bound = list(map(self._bind, parameters, args))
        shapes = tuple(each.static_shape for each in bound)
        compiled = self._compiled(shapes, constants, dialect, ())
        if compiled.lists:
            # Only the compiled kernel tells which pointers are lists. Their tensors then become parameters too.
            listed = {index: bind_listed(parameters[index].name, bound[index]) for index in compiled.lists}
            compiled = self._compiled(shapes, constants, dialect, tuple((at, len(each)) for at, each in listed.items()))
            bound += itertools.chain(*listed.values())
        for index, each in enumerate(bound):
            if not each.is_writable and compiled.program.may_write[index]:
                raise launch_error(f"`{parameters[index].name}` is read-only, but the kernel writes to it")
        return compiled, bound

    _bind = staticmethod(arguments.bind)

    def _run(
        self,
        compiled: Compiled,
        bound: list[BoundArgument],
        shape: LaunchShape,
        host_findings: list[Finding],
        args: Sequence[Any],
    ) -> None:
        host_findings = host_findings + [finding for each in bound for finding in each.findings]
        run(compiled, self.__name__, self._where, shape, bound, host_findings)

    def _in_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            named = inspect.signature(self._function).bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(inspect.signature(self._function).parameters)
            raise launch_error(f"the arguments do not fit {self.__name__}({names}): {error}") from None
        named.apply_defaults()
        return tuple(named.arguments.values())

    def _compiled(
        self,
        shapes: tuple[tuple[int, ...], ...],
        constants: Constants,
        dialect: str,
        listed: tuple[tuple[int, int], ...],
    ) -> Compiled:
        key, outlined = (shapes, constants, dialect, listed), current_measurement() is not None
        compiled = self._compiled_by_signature.get(key)
        if compiled is None or (outlined and compiled.outline is None) or compiled.outer_names.has_new_helper():
            definition = self._kernel_def_by_static_signature.setdefault(
                (shapes, constants),
                functools.partial(
                    translate,
                    self._source,
                    self._parameters(constants),
                    shapes,
                    kind=self._KIND,
                    auto_mutex=self._auto_mutex,
                    constants=dict(constants) | self._pipeline,
                ),
            )
            compiled = compile_kernel(functools.partial(definition, listed=listed), dialect, outlined)
            self._compiled_by_signature[key] = compiled
        return compiled


def _shape_without_brackets(stream: Any, program: _core.Program, dialect: str, args: Sequence[Any]) -> LaunchShape:
    """All cores for a program of today's device. Nothing says what a kernel without sections takes."""
    if dialect != LATEST or not program.has_sections or not any(map(arguments.is_on_device, args)):
        return ONE_BLOCK
    return LaunchShape((device.blocks_that_fit(stream, program), 1, 1), takes_all_cores=True)


def _checked_block_dim(block_dim: Any) -> int:
    try:
        count = operator.index(block_dim)
    except TypeError:
        count = 0
    if isinstance(block_dim, bool) or not 1 <= count <= _core.MAX_BLOCKS:
        raise launch_error(f"block_dim must be an integer from 1 to {_core.MAX_BLOCKS}, not {block_dim!r}")
    return count
