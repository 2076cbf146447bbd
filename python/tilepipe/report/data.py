"""Findings as JSON data, for other programs and other processes."""

from __future__ import annotations

import dataclasses
from typing import Any

from tilepipe.findings import Edit, Finding, Location

#: Incremented when a field is removed or changes its meaning, not when one is added.
FORMAT_VERSION = 1


def to_data(finding: Finding) -> dict[str, Any]:
    return dataclasses.asdict(finding)


def from_data(data: dict[str, Any]) -> Finding:
    locations = tuple(map(_location, data["locations"]))
    # The first release wrote no edits.
    edits = tuple(Edit(**{**edit, "lines": tuple(edit["lines"])}) for edit in data.get("edits", ()))
    return Finding(**{**data, "locations": locations, "notes": tuple(data["notes"]), "edits": edits})


def _location(data: dict[str, Any]) -> Location:
    return Location(**{**data, "caller": data["caller"] and _location(data["caller"])})
