"""Calls of vector functions, and of the `vf` operations inside them."""

from __future__ import annotations

import ast
import weakref
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from tilepipe import _core
from tilepipe.frontend.calls import bind_parameters, inline
from tilepipe.frontend.enums import ENUMS
from tilepipe.frontend.expressions import apply_operator, lookup, visit_items
from tilepipe.frontend.merging import leaves_of, with_leaves
from tilepipe.frontend.operations import Builtin, Operation
from tilepipe.frontend.source import parents_in
from tilepipe.frontend.symbolic import is_kind
from tilepipe.frontend.walk import Walk


@dataclass
class _Body:
    """State that lasts while the outermost call of a vector function is walked."""

    #: The names that were last assigned a mask, each as (`Scope.path` of its function, name).
    masks: set[tuple[tuple[ast.AST, ...], str]] = field(default_factory=set)


_BODIES: weakref.WeakKeyDictionary[Walk, _Body] = weakref.WeakKeyDictionary()


def _as_pointers(walk: Walk, name: str, value: Any) -> Any:
    """Gives each tile or pointer in an argument a new pointer, so that post-update advances only that parameter."""
    leaves = leaves_of(value)
    if not any(is_kind(leaf, "tile", "address") for leaf in leaves):
        return value
    makers = {"tile": "ir.vf_point", "address": "ir.copy"}
    pointers = with_leaves(
        value, (walk.emit(makers[leaf.kind], [leaf]) if is_kind(leaf, *makers) else leaf for leaf in leaves)
    )
    if is_kind(pointers, "address"):
        walk.builder.name(pointers, name)
    return pointers


class VectorFunction(Builtin):
    def __init__(self, function: FunctionType) -> None:
        super().__init__(function.__name__, function.__doc__ or "")
        self.__wrapped__ = function

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        names = bind_parameters(walk, self.__wrapped__, args, kwargs)
        if walk in _BODIES:
            return self._inline(walk, names)
        if walk.builder.scope is _core.Scope.TILE_FUNCTION:
            message = f"{self.describe()} works on registers, so a `simd_tile` function cannot call it"
            walk.fail("invalid-operation", message, "call it from the vector section")
        if walk.cube:
            message = f"{self.describe()} runs on the vector core, but this line runs on the cube core"
            walk.fail("wrong-core", message, "put it inside `with pl.section_vector():`")
        _BODIES[walk] = _Body()
        first_value = walk.builder.variable_for([0], "")
        with walk.within(_core.Scope.VECTOR_FUNCTION), walk.inside(_core.Region()) as body:
            result = self._inline(walk, names)
        del _BODIES[walk]
        if result is not None:
            message = f"{self.describe()} can return a value only to another vector function"
            walk.fail("invalid-operation", message, "store the result in a tile")
        tiles = [leaf for leaf in leaves_of(list(names.values())) if is_kind(leaf, "tile")]
        return walk.emit("ir.vector_function", [tiles, first_value], regions=[body])

    def _inline(self, walk: Walk, names: dict[str, Any]) -> Any:
        return inline(walk, self.__wrapped__, {name: _as_pointers(walk, name, value) for name, value in names.items()})


def _target_names(walk: Walk) -> list[str | None]:
    """The names that the current call's results are assigned to. None for a result that goes to no plain name."""
    statement = parents_in(walk.scope.source.node).get(walk.node)
    if isinstance(statement, ast.Assign):
        target = statement.targets[0]
    elif isinstance(statement, ast.AnnAssign):
        target = statement.target
    else:
        return [None]
    return [each.id if isinstance(each, ast.Name) else None for each in getattr(target, "elts", None) or [target]]


def _iteration_numbers(walk: Walk) -> list[Any]:
    """The iteration number, from 0, of each `for` loop around the current call, outermost first."""
    parents = parents_in(walk.scope.source.node)
    numbers: list[Any] = []
    node = walk.node
    while node in parents:
        node = parents[node]
        if isinstance(node, ast.For) and isinstance(node.iter, ast.Call):
            start, _, step = walk.emit("range", visit_items(walk, node.iter.args))
            index = walk.visit(node.target)
            covered = index if start == 0 else apply_operator(walk, ast.Sub(), index, start)
            numbers.insert(0, covered if step == 1 else apply_operator(walk, ast.FloorDiv(), covered, step))
    return numbers


class RegisterOperation(Operation):
    """An operation of `vf`. Adds the implicit arguments that come from the assignment or the loops around the call."""

    def __init__(self, record: _core.Record) -> None:
        super().__init__(record)
        self._implicit = [(each.name, each.implicit) for each in record.parameters if each.implicit]

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        body = _BODIES.get(walk)
        if walk.builder.scope is _core.Scope.TILE_FUNCTION:
            message = f"`vf.{self.__name__}` cannot be used in a `simd_tile` function"
            walk.fail("invalid-operation", message, "put it in a vector function of its own, without `mode`")
        if body is None:
            message = f"`vf.{self.__name__}` can be used only inside a vector function"
            walk.fail("invalid-operation", message, "decorate the function with @pl.vector_function")
        names = _target_names(walk)
        merges = any(each is ENUMS["MergeMode"].MERGING for each in (*args, *kwargs.values()))
        for parameter, source in self._implicit:
            if names[0] is not None and (source == "target" or (source == "target if merging" and merges)):
                old = lookup(walk, names[0])
                kwargs = {parameter: old if is_kind(old, "register", "mask") else None, **kwargs}
            elif source == "target is register" and (walk.scope.path, names[0]) in body.masks:
                kwargs = {parameter: False, **kwargs}
            elif source == "loop counters":
                kwargs = {parameter: _iteration_numbers(walk), **kwargs}
        result = super().call(walk, args, kwargs)
        for name, value in zip(names, result if isinstance(result, tuple) else [result], strict=False):
            if name is not None:
                (body.masks.add if is_kind(value, "mask") else body.masks.discard)((walk.scope.path, name))
        return result
