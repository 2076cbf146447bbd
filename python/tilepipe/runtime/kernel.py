"""A kernel, its compiled variants and its launches."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from tilepipe import _core
from tilepipe.errors import launch_error
from tilepipe.findings import Location
from tilepipe.frontend import stages
from tilepipe.frontend.parameters import Parameter, read_parameters
from tilepipe.frontend.source import Source, find_source, read_closure, read_lines
from tilepipe.frontend.translate import translate
from tilepipe.kernel_coverage.measurement import current_measurement
from tilepipe.portability.launches import judge_launch
from tilepipe.runtime import arguments
from tilepipe.runtime.compiled import Compiled, compile_kernel
from tilepipe.runtime.launching import run
from tilepipe.runtime.options import current
from tilepipe.runtime.specialisation import Constants, Specialisation
from tilepipe.runtime.stream_limits import require_enough_cores


class Kernel:
    """Launch it as `kernel[stream, block_dim](*args)`, or on one block as `kernel(*args)`."""

    __name__: str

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
        self._launch(None, 1, self._specialisation.constants(()), *args, **kwargs)

    def __getitem__(self, settings: Any) -> Callable[..., None]:
        # Launches run in the order in which they are made, which is right for every stream.
        stream, block_dim, *rest = settings if isinstance(settings, tuple) and len(settings) > 1 else (None, settings)
        return functools.partial(
            self._launch, stream, _checked_block_dim(block_dim), self._specialisation.constants(rest)
        )

    def _launch(self, stream: Any, block_dim: int, constants: Constants, /, *args: Any, **kwargs: Any) -> None:
        parameters = self._parameters(constants)
        if kwargs or len(args) != len(parameters) or self._function.__code__.co_kwonlyargcount:
            args = self._in_order(args, kwargs)
        bound = list(map(arguments.bind, parameters, args))
        dialect = current("dialect")
        compiled = self._compiled(tuple(each.static_shape for each in bound), constants, dialect)
        program = compiled.program
        for index, each in enumerate(bound):
            if not each.is_writable and program.may_write[index]:
                raise launch_error(f"`{parameters[index].name}` is read-only, but the kernel writes to it")
        require_enough_cores(stream, block_dim, program)

        host_findings = judge_launch(parameters, args, dialect)
        run(compiled, self.__name__, self._where, block_dim, [each.value for each in bound], host_findings)

    def _in_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            named = inspect.signature(self._function).bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(inspect.signature(self._function).parameters)
            raise launch_error(f"the arguments do not fit {self.__name__}({names}): {error}") from None
        named.apply_defaults()
        return tuple(named.arguments.values())

    def _compiled(self, shapes: tuple[tuple[int, ...], ...], constants: Constants, dialect: str) -> Compiled:
        key, outlined = (shapes, constants, dialect == "latest"), current_measurement() is not None
        compiled = self._compiled_by_signature.get(key)
        if compiled is None or (outlined and compiled.outline is None):
            definition = self._kernel_def_by_static_signature.setdefault(
                (shapes, constants),
                functools.partial(
                    translate,
                    self._source,
                    self._parameters(constants),
                    shapes,
                    constants=dict(constants) | self._pipeline,
                ),
            )
            compiled = compile_kernel(definition, dialect, self._auto_mutex, outlined)
            self._compiled_by_signature[key] = compiled
        return compiled


def _checked_block_dim(block_dim: Any) -> int:
    try:
        count = operator.index(block_dim)
    except TypeError:
        count = 0
    if isinstance(block_dim, bool) or not 1 <= count <= _core.MAX_BLOCKS:
        raise launch_error(f"block_dim must be an integer from 1 to {_core.MAX_BLOCKS}, not {block_dim!r}")
    return count
