"""Changes the text of a kernel: replaces a part of it, or adds the lines that a finding offers."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from tilepipe.findings import Edit

Part = ast.expr | ast.keyword | ast.stmt


def replaced(text: str, part: Part, new: str) -> str:
    lines = text.encode().splitlines(keepends=True)
    last = part.end_lineno or part.lineno
    before = b"".join(lines[: part.lineno - 1]) + lines[part.lineno - 1][: part.col_offset]
    after = lines[last - 1][part.end_col_offset :] + b"".join(lines[last:])
    return before.decode() + new + after.decode()


def _statement_on(tree: ast.Module, line: int) -> ast.stmt:
    """The innermost one. It may start on an earlier line and end on a later one."""
    statements = [each for each in ast.walk(tree) if isinstance(each, ast.stmt)]
    around = [each for each in statements if each.lineno <= line <= (each.end_lineno or each.lineno)]
    return max(around, key=lambda each: each.lineno)


def applied(text: str, edits: Iterable[Edit]) -> str:
    """The edits must all be for this text. One that several findings offer is made once."""
    tree, lines = ast.parse(text), text.splitlines()
    additions = []
    for edit in dict.fromkeys(edits):
        statement = _statement_on(tree, edit.line)
        indent = lines[statement.lineno - 1][: statement.col_offset]
        position = statement.lineno - 1 if edit.side == "before" else statement.end_lineno or statement.lineno
        depth = 0 if edit.side == "before" else -statement.col_offset
        additions.append((position, edit.side == "before", depth, [indent + line for line in edit.lines]))
    # In one gap, what follows a statement comes before what follows its block, and that before what leads the next.
    additions.sort(key=lambda each: each[:3])
    # From the end, so that positions stay true.
    for position, _, _, added in reversed(additions):
        lines[position:position] = added
    return "\n".join(lines) + "\n"
