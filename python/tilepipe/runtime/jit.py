"""`pl.jit` and its options."""

from __future__ import annotations

import enum
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from tilepipe.errors import compile_error, host_finding
from tilepipe.frontend import stages
from tilepipe.frontend.simt import checked_max_threads
from tilepipe.runtime.host_code import is_host_code
from tilepipe.runtime.kernel import Kernel
from tilepipe.runtime.kernel_kinds import AiCpuKernel, SimtKernel
from tilepipe.runtime.platform import NpuArch, require_modelled
from tilepipe.runtime.specialisation import Specialisation


class SkCap(enum.Flag):
    """What a kernel allows when the device's tools fuse it into a SuperKernel."""

    CAP_0_SK_ONLY = 0
    CAP_1_EARLY_START_WAIT = 1
    CAP_2_EARLY_START_SET = 2
    CAP_4_DISABLE_DCCI_ALL = 4
    CAP_8_DISABLE_BATCHMODE_CHECK = 8
    CAP_16_BLOCKDIM_SCALE_UP = 16


def _require_option(name: str, value: Any, is_valid: bool, wanted: str) -> None:
    if value is not None and not is_valid:
        raise compile_error([host_finding("invalid-argument", f"`{name}` must be {wanted}, not {value!r}")])


def _refuse_options(mode: str, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            raise compile_error([host_finding("unsupported", f"a kernel with mode={mode!r} cannot have `{name}`")])


def jit(
    function: Any = None,
    /,
    *,
    arch: str | NpuArch | None = None,
    auto_mutex: bool = True,
    name: str | None = None,
    pipeline: stages.PipelineConfig | None = None,
    tiling_key: type | None = None,
    datatype: Mapping[str, str] | None = None,
    compile_timeout: float | None = None,
    mode: str | None = None,
    max_threads: int | None = None,
    sanitizer: bool = False,
    sk_cap: SkCap | None = None,
    schedmode: int | None = None,
) -> Any:
    """Makes a kernel of a function.

    `name`, `compile_timeout`, `sk_cap` and `schedmode` concern the device's tools and have no effect. Nor has
    `sanitizer`, as the `check` option governs the checks here.
    """
    _require_option("mode", mode, mode in ("simd", "simt", "aicpu_kernel"), "'simd', 'simt' or 'aicpu_kernel'")
    _require_option("max_threads", max_threads, mode in ("simt", "aicpu_kernel"), "left out unless mode is 'simt'")
    _require_option("pipeline", pipeline, isinstance(pipeline, stages.PipelineConfig), "a pl.pipeline.PipelineConfig")
    _require_option("sanitizer", sanitizer, isinstance(sanitizer, bool), "True or False")
    _require_option("sk_cap", sk_cap, isinstance(sk_cap, SkCap), "made of pl.SkCap flags")
    _require_option("schedmode", schedmode, schedmode in (0, 1), "0 or 1")
    if arch is not None:
        require_modelled(arch)
    for_tiles = {"pipeline": pipeline, "tiling_key": tiling_key, "datatype": datatype, "sanitizer": sanitizer or None}
    make_kernel: Callable[..., Kernel] = Kernel
    if mode == "simt":
        _refuse_options(mode, for_tiles)
        make_kernel = functools.partial(SimtKernel, max_threads=checked_max_threads(max_threads, " in a SIMT kernel"))
    elif mode == "aicpu_kernel":
        _refuse_options(mode, for_tiles | {"sk_cap": sk_cap, "schedmode": schedmode})
        make_kernel = AiCpuKernel

    def decorate(function: Any, depth: int = 1) -> Any:
        is_surely_kernel = mode in ("simt", "aicpu_kernel") and isinstance(function, FunctionType)
        if not is_surely_kernel and is_host_code(function, Kernel):
            return function
        postponed = any(isinstance(annotation, str) for annotation in function.__annotations__.values())
        parameters = list(inspect.signature(function).parameters)
        specialisation = Specialisation(function.__name__, parameters, tiling_key, datatype)
        return make_kernel(
            function, dict(sys._getframe(depth).f_locals) if postponed else {}, specialisation, auto_mutex, pipeline
        )

    return decorate if function is None else decorate(function, 2)
