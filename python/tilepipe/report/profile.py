"""Where a launch's predicted time goes, in a few lines."""

from __future__ import annotations

import linecache
import os
import statistics
from typing import NamedTuple

from tilepipe.findings import Location
from tilepipe.report.accuracy import range_text
from tilepipe.runtime.recording import Launch
from tilepipe.runtime.timeline import Stall, Timeline

#: A resource that is busy for at least this fraction of the time is the bottleneck.
SATURATED = 0.75
BAR_WIDTH = 30
SHOWN_STALLS = 5
SHOWN_LINES = 12


class Load(NamedTuple):
    """A resource's utilisation as a fraction of the launch: the mean over the cores, and that of the busiest core."""

    name: str
    mean: float
    most: float


def pipe_loads(timeline: Timeline) -> list[Load]:
    shares: dict[str, list[float]] = {}
    for core, pipes in timeline.busy_us.items():
        for pipe, time in pipes.items():
            shares.setdefault(f"{core.split()[0]} {pipe}", []).append(time / timeline.duration_us)
    return [Load(name, statistics.fmean(each), max(each)) for name, each in shares.items()]


def bandwidth_loads(timeline: Timeline) -> list[Load]:
    shares = {"memory bandwidth": timeline._summary["memory_us"], "L2 bandwidth": timeline._summary["l2_us"]}
    return [Load(name, time / timeline.duration_us, time / timeline.duration_us) for name, time in shares.items()]


def bound(timeline: Timeline) -> str:
    """The launch's bottleneck, as words to follow "bound by"."""
    working = 1 - timeline._summary["start_us"] / timeline.duration_us
    if working < 0.5:
        return "the fixed cost of a launch"
    bandwidth = max(bandwidth_loads(timeline), key=lambda load: load.most)
    if bandwidth.most >= SATURATED * working:
        return f"the chip's {bandwidth.name}"
    pipe = max(pipe_loads(timeline), key=lambda load: load.most)
    if pipe.most >= SATURATED * working:
        return f"the {pipe.name} pipe"
    return f"waits between pipes: the busiest, {pipe.name}, works for {pipe.most:.0%} of the time"


def limits(timeline: Timeline) -> dict[str, float]:
    """The least time in which the whole chip could move the launch's bytes, or do its arithmetic, in microseconds."""
    summary = timeline._summary
    least = {"memory": summary["memory_us"], "L2": summary["l2_us"]}
    for kind, pipe in ("cube", "M"), ("vector", "V"):
        busy = sum(pipes.get(pipe, 0) for pipes in timeline.busy_us.values())
        least[f"{kind} arithmetic"] = busy / summary["cores"][kind]
    return {name: time for name, time in least.items() if time > 0}


def limits_text(timeline: Timeline) -> str:
    least = sorted(limits(timeline).items(), key=lambda limit: -limit[1])
    parts = (f"{name} {time:,.2f} us ({timeline.duration_us / time:,.1f}x)" for name, time in least)
    return ", ".join(parts) or "none"


def path_text(timeline: Timeline) -> str:
    """What the critical path is made of."""
    parts: dict[str, float] = {**timeline._summary["path_us"], "launch": timeline._summary["start_us"]}
    parts["issue"] = timeline.duration_us - sum(parts.values())
    shares = sorted(((time / timeline.duration_us, name) for name, time in parts.items()), reverse=True)
    return ", ".join(f"{name} {share:.0%}" for share, name in shares if share >= 0.005)


def stall_text(stall: Stall) -> str:
    cause = stall.waits_for
    awaited = f"`{cause.name}` on {cause.pipe} at {_place(cause.location)}"
    return f"{stall.operation.pipe} waits for {awaited}, through {stall.through}"


def render_profile(launch: Launch, timeline: Timeline) -> str:
    blocks = f"{launch.block_dim} block{'s' * (launch.block_dim != 1)}"
    lines = [
        f"{launch.kernel}: predicted {timeline.duration_us:,.2f} us on {blocks} of {timeline._summary['chip']}",
        f"  {range_text(timeline.duration_us)}",
        f"  bound by {bound(timeline)}",
        f"  the chip's limits, and the launch's time over each: {limits_text(timeline)}",
        f"  critical path: {path_text(timeline)}",
    ]
    for load in pipe_loads(timeline) + bandwidth_loads(timeline):
        uneven = f"  (busiest core {load.most:.0%})" if load.most - load.mean >= 0.02 else ""
        lines.append(f"  {load.name:<17}{'#' * round(load.mean * BAR_WIDTH):.<{BAR_WIDTH}} {load.mean:4.0%}{uneven}")
    lines += _time_by_line(timeline)
    if timeline.stalls:
        lines.append("  longest stalls, per core:")
    for stall in timeline.stalls[:SHOWN_STALLS]:
        location = stall.operation.location
        lines.append(f"  {stall.time_us:>9,.2f} us  {_with_source(location)}")
        lines.append(f"{'':16}{stall_text(stall)}")
    lines += [f"  left out: {sentence}" for sentence in timeline.left_out]
    return "\n".join([*lines, *map(str, timeline.advice)])


def _time_by_line(timeline: Timeline) -> list[str]:
    """The lines that work longest or weigh most on the critical path, in the order of the source."""
    shown = set(sorted(timeline.lines, key=lambda line: -max(line.busy_us, line.critical_us))[:SHOWN_LINES])
    rows = [
        f"  {line.busy_us:>9,.2f} {line.stalled_us:>9,.2f} {line.critical_us:>9,.2f}  {_with_source(line.location)}"
        for line in timeline.lines
        if line in shown
    ]
    if hidden := len(timeline.lines) - len(shown):
        rows.append(f"{'':33}and {hidden} more, which --json and --report have")
    return [f"  {'busy':>9} {'stalled':>9} {'critical':>9}  us by line, per core", *rows] if rows else []


def _with_source(location: Location) -> str:
    return f"{_place(location)}  {linecache.getline(location.file, location.line).strip()}".rstrip()


def _place(location: Location) -> str:
    return f"{os.path.basename(location.file)}:{location.line}"
