"""Listens to the walks of one kernel, applies the rules to each syntax node, and collects their breaches."""

from __future__ import annotations

import ast
from typing import Any

from tilepipe import _core
from tilepipe.frontend.walk import Walk, locate
from tilepipe.portability.host_values import is_computed_by_python, is_hidden_from_parser
from tilepipe.portability.review import Frame, Review, Role, role_of
from tilepipe.portability.rules import Breach, Rule, Waiver, rules_for


class Reviewer:
    """The front end's `Listener`.

    The rules see a `def` before its body, any other node once it has been walked, and an empty `ast.Module` last.
    """

    def __init__(self, dialect: str) -> None:
        self._review = Review(dialect)
        self._breaches: list[tuple[Rule, Breach, _core.Location]] = []

    def enter(self, walk: Walk) -> None:
        review, scope = self._review, walk.scope
        review.walk = walk
        role = role_of(review.value(getattr(scope.path[-1], "func", None))) if scope.path else Role.KERNEL
        review.frames.append(Frame(scope.source, role, dict(scope.names), scope.caller))
        self._apply_rules(scope.source.node)

    def leave(self) -> None:
        review = self._review
        frame = review.frame
        if any(each.role is Role.VECTOR_FUNCTION for each in review.frames[:-1]):
            review.frames[-2].callees[review.walk.scope.path[-1]] = frame
        elif frame.role is Role.VECTOR_FUNCTION:
            self._apply_rules(frame)
        review.frames.pop()

    def before(self) -> int:
        return len(self._breaches)

    def after(self, node: ast.AST, value: Any, first: int) -> None:
        """The breaches from index `first` on lie inside `node`. Withdraws those that the device would not meet."""
        review = self._review
        review.frames[-1].values[node] = value
        self._apply_rules(node)
        if len(self._breaches) == first or not isinstance(node, ast.expr):
            return
        within = self._breaches[first:]
        if is_hidden_from_parser(review, node):
            del self._breaches[first:]
        elif is_computed_by_python(review, node):
            parser_gave_up = within[0][0].waiver is Waiver.ALWAYS
            waived = (Waiver.ALWAYS, Waiver.IF_NOT_FIRST) if parser_gave_up else (Waiver.ALWAYS,)
            self._breaches[first:] = [each for each in within if each[0].waiver not in waived]

    def finish(self, module: _core.Module) -> None:
        self._apply_rules(ast.Module([], []))
        for rule, breach, where in self._breaches:
            module.add_portability_finding(where, breach.message, rule.help_for(breach), rule.note)

    def _apply_rules(self, node: ast.AST | Frame) -> None:
        review = self._review
        for rule in rules_for(node, review.dialect):
            for breach in rule.check(review, node):
                scope = breach.frame or review.walk.scope
                self._breaches.append((rule, breach, locate(scope.source.file, breach.node or node, scope.caller)))
