"""The user's source files, and changes to them that keep their encoding, line ends and comments."""

from __future__ import annotations

import ast
import dataclasses
import functools
import io
import itertools
import os
import re
import sysconfig
import tokenize
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tilepipe.findings import Location

Suite = list[ast.stmt]


@dataclass(frozen=True, order=True)
class Splice:
    """Puts `text` between two positions, each a line from 1 and a column in UTF-8 bytes. Its line ends are "\\n"."""

    file: str
    start: tuple[int, int]
    #: Orders those that start at one position.
    rank: tuple[int, ...]
    end: tuple[int, int]
    text: str


def splice_of(file: str, node: ast.expr | ast.keyword, text: str) -> Splice:
    return Splice(file, (node.lineno, node.col_offset), (), end_of(node), text)


def end_of(node: ast.expr | ast.keyword | ast.stmt) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def suites_of(node: ast.AST) -> list[Suite]:
    return [suite for part in ("body", "orelse") if isinstance(suite := getattr(node, part, None), list) and suite]


class Text:
    """One version of one file."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        #: With their ends. `splitlines` would also split at a form feed, which Python does not.
        self.lines: list[str] = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", content.decode(self.encoding))
        #: For each line that is the user's, its number in the file on disk.
        self.origins = {line: line for line in range(1, len(self.lines) + 1)}

    @functools.cached_property
    def tree(self) -> ast.Module:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse("".join(self.lines))

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @functools.cached_property
    def functions(self) -> list[ast.FunctionDef]:
        return sorted(
            (each for each in self.parents if isinstance(each, ast.FunctionDef)), key=lambda each: each.lineno
        )

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node, and then those that hold it."""
        yield node
        while node in self.parents:
            yield (node := self.parents[node])

    def function_around(self, node: ast.AST) -> ast.FunctionDef | None:
        return next((each for each in self.around(node) if isinstance(each, ast.FunctionDef)), None)

    def statement_on(self, line: int) -> ast.stmt | None:
        """The innermost one. It may start on an earlier line and end on a later one."""
        around = [
            each for each in self.parents if isinstance(each, ast.stmt) and each.lineno <= line <= end_of(each)[0]
        ]
        return max(around, key=lambda each: (each.lineno, each.col_offset), default=None)

    def call_at(self, location: Location) -> ast.Call | None:
        calls = [each for each in self.parents if isinstance(each, ast.Call)]
        # A call of a call's result starts where that one does.
        found = [each for each in calls if (each.lineno, each.col_offset) == (location.line, location.column)]
        return min(found, key=end_of, default=None)

    def lead_of(self, node: ast.stmt | ast.keyword) -> str:
        """What stands before it on its line."""
        return self.lines[node.lineno - 1].encode()[: node.col_offset].decode()

    def starts_line(self, statement: ast.stmt) -> bool:
        """Not so after a colon or a semicolon, nor for an `elif`."""
        is_elif = self.lines[statement.lineno - 1].lstrip().startswith("elif") and isinstance(statement, ast.If)
        return not self.lead_of(statement).strip() and not is_elif

    def ends_line(self, statement: ast.stmt) -> bool:
        line, column = end_of(statement)
        return self.lines[line - 1].encode()[column:].lstrip(b"; \t\r\n")[:1] in (b"", b"#")

    def has_own_lines(self, statement: ast.stmt) -> bool:
        return self.starts_line(statement) and self.ends_line(statement)

    def line_above(self, statement: ast.stmt) -> int:
        """The first line of the statement, or of the comments just above it."""
        line, comments = statement.lineno, self.comments
        while line - 1 in comments and self.lines[line - 2].lstrip().startswith("#"):
            line -= 1
        return line

    @functools.cached_property
    def comments(self) -> dict[int, str]:
        """By line."""
        lines = (line.rstrip("\r\n") + "\n" for line in self.lines)
        tokens = tokenize.generate_tokens(functools.partial(next, lines, ""))
        return {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}

    def changed(self, splices: Iterable[Splice]) -> Text:
        whole, starts = "".join(self.lines).encode(), self._line_starts()
        # The bytes that stay: from where, up to where, and by how much they move.
        parts, kept, done, moved = [], [], 0, 0
        for splice in sorted(set(splices)):
            start, end = (starts[line - 1] + column for line, column in (splice.start, splice.end))
            newline = self._line_end_near(splice.start[0])
            text = splice.text.replace("\n", newline)
            if start == len(whole) and not whole.endswith((b"\n", b"\r")):
                text = newline + text.removesuffix(newline)
            parts += [whole[done:start], text.encode()]
            kept.append((done, start, moved))
            moved += len(parts[-1]) - (end - start)
            done = end
        new = Text(b"".join([*parts, whole[done:]]).decode().encode(self.encoding))
        new_lines = {start: line for line, start in enumerate(new._line_starts()[:-1], 1)}
        new.origins = {
            new_lines[starts[line - 1] + moved]: origin
            for begin, end, moved in [*kept, (done, len(whole), moved)]
            for line, origin in self.origins.items()
            if begin <= starts[line - 1] < end and starts[line - 1] + moved in new_lines
        }
        return new

    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line.encode()) for line in self.lines)]

    def _line_end_near(self, line: int) -> str:
        ends = (each[len(each.rstrip("\r\n")) :] for each in reversed(self.lines[:line]))
        return next(filter(None, ends), "\n")


@dataclass(frozen=True)
class Sources:
    """One version of all files. They go by their real paths."""

    changed: Mapping[str, Text] = field(default_factory=dict)
    #: As they were first read, for all versions. None for one that is not to be changed.
    originals: dict[str, Text | None] = field(default_factory=dict)

    def get(self, file: str) -> Text | None:
        file = os.path.realpath(file)
        if file not in self.originals:
            self.originals[file] = _read(file)
        return self.changed.get(file) or self.originals[file]

    def with_splices(self, splices: Iterable[Splice]) -> Sources:
        by_file: dict[str, list[Splice]] = {}
        for splice in splices:
            file = os.path.realpath(splice.file)
            by_file.setdefault(file, []).append(dataclasses.replace(splice, file=file))
        changed = {file: text.changed(own) for file, own in by_file.items() if (text := self.get(file))}
        return Sources({**self.changed, **changed}, self.originals)

    def differences(self) -> Iterator[tuple[str, Text, Text]]:
        for file, new in sorted(self.changed.items()):
            if (old := self.originals[file]) and old.content != new.content:
                yield file, old, new

    def line_at(self, location: Location) -> str:
        text = self.get(location.file)
        return text.lines[location.line - 1].strip() if text and 0 < location.line <= len(text.lines) else ""

    def is_new(self, location: Location) -> bool:
        text = self.changed.get(os.path.realpath(location.file))
        return text is not None and location.line not in text.origins

    def in_original(self, location: Location) -> Location:
        """For a line that was added, the one after which it stands."""
        location = dataclasses.replace(location, caller=location.caller and self.in_original(location.caller))
        if (text := self.changed.get(os.path.realpath(location.file))) is None:
            return location
        line = next((text.origins[each] for each in range(location.line, 0, -1) if each in text.origins), 1)
        whole_line = {"column": 0, "end_column": 0} if self.is_new(location) else {}
        return dataclasses.replace(location, line=line, **whole_line)  # type: ignore[arg-type]

    def changed_lines(self) -> int:
        return sum(
            len(old.lines) + len(new.lines) - 2 * len(same_lines(old, new)) for _, old, new in self.differences()
        )


def same_lines(old: Text, new: Text) -> dict[int, int]:
    """From the lines of `new` that have not changed to those of the original."""
    return {line: origin for line, origin in new.origins.items() if new.lines[line - 1] == old.lines[origin - 1]}


def _read(file: str) -> Text | None:
    """Installed packages are left alone, and so is a file that would not come back from its encoding unchanged."""
    if file.startswith(tuple(os.path.realpath(sysconfig.get_path(name)) + os.sep for name in ("purelib", "platlib"))):
        return None
    try:
        with open(file, "rb") as stream:
            text = Text(stream.read())
        return text if text.changed(()).content == text.content and text.tree else None
    except (OSError, SyntaxError, ValueError):
        return None
