"""`vector_function`, and the operations on registers, which kernels know as `vf` without importing them."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any, NoReturn

from tilepipe.errors import compile_error, host_finding
from tilepipe.frontend.operations import Namespace, operations_in
from tilepipe.frontend.simt import simt_function
from tilepipe.frontend.tile_function import TileFunction
from tilepipe.frontend.vector_function import RegisterOperation, VectorFunction
from tilepipe.frontend.walk import RESERVED

__all__ = ["Vf", "vector_function"]

Vf = RESERVED["vf"] = Namespace("vf")
vars(Vf).update({name: RegisterOperation(operation.record) for name, operation in operations_in("vf").items()})


def _refuse(code: str, message: str, help: str = "") -> NoReturn:
    raise compile_error([host_finding(code, message, help)])


def vector_function(function: Any = None, /, *, mode: str = "simd", max_threads: int | None = None) -> Any:
    """Makes a function that works on registers, on tiles (`mode="simd_tile"`), or in each thread (`mode="simt"`)."""
    if mode not in ("simd", "simd_tile", "simt"):
        _refuse("invalid-argument", f'`mode` must be "simd", "simd_tile" or "simt", not {mode!r}')
    if mode != "simt" and max_threads is not None:
        _refuse("invalid-argument", '`max_threads` needs mode="simt"')
    if function is None:
        return functools.partial(vector_function, mode=mode, max_threads=max_threads)
    if not isinstance(function, FunctionType):
        _refuse("type-mismatch", f"`vector_function` decorates a function, not {function!r}")
    if mode == "simt":
        return simt_function(function, max_threads)
    return VectorFunction(function) if mode == "simd" else TileFunction(function)
