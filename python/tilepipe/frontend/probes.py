"""Puts probes before the statements that a debugger watches. A probe lists the values of all names in its function."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from tilepipe import _core
from tilepipe.errors import CompileError
from tilepipe.findings import Location
from tilepipe.frontend.cells import Array, Struct, StructArray
from tilepipe.frontend.merging import resolve
from tilepipe.frontend.named_tuple import NamedTuple
from tilepipe.frontend.names import UNBOUND
from tilepipe.frontend.outer_names import is_breakpoint
from tilepipe.frontend.simt import Triple
from tilepipe.frontend.source import lines_of_operation, parents_in
from tilepipe.frontend.symbolic import Symbolic
from tilepipe.frontend.walk import Walk

#: Stands among the targets of a probe for a `breakpoint()` in the kernel.
BREAKPOINT = "breakpoint()"

_IN_REGISTERS = ("scalar", "register", "mask", "address")
_IN_THREADS = ("scalar", "tile", "tensor")
_KINDS = {_core.Scope.VECTOR_FUNCTION: _IN_REGISTERS, _core.Scope.SIMT_FUNCTION: _IN_THREADS}
_ELSEWHERE = (*_IN_THREADS, "group")


@dataclass(frozen=True)
class Probed:
    """Stands for one of a probe's values."""

    number: int


@dataclass
class Probe:
    location: Location
    targets: Sequence[Hashable]
    #: Each is a constant, a Probed, None for what cannot be shown, or a tuple or a namespace of such.
    names: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Unfilled:
    number: int
    node: ast.AST
    last_line: int
    region: _core.Region
    names: dict[str, Any]


class Probes:
    """The front end's `Listener`. `targets_at` is given a file and the lines of a statement."""

    def __init__(self, targets_at: Callable[[str, range], Sequence[Hashable]]) -> None:
        self._targets_at = targets_at
        self._walk: Walk
        #: For each function that is being walked.
        self._unfilled: list[list[_Unfilled]] = []
        self.all: list[Probe] = []

    def enter(self, walk: Walk) -> None:
        self._walk = walk
        self._unfilled.append([])

    def before(self) -> None:
        node = self._walk.node
        lines = lines_of_operation(node) if isinstance(node, ast.stmt) else None
        # Of several statements on a line, the first stands for the line.
        if not lines or any(self.all[each.number].location.line == lines[0] for each in self._unfilled[-1][-1:]):
            return
        if targets := self._targets_at(self._walk.scope.source.file, lines):
            self._place(node, lines, targets)

    def after(self, node: ast.AST, value: Any, token: None) -> None:
        if not isinstance(node, (ast.Name, ast.Attribute)) or not is_breakpoint(value):
            return
        # It has no operation of its own to wait for, so it stops where the next statement would.
        parents = parents_in(self._walk.scope.source.node)
        statement: ast.AST = node
        while not isinstance(statement, ast.stmt):
            statement = parents[statement]
        later = [each for each in ast.iter_child_nodes(parents[statement]) if getattr(each, "lineno", 0) > node.lineno]
        following = lines_of_operation(later[0]) if later and isinstance(later[0], ast.stmt) else None
        self._place(node, range(node.lineno, following.stop if following else node.lineno + 1), [BREAKPOINT])

    def _place(self, node: ast.AST, lines: range, targets: Sequence[Hashable]) -> None:
        walk = self._walk
        names = {name: value for name, value in walk.scope.names.items() if name.isidentifier()}
        self._unfilled[-1].append(_Unfilled(len(self.all), node, lines[-1], walk.placeholder(), names))
        self.all.append(Probe(Location(walk.scope.source.file, lines[0]), targets))

    def leave(self) -> None:
        """Names are read only now. Reading one where paths meet makes a variable, which must not change the kernel."""
        walk, node = self._walk, self._walk.node
        for each in self._unfilled.pop():
            values: list[_core.Value] = []
            walk.node = each.node
            with walk.inside(each.region):
                for name, held in each.names.items():
                    shown = None
                    # A name that the kernel does not read there may have different types on different paths.
                    with contextlib.suppress(CompileError):
                        if (value := resolve(walk, held)) is UNBOUND:
                            continue
                        shown = self._shown(value, values)
                    self.all[each.number].names[name] = shown
                walk.emit("ir.probe", [values, each.number, each.last_line])
        walk.node = node

    def _shown(self, value: Any, values: list[_core.Value]) -> Any:
        walk = self._walk

        def fields(named: dict[str, Any]) -> SimpleNamespace:
            return SimpleNamespace(**{name: self._shown(each, values) for name, each in named.items()})

        if isinstance(value, _core.Value):
            if value.constant is not None or value.kind not in _KINDS.get(walk.builder.scope, _ELSEWHERE):
                return value.constant
            values.append(value)
            return Probed(len(values) - 1)
        if isinstance(value, NamedTuple):
            return fields(dict(value.fields))
        if isinstance(value, Triple):
            return fields(dict(zip("xyz", value.values, strict=True)))
        if isinstance(value, Struct):
            return fields({name: value.attribute(walk, name) for name in value.fields})
        if isinstance(value, StructArray):
            value = [value.item(walk, index) for index in range(value.length)]
        if isinstance(value, Array):
            value = value.read(walk)
        if isinstance(value, (tuple, list)):
            return tuple(self._shown(each, values) for each in value)
        return None if isinstance(value, Symbolic) else value

    def finish(self, module: _core.Module) -> None:
        pass
