"""Rules for values that reach a line by more than one path."""

from __future__ import annotations

import ast
from typing import Any

from tilepipe.frontend.expressions import unwrap_constant
from tilepipe.frontend.merging import Carried, Pending
from tilepipe.frontend.source import parameters_of
from tilepipe.frontend.symbolic import describe, is_kind, is_static
from tilepipe.portability.calls import arguments_of, language_name
from tilepipe.portability.host_values import is_numeric
from tilepipe.portability.review import Review, Role
from tilepipe.portability.rules import AUGUST, Breach, Breaches, rule

_NEED_CONSTANTS = ("TileType", "make_tile", "make_tile_group")


def _is_merged(review: Review, node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(review.walk.scope.names.get(node.id), Pending)


def _is_bound_twice(review: Review, name: str) -> bool:
    nodes = ast.walk(review.frame.source.node)
    stores = sum(isinstance(each, ast.Name) and each.id == name and isinstance(each.ctx, ast.Store) for each in nodes)
    return stores + (name in review.frame.arguments) > 1


def _lost_constants(review: Review, depth: int = -1) -> set[Any]:
    """The names and nodes of a frame that are constants in Tilepipe but run-time values on the device."""
    return review.frames[depth].rule_state.setdefault(_lost_constants, set())  # type: ignore[no-any-return]


def _uses_lost_constant(review: Review, node: ast.AST, depth: int = -1) -> bool:
    lost = _lost_constants(review, depth)
    return bool(lost) and any(each in lost for each in ast.walk(node))


def _returns_at_its_end(function: ast.FunctionDef) -> bool:
    return [each for each in ast.walk(function) if isinstance(each, ast.Return)] == function.body[-1:]


def _follow_constants(review: Review, node: ast.AST) -> None:
    """Updates `_lost_constants` for one node: a merge or an early `return` adds to the set, and uses spread it."""
    lost = _lost_constants(review)
    if isinstance(node, ast.Name) and (node.id in lost or _is_merged(review, node)):
        lost.update([node] if is_numeric(review.value(node)) else [])
    elif isinstance(node, ast.Assign):
        names = {each.id for target in node.targets for each in ast.walk(target) if isinstance(each, ast.Name)}
        (lost.update if _uses_lost_constant(review, node.value) else lost.difference_update)(names)
    elif review.frame.role is Role.KERNEL:
        return
    elif isinstance(node, ast.FunctionDef):
        arguments = getattr(review.walk.scope.path[-1], "args", ())
        for parameter, argument in zip(parameters_of(node), arguments, strict=False):
            if _uses_lost_constant(review, argument, -2):
                lost.add(parameter.arg)
    elif isinstance(node, ast.Return) and node.value and is_numeric(review.value(node.value)):
        is_kept = _returns_at_its_end(review.frame.source.node) and not _uses_lost_constant(review, node.value)
        _lost_constants(review, -2).update([] if is_kept else review.walk.scope.path[-1:])


@rule(
    "constant-on-one-path",
    ast.Name,
    ast.Assign,
    ast.FunctionDef,
    ast.Return,
    ast.Call,
    dialects=AUGUST,
    evidence="A",
    statement="A tile's shape or address that comes from a helper with an early `return`, or from a name that a loop "
    "or a run-time branch assigns. The device takes such a value for a run-time one.",
    help="return a conditional expression, or compute the value on the host",
    example="""
     def width(wide):
    -    if wide:
    -        return 16
    -    return 8
    +    return 16 if wide else 8
     c = tile([8, width(True)], pl.DT_FP32)
    """,
)
def _constant(review: Review, node: ast.AST) -> Breaches:
    _follow_constants(review, node)
    if isinstance(node, ast.Call) and language_name(review.value(node.func)) in _NEED_CONSTANTS:
        for argument in arguments_of(node):
            if is_numeric(review.value(argument)) and _uses_lost_constant(review, argument):
                yield Breach(f"to August's compiler `{ast.unparse(argument)}` is not a constant", argument)


@rule(
    "chosen-while-running",
    ast.Name,
    ast.IfExp,
    ast.Subscript,
    dialects=AUGUST,
    evidence="A",
    statement="A tensor or a tile group that is chosen while running, or a tuple that a conditional expression chooses "
    "or a loop carries.",
    help="choose a pointer, a tile or the numbers instead, or repeat the lines in each branch",
    example="""
     y = pl.make_tensor(pl.make_ptr(p, dtype=pl.DT_FP32), [64, 64], [64, 1])
    -pl.load(a, x if n > 0 else y, [0, 0])
    +if n > 0:
    +    pl.load(a, x, [0, 0])
    +else:
    +    pl.load(a, y, [0, 0])
    """,
)
def _chosen(review: Review, node: ast.expr) -> Breaches:
    value = review.value(node)
    is_sequence = isinstance(value, (tuple, list))
    if isinstance(node, ast.IfExp):
        is_refused = not is_static(unwrap_constant(review.value(node.test))) and (
            is_sequence or is_kind(value, "tensor", "group")
        )
    elif isinstance(node, ast.Subscript):
        is_refused = is_kind(value, "tensor", "group") and not is_static(unwrap_constant(review.value(node.slice)))
    else:
        name = ast.unparse(node) if _is_merged(review, node) else ""
        is_carried = is_sequence and isinstance(review.walk.scope.names.get(name), Carried)
        is_refused = is_carried or (is_kind(value, "tensor") and bool(name) and _is_bound_twice(review, name))
    if is_refused:
        yield Breach(f"August's compiler cannot choose {describe(value)} while running")
