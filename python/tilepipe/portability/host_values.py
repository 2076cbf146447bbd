"""What the device's parser leaves to Python.

When the parser cannot handle an expression, it has Python evaluate the expression from the host's names and the
kernel's constants. The parser goes on if the result is a number, a tuple of numbers or an enum's member.
"""

from __future__ import annotations

import ast
import builtins
import enum
from types import FunctionType
from typing import Any

from tilepipe import _core
from tilepipe.frontend.calls import is_helper, is_language_class
from tilepipe.frontend.expressions import unwrap_constant
from tilepipe.frontend.merging import Pending
from tilepipe.frontend.names import UNBOUND
from tilepipe.frontend.operations import Operation
from tilepipe.frontend.symbolic import Symbolic
from tilepipe.portability.review import Review

#: The only built-ins that the parser offers to such an expression.
OFFERED_BUILTINS = frozenset("abs bool float int isinstance len list max min range round sum tuple type".split())

#: The keywords of `make_tile_group` that the parser always leaves to Python.
_COMPUTED_KEYWORDS = ("mutex_ids", "depth", "fwd_ids", "bwd_ids")


def is_numeric(value: Any) -> bool:
    """Whether `value` is a number or a nested sequence of numbers, which the parser accepts as a constant."""
    if isinstance(value, (tuple, list)):
        return all(map(is_numeric, value))
    return isinstance(value, (int, float))


def is_enum_member(value: Any) -> bool:
    """Whether `value` is a member of one of the language's enums."""
    return isinstance(value, enum.Enum) and hasattr(type(value), "_enum_name")


def is_operation(callee: Any, *names: str) -> bool:
    return isinstance(callee, Operation) and callee.record.name in names


def is_python_callable(callee: Any) -> bool:
    """A built-in, a class or a library's function, which Tilepipe calls and does not inline."""
    is_ours = isinstance(callee, Symbolic) or is_language_class(callee)
    return callable(callee) and not is_ours and not (isinstance(callee, FunctionType) and is_helper(callee))


def dotted_name(node: ast.AST) -> list[str]:
    """`pl.system.bar_all` as its three names. Empty if the expression does not start with a name."""
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value)
        return owner and [*owner, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


def is_local(review: Review, name: str) -> bool:
    return name in review.walk.scope.names


def host_value(review: Review, name: str) -> Any:
    """The value of a name that is not a local of the kernel, without any conversion. UNBOUND if there is none."""
    walk = review.walk
    return next((names[name] for names in (walk.constants, *walk.scope.outer, walk.reserved) if name in names), UNBOUND)


def _is_constant(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_is_constant, value))
    # The parser holds None as a run-time value.
    return value is not None and not isinstance(unwrap_constant(value), (_core.Value, Symbolic, Pending))


def python_knows(review: Review, name: ast.Name) -> bool:
    """Whether `name` is defined when the parser has Python evaluate an expression."""
    if is_local(review, name.id):
        return _is_constant(review.frame.values.get(name, review.walk.scope.names[name.id]))
    return name.id in OFFERED_BUILTINS or host_value(review, name.id) is not vars(builtins).get(name.id, UNBOUND)


def _can_compute(review: Review, node: ast.AST) -> bool:
    return all(python_knows(review, each) for each in ast.walk(node) if isinstance(each, ast.Name))


def is_computed_by_python(review: Review, node: ast.expr) -> bool:
    value = review.value(node)
    return (is_numeric(value) or is_enum_member(value)) and _can_compute(review, node)


def is_hidden_from_parser(review: Review, node: ast.AST) -> bool:
    """Whether the parser never looks inside the node, so that no rule applies there."""
    parent = review.parent(node)
    if isinstance(parent, ast.AnnAssign):
        return node is parent.annotation
    if isinstance(parent, ast.Subscript) and node is parent.slice:
        is_shape = isinstance(parent.value, ast.Attribute) and parent.value.attr in ("shape", "valid_shape")
        return is_shape and _can_compute(review, node)
    call = review.parent(parent) if isinstance(parent, ast.keyword) else parent
    if not isinstance(call, ast.Call) or node is call.func:
        return False
    callee = review.value(call.func)
    if isinstance(parent, ast.keyword) and is_operation(callee, "make_tile_group"):
        return parent.arg in _COMPUTED_KEYWORDS and _can_compute(review, node)
    return is_python_callable(callee) and callee not in (min, max) and isinstance(call.func, ast.Name)
