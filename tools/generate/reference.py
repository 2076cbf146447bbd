"""The operation reference, docs/operations.md."""

from __future__ import annotations

import enum

import tilepipe.language as pl
from tilepipe import _core
from tilepipe.frontend import thread_groups
from tilepipe.frontend.operations import Builtin, Namespace, Operation
from tilepipe.frontend.records import RECORDS
from tools.generate.names import NOTICE, group_methods, is_function, public_names, python_parameters

# The records with these prefixes are methods and operators of run-time values.
VALUE_KINDS = ("tile", "group", "tensor")


INTRODUCTION = """\
"Where" says where a call may stand: in a kernel or a helper, on the kind of core that is named, or in the body of a
[vector function](vector-functions.md) or a [SIMT function](simt.md). Such a body runs as one operation on pipe V of a
vector core. [Data paths](data-paths.md) gives the pipe of each transfer."""


def operands_text(record: _core.Record) -> str:
    """Operands with the same memories and dtypes share a line."""
    by_limits: dict[str, list[str]] = {}
    for each in record.parameters:
        if each.role or each.dtypes:
            limits = "; ".join(filter(None, (each.spaces and f"in {each.spaces}", each.dtypes)))
            by_limits.setdefault(limits, []).append(f"`{each.name}`" + (f" ({each.role})" if each.role else ""))
    return "<br>".join(f"{', '.join(names)}: {limits}".removesuffix(": ") for limits, names in by_limits.items())


def place_text(record: _core.Record) -> str:
    bodies = [
        kind for kind, fits in (("vector", record.in_vector_functions), ("SIMT", record.in_simt_functions)) if fits
    ]
    places = [f"{record.cores} core"] if record.in_kernels else []
    return "; ".join(places + [f"{kind} function" for kind in bodies])


def reference_row(function: Builtin) -> str:
    if not isinstance(function, Operation):
        return f"| `{function.__name__}({', '.join(python_parameters(function))})` | {function.__doc__} | | |"
    record = function.record
    return f"| `{record.signature}` | {record.doc} | {place_text(record)} | {operands_text(record)} |"


def reference() -> str:
    sections = {"pl": public_names(pl)}
    sections |= {f"pl.{name}": public_names(value) for name, value in public_names(pl) if isinstance(value, Namespace)}
    for kind in VALUE_KINDS:
        records = [record for name, record in RECORDS.items() if name.startswith(f"{kind}.")]
        sections[f"Methods of a {kind}"] = [(record.name, Operation(record)) for record in records]
    sections |= {f"Methods of a pl.simt.{kind.__name__}": group_methods(kind) for kind in thread_groups.TYPES}
    lines = ["# Operation reference", "", f"<!-- {NOTICE} -->", "", INTRODUCTION]
    for title, members in sections.items():
        rows = [reference_row(value) for _, value in members if is_function(value)]
        if rows:
            lines += ["", f"## {title}", "", "| Call | Meaning | Where | Operands |", "|---|---|---|---|", *rows]
    lines += ["", "## Enums", "", "| Enum | Members |", "|---|---|"]
    for name, value in public_names(pl):
        if isinstance(value, enum.EnumMeta):
            lines.append(f"| `pl.{name}` | {', '.join(value.__members__)} |")
    return "\n".join(lines) + "\n"
