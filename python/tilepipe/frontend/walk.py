"""The state of one walk over a kernel's source, which builds the IR function for one kind of core."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from tilepipe import _core
from tilepipe.frontend.limits import MAX_STATEMENTS
from tilepipe.frontend.names import Moment, Names
from tilepipe.frontend.outer_names import OuterNames
from tilepipe.frontend.records import RECORDS
from tilepipe.frontend.source import Source

#: The function that walks each type of syntax node. Other modules add theirs with `handles`.
_HANDLERS: dict[type[ast.AST], Callable[[Walk, Any], Any]] = {}

#: Names that every kernel can use without importing them. The modules of `language` fill this in.
RESERVED: dict[str, Any] = {}

_SYNTAX_NAMES = {
    "AsyncFunctionDef": "a nested `def`",
    "ClassDef": "a class definition",
    "Delete": "`del`",
    "Dict": "a dict",
    "DictComp": "a comprehension",
    "FunctionDef": "a nested `def`",
    "GeneratorExp": "a generator expression",
    "ImportFrom": "`import`",
    "JoinedStr": "an f-string",
    "ListComp": "a comprehension",
    "NamedExpr": "`:=`",
    "Set": "a set",
    "SetComp": "a comprehension",
    "Starred": "`*` unpacking here",
    "TryStar": "`try`",
    "YieldFrom": "`yield from`",
}

# A column past the end of any line, for nodes that span several.
_END_OF_LINE = 1 << 20


def handles(*types: type[ast.AST]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers the decorated function as the handler of these types of syntax node.

    An expression's handler returns the value. A statement's returns whether control reaches the next statement.
    """

    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        _HANDLERS.update(dict.fromkeys(types, handler))
        return handler

    return register


def locate(file: str, node: Any, caller: _core.Location | None = None) -> _core.Location:
    if not file.isascii():
        # A path that is not in the system's encoding holds surrogates, which cannot be passed to the core.
        file = file.encode(errors="backslashreplace").decode()
    end = node.end_col_offset if node.end_lineno == node.lineno else _END_OF_LINE
    return _core.Location(file, node.lineno, node.col_offset, end, caller)


@dataclass
class Edge:
    """A control-flow edge into a point where paths meet, with what each name holds on that edge.

    Operations that are put in `region` run just before control gets to that point.
    """

    region: _core.Region
    names: Moment


@dataclass
class Target:
    """Where `break`, `continue` or `return` jumps to, and the edges that arrive there."""

    label: int
    edges: list[Edge] = field(default_factory=list)


@dataclass
class Scope:
    """The kernel, or one call of a helper."""

    source: Source
    names: Names
    returns: Target
    outer: tuple[Mapping[str, Any], ...]
    caller: _core.Location | None = None
    #: The call nodes from the kernel down to this scope. They tell apart the inlined copies of a helper.
    path: tuple[ast.AST, ...] = ()
    #: The functions that those calls have entered.
    functions: tuple[Any, ...] = ()
    #: For each enclosing loop, innermost last: the targets of `break` and of `continue`.
    loops: list[tuple[Target, Target]] = field(default_factory=list)
    #: The dtype of each name that an annotation such as `x: pl.DT_INT32` has declared.
    declared: dict[str, Any] = field(default_factory=dict)


class Listener(Protocol):
    """Follows the walks that build one module, and changes nothing that the kernel does."""

    def enter(self, walk: Walk) -> None:
        """Called before the body of the function in `walk.scope` is walked."""

    def leave(self) -> None:
        """Called after that body has been walked."""

    def before(self) -> Any:
        """Called before each node is walked. The result comes back to `after` as `token`."""

    def after(self, node: ast.AST, value: Any, token: Any, /) -> None:
        """Called after each node has been walked, with the result of the node's handler."""

    def finish(self, module: _core.Module) -> None:
        """Called once the module is complete. Not called if the kernel has to be walked again."""


class Listeners:
    """Several listeners as one."""

    def __init__(self, *listeners: Listener) -> None:
        self._listeners = listeners

    def enter(self, walk: Walk) -> None:
        for listener in self._listeners:
            listener.enter(walk)

    def leave(self) -> None:
        for listener in self._listeners:
            listener.leave()

    def before(self) -> list[Any]:
        return [listener.before() for listener in self._listeners]

    def after(self, node: ast.AST, value: Any, tokens: list[Any]) -> None:
        for listener, token in zip(self._listeners, tokens, strict=True):
            listener.after(node, value, token)

    def finish(self, module: _core.Module) -> None:
        for listener in self._listeners:
            listener.finish(module)


class Walk:
    def __init__(
        self,
        builder: _core.Builder,
        cube: bool,
        source: Source,
        constants: Mapping[str, Any],
        widened_types: dict[Any, Any],
        listener: Listener,
        outer_names: OuterNames,
    ) -> None:
        self.builder = builder
        self.outer_names = outer_names
        self.listener = listener
        #: Whether this walk is for the cube core, and not the vector core.
        self.cube = cube
        #: Names that a kernel and its helpers use without defining them.
        self.reserved = {**RESERVED, **constants}
        #: The tiling key's fields and the dtype variables. They hide the globals of the kernel's own module.
        self.constants = constants
        self.kernel = source
        #: The wider types that loop-carried variables turned out to need. Shared by all walks of the kernel.
        self.widened_types = widened_types
        #: Set when this walk adds to `widened_types`, which makes the IR that it has built out of date.
        self.needs_another_walk = False
        #: For each section met, whether it is a cube section.
        self.sections: set[bool] = set()
        self.in_section = False
        #: The parameters for which `is None` holds.
        self.absent_parameters: list[_core.Value] = []
        self.statements = 0
        self.scope = Scope(source, Names({}), Target(builder.new_label()), source.outer_names())
        #: The node being walked, which gives errors and emitted operations their source location.
        self.node: ast.AST = source.node

    def visit(self, node: ast.AST) -> Any:
        outer, self.node = self.node, node
        handler = _HANDLERS.get(type(node))
        if handler is None:
            name = type(node).__name__
            self.fail("unsupported", f"{_SYNTAX_NAMES.get(name, f'`{name.lower()}`')} cannot be used in a kernel")
        token = self.listener.before()
        result = handler(self, node)
        self.listener.after(node, result, token)
        self.node = outer
        return result

    def run(self, statements: Sequence[ast.stmt]) -> bool:
        """Walks the statements. Returns whether control reaches the end of the last one."""
        self.statements += len(statements)
        if self.statements > MAX_STATEMENTS:
            message = f"the kernel has more than {MAX_STATEMENTS} statements once its helpers are inlined"
            self.fail("limit", message, "call a helper from a loop, and not many times over")
        # A loop here, and not `all`, keeps the recursion off the C stack.
        for statement in statements:  # noqa: SIM110
            if not self.visit(statement):
                return False
        return True

    def here(self) -> _core.Location:
        return locate(self.scope.source.file, self.node, self.scope.caller)

    def emit(
        self,
        name: str,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        regions: Sequence[_core.Region] = (),
    ) -> Any:
        self.builder.location = self.here()
        return self.builder.call(RECORDS[name], args, kwargs or {}, regions)

    def fail(self, code: str, message: str, help: str = "") -> NoReturn:
        self.builder.location = self.here()
        self.builder.fail(code, message, help)

    @contextlib.contextmanager
    def inside(self, region: _core.Region) -> Iterator[_core.Region]:
        outer, self.builder.region = self.builder.region, region
        yield region
        self.builder.region = outer

    @contextlib.contextmanager
    def within(self, scope: _core.Scope) -> Iterator[None]:
        """Walks code of that kind of function."""
        outer, self.builder.scope = self.builder.scope, scope
        yield
        self.builder.scope = outer

    def placeholder(self) -> _core.Region:
        """An empty region at this point, to be filled later."""
        region = _core.Region()
        self.emit("ir.scope", [self.builder.new_label()], regions=[region])
        return region

    def edge(self) -> Edge:
        return Edge(self.placeholder(), self.scope.names.now())
