"""Rules for assignments and other simple statements."""

from __future__ import annotations

import ast

from tilepipe.frontend.cells import Array, StructArray
from tilepipe.frontend.outer_names import is_breakpoint
from tilepipe.frontend.symbolic import is_kind
from tilepipe.portability.review import Review
from tilepipe.portability.rules import AUGUST, Breach, Breaches, rule


@rule(
    "one-target",
    ast.Assign,
    evidence="A",
    statement="An assignment with several `=`, or one that unpacks into anything but a flat tuple of names.",
    help="write one assignment for each",
    example="""
    -row = col = 0
    +row, col = 0, 0
     pl.load(a, x, [row, col])
    """,
)
def _one_target(review: Review, node: ast.Assign) -> Breaches:
    target = node.targets[0]
    if len(node.targets) > 1:
        yield Breach("the device's compiler takes one `=` in an assignment")
    elif isinstance(target, ast.List) or not all(isinstance(each, ast.Name) for each in getattr(target, "elts", ())):
        yield Breach(f"the device's compiler unpacks only into a tuple of names, not `{ast.unparse(target)}`", target)


@rule(
    "breakpoint",
    ast.Call,
    evidence="I",
    statement="`breakpoint()` in a kernel. Only Tilepipe can stop there.",
    help="take it out before the kernel goes to the device; `tilepipe run --break` needs no edit",
    example="""
    -breakpoint()
     pl.load(a, x, [0, 0])
    """,
)
def _breakpoint(review: Review, node: ast.Call) -> Breaches:
    if is_breakpoint(review.value(node.func)):
        yield Breach("the device cannot stop at a breakpoint")


@rule(
    "unpacked-tensor",
    ast.Assign,
    dialects=AUGUST,
    evidence="A",
    statement="A tensor that is unpacked from a tuple.",
    help="assign it by itself",
    example="""
    -source, row = x, 0
    +source = x
    +row = 0
     pl.load(a, source, [row, 0])
    """,
)
def _unpacked_tensor(review: Review, node: ast.Assign) -> Breaches:
    for target in getattr(node.targets[0], "elts", ()):
        if isinstance(target, ast.Name) and is_kind(review.walk.scope.names[target.id], "tensor"):
            yield Breach(f"August's compiler loses the address of the tensor `{target.id}`", target)


@rule(
    "annotated-name",
    ast.AnnAssign,
    evidence="A",
    statement="An annotated assignment without a value, or to anything but a name.",
    help="assign a value to a name, or drop the annotation",
    example="""
    -row: pl.DT_INT64
    -row = n
    +row: pl.DT_INT64 = n
    """,
)
def _annotated_name(review: Review, node: ast.AnnAssign) -> Breaches:
    if node.value is None or not isinstance(node.target, ast.Name):
        yield Breach("the device's compiler takes an annotation only in `name: type = value`")


@rule(
    "whole-struct-assigned",
    ast.Assign,
    evidence="A",
    statement="Assigning a whole item of a `struct_array`.",
    help="assign its fields one by one",
    example="""
     tasks = pl.struct_array(2, "Task", row=0)
    -tasks[0] = tasks[1]
    +tasks[0].row = tasks[1].row
    """,
)
def _whole_struct(review: Review, node: ast.Assign) -> Breaches:
    for target in node.targets:
        if isinstance(target, ast.Subscript) and isinstance(review.value(target.value), StructArray):
            yield Breach("the device's compiler cannot assign a whole struct", target)


@rule(
    "array-field-by-its-struct",
    ast.Assign,
    ast.AugAssign,
    dialects=AUGUST,
    evidence="A",
    statement="Assigning an item of a struct's array through another name.",
    help="write `struct.field[index] = value`",
    example="""
     task = pl.struct("Task", rows=[0, 0])
    -rows = task.rows
    -rows[0] = n
    +task.rows[0] = n
    """,
)
def _array_field(review: Review, node: ast.Assign | ast.AugAssign) -> Breaches:
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        is_item = isinstance(target, ast.Subscript) and not isinstance(target.value, ast.Attribute)
        if is_item and isinstance(review.value(getattr(target, "value", None)), Array):
            yield Breach("August's compiler assigns an item of an array only as a field of its struct", target)


@rule(
    "ellipsis-statement",
    ast.Expr,
    dialects=AUGUST,
    evidence="A",
    statement="`...` as a statement.",
    help="write `pass`",
    example="""
     if n > 0:
    -    ...
    +    pass
    """,
)
def _ellipsis(review: Review, node: ast.Expr) -> Breaches:
    if review.value(node.value) is ...:
        yield Breach("August's compiler refuses `...`")
