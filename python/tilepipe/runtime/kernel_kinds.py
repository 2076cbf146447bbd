"""The kernels that `mode="simt"` and `mode="aicpu_kernel"` make."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from tilepipe import _core
from tilepipe.errors import KernelError, LaunchError, launch_error
from tilepipe.findings import Finding
from tilepipe.frontend.enums import Layout
from tilepipe.frontend.parameters import ABSENT, Parameter, refuse_parameter
from tilepipe.runtime import arguments, device
from tilepipe.runtime.arguments import BoundArgument
from tilepipe.runtime.compiled import Compiled
from tilepipe.runtime.kernel import Kernel
from tilepipe.runtime.launching import ONE_BLOCK, LaunchShape
from tilepipe.runtime.specialisation import Constants


def _three_extents(what: str, given: Any, most: int, limit: str) -> tuple[int, ...]:
    extents = given if isinstance(given, (tuple, list)) else [given]
    are_counts = all(
        isinstance(each, numbers.Integral) and not isinstance(each, bool) and int(each) > 0 for each in extents
    )
    if not are_counts or not 1 <= len(extents) <= 3:
        raise launch_error(f"{what} must be a positive integer, or one to three of them, not {given!r}")
    if (count := math.prod(map(int, extents))) > most:
        raise launch_error(f"{what} of {given!r} makes {count}, but {limit} is {most}")
    return (*map(int, extents), 1, 1)[:3]


class SimtKernel(Kernel):
    """Launch it as `kernel[grid, block](*args)` or `kernel[stream, grid, block](*args)`."""

    _KIND = _core.KernelKind.SIMT

    def __init__(self, *args: Any, max_threads: int) -> None:
        super().__init__(*args)
        self._max_threads = max_threads

    def _parameters(self, constants: Constants) -> list[Parameter]:
        parameters = super()._parameters(constants)
        for each in parameters:
            if each.kind == "pointer" or each.layout is not Layout.ND:
                message = f"a SIMT kernel takes only scalars and ND tensors, and `{each.name}` is neither"
                refuse_parameter(self._source, each.node, "type-mismatch", message)
        return parameters

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise self._misuse()

    def _misuse(self) -> LaunchError:
        name = self.__name__
        return launch_error(f"`{name}` is launched as {name}[grid, block](...) or {name}[stream, grid, block](...)")

    def __getitem__(self, settings: Any) -> Callable[..., None]:
        if not isinstance(settings, tuple) or len(settings) not in (2, 3):
            raise self._misuse()
        stream, grid, block = (None, *settings)[-3:]
        if isinstance(stream, (numbers.Number, tuple, list)):
            raise self._misuse()
        blocks = _three_extents("the grid", grid, _core.MAX_BLOCKS, "the limit")
        threads = _three_extents("the block", block, self._max_threads, "`max_threads`")
        return functools.partial(self._launch, stream, LaunchShape(blocks, threads), ())


class AiCpuKernel(Kernel):
    """Launch it as `kernel(*args)` or `kernel[stream](*args)`."""

    _KIND = _core.KernelKind.AI_CPU

    def _parameters(self, constants: Constants) -> list[Parameter]:
        parameters = super()._parameters(constants)
        if parameters and parameters[-1].tiling:
            refuse_parameter(self._source, parameters[-1].node, "unsupported", "an AI CPU kernel cannot take a tiling")
        return parameters

    def __getitem__(self, stream: Any) -> Callable[..., None]:
        if isinstance(stream, (tuple, numbers.Number)):
            name = self.__name__
            raise launch_error(f"`{name}` is one task without blocks, launched as {name}(...) or {name}[stream](...)")
        return functools.partial(self._launch, stream, ONE_BLOCK, ())

    @staticmethod
    def _bind(parameter: Parameter, value: Any) -> BoundArgument:
        if value is None and parameter.kind == "tensor":
            return BoundArgument((0, 0, (0,) * max(len(parameter.shape), 1), False, 0), ABSENT)
        return arguments.bind(parameter, value)

    def _run(
        self,
        compiled: Compiled,
        bound: list[BoundArgument],
        shape: LaunchShape,
        host_findings: list[Finding],
        args: Sequence[Any],
    ) -> None:
        try:
            super()._run(compiled, bound, shape, host_findings, args)
        except KernelError as error:
            has_only_failed = all(each.code == "trap" for each in error.findings if each.severity == "error")
            # Without arrays of the host it is a program of the device, which learns of a status when it waits.
            on_device = all(arguments.is_on_device(each) for each in args if arguments.is_array(each))
            if not (has_only_failed and on_device and device.active):
                raise
            device.active.defer(error)
