"""Rules for assignments."""

from __future__ import annotations

import ast

from tilepipe.frontend.cells import StructArray
from tilepipe.portability.review import Review
from tilepipe.portability.rules import Breach, Breaches, rule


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
