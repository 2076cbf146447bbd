"""What Tilepipe has to say about a kernel, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]

#: Each is explained in docs/findings.md.
CODES = (
    "race",
    "deadlock",
    "sync-protocol",
    "undefined-data",
    "tile-overlap",
    "out-of-bounds",
    "misaligned",
    "pitch-mismatch",
    "vector-mask",
    "not-portable",
    "block-dim",
    "single-buffer",
    "redundant-sync",
    "division-by-zero",
    "assertion",
    "trap",
    "stopped",
    "limit",
    "unsupported",
    "syntax",
    "no-source",
    "undefined-name",
    "invalid-argument",
    "invalid-operation",
    "type-mismatch",
    "dtype-mismatch",
    "shape-mismatch",
    "layout-mismatch",
    "memory-space",
    "wrong-core",
)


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
class Finding:
    """One mistake, or one remark, with the number of times that it occurred."""

    code: str
    severity: Severity
    message: str
    help: str = ""
    locations: tuple[Location, ...] = ()
    notes: tuple[str, ...] = ()
    count: int = 1

    def __str__(self) -> str:
        from tilepipe.report.text import render_finding

        return render_finding(self)
