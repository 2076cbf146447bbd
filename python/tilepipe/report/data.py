"""Findings and predictions as JSON data, for other programs and other processes."""

from __future__ import annotations

import dataclasses
from typing import Any

from tilepipe.findings import Edit, Finding, Location
from tilepipe.report.accuracy import likely_range
from tilepipe.report.profile import limits
from tilepipe.runtime.timeline import Timeline

#: Incremented when a field is removed or changes its meaning, not when one is added.
FORMAT_VERSION = 1


def to_data(finding: Finding) -> dict[str, Any]:
    return dataclasses.asdict(finding)


def prediction_data(timeline: Timeline) -> dict[str, Any]:
    return {
        "duration_us": timeline.duration_us,
        "likely_us": likely_range(timeline.duration_us),
        "chip": timeline._summary["chip"],
        "l2": timeline._traced.l2,
        "is_complete": timeline._summary["is_complete"],
        "left_out": timeline.left_out,
        "limits_us": limits(timeline),
        "lines": [
            {
                "file": line.location.file,
                "line": line.location.line,
                "busy_us": line.busy_us,
                "stalled_us": line.stalled_us,
                "critical_us": line.critical_us,
            }
            for line in timeline.lines
        ],
    }


def from_data(data: dict[str, Any]) -> Finding:
    locations = tuple(map(_location, data["locations"]))
    # The first release wrote no edits.
    edits = tuple(Edit(**{**edit, "lines": tuple(edit["lines"])}) for edit in data.get("edits", ()))
    return Finding(**{**data, "locations": locations, "notes": tuple(data["notes"]), "edits": edits})


def _location(data: dict[str, Any]) -> Location:
    return Location(**{**data, "caller": data["caller"] and _location(data["caller"])})
