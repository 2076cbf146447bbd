"""Numbers the gaps between the statements of kernels, and puts a probe in each, so that a run tells when it passes."""

from __future__ import annotations

import ast
import dataclasses
import functools
import itertools
import re
import sys
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilepipe import _core
from tilepipe.fixing.text import Sources, Suite, Text, end_of, suites_of
from tilepipe.frontend.stages import CONFIG
from tilepipe.frontend.walk import Walk

_NONE = -1


class Place(NamedTuple):
    """Where lines can be added: before `line`."""

    file: str
    line: int
    indent: str
    #: The name that the function has for the language.
    language: str
    #: Those that the function mentions.
    names: frozenset[str] = frozenset()
    needs_section: bool = False


@dataclass
class _Branching:
    """An `if` statement."""

    #: The first gap of each suite in it, however deep.
    suites: list[int] = field(default_factory=list)


class _Around(NamedTuple):
    #: The gaps beside the outermost loop.
    before_loop: int = _NONE
    after_loop: int = _NONE
    branchings: tuple[_Branching, ...] = ()


@dataclass
class _Gap:
    """See `Gap` in cpp/repair/log.h."""

    suite: int
    index: int
    stretch: int
    loop: ast.For | ast.While | None
    around: _Around
    place: Place | None
    #: For each way in which it was compiled: whether for the cube core, and whether it would need a section.
    uses: set[tuple[bool, bool]] = field(default_factory=set)

    @property
    def needs_section(self) -> bool:
        return any(is_outside for _, is_outside in self.uses)

    def row(self, visited: Set[int]) -> tuple[Any, ...]:
        # A line that both kinds of core run would name pipes that one of them lacks.
        is_writable = self.place is not None and (len(self.uses) == 1 or all(outside for _, outside in self.uses))
        kinds = [is_writable and any(cube == kind for cube, _ in self.uses) for kind in (True, False)]
        in_loop = self.loop is not None, self.loop is not None and not _has_fixed_turns(self.loop)
        blind = sum(not visited >= set(each.suites) for each in self.around.branchings)
        return self.suite, self.index, self.stretch, *in_loop, *self.around[:2], blind, *kinds, self.needs_section


def _has_fixed_turns(loop: ast.For | ast.While) -> bool:
    bounds = loop.iter.args if isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call) else [loop]
    return all(isinstance(bound, ast.Constant) for bound in bounds)


def _jumps_in(node: ast.AST, in_loop: bool = False) -> Iterator[ast.stmt]:
    """Those that leave the node."""
    if isinstance(node, ast.Return) or (isinstance(node, (ast.Break, ast.Continue)) and not in_loop):
        yield node
    for statement in itertools.chain(*suites_of(node)):
        yield from _jumps_in(statement, in_loop or isinstance(node, (ast.For, ast.While)))


def _language_name(walk: Walk) -> str:
    source, language = walk.scope.source, sys.modules["tilepipe.language"]
    names = [name for scope in source.outer_names()[:2] for name, value in scope.items() if value is language]
    used = [node.id for node in ast.walk(source.node) if isinstance(node, ast.Name)]
    return max(names, key=used.count, default="")


class Gaps:
    """Those of all functions that a script's kernels are made of."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.all: list[_Gap] = []
        #: By the file, line and column of a statement: the gap before it, and that after it if it is the last.
        self.beside: dict[tuple[str, int, int], tuple[int, int]] = {}
        #: By the file and the line of a `def`.
        self.language_names: dict[tuple[str, int], str] = {}

    def rows(self, visited: Set[int] = frozenset()) -> list[tuple[Any, ...]]:
        return [gap.row(visited) for gap in self.all]

    def places(self) -> list[Place | None]:
        return [gap.place and gap.place._replace(needs_section=gap.needs_section) for gap in self.all]

    def add_function(self, walk: Walk) -> None:
        source = walk.scope.source
        if (source.file, source.node.lineno) not in self.language_names:
            language = self.language_names[source.file, source.node.lineno] = _language_name(walk)
            text = self.sources.get(source.file) if language else None
            self._add_suites(source.node, _Around(), source.file, text, language)

    def _add_suites(self, node: ast.AST, around: _Around, file: str, text: Text | None, language: str) -> None:
        if isinstance(node, ast.If):
            around = around._replace(branchings=(*around.branchings, _Branching()))
        loop = node if isinstance(node, (ast.For, ast.While)) else None
        has_docstring = isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None
        for suite in filter(None, (each[has_docstring:] for each in suites_of(node))):
            first, stretch = len(self.all), 0
            for branching in around.branchings:
                branching.suites.append(first)
            for index in range(len(suite) + 1):
                place = _place_in(suite, index, file, text, language) if text else None
                self.all.append(_Gap(first, index, stretch, loop, around, place))
                stretch += index < len(suite) and any(_jumps_in(suite[index]))
            for gap, statement in enumerate(suite, first):
                after = gap + 1 if statement is suite[-1] else _NONE
                self.beside[file, statement.lineno, statement.col_offset] = gap, after
                # What drains a loop must run whenever the loop has.
                is_loop = isinstance(statement, (ast.For, ast.While)) and not any(_jumps_in(statement))
                inner = _Around(gap, gap + 1, around.branchings) if is_loop and around.before_loop == _NONE else around
                self._add_suites(statement, inner, file, text, language)


@functools.lru_cache(maxsize=1)
def _names_in(function: ast.AST) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", ast.unparse(function)))


def _place_in(suite: Suite, index: int, file: str, text: Text, language: str) -> Place | None:
    if not text.starts_line(suite[0]) or (index > 0 and not text.ends_line(suite[index - 1])):
        return None
    line = end_of(suite[index - 1])[0] + 1 if index else text.line_above(suite[0])
    return Place(file, line, text.lead_of(suite[0]), language, _names_in(text.function_around(suite[0]) or text.tree))


class GapProbes:
    """The front end's `Listener`. It has each function compiled as in the gaps' sources, not as it runs."""

    def __init__(self, gaps: Gaps, running: Sources) -> None:
        self._gaps, self._running = gaps, running
        self._walk: Walk
        #: The gap, the walk, and whether that was in a section, and in the kernel's own function.
        self._met: list[tuple[int, Walk, bool, bool]] = []

    def enter(self, walk: Walk) -> None:
        self._walk, source = walk, walk.scope.source
        studied, running = self._gaps.sources.get(source.file), self._running.get(source.file)
        if studied and running and studied is not running:
            # No step adds or removes a function.
            number = [each.lineno for each in running.functions].index(source.node.lineno)
            walk.scope.source = dataclasses.replace(source, node=studied.functions[number])
        self._gaps.add_function(walk)

    def leave(self) -> None:
        pass

    def before(self) -> int:
        node, walk = self._walk.node, self._walk
        if not isinstance(node, ast.stmt) or walk.builder.scope is not _core.Scope.KERNEL:
            return _NONE
        before, after = self._gaps.beside.get((walk.scope.source.file, node.lineno, node.col_offset), (_NONE, _NONE))
        self._probe(before)
        return after

    def after(self, node: ast.AST, goes_on: Any, gap: int) -> None:
        if gap != _NONE and goes_on:
            self._probe(gap)

    def _probe(self, gap: int) -> None:
        if gap != _NONE:
            self._walk.emit("ir.probe", [[], gap, 0])
            self._met.append((gap, self._walk, self._walk.in_section, not self._walk.scope.path))

    def finish(self, module: _core.Module) -> None:
        for number, walk, in_section, in_kernel in self._met:
            gap = self._gaps.all[number]
            gap.uses.add((walk.cube, bool(walk.sections) and not in_section))
            # The device's compiler wants nothing beside the stages of a pipeline.
            if walk.reserved.get(CONFIG) and (not in_section or (in_kernel and gap.around.before_loop != _NONE)):
                gap.place = None
