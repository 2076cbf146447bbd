"""The one renderer of findings as text."""

from __future__ import annotations

import linecache
import os

from rich.cells import cell_len

from tilepipe.findings import Finding, Location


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


def _place(location: Location) -> str:
    return f"{os.path.basename(location.file)}:{location.line}"


def _render_location(location: Location, role_width: int) -> list[str]:
    role = f"{location.role:<{role_width}}  " if role_width else ""
    indent = " " * (4 + len(role))
    lines = [f"  {role}{_place(location)}  {location.detail}".rstrip()]
    lines += [indent + line for line in _excerpt(location)]
    caller = location.caller
    while caller is not None:
        lines.append(f"{indent}called from {_place(caller)}")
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
    return [shown, " " * cell_len(before) + "^" * cell_len(marked)]
