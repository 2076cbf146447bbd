"""`tilepipe compare`: the predicted times in two files of `tilepipe run --json`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import NamedTuple

from tilepipe.report.data import FORMAT_VERSION


class Row(NamedTuple):
    name: str
    #: None if that run has no such kernel.
    old_us: float | None
    new_us: float | None

    @property
    def change(self) -> float | None:
        """In per cent."""
        return None if self.old_us is None or self.new_us is None else 100 * (self.new_us / self.old_us - 1)


def compare(old_path: str, new_path: str, max_slowdown: float) -> int:
    """Prints the comparison, and gives the exit status. Raises ValueError or OSError if it cannot be made."""
    old, new = _read(old_path), _read(new_path)
    if not old.keys() & new.keys():
        raise ValueError(f"{old_path} and {new_path} have no kernel in common")
    rows = list(_pair(old, new))
    slower = [row for row in rows if row.change is not None and row.change > max_slowdown + 1e-9]
    width = max(len(row.name) for row in rows)
    print(f"{'predicted, us':<{width}} {'old':>12} {'new':>12}")
    for row in rows:
        times = " ".join("-".rjust(12) if time is None else f"{time:>12,.2f}" for time in row[1:])
        change = "not compared" if row.change is None else f"{row.change:+.1f}%"
        print(f"{row.name:<{width}} {times}  {change}{'  too slow' * (row in slower)}")
    print(
        f"{len(slower) or 'None'} of {sum(row.change is not None for row in rows)} more than {max_slowdown:g}% slower"
    )
    return 1 if slower else 0


def _read(path: str) -> dict[str, list[float]]:
    """By kernel, the duration of each launch."""
    times: dict[str, list[float]] = {}
    try:
        with open(path, encoding="utf-8") as file:
            data = json.load(file)
        if data["version"] > FORMAT_VERSION:
            raise ValueError(f"{path} has format {data['version']}, which needs a newer Tilepipe")
        for launch in data["launches"]:
            kernel = str(launch["kernel"])
            if "prediction" not in launch:
                raise ValueError(f"{path} has no predicted times; write it again with `tilepipe run --json`")
            if not launch["prediction"]["is_complete"]:
                raise ValueError(
                    f"{path} has only a part of the time of `{kernel}`: {launch['prediction']['left_out'][0]}"
                )
            if not 0 < (duration := launch["prediction"]["duration_us"]) < math.inf:
                raise ValueError(f"{path} gives `{kernel}` a time of {duration}")
            times.setdefault(kernel, []).append(duration)
    except (json.JSONDecodeError, UnicodeDecodeError, LookupError, TypeError):
        raise ValueError(f"{path} is not a file of `tilepipe run --json`") from None
    return times


def _pair(old: dict[str, list[float]], new: dict[str, list[float]]) -> Iterator[Row]:
    """A kernel's launches pair up in order. If their number has changed, only their sums can be compared."""
    for kernel in old | new:
        before, after = old.get(kernel, []), new.get(kernel, [])
        if len(before) == len(after):
            for number, times in enumerate(zip(before, after, strict=True), 1):
                yield Row(kernel if len(before) == 1 else f"{kernel}, launch {number}", *times)
        else:
            name = f"{kernel}, all {len(before)} and {len(after)} launches" if before and after else kernel
            yield Row(name, sum(before) if before else None, sum(after) if after else None)
