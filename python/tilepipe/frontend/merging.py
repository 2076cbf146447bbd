"""What a name holds where control-flow paths meet: after a branch, and at the head and the end of a loop.

IR values never change, so a name that differs between paths needs a variable that each path assigns, like a phi node
in SSA form. The variable is made only when the name is read, so that names which are reused for something else cost
nothing and need not agree in type. Tuples and other compound values are merged leaf by leaf.
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilepipe import _core
from tilepipe.frontend.names import UNBOUND
from tilepipe.frontend.symbolic import Compound, Mutable, describe
from tilepipe.frontend.walk import Edge, Walk

#: Carries out a merge. It yields each value that it needs settled, with a template, and is sent the result. Calls
#: would do the same, but a chain of merges is as long as the kernel, and would exceed Python's limit on recursion.
Settling = Generator[tuple[Any, Any], Any, Any]


def _is_leaf(value: Any) -> bool:
    return isinstance(value, (_core.Value, int, float, Mutable))


def _parts(value: Any) -> Sequence[Any] | None:
    if isinstance(value, Compound):
        return value.parts()
    return value if isinstance(value, (tuple, list)) else None


def leaves_of(value: Any) -> list[Any]:
    """Flattens a value into its leaves: the numbers, IR values and mutables, which can differ at run time."""
    parts = _parts(value)
    if parts is None:
        return [value] if _is_leaf(value) else []
    return [leaf for part in parts for leaf in leaves_of(part)]


def with_leaves(template: Any, leaves: Iterator[Any]) -> Any:
    """The inverse of `leaves_of`: a value with the structure of `template`, made of the next `leaves`."""
    parts = _parts(template)
    if parts is None:
        return next(leaves) if _is_leaf(template) else template
    rebuilt = [with_leaves(part, leaves) for part in parts]
    return template.with_parts(rebuilt) if isinstance(template, Compound) else tuple(rebuilt)


def _are_equal(a: Any, b: Any) -> bool:
    # NumPy compares item by item, and raises if the shapes differ.
    with contextlib.suppress(ValueError):
        return (a == b) is True
    return False


def _alike(a: Any, b: Any) -> bool:
    """Whether two values have the same structure and differ only in their leaves."""
    if isinstance(a, Mutable) or isinstance(b, Mutable):
        return type(a) is type(b) and bool(a.layout() == b.layout())
    a_parts, b_parts = _parts(a), _parts(b)
    if a_parts is None or b_parts is None:
        return (_is_leaf(a) and _is_leaf(b)) or a is b or (type(a) is type(b) and _are_equal(a, b))
    layouts = [value.layout() if isinstance(value, Compound) else None for value in (a, b)]
    return layouts[0] == layouts[1] and len(a_parts) == len(b_parts) and all(map(_alike, a_parts, b_parts))


def require_alike(walk: Walk, values: Sequence[Any], name: str) -> None:
    for value in values[1:]:
        if not _alike(values[0], value):
            subject = f"`{name}`" if name else "this"
            message = f"{subject} is {describe(values[0])} on one path and {describe(value)} on another"
            walk.fail("type-mismatch", message, "a value that is chosen while running needs one type")


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, (int, float)) and repr(a) == repr(b))


def _variable_for(walk: Walk, leaves: Sequence[Any], name: str) -> Any:
    return leaves[0].allocate_like(walk) if isinstance(leaves[0], Mutable) else walk.builder.variable_for(leaves, name)


def _assign(walk: Walk, region: _core.Region, variable: Any, leaf: Any) -> None:
    with walk.inside(region):
        if isinstance(variable, Mutable):
            variable.write(walk, leaf.read(walk))
        else:
            walk.builder.assign(variable, leaf)


def _copy(walk: Walk, region: _core.Region, variable: Any, name: str) -> Any:
    if isinstance(variable, Mutable):
        fresh = variable.allocate_like(walk)
        _assign(walk, region, fresh, variable)
        return fresh
    with walk.inside(region):
        copy = walk.emit("ir.copy", [variable])
    walk.builder.name(copy, name)
    return copy


def _merge_leaves(walk: Walk, regions: Sequence[_core.Region], leaves: Sequence[Any], name: str, persists: bool) -> Any:
    first = leaves[0]
    if all(_same(first, leaf) for leaf in leaves):
        if persists and isinstance(first, Mutable):
            return first.with_indices(
                lambda index: _merge_leaves(walk, regions, [index] * len(regions), name, persists)
            )
        if not (persists and isinstance(first, _core.Value) and first.constant is None):
            return first
    variable = _variable_for(walk, leaves, name)
    for region, leaf in zip(regions, leaves, strict=True):
        _assign(walk, region, variable, leaf)
    return variable


def merge_values(walk: Walk, paths: Sequence[tuple[_core.Region, Any]], name: str = "", persists: bool = False) -> Any:
    """One value for the values that `paths` bring, with a variable for each leaf that differs between them.

    `persists` says that some other path does not assign the name. The result must then keep its last assigned value.
    """
    values = [value for _, value in paths]
    require_alike(walk, values, name)
    walk.builder.location = walk.here()
    regions = [region for region, _ in paths]
    merged = [_merge_leaves(walk, regions, each, name, persists) for each in zip(*map(leaves_of, values), strict=True)]
    return with_leaves(values[0], iter(merged))


class Pending:
    """A merge that emits no IR until its name is first read."""

    def settle(self, walk: Walk, template: Any, unassigned: list[Carried]) -> Settling:
        """Carries out the merge. Returns the merged value, or UNBOUND if no path assigns the name.

        `template` is the name's value on another path, or UNBOUND, and gives the structure if this merge has none.
        Loop-carried names that get their variables here are added to `unassigned`. The caller emits their assignments
        afterwards, because the assigned values may depend on this merge.
        """
        raise NotImplementedError


def _settle(walk: Walk, value: Any, template: Any, unassigned: list[Carried]) -> Any:
    waiting: list[Settling] = []
    while True:
        if isinstance(value, Pending):
            waiting.append(value.settle(walk, template, unassigned))
            value = None
        if not waiting:
            return value
        try:
            value, template = waiting[-1].send(value)
        except StopIteration as end:
            waiting.pop()
            value = end.value


def _each_settled(values: Sequence[Any], template: Any) -> Settling:
    settled = []
    for value in values:
        settled.append((yield value, template))
    return settled


def resolve(walk: Walk, value: Any) -> Any:
    """The result of reading a name that holds `value`. A pending merge is carried out now."""
    unassigned: list[Carried] = []
    value = _settle(walk, value, UNBOUND, unassigned)
    _assign_all(walk, unassigned)
    return value


def _assign_all(walk: Walk, unassigned: list[Carried]) -> None:
    while unassigned:
        unassigned.pop().assign_edges(walk, unassigned)


@dataclass(eq=False)
class Merged(Pending):
    """A name whose value differs between the `edges` that meet."""

    name: str
    edges: Sequence[Edge]
    #: Whether a further path, which is not among `edges`, leaves the name unchanged.
    persists: bool = False
    value: Any = UNBOUND

    def settle(self, walk: Walk, template: Any, unassigned: list[Carried]) -> Settling:
        if self.value is not UNBOUND:
            return self.value
        held = [edge.names.value_of(self.name) for edge in self.edges]
        values = yield from _each_settled(held, UNBOUND)
        # A name that is unbound before a loop can still come from an earlier iteration. Such a path has a value only
        # once there is a template for its variables, so settle the paths again.
        template = next((value for value in values if value is not UNBOUND), template)
        if template is not UNBOUND:
            values = yield from _each_settled(held, template)
        paths = [(edge.region, value) for edge, value in zip(self.edges, values, strict=True) if value is not UNBOUND]
        if paths:
            self.value = merge_values(walk, paths, self.name, self.persists or len(paths) < len(values))
        return self.value


@dataclass
class Loop:
    #: `entry` runs before the loop, and `head` at the start of each iteration.
    entry: _core.Region
    head: _core.Region
    #: Identifies the loop, and stays the same when the kernel is walked again.
    key: Any
    #: The paths out of an iteration. None until the body has been walked.
    edges: list[Edge] | None = None


@dataclass(eq=False)
class Carried(Pending):
    """A loop-carried name: one that the loop assigns, as seen at the start of an iteration."""

    name: str
    loop: Loop
    initial: Any
    variables: Any = UNBOUND
    copies: Any = UNBOUND

    def settle(self, walk: Walk, template: Any, unassigned: list[Carried]) -> Settling:
        # The body reads copies, so that assigning one variable cannot change what another is assigned.
        if self.copies is UNBOUND and (yield from self.make_variables(walk, template, unassigned)) is not UNBOUND:
            copies = [_copy(walk, self.loop.head, variable, self.name) for variable in leaves_of(self.variables)]
            self.copies = with_leaves(self.variables, iter(copies))
        return self.copies

    def make_variables(self, walk: Walk, template: Any, unassigned: list[Carried]) -> Settling:
        if self.variables is not UNBOUND:
            return self.variables
        initial = yield self.initial, template
        template = template if initial is UNBOUND else initial
        if template is UNBOUND:
            return UNBOUND
        variables = []
        walk.builder.location = walk.here()
        for index, leaf in enumerate(leaves_of(template)):
            wider, _ = walk.widened_types.get((self.loop.key, self.name, index), (leaf, None))
            variables.append(_variable_for(walk, [wider, leaf], self.name))
            if initial is not UNBOUND:
                _assign(walk, self.loop.entry, variables[-1], leaf)
        self.variables = with_leaves(template, iter(variables))
        if self.loop.edges is not None:
            unassigned.append(self)
        return self.variables

    def assigning_edges(self) -> list[Edge]:
        return [edge for edge in self.loop.edges or () if edge.names.value_of(self.name) is not self]

    def assign_edges(self, walk: Walk, unassigned: list[Carried]) -> None:
        # The body can change its copy of a struct without assigning the name.
        is_mutable = any(isinstance(leaf, Mutable) for leaf in leaves_of(self.copies))
        for edge in (self.loop.edges or []) if is_mutable else self.assigning_edges():
            value = _settle(walk, edge.names.value_of(self.name), self.variables, unassigned)
            require_alike(walk, [self.variables, value], self.name)
            for index, (variable, leaf) in enumerate(zip(leaves_of(self.variables), leaves_of(value), strict=True)):
                if not isinstance(variable, Mutable):
                    self._widen(walk, index, variable, leaf)
                _assign(walk, edge.region, variable, leaf)

    def _widen(self, walk: Walk, index: int, variable: _core.Value, leaf: Any) -> None:
        """If `leaf` needs a wider type than `variable` has, notes that type and asks for another walk."""
        key = self.loop.key, self.name, index
        widest, _ = walk.widened_types.get(key, (variable, None))
        wider = walk.builder.variable_for([widest, leaf], self.name)
        if wider.type != widest.type:
            # The builder owns the value `wider`, so the builder must stay alive too.
            walk.widened_types[key] = wider, walk.builder
            walk.needs_another_walk = True


@dataclass(eq=False)
class AfterLoop(Pending):
    """A name that a loop assigns, as seen after the loop."""

    carried: Carried
    value: Any = UNBOUND

    def settle(self, walk: Walk, template: Any, unassigned: list[Carried]) -> Settling:
        carried = self.carried
        if self.value is UNBOUND:
            self.value = yield from carried.make_variables(walk, UNBOUND, unassigned)
        if self.value is UNBOUND:
            # The name is first assigned inside the loop. A constant stays a constant, unless the name is loop-carried.
            self.value = yield Merged(carried.name, carried.assigning_edges(), persists=True), template
            template = template if self.value is UNBOUND else self.value
            # If the loop does not run, the name is as an earlier iteration of an outer loop left it.
            if template is not UNBOUND and (yield carried.initial, template) is not UNBOUND:
                yield from carried.make_variables(walk, template, unassigned)
            if carried.variables is not UNBOUND:
                self.value = carried.variables
        return self.value


def merge_names(names: Sequence[str], edges: Sequence[Edge]) -> dict[str, Any]:
    """What each of `names` holds where the edges meet."""
    merged = {}
    for name in names:
        first, *others = (edge.names.value_of(name) for edge in edges)
        merged[name] = first if all(other is first for other in others) else Merged(name, edges)
    return merged


def close_loop(walk: Walk, loop: Loop, carried: Sequence[Carried], edges: list[Edge]) -> dict[str, Any]:
    """Assigns the loop-carried variables on each edge. Returns what the loop's names hold after the loop."""
    loop.edges = edges
    _assign_all(walk, [each for each in carried if each.variables is not UNBOUND])
    return {each.name: AfterLoop(each) for each in carried}
