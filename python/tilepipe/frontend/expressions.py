"""Names, literals, operators, attributes and subscripts. What is known at compile time is computed by Python."""

from __future__ import annotations

import ast
import difflib
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from tilepipe import _core
from tilepipe.errors import Error
from tilepipe.frontend.enums import MEMBERS
from tilepipe.frontend.merging import leaves_of, merge_values, require_alike, resolve, with_leaves
from tilepipe.frontend.names import UNBOUND
from tilepipe.frontend.operations import Method
from tilepipe.frontend.ranges import Range
from tilepipe.frontend.records import RECORDS
from tilepipe.frontend.sizes import require_small, require_small_result
from tilepipe.frontend.symbolic import Mutable, Symbolic, describe, is_static
from tilepipe.frontend.walk import Walk, handles

# Each operator's name and symbol. The name is also that of its operation, as in "scalar.add".
_OPERATORS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("add", "+"),
    ast.Sub: ("sub", "-"),
    ast.Mult: ("mul", "*"),
    ast.MatMult: ("matmul", "@"),
    ast.Div: ("truediv", "/"),
    ast.FloorDiv: ("floordiv", "//"),
    ast.Mod: ("mod", "%"),
    ast.Pow: ("pow", "**"),
    ast.BitAnd: ("and", "&"),
    ast.BitOr: ("or", "|"),
    ast.BitXor: ("xor", "^"),
    ast.LShift: ("lshift", "<<"),
    ast.RShift: ("rshift", ">>"),
    ast.Eq: ("eq", "=="),
    ast.NotEq: ("ne", "!="),
    ast.Lt: ("lt", "<"),
    ast.LtE: ("le", "<="),
    ast.Gt: ("gt", ">"),
    ast.GtE: ("ge", ">="),
    ast.USub: ("neg", "-"),
    ast.UAdd: ("pos", "+"),
    ast.Invert: ("invert", "~"),
}


def from_numpy_scalars(value: Any) -> Any:
    """A host value as the kernel sees it: NumPy scalars become Python's."""
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (tuple, list) and any(isinstance(item, (np.generic, tuple, list)) for item in value):
        return type(value)(map(from_numpy_scalars, value))
    return value


def on_host(walk: Walk, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Runs Python on values that are known at compile time, and blames its errors on the kernel's line."""
    try:
        return from_numpy_scalars(function(*args, **kwargs))
    except Error:
        raise
    except Exception as error:
        codes = {ZeroDivisionError: "division-by-zero", IndexError: "out-of-bounds", TypeError: "type-mismatch"}
        code, message = codes.get(type(error), "invalid-argument"), f"{type(error).__name__}: {error}"
    walk.fail(code, message)


def unwrap_constant(value: Any) -> Any:
    """The Python number that an IR constant holds. Any other value is returned unchanged."""
    constant = value.constant if isinstance(value, _core.Value) else None
    return value if constant is None else constant


def dtype_of(value: _core.Value) -> Any:
    return MEMBERS["DataType"][value.dtype]


def truth(walk: Walk, value: Any) -> Any:
    """The truth of `value`: a Python bool if known at compile time, otherwise a run-time BOOL scalar."""
    value = unwrap_constant(value)
    if not isinstance(value, _core.Value):
        return on_host(walk, bool, value)
    if value.kind != "scalar":
        walk.fail("type-mismatch", f"{value} is neither true nor false")
    return value if dtype_of(value).name == "BOOL" else walk.emit("scalar.ne", [value, 0])


def apply_operator(walk: Walk, node: ast.AST, *operands: Any) -> Any:
    name, symbol = _OPERATORS[type(node)]
    kinds = [each.kind for each in operands if isinstance(each, _core.Value)]
    if not kinds:
        if isinstance(node, ast.cmpop) and not is_static(operands) and all(map(leaves_of, operands)):
            walk.fail("unsupported", "sequences of run-time values cannot be compared", "compare their items")
        require_small_result(walk, name, operands)
        return on_host(walk, getattr(operator, f"__{name}__"), *operands)
    kind = next((each for each in kinds if each != "scalar"), "scalar")
    if (kind, name) == ("scalar", "pos"):
        return operands[0]
    if f"{kind}.{name}" not in RECORDS:
        walk.fail("unsupported", f"`{symbol}` cannot be applied to {' and '.join(map(describe, operands))}")
    return walk.emit(f"{kind}.{name}", operands)


def choose(walk: Walk, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """Evaluates only the alternative that `condition` picks."""
    condition = truth(walk, condition)
    if isinstance(condition, bool):
        return if_true() if condition else if_false()
    paths = []
    for alternative in (if_true, if_false):
        with walk.inside(_core.Region()) as region:
            paths.append((region, alternative()))
    walk.emit("ir.if", [condition], regions=[region for region, _ in paths])
    return merge_values(walk, paths)


def _short_circuit(walk: Walk, operands: Sequence[Callable[[], Any]], stops_at: bool) -> Any:
    """`or` stops at True and `and` at False. Once an operand is a run-time value, the result is a bool."""
    first = operands[0]()
    if len(operands) == 1:
        return first
    condition = truth(walk, first)
    if isinstance(condition, bool):
        return first if condition == stops_at else _short_circuit(walk, operands[1:], stops_at)
    alternatives = [lambda: stops_at, lambda: truth(walk, _short_circuit(walk, operands[1:], stops_at))]
    return choose(walk, condition, *(alternatives if stops_at else reversed(alternatives)))


def _negate(walk: Walk, value: Any) -> Any:
    condition = truth(walk, value)
    return not condition if isinstance(condition, bool) else walk.emit("scalar.eq", [condition, False])


def _contains(walk: Walk, item: Any, container: Any) -> Any:
    if is_static((item, container)):
        return on_host(walk, operator.contains, container, item)
    if isinstance(container, range):
        container = Range((container.start, container.stop, container.step))
    if isinstance(container, Range):
        return truth(walk, container.contains(walk, item))
    candidates = as_sequence(walk, container)
    if candidates is None:
        walk.fail("type-mismatch", f"`in` needs a tuple, a list or a range, not {describe(container)}")
    found: Any = False
    for candidate in candidates:
        found = apply_operator(walk, ast.BitOr(), found, apply_operator(walk, ast.Eq(), item, candidate))
    return truth(walk, found)


def _compare(walk: Walk, node: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(node, (ast.Is, ast.IsNot)):
        is_absent = right is None and any(left is each for each in walk.absent_parameters)
        return (left is right or is_absent) == isinstance(node, ast.Is)
    if isinstance(node, (ast.In, ast.NotIn)):
        found = _contains(walk, left, right)
        return found if isinstance(node, ast.In) else _negate(walk, found)
    return apply_operator(walk, node, left, right)


def lookup(walk: Walk, name: str) -> Any:
    """The value of a local, a kernel constant or an outer name, in that order. UNBOUND if there is none."""
    scope = walk.scope
    if name in scope.names:
        return resolve(walk, scope.names[name])
    if name in walk.constants and scope.source.function.__globals__ is walk.kernel.function.__globals__:
        return walk.constants[name]
    for names in (*scope.outer, walk.reserved):
        if name in names:
            return from_numpy_scalars(walk.outer_names.read(names, name))
    return UNBOUND


def sequence_item(walk: Walk, items: Sequence[Any], index: Any) -> Any:
    index = unwrap_constant(index)
    if not isinstance(index, _core.Value):
        if not is_static(index):
            walk.fail("unsupported", "the bounds of a slice of a sequence must be known at compile time")
        return on_host(walk, operator.getitem, items, index)
    if not items:
        walk.fail("out-of-bounds", "an empty sequence has no items")
    if all(type(item) is _core.Value for item in items):
        return walk.emit("ir.select", [index, items])
    require_alike(walk, items, "")
    columns = list(zip(*map(leaves_of, items), strict=True))
    if not columns:
        # The items are all the same, but the index must still be checked against the bounds.
        walk.emit("ir.select", [index, [0] * len(items)])
    chosen = [
        leaves[0].select(walk, index, leaves)
        if isinstance(leaves[0], Mutable)
        else walk.emit("ir.select", [index, leaves])
        for leaves in columns
    ]
    return with_leaves(items[0], iter(chosen))


def get_item(walk: Walk, container: Any, index: Any) -> Any:
    if isinstance(container, Symbolic):
        return container.item(walk, index)
    if isinstance(container, _core.Value):
        return walk.emit(method_name(walk, container, "getitem", "cannot be indexed"), [container, index])
    if isinstance(container, (tuple, list)):
        return sequence_item(walk, container, index)
    if isinstance(unwrap_constant(index), _core.Value):
        walk.fail("type-mismatch", f"{describe(container)} cannot be indexed by a run-time value", "use a tuple")
    return on_host(walk, operator.getitem, container, unwrap_constant(index))


def get_attribute(walk: Walk, owner: Any, name: str) -> Any:
    if isinstance(owner, Symbolic):
        return owner.attribute(walk, name)
    if isinstance(owner, _core.Value):
        if name == "dtype":
            return dtype_of(owner)
        method = method_name(walk, owner, name, f"has no attribute `{name}`")
        return walk.emit(method, [owner]) if RECORDS[method].is_property else Method(method, owner)
    if isinstance(owner, (list, dict, set)):
        walk.fail("unsupported", f"the methods of a {type(owner).__name__} cannot be used in a kernel")
    if isinstance(owner, ModuleType) and name in vars(owner):
        return from_numpy_scalars(walk.outer_names.read(vars(owner), name))
    value = on_host(walk, getattr, owner, name, UNBOUND)
    if value is UNBOUND:
        subject = f"`{owner.__name__.replace('tilepipe.language', 'pl')}`" if hasattr(owner, "__name__") else "this"
        walk.fail("undefined-name", f"{subject} has no attribute `{name}`", _suggestion(name, dir(owner)))
    return value


def _suggestion(name: str, candidates: list[str]) -> str:
    close = difflib.get_close_matches(name, candidates, n=1)
    return f"did you mean `{close[0]}`?" if close else ""


def method_name(walk: Walk, owner: _core.Value, name: str, complaint: str) -> str:
    method = f"{owner.kind}.{name}"
    if method not in RECORDS:
        walk.fail("type-mismatch", f"{owner} {complaint}")
    return method


def as_sequence(walk: Walk, value: Any) -> Sequence[Any] | None:
    if isinstance(value, Symbolic):
        return value.unpacked(walk)
    return value if isinstance(value, (tuple, list)) else None


def visit_items(walk: Walk, nodes: Sequence[ast.expr]) -> list[Any]:
    """The items of a tuple or list literal, or the arguments of a call, with `*` unpacked."""
    items: list[Any] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            items.append(walk.visit(node))
        elif (unpacked := as_sequence(walk, value := walk.visit(node.value))) is not None:
            items += unpacked
        else:
            walk.fail("type-mismatch", f"`*` needs a tuple or a list, not {describe(value)}")
    return items


@handles(ast.Constant)
def _constant(walk: Walk, node: ast.Constant) -> Any:
    return node.value


@handles(ast.Name)
def _name(walk: Walk, node: ast.Name) -> Any:
    value = lookup(walk, node.id)
    if value is not UNBOUND:
        return value
    function = walk.scope.source.function
    help = _suggestion(node.id, [name for name in (*walk.scope.names, *function.__globals__) if name != node.id])
    if (not walk.cube) in walk.sections and node.id in function.__code__.co_varnames:
        help = "a name that is assigned inside a section exists only on that kind of core"
    walk.fail("undefined-name", f"`{node.id}` is not defined here", help)


@handles(ast.Tuple)
def _tuple(walk: Walk, node: ast.Tuple) -> Any:
    return tuple(require_small(walk, visit_items(walk, node.elts)))


@handles(ast.List)
def _list(walk: Walk, node: ast.List) -> Any:
    return require_small(walk, visit_items(walk, node.elts))


@handles(ast.Slice)
def _slice(walk: Walk, node: ast.Slice) -> Any:
    return slice(*(part and unwrap_constant(walk.visit(part)) for part in (node.lower, node.upper, node.step)))


@handles(ast.BinOp)
def _binary(walk: Walk, node: ast.BinOp) -> Any:
    return apply_operator(walk, node.op, walk.visit(node.left), walk.visit(node.right))


@handles(ast.UnaryOp)
def _unary(walk: Walk, node: ast.UnaryOp) -> Any:
    operand = walk.visit(node.operand)
    return _negate(walk, operand) if isinstance(node.op, ast.Not) else apply_operator(walk, node.op, operand)


@handles(ast.BoolOp)
def _boolean(walk: Walk, node: ast.BoolOp) -> Any:
    def operand(value: ast.expr) -> Callable[[], Any]:
        return lambda: walk.visit(value)

    return _short_circuit(walk, [operand(value) for value in node.values], isinstance(node.op, ast.Or))


@handles(ast.Compare)
def _comparison(walk: Walk, node: ast.Compare) -> Any:
    values = [walk.visit(node.left)]

    def link(comparison: ast.cmpop, right: ast.expr) -> Callable[[], Any]:
        def evaluate() -> Any:
            values.append(walk.visit(right))
            return _compare(walk, comparison, values[-2], values[-1])

        return evaluate

    return _short_circuit(walk, list(map(link, node.ops, node.comparators)), False)


@handles(ast.IfExp)
def _conditional(walk: Walk, node: ast.IfExp) -> Any:
    return choose(walk, walk.visit(node.test), lambda: walk.visit(node.body), lambda: walk.visit(node.orelse))


@handles(ast.Attribute)
def _attribute(walk: Walk, node: ast.Attribute) -> Any:
    return get_attribute(walk, walk.visit(node.value), node.attr)


@handles(ast.Subscript)
def _subscript(walk: Walk, node: ast.Subscript) -> Any:
    return get_item(walk, walk.visit(node.value), walk.visit(node.slice))
