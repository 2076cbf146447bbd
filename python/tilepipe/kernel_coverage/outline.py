"""Listens to the walks of a kernel, and keeps the tree of the statements that they compiled."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

from tilepipe import _core
from tilepipe.frontend.source import Source
from tilepipe.frontend.walk import Walk

#: Whether the core is the cube core. Then a line and a column for each inlined call from the kernel down, and last for
#: the node itself. The core reports what ran by the same keys.
Place = tuple[int, ...]


@dataclass
class Statement:
    node: ast.stmt
    place: Place
    #: The places of its own expressions, and the functions that those call.
    expressions: list[Place] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    #: From its body and its `else`. Those that a compile-time condition skips are absent.
    nested: list[Statement] = field(default_factory=list)


@dataclass
class Call:
    """The kernel on one kind of core, or one call of a helper, vector function or SIMT function."""

    source: Source
    place: Place
    body: list[Statement] = field(default_factory=list)


class Outline:
    """A `Listener` of the front end."""

    def __init__(self) -> None:
        #: One for each kind of core that the kernel runs on.
        self.kernels: list[Call] = []
        #: The calls that are being walked, each with where its statements start in `_walked`.
        self._open: list[tuple[Call, int]] = []
        #: What has been walked and not yet been given to the statement or the call around it.
        self._walked: list[Statement | Call | Place] = []

    def enter(self, walk: Walk) -> None:
        path = walk.scope.path
        place = self._place_of(path[-1]) if path else (int(walk.cube),)
        self._open.append((Call(walk.scope.source, place), len(self._walked)))

    def leave(self) -> None:
        call, first = self._open.pop()
        call.body = [each for each in self._walked[first:] if isinstance(each, Statement)]
        del self._walked[first:]
        (self._walked if self._open else self.kernels).append(call)

    def before(self) -> int:
        return len(self._walked)

    def after(self, node: ast.AST, value: Any, first: int) -> None:
        if not isinstance(node, ast.stmt):
            self._walked.append(self._place_of(node))
            return
        statement = Statement(node, self._place_of(node))
        for part in self._walked[first:]:
            if isinstance(part, Statement):
                statement.nested.append(part)
            elif isinstance(part, Call):
                statement.calls.append(part)
            else:
                statement.expressions.append(part)
        self._walked[first:] = [statement]

    def finish(self, module: _core.Module) -> None:
        """The outline is complete as soon as the last walk has ended."""

    def _place_of(self, node: Any) -> Place:
        return (*self._open[-1][0].place, node.lineno, node.col_offset)
