"""SIMT functions. A launch inlines its function into a region, which each thread then runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from tilepipe import _core
from tilepipe.errors import compile_error, host_finding
from tilepipe.frontend.annotations import Tensor, Tile, scalar_dtype
from tilepipe.frontend.calls import bind_parameters, inline
from tilepipe.frontend.enums import DType
from tilepipe.frontend.expressions import dtype_of, unwrap_constant
from tilepipe.frontend.operations import Builtin, Operation, builtin
from tilepipe.frontend.source import find_source
from tilepipe.frontend.symbolic import Compound, Symbolic, describe, is_static
from tilepipe.frontend.walk import Walk

MAX_THREADS = 2048


def require_thread(walk: Walk, subject: str) -> None:
    if walk.builder.scope is not _core.Scope.SIMT_FUNCTION:
        walk.fail("invalid-operation", f"{subject} can be called only inside a SIMT function")


@dataclass
class Triple(Compound):
    """The x, y and z of an index or a size, such as the result of `pl.simt.thread_idx()`."""

    values: Sequence[Any]

    def describe(self) -> str:
        return "a triple of x, y and z"

    def attribute(self, walk: Walk, name: str) -> Any:
        if name in ("x", "y", "z"):
            return self.values["xyz".index(name)]
        return super().attribute(walk, name)

    def layout(self) -> Any:
        return Triple

    def parts(self) -> Sequence[Any]:
        return self.values

    def with_parts(self, parts: Sequence[Any]) -> Triple:
        return Triple(parts)


class ThreadOperation(Operation):
    """An operation of `pl.simt`."""

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not self.record.in_kernels:
            require_thread(walk, f"`pl.simt.{self.__name__}`")
        result = super().call(walk, args, kwargs)
        return Triple(result) if isinstance(result, (tuple, list)) else result


class SimtFunction(Builtin):
    """A function with `max_threads` is launched by a kernel. One without is a helper that threads call."""

    def __init__(self, function: FunctionType, max_threads: int | None) -> None:
        super().__init__(function.__name__, function.__doc__ or "")
        self.__wrapped__ = function
        self.max_threads = max_threads

    def __getitem__(self, threads: Any) -> SimtFunction:
        """Reached only from host code. The call that follows then raises an error that explains the mistake."""
        return self

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if self.max_threads is not None:
            message = f"{self.describe()} has `max_threads`, so it must be launched"
            walk.fail("invalid-operation", message, f"write `{self.__name__}[threads](...)` in a vector section")
        require_thread(walk, f"the helper {self.describe()}")
        result = inline(walk, self.__wrapped__, self._bind(walk, args, kwargs))
        dtype = scalar_dtype(self._annotation("return"))
        return result if dtype is None else walk.emit("astype", [result, dtype])

    def item(self, walk: Walk, index: Any) -> Launcher:
        return Launcher(self, index)

    def launch(self, walk: Walk, threads: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
        if self.max_threads is None:
            walk.fail("invalid-operation", f"{self.describe()} has no `max_threads`, so it cannot be launched")
        if walk.builder.scope is _core.Scope.SIMT_FUNCTION:
            walk.fail("invalid-operation", "a SIMT function cannot launch another")
        if walk.cube:
            walk.fail(
                "wrong-core", "SIMT functions run on the vector core", "put it inside `with pl.section_vector():`"
            )
        names = self._bind(walk, args, kwargs)
        for name, value in names.items():
            if not (isinstance(value, _core.Value) or is_static(value)):
                walk.fail("type-mismatch", f"`{name}` must be a scalar, a tile or a tensor, not {describe(value)}")
        values = [value for value in names.values() if isinstance(value, _core.Value)]
        with walk.within(_core.Scope.SIMT_FUNCTION), walk.inside(_core.Region()) as body:
            result = inline(walk, self.__wrapped__, names)
        if result is not None:
            walk.fail("invalid-operation", f"{self.describe()} is launched, so it cannot return a value")
        extents = [unwrap_constant(extent) for extent in (threads if isinstance(threads, (tuple, list)) else [threads])]
        walk.emit("ir.simt_launch", [extents, self.max_threads, values], regions=[body])

    def _annotation(self, name: str) -> Any:
        """The annotation of a parameter, or of "return". If there is none, the value keeps its own type."""
        return find_source(self.__wrapped__).annotation(name, {})

    def _bind(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = bind_parameters(walk, self.__wrapped__, args, kwargs)
        return {name: _as_annotated(walk, name, value, self._annotation(name)) for name, value in names.items()}


def _as_annotated(walk: Walk, name: str, value: Any, annotation: Any) -> Any:
    """Converts a scalar to its annotated dtype, and checks a tile or a tensor against its annotation."""
    if (dtype := scalar_dtype(annotation)) is not None:
        return walk.emit("astype", [value, dtype])
    if not isinstance(annotation, (Tile, Tensor)):
        return value
    kind = "tile" if isinstance(annotation, Tile) else "tensor"
    if not isinstance(value, _core.Value) or value.kind != kind:
        walk.fail("type-mismatch", f"`{name}` is annotated as a {kind}, but gets {describe(value)}")
    for item in annotation.items:
        if isinstance(item, DType) and item != dtype_of(value):
            walk.fail("dtype-mismatch", f"`{name}` is annotated as {item.name}, but gets {describe(value)}")
        if isinstance(item, (list, tuple)) and ... not in item:
            shape = [unwrap_constant(extent) for extent in walk.emit(f"{kind}.shape", [value])]
            differs = (type(a) is type(b) is int and a != b for a, b in zip(item, shape, strict=True))
            if len(item) != len(shape) or any(differs):
                walk.fail("shape-mismatch", f"`{name}` is annotated as {list(item)}, but gets {describe(value)}")
    return value


@dataclass
class Launcher(Symbolic):
    """The value of `function[threads]`. Calling it launches the function."""

    function: SimtFunction
    threads: Any

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.function.launch(walk, self.threads, args, kwargs)


def checked_max_threads(value: Any, where: str = "") -> int:
    if type(value) is not int or not 1 <= value <= MAX_THREADS:
        message = f"`max_threads` must be an integer from 1 to {MAX_THREADS}{where}, not {value!r}"
        raise compile_error([host_finding("invalid-argument", message)])
    return value


def simt_function(function: Callable[..., Any], max_threads: int | None = None) -> SimtFunction:
    if not isinstance(function, FunctionType):
        raise compile_error([host_finding("type-mismatch", f"a SIMT function needs a `def`, not {function!r}")])
    return SimtFunction(function, None if max_threads is None else checked_max_threads(max_threads))


def function(fn: Callable[..., Any] | None = None, *, max_threads: int | None = None) -> Any:
    """Marks code for one thread. With `max_threads` it can be launched, and without it is a helper."""
    return functools.partial(simt_function, max_threads=max_threads) if fn is None else simt_function(fn, max_threads)


@builtin
def launch(walk: Walk, callee: Any, *, threads: Any, args: Any = ()) -> None:
    """Runs a SIMT function on pipe V, with `threads` in up to three dimensions."""
    if not isinstance(callee, SimtFunction):
        walk.fail("type-mismatch", f"{describe(callee)} is not a SIMT function", "decorate it with @pl.simt.function")
    if not isinstance(args, (tuple, list)):
        walk.fail("type-mismatch", f"`args` must be a tuple, not {describe(args)}")
    callee.launch(walk, threads, list(args), {})
