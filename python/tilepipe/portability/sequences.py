"""Rules for tuples and lists."""

from __future__ import annotations

import ast
from typing import Any

from tilepipe import _core
from tilepipe.frontend.cells import Array
from tilepipe.frontend.expressions import dtype_of
from tilepipe.frontend.named_tuple import NamedTuple
from tilepipe.frontend.names import UNBOUND
from tilepipe.frontend.symbolic import describe, is_kind
from tilepipe.frontend.tile_type import TileType
from tilepipe.portability.calls import arguments_of, is_user_function, language_name
from tilepipe.portability.expressions import from_host, is_shape, operands_of
from tilepipe.portability.host_values import is_enum_member, is_numeric
from tilepipe.portability.review import Review
from tilepipe.portability.rules import AUGUST, Breach, Breaches, Waiver, rule


@rule(
    "operator-on-sequences",
    ast.BinOp,
    ast.AugAssign,
    ast.Compare,
    dialects=AUGUST,
    waiver=Waiver.IF_NOT_FIRST,
    evidence="A",
    statement="Joining, repeating or comparing tuples, lists or the kernel's own strings.",
    help="write the items out, or compute it on the host",
    example="""
    -pl.load(a, x, [0] * 2)
    +pl.load(a, x, [0, 0])
    """,
)
def _sequence_operator(review: Review, node: ast.BinOp | ast.AugAssign | ast.Compare) -> Breaches:
    if any(isinstance(each, (tuple, list, str)) for each in operands_of(review, node)):
        yield Breach("August's compiler has no operators for sequences and strings")


@rule(
    "unpacked-items",
    ast.Call,
    ast.Tuple,
    ast.List,
    dialects=AUGUST,
    waiver=Waiver.ALWAYS,
    evidence="A",
    statement="`*` among the arguments of an operation, or in a tuple or a list.",
    help="write the items out",
    example="""
     corner = (n, 0)
    -pl.load(a, x, [*corner])
    +pl.load(a, x, [corner[0], corner[1]])
    """,
)
def _unpacked(review: Review, node: ast.Call | ast.Tuple | ast.List) -> Breaches:
    if isinstance(node, ast.Call) and is_user_function(review.value(node.func)):
        return
    for item in node.args if isinstance(node, ast.Call) else node.elts:
        if isinstance(item, ast.Starred):
            yield Breach("August's compiler has no `*` unpacking", item)


@rule(
    "sequence-of-types",
    ast.Tuple,
    ast.List,
    ast.Call,
    dialects=AUGUST,
    waiver=Waiver.IF_NOT_FIRST,
    evidence="A",
    statement="A tuple, a list or a `make_tuple` of a kernel that holds an enum's member, a `TileType` or a string.",
    help="give each a name of its own, or make the tuple on the host",
    example="""
     DTYPE = pl.DT_FP32
    -if DTYPE in (pl.DT_FP16, pl.DT_FP32):
    +if DTYPE == pl.DT_FP16 or DTYPE == pl.DT_FP32:
         pl.load(a, x, [0, 0])
    """,
)
def _sequence_of_types(review: Review, node: ast.Tuple | ast.List | ast.Call) -> Breaches:
    if isinstance(node, ast.Call) and language_name(review.value(node.func)) != "make_tuple":
        return
    for item in arguments_of(node) if isinstance(node, ast.Call) else node.elts:
        value = review.value(item)
        is_refused_first = isinstance(value, (TileType, str)) and from_host(review, item) is not UNBOUND
        if (is_enum_member(value) or isinstance(value, (TileType, str))) and not is_refused_first:
            yield Breach(f"in August's compiler a sequence cannot hold `{ast.unparse(item)}`", item)
            return


@rule(
    "sequence-of-address-registers",
    ast.Tuple,
    ast.List,
    dialects=AUGUST,
    evidence="A",
    statement="A tuple or a list of unalign registers, or of address registers, even if it is unpacked at once.",
    help="assign each to a name, on a line of its own",
    example="""
    # in a vector function
    -loading, storing = vf.load_unalign_init(), vf.unalign_reg_for_store()
    +loading = vf.load_unalign_init()
    +storing = vf.unalign_reg_for_store()
    """,
)
def _sequence_of_address_registers(review: Review, node: ast.Tuple | ast.List) -> Breaches:
    items = [review.value(item) for item in node.elts]
    if items and all(is_kind(item, "stream", "offset") for item in items):
        yield Breach("August's compiler generates no code for a sequence of unalign registers or address registers")


def _items(review: Review, node: ast.Subscript) -> list[Any] | None:
    """The items of the sequence that `node` indexes. None if `node` indexes anything else."""
    container = review.value(node.value)
    if isinstance(container, NamedTuple):
        return list(container.parts())
    return list(container) if isinstance(container, (tuple, list)) and not is_shape(review, node.value) else None


def _type_of(item: Any) -> Any:
    if isinstance(item, (tuple, list)):
        return tuple(map(_type_of, item))
    if isinstance(item, _core.Value):
        return dtype_of(item).name if item.kind == "scalar" else item.type
    return {bool: "BOOL", int: "INT64", float: "FP32"}.get(type(item), type(item))


@rule(
    "index-of-a-mixed-sequence",
    ast.Subscript,
    waiver=Waiver.ALWAYS,
    evidence="A",
    statement="An index other than a literal into a sequence whose items differ in type, or a slice of a sequence that "
    "holds run-time values.",
    help="write the index as a literal, or give the items one type",
    example="""
    -scales = (f, 1)
    +scales = (f, 1.0)
     pl.expands(a, scales[n])
    """,
)
def _mixed_sequence(review: Review, node: ast.Subscript) -> Breaches:
    items = _items(review, node)
    if isinstance(node.slice, ast.Slice):
        if items is not None or isinstance(review.value(node.value), Array):
            yield Breach("the device's compiler slices only sequences of constants")
    elif items and not isinstance(node.slice, ast.Constant) and len(set(map(_type_of, items))) > 1:
        yield Breach(f"the items of `{ast.unparse(node.value)}` differ in type, so the device needs a literal index")


@rule(
    "negative-index",
    ast.Subscript,
    dialects=AUGUST,
    waiver=Waiver.IF_NOT_FIRST,
    evidence="A",
    statement="A negative index into a tuple or a list. `shape[-1]` is fine.",
    help="count from the start",
    example="""
     corner = (n, 0)
    -pl.load(a, x, [0, corner[-1]])
    +pl.load(a, x, [0, corner[1]])
    """,
)
def _negative_index(review: Review, node: ast.Subscript) -> Breaches:
    items, index = _items(review, node), review.value(node.slice)
    # Any other sequence is refused before its index is looked at, and then left to Python.
    if (
        items
        and type(index) is int
        and index < 0
        and len(set(map(_type_of, items))) == 1
        and not is_enum_member(items[0])
    ):
        yield Breach("August's compiler takes no negative index", help=f"write the index {len(items) + index}")


@rule(
    "nested-sequence",
    ast.Name,
    ast.Tuple,
    ast.List,
    dialects=AUGUST,
    evidence="A",
    statement="A tuple or a list whose items are all of one type, if they are sequences of constants, tile groups or "
    "pointers.",
    help="flatten it, or give each item a name of its own, or use pl.make_tuple",
    example="""
    -CORNERS = ((0, 0), (16, 0))
    -pl.load(a, x, [CORNERS[n][0], 0])
    +ROWS = (0, 16)
    +pl.load(a, x, [ROWS[n], 0])
    """,
)
def _nested_sequence(review: Review, node: ast.expr) -> Breaches:
    items = from_host(review, node) if isinstance(node, ast.Name) else review.value(node)
    if not isinstance(items, (tuple, list)) or len(set(map(_type_of, items))) != 1:
        return
    is_table = isinstance(items[0], (tuple, list)) and is_numeric(items)
    if is_table or (len(items) > 1 and is_kind(items[0], "group", "pointer")):
        yield Breach(f"August's compiler cannot generate code for a sequence of items such as {describe(items[0])}")
