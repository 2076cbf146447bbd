"""What a rule can see of the kernel that is being walked: the stack of calls, and the value of each expression."""

from __future__ import annotations

import ast
import enum
from dataclasses import dataclass, field
from typing import Any

from tilepipe import _core
from tilepipe.frontend import simt
from tilepipe.frontend.source import Source, parents_in
from tilepipe.frontend.stages import Stage
from tilepipe.frontend.tile_function import TileFunction
from tilepipe.frontend.vector_function import VectorFunction
from tilepipe.frontend.walk import Walk
from tilepipe.portability.rules import TODAY


class Role(enum.Enum):
    """The kind of function that a frame belongs to."""

    KERNEL = enum.auto()
    HELPER = enum.auto()
    STAGE = enum.auto()
    VECTOR_FUNCTION = enum.auto()
    TILE_FUNCTION = enum.auto()
    SIMT_FUNCTION = enum.auto()


def role_of(callee: Any) -> Role:
    if isinstance(callee, VectorFunction):
        return Role.VECTOR_FUNCTION
    if isinstance(callee, TileFunction):
        return Role.TILE_FUNCTION
    if isinstance(callee, (simt.SimtFunction, simt.Launcher)) or callee is simt.launch:
        return Role.SIMT_FUNCTION
    return Role.STAGE if isinstance(callee, Stage) else Role.HELPER


@dataclass(eq=False)
class Frame:
    """The kernel, or one call of a function that the user wrote."""

    source: Source
    role: Role
    #: The value of each parameter at the time of the call.
    arguments: dict[str, Any]
    #: Where the function was called. None for the kernel.
    caller: _core.Location | None = None
    #: The frame of each finished call. Kept only inside a vector function.
    callees: dict[ast.AST, Frame] = field(default_factory=dict)
    #: The value of each expression that has been walked.
    values: dict[ast.AST, Any] = field(default_factory=dict)
    #: State that rules keep while the call lasts, each under a key of its own.
    rule_state: dict[Any, Any] = field(default_factory=dict)


class Review:
    """A rule's check takes the review and a syntax node. `Reviewer` keeps the review up to date."""

    walk: Walk

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self.frames: list[Frame] = []
        #: State that rules keep for the whole kernel, each under a key of its own.
        self.rule_state: dict[Any, Any] = {}

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def is_today(self) -> bool:
        return self.dialect in TODAY

    @property
    def compiler(self) -> str:
        return "today's compiler" if self.is_today else "August's compiler"

    def value(self, node: ast.AST | None) -> Any:
        """The value of a node of the current function. None if the node has not been walked."""
        return self.frame.values.get(node) if node else None

    def parent(self, node: ast.AST) -> ast.AST | None:
        return parents_in(self.frame.source.node).get(node)

    @property
    def is_in_threads(self) -> bool:
        """Whether this is SIMT code, of a function or of a whole kernel."""
        return self.walk.builder.scope is _core.Scope.SIMT_FUNCTION

    @property
    def is_on_ai_cpu(self) -> bool:
        return self.walk.builder.kernel_kind is _core.KernelKind.AI_CPU

    def is_within(self, role: Role) -> bool:
        return any(frame.role is role for frame in self.frames)
