"""Predicted timelines in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

from tilepipe.runtime.recording import Launch
from tilepipe.runtime.timeline import Timeline

#: Incremented when a field is removed or changes its meaning, not when one is added.
TRACE_VERSION = 1
#: The limit for all launches together. Perfetto's viewer copes with some hundreds of megabytes.
MAX_EVENTS = 1_000_000

_EVENTS_PER_WRITE = 1000
_CATEGORIES = ("work", "wait", "signal")
#: For an operation's own wait and signal. With its name, readers that add up times by name would count them as work.
_OWN_SYNCS = {"wait": "lock", "signal": "unlock"}
_LAUNCHES = ("launches", "predicted")


class ChromeTrace:
    """Streams launches to a file, end to end in time. In the trace, a core is a process and a pipe is a thread."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._processes: dict[str, int] = {}
        self._threads: dict[tuple[str, str], dict[str, int]] = {}
        self._start_ns = 0
        self._events = 0
        self._left_out: list[str] = []
        self._skipped = 0
        self._separator = '{"traceEvents": [\n'

    def add(self, launch: Launch, timeline: Timeline) -> None:
        if self._events >= MAX_EVENTS:
            self._skipped += 1
            return
        lines = (json.dumps(event, separators=(",", ":")) for event in self._events_of(launch, timeline))
        while batch := ",\n".join(itertools.islice(lines, _EVENTS_PER_WRITE)):
            self._write(self._separator + batch)
            self._separator = ",\n"

    def finish(self) -> list[str]:
        """Ends the file. Returns a sentence for each thing that the trace leaves out."""
        if self._skipped:
            self._left_out.append(f"The last {self._skipped} launches are missing.")
        about = {"format": "tilepipe-trace", "version": TRACE_VERSION, "times": "predicted", "left_out": self._left_out}
        opening = "" if self._threads else self._separator
        self._write(f'{opening}\n], "displayTimeUnit": "ns", "otherData": {json.dumps(about)}}}\n')
        return self._left_out

    def _name_track(self, core: str, pipe: str) -> Iterator[dict[str, Any]]:
        if core not in self._processes:
            pid = self._processes[core] = len(self._processes) + 1
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": core}}
            yield {"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}}
        if (core, pipe) not in self._threads:
            ids = self._threads[core, pipe] = {"pid": self._processes[core], "tid": len(self._threads) + 1}
            yield {"ph": "M", "name": "thread_name", **ids, "args": {"name": pipe}}

    def _events_of(self, launch: Launch, timeline: Timeline) -> Iterator[dict[str, Any]]:
        names = [(core, pipe) for core, pipe, _ in timeline._summary["tracks"]]
        for core, pipe in (_LAUNCHES, *names):
            yield from self._name_track(core, pipe)
        tracks = [self._threads[name] for name in names]
        sites, rows, truncation_note = timeline._prediction.slices(MAX_EVENTS - self._events)
        left_out = timeline.left_out + [truncation_note] * bool(truncation_note)
        self._left_out += [f"{launch.kernel}: {sentence}" for sentence in left_out]

        def at(track: dict[str, int], start_ns: int) -> dict[str, Any]:
            return {**track, "ts": (self._start_ns + start_ns) / 1000}

        duration_ns = round(timeline.duration_us * 1000)
        about = {"block_dim": launch.block_dim, "left_out": left_out}
        whole = at(self._threads[_LAUNCHES], 0)
        yield {"ph": "X", "cat": "launch", "name": launch.kernel, **whole, "dur": duration_ns / 1000, "args": about}
        lines = [f"{os.path.basename(location.file)}:{location.line}" for _, location, _ in sites]
        working = {site for kind, _, site, *_ in rows if _CATEGORIES[kind] == "work"}
        for number, (kind, track, site, start, length, source, critical, block, *loops) in enumerate(rows):
            name, _, variables = sites[site]
            if site in working:
                name = _OWN_SYNCS.get(_CATEGORIES[kind], name)
            args = {"line": lines[site], "block": block, "critical": bool(critical)}
            if loops:
                args["loops"] = ", ".join(f"{each} = {value}" for each, value in zip(variables, loops, strict=True))
            head = {"ph": "X", "cat": _CATEGORIES[kind], "name": name}
            yield {**head, **at(tracks[track], start), "dur": length / 1000, "args": args}
            if _CATEGORIES[kind] == "wait" and source >= 0:
                _, source_track, _, source_start, source_length, *_ = rows[source]
                arrow = {"cat": "sync", "name": "sync", "id": self._events + number}
                # Perfetto attaches each end of an arrow to the slice that contains its time. A slice's end time
                # already belongs to the next slice, so the arrow is placed 1 ns earlier.
                yield {"ph": "s", **arrow, **at(tracks[source_track], source_start + max(source_length - 1, 0))}
                yield {"ph": "f", "bp": "e", **arrow, **at(tracks[track], start + max(length - 1, 0))}
        self._events = MAX_EVENTS if truncation_note else self._events + len(rows) + 1
        self._start_ns += duration_ns
