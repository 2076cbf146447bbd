"""The report: one HTML page that holds its script, its style and its data."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import importlib.resources
import json
import linecache
import os
import string
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tilepipe.findings import Finding, Location
from tilepipe.report import accuracy, profile
from tilepipe.report.mismatch_map import mismatch_data
from tilepipe.runtime.recording import Launch
from tilepipe.runtime.timeline import Timeline

if TYPE_CHECKING:
    from tilepipe.mismatch.description import Mismatch

#: Incremented when a field of the page's data is removed or changes its meaning, not when one is added.
PAGE_VERSION = 1
MAX_LAUNCHES = 50
MAX_EVENTS_PER_LAUNCH = 200_000
MAX_EVENTS = 600_000
MAX_MISMATCHES = 4
SHOWN_STALLS = 8
SCRIPTS = ("elements.js", "timeline.js", "source.js", "memory.js", "mismatch.js", "page.js")


class Page:
    def __init__(self, title: str) -> None:
        self._title = title
        self._launches: list[dict[str, Any]] = []
        self._files: dict[str, int] = {}
        self._sources: list[dict[str, Any]] = []
        self._shown: set[Finding] = set()
        self._left_out: list[str] = []
        self._mismatches: list[dict[str, Any]] = []
        self._count = self._mismatch_count = 0
        self._events = 0

    def add(self, launch: Launch, timeline: Timeline) -> None:
        self._count += 1
        # The launch that goes wrong is often the last of many, so a launch with a new error gets a higher limit.
        has_new_error = any(each.severity == "error" and each not in self._shown for each in launch.findings)
        if len(self._launches) >= MAX_LAUNCHES * (2 if has_new_error else 1):
            return
        self._shown.update(launch.findings)
        room = min(MAX_EVENTS_PER_LAUNCH, max(MAX_EVENTS - self._events, MAX_EVENTS // 100))
        sites, events, truncation_note = timeline._prediction.slices(room)
        self._events += len(events)
        self._left_out += [f"{launch.kernel}: {truncation_note}"] * bool(truncation_note)
        self._launches.append(
            {
                "number": self._count,
                "kernel": launch.kernel,
                "blocks": launch.block_dim,
                **{key: timeline._summary[key] for key in ("chip", "start_us", "duration_us", "tracks")},
                "bound": profile.bound(timeline),
                "range": accuracy.range_text(timeline.duration_us),
                "limits": profile.limits_text(timeline),
                "lines": [
                    [self._place(line.location)[0], line.busy_us, line.stalled_us, line.critical_us]
                    for line in timeline.lines
                ],
                "path": profile.path_text(timeline),
                "loads": profile.pipe_loads(timeline) + profile.bandwidth_loads(timeline),
                "stalls": [
                    {"us": each.time_us, "text": profile.stall_text(each), "at": self._place(each.operation.location)}
                    for each in timeline.stalls[:SHOWN_STALLS]
                ],
                "findings": self._findings([*launch.findings, *timeline.advice]),
                "memories": self._memories(timeline),
                "sites": [{"name": name, "at": self._place(at), "loops": loops} for name, at, loops in sites],
                "events": events,
                "left_out": timeline.left_out + [truncation_note] * bool(truncation_note),
            }
        )

    def add_mismatch(self, mismatch: Mismatch) -> None:
        self._mismatch_count += 1
        if len(self._mismatches) < MAX_MISMATCHES:
            self._mismatches.append(mismatch_data(mismatch))

    def left_out(self) -> list[str]:
        return self._left_out + self._not_shown()

    def render(self, findings: Iterable[Finding]) -> str:
        """`findings` are those of the whole run, of which some may belong to no launch that is shown."""
        others = self._findings(each for each in dict.fromkeys(findings) if each not in self._shown)
        data = {
            "format": "tilepipe-report",
            "version": PAGE_VERSION,
            "title": self._title,
            "launches": self._launches,
            "findings": others,
            "sources": self._sources,
            "mismatches": self._mismatches,
            "left_out": self._not_shown(),
        }
        style, script = _asset("page.css"), "\n".join(map(_asset, SCRIPTS))
        return string.Template(_asset("page.html")).substitute(
            version=PAGE_VERSION,
            style=style,
            script=script,
            style_hash=_hash(style),
            script_hash=_hash(script),
            # Without a "<", no text of the user's can end the element that holds it.
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        )

    def _not_shown(self) -> list[str]:
        kinds = (
            ("launches", self._count, self._launches),
            ("failed comparisons", self._mismatch_count, self._mismatches),
        )
        return [
            f"{count - len(shown)} of {count} {noun} are not shown."
            for noun, count, shown in kinds
            if count > len(shown)
        ]

    def _place(self, location: Location | None) -> list[tuple[int, int]]:
        """The location as (index into `sources`, line), followed by the calls that the line was inlined into."""
        if location is None:
            return []
        if location.file not in self._files:
            self._files[location.file] = len(self._sources)
            lines = [line.rstrip("\r\n") for line in linecache.getlines(location.file)]
            self._sources.append({"name": os.path.basename(location.file), "lines": lines})
        return [(self._files[location.file], location.line), *self._place(location.caller)]

    def _findings(self, findings: Iterable[Finding]) -> list[dict[str, Any]]:
        return [
            {
                **dataclasses.asdict(finding),
                "locations": [
                    {"role": at.role, "detail": at.detail, "at": self._place(at)} for at in finding.locations
                ],
            }
            for finding in findings
        ]

    def _memories(self, timeline: Timeline) -> list[dict[str, Any]]:
        memories: dict[str, dict[str, Any]] = {}
        # Each kind of core declares the tiles that stand outside the sections, and may have other mutex ids for them.
        masks: dict[tuple[Any, ...], list[int]] = {}
        for *tile, mask in timeline._prediction.tiles():
            masks.setdefault(tuple(tile), []).append(mask)
        for (memory, size, name, begin, end, kind, at), each in masks.items():
            ids = [[bit for bit in range(mask.bit_length()) if mask >> bit & 1] for mask in dict.fromkeys(each) if mask]
            about = {"name": name or f"line {at.line}", "begin": begin, "end": end, "mutexes": ids, "type": kind}
            tiles = memories.setdefault(memory, {"name": memory, "size": size, "tiles": []})["tiles"]
            tiles.append({**about, "at": self._place(at)})
        return list(memories.values())


def _asset(name: str) -> str:
    return (importlib.resources.files("tilepipe.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
