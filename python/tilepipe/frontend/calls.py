"""Calls: of operations, of helpers, which are inlined, and of Python's own functions on constants."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import sysconfig
from types import FunctionType
from typing import Any

from tilepipe import _core
from tilepipe.frontend.control import RETURNED
from tilepipe.frontend.enums import DataType
from tilepipe.frontend.expressions import on_host, truth, unwrap_constant, visit_items
from tilepipe.frontend.img2col_config import Img2ColConfig
from tilepipe.frontend.limits import MAX_INLINING_DEPTH
from tilepipe.frontend.merging import merge_values
from tilepipe.frontend.names import Names
from tilepipe.frontend.outer_names import is_breakpoint
from tilepipe.frontend.source import find_source
from tilepipe.frontend.symbolic import Symbolic, describe, is_static
from tilepipe.frontend.tile_type import TileType
from tilepipe.frontend.walk import Edge, Scope, Target, Walk, handles
from tilepipe.unsupported import Unsupported

_HAVE_EFFECTS = (builtins.print, builtins.open, builtins.input, builtins.exec, builtins.eval, builtins.setattr)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def walk_body(walk: Walk) -> None:
    """Walks the function of the current scope."""
    scope = walk.scope
    body = _core.Region()
    walk.emit("ir.scope", [scope.returns.label], regions=[body])
    walk.listener.enter(walk)
    with walk.inside(body):
        if walk.run(scope.source.node.body):
            scope.names[RETURNED] = None
            scope.returns.edges.append(Edge(body, scope.names.now()))
    walk.listener.leave()


def bind_parameters(walk: Walk, function: FunctionType, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        problem = str(error)
    else:
        bound.apply_defaults()
        return dict(bound.arguments)
    walk.fail("invalid-argument", f"this call does not fit `{function.__name__}`: {problem}")


@functools.lru_cache(maxsize=256)
def _signature(function: FunctionType) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=False)


def inline(walk: Walk, function: FunctionType, names: dict[str, Any]) -> Any:
    """Walks a helper at the current call, with its parameters bound as in `names`. Returns the helper's result."""
    caller, call = walk.scope, walk.node
    if len(caller.path) >= MAX_INLINING_DEPTH:
        message = f"helpers call each other more than {MAX_INLINING_DEPTH} deep"
        walk.fail("limit", message, "helpers are inlined, so recursion must end on a compile-time condition")
    source = find_source(function, walk.kernel.lines if function.__code__.co_filename == walk.kernel.file else None)
    returns = Target(walk.builder.new_label())
    walk.scope = Scope(
        source,
        Names(names),
        returns,
        source.outer_names(),
        walk.here(),
        (*caller.path, call),
        (*caller.functions, function),
    )
    walk.node = source.node
    walk_body(walk)
    walk.scope, walk.node = caller, call
    paths = [(edge.region, edge.names.value_of(RETURNED)) for edge in returns.edges]
    return merge_values(walk, paths) if paths else None


def is_language_class(callee: Any) -> bool:
    """Whether `callee` is one of the classes that both kernels and host code can construct."""
    return callee is TileType or callee is Img2ColConfig


def is_helper(function: Any) -> bool:
    """Whether a call of `function` is inlined. Functions of Python's library and of NumPy run on the host instead."""
    if not isinstance(function, FunctionType):
        return False
    file = function.__code__.co_filename
    in_library = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    return not in_library and (function.__module__ or "").partition(".")[0] != "numpy"


def _call_builtin(walk: Walk, function: Any, args: list[Any]) -> Any:
    """Python's built-ins on run-time values."""
    if function in (builtins.min, builtins.max) and len(args) >= 2:
        return functools.reduce(lambda a, b: walk.emit(function.__name__, [a, b]), args)
    if len(args) == 1:
        if function in (builtins.len, builtins.tuple, builtins.list) and isinstance(args[0], (tuple, list)):
            return function(args[0])
        if function in (builtins.int, builtins.float):
            return walk.emit("astype", [args[0], DataType.INT64 if function is builtins.int else DataType.FP32])
        if function is builtins.abs:
            return walk.emit("scalar_abs", args)
        if function is builtins.bool:
            return truth(walk, args[0])
    name = getattr(function, "__name__", "this function")
    walk.fail("unsupported", f"`{name}` can be called in a kernel only on values that are known at compile time")


def call_function(walk: Walk, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, Symbolic):
        return function.call(walk, args, kwargs)
    if isinstance(function, Unsupported):
        walk.fail("unsupported", str(function))
    if is_language_class(function):
        made = on_host(walk, function, *args, **kwargs)
        # Its record checks the arguments at this line.
        walk.emit(f"ir.{function.__name__}", (), vars(made))
        return made
    if is_breakpoint(function):
        if args or kwargs:
            walk.fail("invalid-argument", "a breakpoint in a kernel takes no arguments")
        # Only the variant that is compiled for the debugger stops here.
        return None
    if is_helper(function):
        if walk.builder.scope is _core.Scope.TILE_FUNCTION:
            help = 'decorate it with @pl.vector_function(mode="simd_tile")'
            walk.fail("invalid-operation", f"a `simd_tile` function cannot call the helper `{function.__name__}`", help)
        return inline(walk, function, bind_parameters(walk, function, args, kwargs))
    if not callable(function):
        walk.fail("type-mismatch", f"{describe(function)} cannot be called")
    if function in _HAVE_EFFECTS:
        walk.fail("unsupported", f"`{function.__name__}` cannot be used in a kernel", "pl.printf prints from a kernel")
    constants = [unwrap_constant(arg) for arg in args]
    if is_static(constants) and is_static(list(kwargs.values())):
        return on_host(walk, function, *constants, **kwargs)
    return _call_builtin(walk, function, [] if kwargs else args)


@handles(ast.Call)
def _call(walk: Walk, node: ast.Call) -> Any:
    function = walk.visit(node.func)
    args = visit_items(walk, node.args)
    kwargs = {}
    for keyword in node.keywords:
        if keyword.arg is None:
            walk.fail("unsupported", "`**` unpacking cannot be used in a kernel")
        kwargs[keyword.arg] = walk.visit(keyword.value)
    return call_function(walk, function, args, kwargs)
