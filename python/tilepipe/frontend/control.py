"""Branches, loops, jumps and sections."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilepipe import _core
from tilepipe.frontend.assignments import bind
from tilepipe.frontend.expressions import truth
from tilepipe.frontend.merging import Carried, Loop, close_loop, merge_names
from tilepipe.frontend.operations import Builtin
from tilepipe.frontend.ranges import Range
from tilepipe.frontend.symbolic import Symbolic, describe
from tilepipe.frontend.walk import Edge, Target, Walk, handles

#: The key of the returned value in the `names` of a `return` statement's edge. No variable can have this name.
RETURNED = "return value"


@dataclass
class Section(Symbolic):
    cube: bool


class SectionMaker(Builtin):
    def __init__(self, kind: str) -> None:
        super().__init__(f"section_{kind}", f"The body of this `with` runs on the {kind} cores alone.")
        self.cube = kind == "cube"

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Section:
        if args or kwargs:
            walk.fail("invalid-argument", f"{self.describe()} takes no arguments")
        return Section(self.cube)


def _assigned_names(statements: Sequence[ast.stmt]) -> Iterator[str]:
    for statement in statements:
        targets = [*getattr(statement, "targets", ()), getattr(statement, "target", None)]
        while targets:
            target = targets.pop()
            if isinstance(target, ast.Name):
                yield target.id
            targets += getattr(target, "elts", ())
        yield from _assigned_names([*getattr(statement, "body", ()), *getattr(statement, "orelse", ())])


def _jump(walk: Walk, target: Target) -> bool:
    target.edges.append(walk.edge())
    walk.emit("ir.exit", [target.label])
    return False


def _walk_loop(
    walk: Walk,
    node: ast.For | ast.While,
    leave: Target,
    body: _core.Region,
    entry: _core.Region,
    start: Callable[[], None],
) -> None:
    """`leave` is where `break` goes, `entry` runs before the loop, and `start` walks the head of each iteration."""
    if node.orelse:
        walk.fail("unsupported", "`else` after a loop cannot be used in a kernel")
    scope = walk.scope
    before = scope.names.now()
    again = Target(walk.builder.new_label())
    with walk.inside(body):
        loop = Loop(entry, walk.placeholder(), (walk.cube, scope.path, node))
        carried = [Carried(name, loop, before.value_of(name)) for name in dict.fromkeys(_assigned_names([node]))]
        scope.names.assign({each.name: each for each in carried})
        scope.loops.append((leave, again))
        start()
        with walk.inside(_core.Region()) as iteration:
            if walk.run(node.body):
                again.edges.append(walk.edge())
        walk.emit("ir.scope", [again.label], regions=[iteration])
        scope.loops.pop()
    scope.names.go_back_to(before)
    scope.names.assign(close_loop(walk, loop, carried, again.edges + leave.edges))


@handles(ast.For)
def _for(walk: Walk, node: ast.For) -> bool:
    values = walk.visit(node.iter)
    if not isinstance(values, Range):
        walk.node = node.iter
        walk.fail("unsupported", "`for` can loop only over pl.range(...)", "loop over indices, and index with them")
    if not isinstance(node.target, ast.Name):
        walk.fail("syntax", "`for` needs one name as its variable")
    name = node.target.id
    entry, body, leave = walk.placeholder(), _core.Region(), Target(walk.builder.new_label())
    index = walk.emit("ir.for", [leave.label, *values.bounds], regions=[body])
    walk.builder.name(index, name)
    _walk_loop(walk, node, leave, body, entry, lambda: bind(walk, name, index))
    return True


@handles(ast.While)
def _while(walk: Walk, node: ast.While) -> bool:
    entry, body, leave = walk.placeholder(), _core.Region(), Target(walk.builder.new_label())

    def test() -> None:
        condition = truth(walk, walk.visit(node.test))
        if condition is not True:
            with walk.inside(_core.Region()) as done:
                _jump(walk, leave)
            walk.emit("ir.if", [condition], regions=[_core.Region(), done])

    walk.emit("ir.loop", [leave.label], regions=[body])
    _walk_loop(walk, node, leave, body, entry, test)
    return bool(leave.edges)


@handles(ast.If)
def _if(walk: Walk, node: ast.If) -> bool:
    condition = truth(walk, walk.visit(node.test))
    if isinstance(condition, bool):
        return walk.run(node.body if condition else node.orelse)
    names = walk.scope.names
    before = names.now()
    regions = [_core.Region(), _core.Region()]
    walk.emit("ir.if", [condition], regions=regions)
    edges = []
    for region, statements in zip(regions, (node.body, node.orelse), strict=True):
        names.go_back_to(before)
        with walk.inside(region):
            if walk.run(statements):
                edges.append(Edge(region, names.now()))
    if edges:
        names.assign(merge_names(names.assigned_since(before), edges))
    return bool(edges)


@handles(ast.Break, ast.Continue)
def _break_or_continue(walk: Walk, node: ast.Break | ast.Continue) -> bool:
    leave, again = walk.scope.loops[-1]
    return _jump(walk, leave if isinstance(node, ast.Break) else again)


@handles(ast.Return)
def _return(walk: Walk, node: ast.Return) -> bool:
    value = node.value and walk.visit(node.value)
    if value is not None and not walk.scope.path:
        if walk.builder.kernel_kind is not _core.KernelKind.AI_CPU:
            walk.fail("syntax", "a kernel cannot return a value", "store the result in a tensor")
        walk.emit("ir.return_status", [value])
    walk.scope.names[RETURNED] = value
    return _jump(walk, walk.scope.returns)


@handles(ast.With)
def _with(walk: Walk, node: ast.With) -> bool:
    section = walk.visit(node.items[0].context_expr)
    if not isinstance(section, Section):
        walk.fail("unsupported", f"`with` takes pl.section_vector() or pl.section_cube(), not {describe(section)}")
    if len(node.items) > 1 or node.items[0].optional_vars:
        walk.fail("syntax", "`with` takes one section, and no `as`")
    if walk.builder.kernel_kind is not _core.KernelKind.TILES:
        walk.fail("unsupported", "a SIMT kernel or an AI CPU kernel has no sections", "leave the `with` out")
    if walk.in_section and section.cube != walk.cube:
        walk.fail("wrong-core", "a cube section and a vector section cannot be inside each other")
    walk.sections.add(section.cube)
    body = _core.Region()
    walk.emit("ir.section", [section.cube], regions=[body])
    if section.cube != walk.cube:
        return True
    outer, walk.in_section = walk.in_section, True
    with walk.inside(body):
        goes_on = walk.run(node.body)
    walk.in_section = outer
    return goes_on
