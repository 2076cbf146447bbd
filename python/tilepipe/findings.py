"""What Tilepipe has to say about a kernel, as plain data, and the one renderer of that data as text."""

from __future__ import annotations

import linecache
import os
from dataclasses import dataclass
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]


def __getattr__(name: str) -> tuple[str, ...]:
    """`CODES`, the codes that a finding can have. They are read on demand, as `import tilepipe` loads no extension."""
    if name != "CODES":
        raise AttributeError(name)
    from tilepipe import _core

    return _core.CODES


@dataclass(frozen=True)
class Location:
    """A place in the user's source, and the part that it plays in a finding."""

    file: str
    line: int
    #: Offsets into the line's UTF-8 bytes, as in Python's `ast`. Equal if the whole line is meant.
    column: int = 0
    end_column: int = 0
    #: One word, such as "read" or "waits".
    role: str = ""
    #: The pipe, core and loop variables.
    detail: str = ""
    #: The call that this line was inlined into.
    caller: Location | None = None


@dataclass(frozen=True)
class Edit:
    """Lines of code to add beside the statement on a line of the user's source, at that statement's indentation."""

    file: str
    line: int
    side: Literal["before", "after"]
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """One mistake, or one remark, with the number of times that it occurred."""

    code: str
    severity: Severity
    message: str
    help: str = ""
    locations: tuple[Location, ...] = ()
    notes: tuple[str, ...] = ()
    count: int = 1
    #: The additions that `help` spells out, if it has any. Together they mend the fault.
    edits: tuple[Edit, ...] = ()

    def __str__(self) -> str:
        return render_finding(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """For IPython, which also shows the items of a list this way."""
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return as_html(str(self), _COLOURS[self.severity])


_COLOURS = {"error": "#d1242f", "warning": "#a86400", "note": "#1b64c8"}


def as_html(text: str, colour: str) -> str:
    """Text for a notebook, with its first line in bold and a coloured bar beside it."""
    import html

    first, _, rest = html.escape(text).partition("\n")
    style = f"border-left: 3px solid {colour}; padding-left: 8px; white-space: pre; overflow-x: auto"
    return f'<pre style="{style}"><b>{first}</b>\n{rest}</pre>'


def render_finding(finding: Finding) -> str:
    repeats = f" ({finding.count - 1} more like it)" if finding.count > 1 else ""
    lines = [f"{finding.severity}[{finding.code}]: {finding.message}{repeats}"]
    role_width = max((len(location.role) for location in finding.locations), default=0)
    for location in finding.locations:
        lines += _render_location(location, role_width)
    lines += [_labelled("note", note) for note in finding.notes]
    if finding.help:
        lines.append(_labelled("help", finding.help))
    return "\n".join(lines)


def _labelled(label: str, text: str) -> str:
    return f"  {label}: " + text.replace("\n", "\n" + " " * (len(label) + 4))


def place_text(location: Location) -> str:
    """As in "add.py:41"."""
    return f"{os.path.basename(location.file)}:{location.line}"


def _render_location(location: Location, role_width: int) -> list[str]:
    role = f"{location.role:<{role_width}}  " if role_width else ""
    indent = " " * (4 + len(role))
    lines = [f"  {role}{place_text(location)}  {location.detail}".rstrip()]
    lines += [indent + line for line in _excerpt(location)]
    caller = location.caller
    while caller is not None:
        lines.append(f"{indent}called from {place_text(caller)}")
        caller = caller.caller
    return lines


def _excerpt(location: Location) -> list[str]:
    """The source line, with carets unless they would underline all of it."""
    source = linecache.getline(location.file, location.line).rstrip().replace("\t", " ")
    if not source:
        return []
    encoded = source.encode()
    before = encoded[: location.column].decode(errors="ignore").lstrip()
    marked = encoded[location.column : location.end_column].decode(errors="ignore")
    shown = source.lstrip()
    if not marked or (not before and shown[len(marked) :].lstrip()[:1] in ("", "#")):
        return [shown]
    # Imported late, so that a program with no findings never loads rich.
    from rich.cells import cell_len

    return [shown, " " * cell_len(before) + "^" * cell_len(marked)]
