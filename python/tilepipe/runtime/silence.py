"""Findings that the user does not want: by a comment on their line, or by the `ignore` option."""

from __future__ import annotations

import linecache
import re

from tilepipe import _core
from tilepipe.findings import Finding
from tilepipe.runtime.options import current

_COMMENT = re.compile(r"#\s*tilepipe:\s*ignore\[([^\]]*)\]")


def _codes_in(line: str) -> list[str]:
    match = _COMMENT.search(line)
    return [code.strip() for code in match[1].split(",")] if match else []


def is_silenced_on_host(finding: Finding) -> bool:
    return any(finding.code in _codes_in(linecache.getline(each.file, each.line)) for each in finding.locations)


def read_comments(program: _core.Program) -> None:
    """Tells the program of each `# tilepipe: ignore[code, ...]` in its source."""
    for file in _core.source_files(program):
        lines = linecache.getlines(file)
        if "tilepipe:" not in "".join(lines):
            continue
        for number, line in enumerate(lines, 1):
            for code in _codes_in(line):
                _core.silence(program, file, number, code)


def without_ignored(findings: list[Finding], halted: bool) -> list[Finding]:
    """Drops the findings that the `ignore` option names, but keeps the errors of a launch that could not finish."""
    ignored = current("ignore")
    return [each for each in findings if each.code not in ignored or (halted and each.severity == "error")]
