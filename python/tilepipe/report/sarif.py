"""Findings in SARIF 2.1.0, from which code hosts annotate the lines of a pull request."""

from __future__ import annotations

import importlib.metadata
import json
import linecache
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tilepipe.findings import Finding, Location, place_text
from tilepipe.report.code_pages import meaning_of, page_of, summary_of

#: Of what Tilepipe puts into the file. Incremented when something is removed or changes its meaning.
FORMAT_VERSION = 1
_ROOT = "%SRCROOT%"


def source_root() -> Path:
    """The repository around the working directory, as code hosts want paths from there. Else that directory."""
    here = Path.cwd()
    return next((each for each in (here, *here.parents) if os.path.exists(each / ".git")), here)


def render_sarif(findings: Iterable[Finding], root: Path) -> str:
    """Errors and warnings, each once for its lines however many launches have had it."""
    distinct: dict[Any, Finding] = {}
    for finding in findings:
        if finding.severity != "note":
            lines = tuple((each.file, each.line, each.column) for each in finding.locations)
            distinct.setdefault((finding.code, finding.severity, lines or finding.message), finding)
    codes = sorted({finding.code for finding in distinct.values()})
    driver = {"name": "Tilepipe", "version": importlib.metadata.version("tilepipe"), "rules": list(map(_rule, codes))}
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {_ROOT: {"uri": root.as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, codes.index(finding.code), root) for finding in distinct.values()],
        "properties": {"formatVersion": FORMAT_VERSION},
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(code: str) -> dict[str, Any]:
    return {
        "id": code,
        "shortDescription": {"text": summary_of(code)},
        "fullDescription": {"text": meaning_of(code)},
        "help": {"text": page_of(code), "markdown": page_of(code)},
    }


def _result(finding: Finding, rule: int, root: Path) -> dict[str, Any]:
    places = [(each, f"{each.role} {place_text(each)} {each.detail}".strip()) for each in finding.locations]
    callers = [(each, f"called from {place_text(each)}") for at in finding.locations for each in _callers(at)]
    text = [finding.message, *(label for _, label in places if len(places) > 1)]
    text += [*(f"note: {note}" for note in finding.notes), *([f"help: {finding.help}"] if finding.help else [])]
    located = [{"physicalLocation": _physical(at, root), "message": {"text": label}} for at, label in places + callers]
    return {
        "ruleId": finding.code,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": {"text": "\n".join(text)},
        # Code hosts show a result at its first location only.
        "locations": located[:1],
        "relatedLocations": [{"id": number, **each} for number, each in enumerate(located[1:], 1)],
    }


def _callers(location: Location) -> Iterator[Location]:
    while location.caller:
        yield (location := location.caller)


def _physical(location: Location, root: Path) -> dict[str, Any]:
    path = Path(os.path.realpath(location.file))
    artifact = {"uri": path.as_uri()}
    if path.is_relative_to(root):
        artifact = {"uri": quote(os.fsencode(path.relative_to(root).as_posix())), "uriBaseId": _ROOT}
    region = {"startLine": max(location.line, 1)}
    if location.end_column > location.column and (line := linecache.getline(location.file, location.line).encode()):
        start, end = (len(line[:at].decode(errors="ignore")) + 1 for at in (location.column, location.end_column))
        region |= {"startColumn": start, "endColumn": end}
    return {"artifactLocation": artifact, "region": region}
