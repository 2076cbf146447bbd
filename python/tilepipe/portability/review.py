"""Listens to the walks of one kernel, and shows each node to the rules once it has been walked."""

from __future__ import annotations

import ast
import enum
from dataclasses import dataclass, field
from typing import Any

from tilepipe import _core
from tilepipe.frontend import simt
from tilepipe.frontend.source import Source, parents_in
from tilepipe.frontend.stages import Stage
from tilepipe.frontend.vector_function import VectorFunction
from tilepipe.frontend.walk import Walk, locate
from tilepipe.portability.host_values import is_computed_by_python, is_hidden_from_parser
from tilepipe.portability.rules import Breach, Rule, Waiver, rules_for


class Role(enum.Enum):
    KERNEL = enum.auto()
    HELPER = enum.auto()
    STAGE = enum.auto()
    VECTOR_FUNCTION = enum.auto()
    SIMT_FUNCTION = enum.auto()


def role_of(callee: Any) -> Role:
    if isinstance(callee, VectorFunction):
        return Role.VECTOR_FUNCTION
    if isinstance(callee, (simt.SimtFunction, simt.Launcher)) or callee is simt.launch:
        return Role.SIMT_FUNCTION
    return Role.STAGE if isinstance(callee, Stage) else Role.HELPER


@dataclass
class Frame:
    """The kernel, or one call of a function that the user wrote."""

    source: Source
    role: Role
    #: What its parameters held when it was called.
    arguments: dict[str, Any]
    #: What each expression that has been walked gave.
    values: dict[ast.AST, Any] = field(default_factory=dict)
    #: For rules that remember something while the call lasts, by the rule's own key.
    memory: dict[Any, Any] = field(default_factory=dict)


class Review:
    """A rule's check takes the review and a node. A `def` is shown before its body, and the module last of all."""

    walk: Walk

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self.frames: list[Frame] = []
        #: For rules that remember something for the whole kernel, by the rule's own key.
        self.memory: dict[Any, Any] = {}
        self._breaches: list[tuple[Rule, Breach, _core.Location]] = []

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def compiler(self) -> str:
        return "today's compiler" if self.dialect == "latest" else "August's compiler"

    def value(self, node: ast.AST | None) -> Any:
        """None, too, for a node that was not walked."""
        return self.frame.values.get(node) if node else None

    def parent(self, node: ast.AST) -> ast.AST | None:
        return parents_in(self.frame.source.node).get(node)

    def is_within(self, role: Role) -> bool:
        return any(frame.role is role for frame in self.frames)

    def enter(self, walk: Walk) -> None:
        self.walk = walk
        scope = walk.scope
        role = role_of(self.value(getattr(scope.path[-1], "func", None))) if scope.path else Role.KERNEL
        self.frames.append(Frame(scope.source, role, dict(scope.names)))
        self._judge(scope.source.node)

    def leave(self) -> None:
        self.frames.pop()

    def before(self) -> int:
        return len(self._breaches)

    def after(self, node: ast.AST, value: Any, first: int) -> None:
        self.frame.values[node] = value
        self._judge(node)
        if len(self._breaches) == first or not isinstance(node, ast.expr):
            return
        within = self._breaches[first:]
        if is_hidden_from_parser(self, node):
            del self._breaches[first:]
        elif is_computed_by_python(self, node):
            gave_up = within[0][0].waiver is Waiver.ALWAYS
            waived = (Waiver.ALWAYS, Waiver.IF_NOT_FIRST) if gave_up else (Waiver.ALWAYS,)
            self._breaches[first:] = [each for each in within if each[0].waiver not in waived]

    def finish(self, module: _core.Module) -> None:
        self._judge(ast.Module([], []))
        for rule, breach, where in self._breaches:
            module.add_portability_finding(where, breach.message, breach.help or rule.help, rule.note)

    def _judge(self, node: ast.AST) -> None:
        for rule in rules_for(node, self.dialect):
            for breach in rule.check(self, node):
                scope = self.walk.scope
                self._breaches.append((rule, breach, locate(scope.source.file, breach.node or node, scope.caller)))
