"""Rules for names, operators, attributes and subscripts."""

from __future__ import annotations

import ast
import math
from typing import Any

import numpy as np

from tilepipe import _core
from tilepipe.frontend import simt
from tilepipe.frontend.expressions import unwrap_constant
from tilepipe.frontend.img2col_config import Img2ColConfig
from tilepipe.frontend.names import UNBOUND
from tilepipe.frontend.symbolic import describe, is_kind, is_static
from tilepipe.frontend.tile_type import TileType
from tilepipe.portability.host_values import dotted_name, host_value, is_enum_member, is_local, is_numeric
from tilepipe.portability.review import Review, Role
from tilepipe.portability.rules import AUGUST, Breach, Breaches, Waiver, rule
from tilepipe.portability.signatures import type_category


def from_host(review: Review, node: ast.expr) -> Any:
    """The host's own value of a name or a chain of attributes, before any conversion. UNBOUND for any other node."""
    names = dotted_name(node)
    if not names or is_local(review, names[0]):
        return UNBOUND
    if isinstance(node, ast.Attribute):
        return getattr(review.value(node.value), node.attr, review.value(node))
    return host_value(review, names[0])


def _is_read_as_a_value(review: Review, node: ast.expr) -> bool:
    parent = review.parent(node)
    if isinstance(parent, ast.Attribute) or (isinstance(parent, ast.Call) and parent.func is node):
        return False
    is_launched = isinstance(parent, ast.Subscript) or review.value(getattr(parent, "func", None)) is simt.launch
    return not (is_launched and isinstance(review.value(node), simt.SimtFunction))


@rule(
    "host-value",
    ast.Name,
    ast.Attribute,
    waiver=Waiver.ALWAYS,
    evidence="A RR",
    statement="A value of the host that is not a number, an enum's member, an `Img2ColConfig`, or a list or tuple of "
    "numbers: a `TileType`, a string, `None`, a function or an object. An expression that computes a number from it "
    "is fine.",
    help="pass or name only numbers, tuples of numbers and enums",
    example="""
    -KIND = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)
    -c = pl.make_tile(KIND, addr=0)
    +kind = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)
    +c = pl.make_tile(kind, addr=0)
    """,
)
def _host_value(review: Review, node: ast.expr) -> Breaches:
    if not _is_read_as_a_value(review, node):
        return
    value = from_host(review, node)
    if value is UNBOUND or is_numeric(value) or is_enum_member(value) or isinstance(value, Img2ColConfig):
        return
    items = value if isinstance(value, (tuple, list)) else value.values() if isinstance(value, dict) else [value]
    help = "make the TileType in the kernel, or in a helper" if any(type(each) is TileType for each in items) else ""
    what = "None" if value is None else f"a {type(value).__name__}"
    yield Breach(f"the device's compiler cannot read `{ast.unparse(node)}`, {what} of the host", help=help)


def _holds_numpy_scalar(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return any(map(_holds_numpy_scalar, value))
    return isinstance(value, np.generic) and not isinstance(value, float)


@rule(
    "numpy-value",
    ast.Name,
    ast.Attribute,
    ast.Subscript,
    evidence="A",
    statement="An attribute of NumPy, such as `np.inf`, or a NumPy scalar from the host.",
    help="convert it on the host, with int() or float(), and give it a name",
    example="""
    -pl.expands(a, np.pi)
    +pl.expands(a, math.pi)
    """,
)
def _numpy_value(review: Review, node: ast.expr) -> Breaches:
    if not _is_read_as_a_value(review, node):
        return
    owner = review.value(getattr(node, "value", None))
    is_item = isinstance(node, ast.Subscript) and isinstance(owner, np.ndarray) and owner.dtype != np.float64
    if owner is np or is_item or _holds_numpy_scalar(from_host(review, node)):
        yield Breach(f"the device's compiler cannot read `{ast.unparse(node)}`, which is NumPy's")


@rule(
    "infinite-constant",
    ast.Name,
    ast.Attribute,
    ast.Call,
    dialects=AUGUST,
    enforcer="C++ build",
    evidence="R",
    statement="An infinite float constant.",
    help="use a large finite value, such as 3.4e38",
    example="""
    -pl.expands(a, -math.inf)
    +pl.expands(a, -3.4e38)
    """,
)
def _infinite(review: Review, node: ast.expr) -> Breaches:
    value = review.value(node)
    is_named_again = isinstance(node, ast.Name) and is_local(review, node.id)
    if isinstance(value, float) and math.isinf(value) and not is_named_again:
        yield Breach("August's compiler writes an infinity as C++ that does not build")


@rule(
    "wide-integer",
    ast.Constant,
    ast.Name,
    dialects=AUGUST,
    evidence="A",
    statement="An integer constant of 2^63 or more.",
    help="write the negative number with the same bits",
    example="""
    -pl.set_vec_mask(0xFFFFFFFFFFFFFFFF, 0xFFFFFFFFFFFFFFFF)
    +pl.set_vec_mask(-1, -1)
    """,
)
def _wide_integer(review: Review, node: ast.expr) -> Breaches:
    value = review.value(node)
    if isinstance(value, int) and value >= 1 << 63:
        yield Breach(f"August's compiler holds constants as INT64, which cannot hold {value:#x}")


@rule(
    "chained-comparison",
    ast.Compare,
    evidence="A P",
    statement="A chained comparison, even of compile-time values.",
    help="join single comparisons with `and`",
    example="""
    -if 0 < n < 4:
    +if 0 < n and n < 4:
         pl.load(a, x, [0, 0])
    """,
)
def _chained(review: Review, node: ast.Compare) -> Breaches:
    if len(node.ops) > 1:
        links = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        portable = " and ".join(ast.unparse(ast.Compare(left, [op], [right])) for left, op, right in links)
        yield Breach("the device's compiler takes one comparison at a time", help=f"write `{portable}`")


def _tests_identity(node: ast.Compare) -> bool:
    return isinstance(node.ops[0], (ast.Is, ast.IsNot))


def _tests_for_none(node: ast.Compare) -> bool:
    return _tests_identity(node) and ast.unparse(node.comparators[0]) == "None"


@rule(
    "identity-test",
    ast.Compare,
    waiver=Waiver.ALWAYS,
    evidence="A P",
    statement="`is` on a tensor, a tile, a run-time scalar or a local that holds `None`. `is None` on a `pl.Ptr` is "
    "fine, as on a tensor of an AI CPU kernel, and so is `is` on the host's names.",
    help="test a pl.Ptr parameter and then call pl.make_tensor, or pass a bool that says which case it is",
    example="""
    -if x is not None:
    +if p is not None:
         pl.load(a, x, [0, 0])
    """,
)
def _identity(review: Review, node: ast.Compare) -> Breaches:
    may_be_absent = ("pointer", "tensor") if review.is_on_ai_cpu else ("pointer",)
    if _tests_identity(node) and not (_tests_for_none(node) and is_kind(review.value(node.left), *may_be_absent)):
        yield Breach(f"the device's compiler cannot apply `is` to `{ast.unparse(node.left)}`")


@rule(
    "none-test-of-a-name",
    ast.Compare,
    evidence="A P",
    statement="`is None` on anything but a plain name, even on an attribute of a host object.",
    help="test it on the host, and give the result a name",
    example="""
     class Settings:
         bias = None
    +HAS_BIAS = Settings.bias is not None
    -if Settings.bias is not None:
    +if HAS_BIAS:
         pl.load(a, x, [0, 0])
    """,
)
def _none_test(review: Review, node: ast.Compare) -> Breaches:
    if _tests_for_none(node) and not isinstance(node.left, ast.Name):
        yield Breach(f"the device's compiler tests only a name for None, not `{ast.unparse(node.left)}`")


@rule(
    "and-or-as-a-value",
    ast.BoolOp,
    enforcer="chip",
    evidence="A",
    statement="`and` or `or` of numbers, used for its value. The device gives True or False, with no message.",
    help="write a conditional expression",
    example="""
     ROWS = 0
    -rows = ROWS or 16
    +rows = ROWS if ROWS != 0 else 16
     pl.set_validshape(a, [rows, 64])
    """,
)
def _and_or(review: Review, node: ast.BoolOp) -> Breaches:
    value, parent = review.value(node), review.parent(node)
    is_condition = getattr(parent, "test", None) is node or isinstance(parent, (ast.BoolOp, ast.UnaryOp))
    are_numbers = all(isinstance(review.frame.values.get(each, 0), (int, float)) for each in node.values)
    if are_numbers and isinstance(value, (int, float)) and value not in (0, 1) and not is_condition:
        yield Breach(f"this gives {value} here, but True on the device")


@rule(
    "conditional-of-one-type",
    ast.IfExp,
    evidence="A",
    statement="A conditional expression that chooses, while running, between an integer, a float and a bool.",
    help="give both sides one type",
    example="""
    -pl.expands(a, f if n > 0 else 0)
    +pl.expands(a, f if n > 0 else 0.0)
    """,
)
def _conditional(review: Review, node: ast.IfExp) -> Breaches:
    values = review.frame.values
    if node.body in values and node.orelse in values:
        first, second = type_category(values[node.body]), type_category(values[node.orelse])
        if first != second and first.endswith("scalar"):
            yield Breach(f"the device's compiler does not convert between the two sides: {first} and {second}")


@rule(
    "conditional-of-types",
    ast.IfExp,
    dialects=AUGUST,
    waiver=Waiver.ALWAYS,
    evidence="A",
    statement="A conditional expression that gives a `TileType` or a string, or an enum's member while running.",
    help="write an `if` statement",
    example="""
     WIDE = True
     wide, narrow = 16, 8
    -kind = pl.TileType(shape=[8, 16], dtype=pl.DT_FP32) if WIDE else pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)
    +kind = pl.TileType(shape=[8, wide if WIDE else narrow], dtype=pl.DT_FP32)
    """,
)
def _conditional_of_types(review: Review, node: ast.IfExp) -> Breaches:
    value = review.value(node)
    if isinstance(value, (TileType, str)) or (
        is_enum_member(value) and not is_static(unwrap_constant(review.value(node.test)))
    ):
        yield Breach(f"in August's compiler a conditional expression cannot give {describe(value)}")


def operands_of(review: Review, node: ast.BinOp | ast.AugAssign | ast.Compare) -> list[Any]:
    if isinstance(node, ast.Compare):
        is_arithmetic = not isinstance(node.ops[0], (ast.In, ast.NotIn, ast.Is, ast.IsNot))
        parts = [node.left, node.comparators[0]] if is_arithmetic else []
    else:
        parts = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.target, node.value]
    return [review.value(part) for part in parts]


@rule(
    "power",
    ast.BinOp,
    ast.AugAssign,
    waiver=Waiver.ALWAYS,
    evidence="A",
    statement="`**` on a value that comes from a run-time one, such as a tensor's extent.",
    help="multiply, or shift",
    example="""
    -count = x.shape[0] ** 2
    +count = x.shape[0] * x.shape[0]
    """,
)
def _power(review: Review, node: ast.BinOp | ast.AugAssign) -> Breaches:
    if isinstance(node.op, ast.Pow) and (isinstance(node, ast.BinOp) or not is_numeric(operands_of(review, node))):
        yield Breach("the device's compiler has `**` only for the host's values and constants")


@rule(
    "tile-plus-offset",
    ast.BinOp,
    ast.AugAssign,
    evidence="A",
    statement="`tile + n` outside a vector function.",
    help="pass the offset to the vector function and add it there, or slice the tile",
    example="""
     @pl.vector_function
     def read(tile, offset):
         r = vf.load_align(tile + offset, 0)
    -read(a + 64, 0)
    +read(a, 64)
    """,
)
def _tile_plus_offset(review: Review, node: ast.BinOp | ast.AugAssign) -> Breaches:
    if not review.is_within(Role.VECTOR_FUNCTION) and any(
        is_kind(x, "tile", "address") for x in operands_of(review, node)
    ):
        yield Breach("the device's compiler adds an offset to a tile only inside a vector function")


@rule(
    "offset-after-tile",
    ast.BinOp,
    ast.AugAssign,
    dialects=AUGUST,
    evidence="A",
    statement="`n + tile` or `tile - n`.",
    help="write `tile + n`, where n may be negative",
    example="""
    # in a vector function
    -s = vf.load_align(64 + a, 0)
    +s = vf.load_align(a + 64, 0)
    """,
)
def _offset_after_tile(review: Review, node: ast.BinOp | ast.AugAssign) -> Breaches:
    left, right = (is_kind(each, "tile", "address") for each in operands_of(review, node))
    if right or (left and not isinstance(node.op, ast.Add)):
        yield Breach("August's compiler moves within a tile only by `tile + n`")


@rule(
    "attribute-of-a-value",
    ast.Attribute,
    evidence="A",
    statement="`.dtype` of any value, `.shape` of a tile, or `.valid_shape` without an index.",
    help="name the dtype or the extent on the host, or read valid_shape[0] and valid_shape[1]",
    example="""
    -rows, cols = a.valid_shape
    +rows, cols = a.valid_shape[0], a.valid_shape[1]
    """,
)
def _value_attribute(review: Review, node: ast.Attribute) -> Breaches:
    owner = review.value(node.value)
    if isinstance(owner, TileType) or not isinstance(owner, _core.Value):
        return
    is_whole = node.attr == "valid_shape" and getattr(review.parent(node), "slice", node) is node
    if node.attr == "dtype" or is_whole or (node.attr == "shape" and owner.kind != "tensor"):
        yield Breach(f"the device's compiler cannot read `{ast.unparse(node)}`")


def is_shape(review: Review, node: ast.expr) -> bool:
    is_named_so = isinstance(node, ast.Attribute) and node.attr in ("shape", "valid_shape")
    return is_named_so and isinstance(review.value(getattr(node, "value", None)), _core.Value)


@rule(
    "constant-axis",
    ast.Subscript,
    evidence="A",
    statement="An index of `shape` or `valid_shape` that is not a compile-time integer.",
    help="read each extent with a constant index",
    example="""
    -extent = x.shape[n]
    +extent = x.shape[0] if n == 0 else x.shape[1]
    """,
)
def _constant_axis(review: Review, node: ast.Subscript) -> Breaches:
    if is_shape(review, node.value) and type(unwrap_constant(review.value(node.slice))) is not int:
        yield Breach(f"the device's compiler needs a constant integer as the axis, not `{ast.unparse(node.slice)}`")
