"""Finds the syntax tree of a Python function, and the names that it can see."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import gc
import linecache
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from tilepipe.errors import compile_error
from tilepipe.findings import Finding, Location


@dataclass(frozen=True)
class Source:
    function: FunctionType
    node: ast.FunctionDef
    #: The lines of the whole file that defines the function.
    lines: list[str] = field(compare=False)
    #: For a kernel, the values that its closure had when the kernel was defined.
    closure: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def file(self) -> str:
        return self.function.__code__.co_filename

    def outer_names(self) -> tuple[dict[str, Any], ...]:
        """The closure, the globals and the built-ins."""
        return read_closure(self.function) | self.closure, self.function.__globals__, vars(builtins)

    def annotation(self, name: str, constants: Mapping[str, Any]) -> Any:
        """The annotation of `name`. None if there is none, or if a postponed one uses locals that are gone."""
        annotation = self.function.__annotations__.get(name)
        if not isinstance(annotation, str):
            return annotation
        with contextlib.suppress(Exception):
            return eval(annotation, {}, ChainMap(dict(constants), *self.outer_names()))
        return None


def read_closure(function: FunctionType) -> dict[str, Any]:
    """The variables that `function` takes from enclosing functions, without those that are not assigned yet."""
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            closure[name] = cell.cell_contents
    return closure


def read_lines(function: FunctionType) -> list[str]:
    """The current lines of the function's file. A kernel saves them at its definition, as the file may change."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    return linecache.getlines(file, function.__globals__)


def find_source(function: FunctionType, lines: list[str] | None = None) -> Source:
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__) if lines is None else lines
    node = _definitions("".join(lines)).get((code.co_firstlineno, code.co_name))
    if node is not None:
        return Source(function, node, lines)
    where = (Location(code.co_filename, code.co_firstlineno),)
    if code.co_name == "<lambda>":
        raise compile_error([Finding("unsupported", "error", "a lambda cannot be used in a kernel", "use def", where)])
    message = f"the source of `{code.co_name}` cannot be read from {code.co_filename}"
    help = "define it with `def` in a file or a notebook cell, and do not change the file while the program runs"
    raise compile_error([Finding("no-source", "error", message, help, where)])


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Pauses the garbage collector, which would search the growing trees of a long kernel again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parameters_of(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def lines_of_operation(statement: ast.stmt) -> range:
    """The lines of a statement without those of its body. Empty for one that does nothing, such as a docstring."""
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    if is_text or isinstance(statement, (ast.Pass, ast.FunctionDef)):
        return range(0)
    head = getattr(statement, "test", None) or getattr(statement, "iter", None) or statement
    if isinstance(statement, ast.With):
        head = statement.items[-1].context_expr
    return range(statement.lineno, (head.end_lineno or statement.lineno) + 1)


@functools.lru_cache(maxsize=256)
def parents_in(function: ast.FunctionDef) -> dict[ast.AST, ast.AST]:
    return {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}


@functools.lru_cache(maxsize=32)
@without_collections()
def _definitions(text: str) -> dict[tuple[int, str], ast.FunctionDef]:
    """Each `def` in a file, by its first line and its name. Decorators count towards the first line."""
    try:
        with warnings.catch_warnings():
            # Python already showed any syntax warnings when it compiled the file.
            warnings.simplefilter("ignore")
            pending: list[ast.AST] = [ast.parse(text)]
    except (SyntaxError, ValueError):
        return {}
    found = {}
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            found[node.decorator_list[0].lineno if node.decorator_list else node.lineno, node.name] = node
        for part in ("body", "orelse", "handlers", "finalbody", "cases"):
            pending += getattr(node, part, ())
    return found
