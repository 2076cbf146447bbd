"""Predictions in the two files that the device's profiler writes."""

from __future__ import annotations

import csv
import json
import os
import statistics
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tilepipe.report.accuracy import likely_range
from tilepipe.runtime.recording import Launch
from tilepipe.runtime.timeline import Timeline

#: Of the two files. Incremented when a field is removed or changes its meaning, not when one is added.
FILES_VERSION = 1
LABEL = "predicted by Tilepipe, not measured"

#: By kind of core: the profiler's names for its time and for its pipes.
_NAMES = {
    "cube": ("aicore", "aic", {"M": "mac", "S": "scalar", "MTE1": "mte1", "MTE2": "mte2", "FIX": "fixpipe"}),
    "vector": ("aiv", "aiv", {"V": "vec", "S": "scalar", "MTE2": "mte2", "MTE3": "mte3"}),
}
_FIRST_COLUMNS = (
    *("Step Id", "Device_id", "Model ID", "Task ID", "Stream ID", "Name", "Type", "OP State", "Accelerator Core"),
    *("Start Time(us)", "Duration(us)", "Wait Time(us)", "Block Dim", "Mix Block Dim"),
)
_LAST_COLUMNS = ("Likely From(us)", "Likely To(us)", "Left Out", "Source", "Format Version")

#: The columns of one launch, but for those that depend on the launches before it.
Task = dict[str, Any]


class _CoreTimes(NamedTuple):
    whole_us: float
    cores: int
    pipes_us: Mapping[str, float]


def task_of(launch: Launch, timeline: Timeline, step: int) -> Task:
    summary = timeline._summary
    by_kind = {kind: [pipes for core, pipes in timeline.busy_us.items() if core.startswith(kind)] for kind in _NAMES}
    is_mixed = all(by_kind.values())
    low, high = likely_range(timeline.duration_us)
    task: Task = {
        "Step Id": step,
        "Name": launch.kernel,
        "Type": launch.kernel,
        "Accelerator Core": "MIX_AIC" if is_mixed else "AI_CORE" if by_kind["cube"] else "AI_VECTOR_CORE",
        "Duration(us)": round(timeline.duration_us, 3),
        "Block Dim": launch.block_dim,
        "Mix Block Dim": 2 * launch.block_dim * is_mixed,
        "Likely From(us)": round(low, 3),
        "Likely To(us)": round(high, 3),
        "Left Out": " ".join(timeline.left_out),
    }
    for kind, cores in by_kind.items():
        whole = timeline.duration_us - summary["start_us"] if cores else 0.0
        busy = {pipe: statistics.fmean(each.get(pipe, 0) for each in cores or [{}]) for pipe in _NAMES[kind][2]}
        task |= dict(_core_columns(kind, _CoreTimes(whole, len(cores), busy), summary["cycles_per_us"]))
    return task


def _core_columns(kind: str, times: _CoreTimes, cycles_per_us: float) -> Iterator[tuple[str, float]]:
    core, prefix, pipes = _NAMES[kind]
    yield f"{core}_time(us)", round(times.whole_us, 3)
    yield f"{prefix}_total_cycles", round(times.whole_us * cycles_per_us * times.cores)
    for pipe, name in pipes.items():
        busy = times.pipes_us.get(pipe, 0.0)
        yield f"{prefix}_{name}_time(us)", round(busy, 3)
        yield f"{prefix}_{name}_ratio", round(min(busy / times.whole_us, 1), 3) if times.whole_us else 0.0


def _in_a_row(tasks: list[Task]) -> Iterator[Task]:
    """The host's time is not predicted, so each launch starts as the one before ends."""
    start = 0.0
    for number, task in enumerate(tasks):
        place = {"Device_id": 0, "Model ID": 2**32 - 1, "Task ID": number, "Stream ID": 0, "OP State": "static"}
        times = {"Start Time(us)": round(start, 3), "Wait Time(us)": 0.0}
        yield task | place | times | {"Source": LABEL, "Format Version": FILES_VERSION}
        start += task["Duration(us)"]


def write_details(path: str | os.PathLike[str], tasks: list[Task]) -> None:
    pipe_columns = [name for kind in _NAMES for name, _ in _core_columns(kind, _CoreTimes(0, 0, {}), 0)]
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*_FIRST_COLUMNS, *pipe_columns, *_LAST_COLUMNS])
        writer.writeheader()
        writer.writerows(_in_a_row(tasks))


def write_trace(path: str | os.PathLike[str], tasks: list[Task], metadata: Mapping[str, str]) -> None:
    track = {"pid": 1, "tid": 0}
    about = {"labels": LABEL, "version": FILES_VERSION, "metadata": dict(metadata)}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", **track, "args": {"name": "Ascend Hardware"}},
        {"ph": "M", "name": "process_labels", **track, "args": about},
        {"ph": "M", "name": "thread_name", **track, "args": {"name": "Stream 0"}},
    ]
    for task in _in_a_row(tasks):
        details = {"Task Type": task["Accelerator Core"], "Block Dim": task["Block Dim"], "Source": LABEL}
        times = {"ts": task["Start Time(us)"], "dur": task["Duration(us)"]}
        events.append({"ph": "X", "name": task["Name"], **track, **times, "args": details})
    with open(path, "w", encoding="utf-8") as file:
        json.dump(events, file, indent=1)
