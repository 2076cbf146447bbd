"""The arguments that can be chosen."""

from __future__ import annotations

import bisect
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

#: For each argument, the index of its value.
Point = tuple[int, ...]

#: With no more values than this, each is a case of its own.
FEW = 8


class Axis:
    """The values of one argument, from the smallest. Those that are not all integers keep their order."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.has_numbers = isinstance(values, range) or all(
            isinstance(each, numbers.Integral) and not isinstance(each, bool) for each in values
        )
        if isinstance(values, range):
            values = values if values.step > 0 else values[::-1]
        elif self.has_numbers:
            values = sorted(set(map(int, values)))
        self.values = values
        try:
            self.count = len(values)
        except OverflowError:
            raise ValueError(f"{values} has too many values to choose from") from None
        self.is_extent = self.has_numbers and self.count > FEW

    def index_near(self, value: int) -> int:
        """Of that value, or else of the next above it, or else of the last."""
        return min(bisect.bisect_left(self.values, value), self.count - 1)


class Space:
    def __init__(self, choices: Mapping[str, Sequence[Any]]) -> None:
        self.names = list(choices)
        self.axes = list(map(Axis, choices.values()))
        self.count = math.prod(axis.count for axis in self.axes)
        self.extents = [number for number, axis in enumerate(self.axes) if axis.is_extent]

    def values_at(self, point: Point) -> list[Any]:
        return [axis.values[index] for axis, index in zip(self.axes, point, strict=True)]

    def arguments_at(self, point: Point) -> dict[str, Any]:
        return dict(zip(self.names, self.values_at(point), strict=True))

    def moved(self, point: Point, axis: int, value: int) -> Point:
        return (*point[:axis], self.axes[axis].index_near(value), *point[axis + 1 :])

    def size_of(self, point: Point) -> float:
        """From 0 to 1. It stands for the cost of a run, which no seed could repeat if it were measured."""
        return math.prod((point[axis] + 1) / self.axes[axis].count for axis in self.extents) if self.extents else 0

    def rank_of(self, point: Point) -> tuple[float, Point]:
        return self.size_of(point), point
