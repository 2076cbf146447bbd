"""Assignments, and statements that are just an expression."""

from __future__ import annotations

import ast
from typing import Any

from tilepipe import _core
from tilepipe.frontend.annotations import scalar_dtype
from tilepipe.frontend.expressions import apply_operator, as_sequence, get_attribute, get_item, method_name
from tilepipe.frontend.symbolic import Symbolic, describe
from tilepipe.frontend.walk import Walk, handles


def bind(walk: Walk, name: str, value: Any) -> None:
    if name in walk.scope.declared:
        value = walk.emit("astype", [value, walk.scope.declared[name]])
    if isinstance(value, _core.Value):
        if value.kind == "address":
            # A load or store with post-update advances its pointer in place, so each name needs its own copy.
            value = walk.emit("ir.copy", [value])
        walk.builder.name(value, name, len(walk.scope.path))
    walk.scope.names[name] = value


def _set_item(walk: Walk, container: Any, index: Any, value: Any) -> None:
    if isinstance(container, Symbolic):
        container.set_item(walk, index, value)
    elif isinstance(container, _core.Value):
        walk.emit(method_name(walk, container, "setitem", "has no items to assign"), [container, index, value])
    else:
        walk.fail("unsupported", f"the items of {describe(container)} cannot be assigned in a kernel")


def _set_attribute(walk: Walk, owner: Any, name: str, value: Any) -> None:
    if not isinstance(owner, Symbolic):
        walk.fail("unsupported", f"the attributes of {describe(owner)} cannot be assigned in a kernel")
    owner.set_attribute(walk, name, value)


def assign(walk: Walk, target: ast.expr, value: Any) -> None:
    if isinstance(target, ast.Name):
        bind(walk, target.id, value)
    elif isinstance(target, ast.Subscript):
        _set_item(walk, walk.visit(target.value), walk.visit(target.slice), value)
    elif isinstance(target, ast.Attribute):
        _set_attribute(walk, walk.visit(target.value), target.attr, value)
    elif isinstance(target, (ast.Tuple, ast.List)) and not any(isinstance(each, ast.Starred) for each in target.elts):
        items = as_sequence(walk, value)
        if items is None or len(items) != len(target.elts):
            walk.fail("type-mismatch", f"{describe(value)} cannot be unpacked into {len(target.elts)} names")
        for each, item in zip(target.elts, items, strict=True):
            assign(walk, each, item)
    else:
        walk.fail("unsupported", "a `*` target cannot be used in a kernel")


@handles(ast.Assign)
def _assignment(walk: Walk, node: ast.Assign) -> bool:
    value = walk.visit(node.value)
    for target in node.targets:
        assign(walk, target, value)
    return True


@handles(ast.AnnAssign)
def _annotated(walk: Walk, node: ast.AnnAssign) -> bool:
    dtype = scalar_dtype(walk.visit(node.annotation))
    if dtype is not None and isinstance(node.target, ast.Name):
        walk.scope.declared[node.target.id] = dtype
    if node.value is not None:
        assign(walk, node.target, walk.visit(node.value))
    return True


@handles(ast.AugAssign)
def _augmented(walk: Walk, node: ast.AugAssign) -> bool:
    def updated(old: Any) -> Any:
        return apply_operator(walk, node.op, old, walk.visit(node.value))

    target = node.target
    if isinstance(target, ast.Name):
        bind(walk, target.id, updated(walk.visit(target)))
    elif isinstance(target, ast.Subscript):
        container, index = walk.visit(target.value), walk.visit(target.slice)
        _set_item(walk, container, index, updated(get_item(walk, container, index)))
    else:
        owner = walk.visit(target.value)
        _set_attribute(walk, owner, target.attr, updated(get_attribute(walk, owner, target.attr)))
    return True


@handles(ast.Expr)
def _expression(walk: Walk, node: ast.Expr) -> bool:
    walk.visit(node.value)
    return True


@handles(ast.Pass)
def _pass(walk: Walk, node: ast.Pass) -> bool:
    return True
