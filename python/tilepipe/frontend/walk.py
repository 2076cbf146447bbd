"""The state of one walk over a kernel's source, which builds its function for one kind of core."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from tilepipe import _core
from tilepipe.frontend.limits import MAX_STATEMENTS
from tilepipe.frontend.records import RECORDS
from tilepipe.frontend.source import Source

#: By the type of node. Modules add their handlers with `handles`.
_HANDLERS: dict[type[ast.AST], Callable[[Walk, Any], Any]] = {}

#: Names that every kernel can use without importing them. Modules add theirs.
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
    """An expression's handler returns its value, and a statement's whether control goes on to the next."""

    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        _HANDLERS.update(dict.fromkeys(types, handler))
        return handler

    return register


def locate(file: str, node: Any, caller: _core.Location | None = None) -> _core.Location:
    if not file.isascii():
        # A path may be in another encoding than the system's.
        file = file.encode(errors="backslashreplace").decode()
    end = node.end_col_offset if node.end_lineno == node.lineno else _END_OF_LINE
    return _core.Location(file, node.lineno, node.col_offset, end, caller)


@dataclass
class Edge:
    """A path into a point where paths meet. What is put in `region` runs just before it gets there."""

    region: _core.Region
    names: dict[str, Any]


@dataclass
class Target:
    """Where `break`, `continue` or `return` goes, and the paths that do."""

    label: int
    edges: list[Edge] = field(default_factory=list)


@dataclass
class Scope:
    """The kernel, or one call of a helper."""

    source: Source
    names: dict[str, Any]
    returns: Target
    outer: tuple[Mapping[str, Any], ...]
    caller: _core.Location | None = None
    #: The calls that led here, which tell apart the copies of a helper.
    path: tuple[ast.AST, ...] = ()
    #: Of the enclosing loops: where `break` and `continue` go.
    loops: list[tuple[Target, Target]] = field(default_factory=list)
    #: The dtypes that annotations have fixed.
    declared: dict[str, Any] = field(default_factory=dict)


class Listener(Protocol):
    """Follows the walks that build one module, and changes nothing in them."""

    def enter(self, walk: Walk) -> None:
        """The body of the function in `walk.scope` is next."""

    def leave(self) -> None: ...

    def before(self) -> int:
        """A node is next. What this gives comes back to `after`."""

    def after(self, node: ast.AST, value: Any, first: int) -> None: ...

    def finish(self, module: _core.Module) -> None:
        """The module is whole, and will be kept."""


class Walk:
    def __init__(
        self,
        builder: _core.Builder,
        cube: bool,
        source: Source,
        reserved: Mapping[str, Any],
        wider: dict[Any, Any],
        listener: Listener,
    ) -> None:
        self.builder = builder
        self.listener = listener
        self.cube = cube
        #: Names that a kernel and its helpers use without defining them.
        self.reserved = {**RESERVED, **reserved}
        #: Key fields and dtype variables. They hide the globals of the kernel's own module.
        self.constants = reserved
        self.kernel = source
        #: Types that loops turned out to need. If it grows, the kernel is walked again.
        self.wider = wider
        self.is_stale = False
        #: For each section met, whether it is a cube section.
        self.sections: set[bool] = set()
        self.in_section = False
        #: The pointer parameters that the launch passes None for.
        self.absent: list[_core.Value] = []
        self.statements = 0
        self.scope = Scope(source, {}, Target(builder.new_label()), source.outer_names())
        #: What errors and operations are blamed on.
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
        """Returns whether control reaches their end."""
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

    def placeholder(self) -> _core.Region:
        """An empty region at this point, to be filled later."""
        region = _core.Region()
        self.emit("ir.scope", [self.builder.new_label()], regions=[region])
        return region

    def edge(self) -> Edge:
        return Edge(self.placeholder(), dict(self.scope.names))
