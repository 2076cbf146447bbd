"""Draws arguments at the edges that a kernel's divisors make, and says which edges some arguments would meet."""

from __future__ import annotations

import random
from collections.abc import Hashable
from typing import NamedTuple

from tilepipe.exploring.divisors import Divisor, Measure
from tilepipe.exploring.space import Point, Space

# Counts of tiles. A cross-core counter holds 15, and the chip has 32 cube cores.
_COUNTS = (1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 17, 33)
_SCANNED = 512


class Edge(NamedTuple):
    """Such as "the rows leave a tail of one"."""

    name: Hashable
    #: How likely it is to have a part in a fault, beside the others.
    weight: float


class Sampler:
    def __init__(self, space: Space, divisors: list[Divisor], chance: random.Random) -> None:
        self._space, self._divisors, self._chance = space, divisors, chance

    def sizes_for(self, point: Point, axis: int) -> list[int]:
        values = self._space.values_at(point)
        return [each.size.at(values) for each in self._divisors if each.measure.axes == (axis,)]

    def fresh(self) -> Point:
        point = tuple(self._any_index(axis.count, axis.is_extent) for axis in self._space.axes)
        for axis in self._space.extents:
            point = self._on_edge(point, axis)
        joint = [each for each in self._divisors if len(each.measure.axes) > 1]
        return (
            self._on_joint_edge(point, self._chance.choice(joint)) if joint and self._chance.random() < 0.6 else point
        )

    def near(self, point: Point, other: Point) -> Point:
        """Keeps some of what has made the two special, such as a remainder or a count."""
        for number, axis in enumerate(self._space.axes):
            way = self._chance.randrange(5)
            if way == 0:
                point = (*point[:number], other[number], *point[number + 1 :])
            elif way == 1 and not axis.is_extent:
                point = (*point[:number], self._chance.randrange(axis.count), *point[number + 1 :])
            elif way in (1, 2) and axis.is_extent:
                old, sizes = axis.values[point[number]], self.sizes_for(point, number)
                donor = other if self._chance.random() < 0.3 else self._on_edge(point, number)
                new, size = axis.values[donor[number]], self._chance.choice(sizes or [1])
                counted, left = (old, new) if self._chance.random() < 0.5 else (new, old)
                point = self._space.moved(point, number, (counted - 1) // size * size + (left - 1) % size + 1)
        return point

    def _any_index(self, count: int, favours_small: bool) -> int:
        return int((count + 1) ** self._chance.random()) - 1 if favours_small else self._chance.randrange(count)

    def _remainder(self, size: int, smaller: list[int]) -> int:
        """From 1 to `size`."""
        way = self._chance.random()
        if way < 0.7:
            return self._chance.choice([1, 1, 1, max(size - 1, 1), max(size - 1, 1), size, size])
        if way < 0.88 and smaller:
            inner = self._chance.choice(smaller)
            whole = self._chance.choice([0, 1, 1, 2, size // inner - 1, self._chance.randrange(size // inner)])
            return min(whole * inner + self._remainder(inner, []), size)
        return self._chance.choice([min(2, size), size // 2 or 1, size // 2 + 1, self._chance.randint(1, size)])

    def _on_edge(self, point: Point, number: int) -> Point:
        axis, sizes, way = self._space.axes[number], self.sizes_for(point, number), self._chance.random()
        if way < 0.1 or not sizes:
            ends = [0, 0, 1, 2, axis.count - 1]
            index = self._chance.choice(ends) if self._chance.random() < 0.4 else self._any_index(axis.count, True)
            return (*point[:number], index, *point[number + 1 :])
        size = sizes[0] if way < 0.5 else self._chance.choice(sizes)
        first, last = ((axis.values[end] - 1) // size for end in (0, -1))
        whole = max(first, 0) + self._chance.choice(_COUNTS) - 1
        if whole > last or self._chance.random() < 0.1:
            whole = self._chance.choice([last, self._chance.randint(first, last), self._chance.randint(first, last)])
        # Every chip has blocks of 32 bytes, and fractals of 16 rows.
        smaller = [each for each in (*sizes, 8, 16) if each < size]
        return self._space.moved(point, number, whole * size + self._remainder(size, smaller))

    def _on_joint_edge(self, point: Point, divisor: Divisor) -> Point:
        """Moves one argument up until the measure has a wanted remainder."""
        number = self._chance.choice([axis for axis in divisor.measure.axes if axis in self._space.extents])
        values, axis = self._space.values_at(point), self._space.axes[number]
        size = divisor.size.at(values)
        wanted = self._remainder(size, []) % size
        start = self._chance.choice([0, point[number]])
        for index in range(start, min(start + max(size, _SCANNED), start + 8 * _SCANNED, axis.count)):
            values[number] = axis.values[index]
            if divisor.measure.of(values) % size == wanted:
                return (*point[:number], index, *point[number + 1 :])
        return point

    def edges_at(self, point: Point) -> list[Edge]:
        """One for each of several factors, those that matter most first."""
        values, axes = self._space.values_at(point), self._space.axes
        main = [Edge((number, index), 1) for number, index in enumerate(point) if not axes[number].is_extent]
        others = [Edge((axis, "magnitude", point[axis].bit_length() // 2), 0.5) for axis in self._space.extents]
        measured = set()
        for number, divisor in enumerate(self._divisors):
            size = divisor.size.at(values)
            whole, rest = divmod(divisor.measure.of(values) - 1, size)
            count = min(whole + 1, 6 + (whole + 1) % 2) if whole < 16 else 16 + (whole + 1) % 2
            left = {size - 2: "all but one", 0: "one", size - 1: "all"}.get(rest, "some")
            is_main = divisor.measure not in measured
            weight = 1 if is_main else 0.5
            (main if is_main else others).extend(
                [
                    Edge((number, "count", count), weight * (1 if count < 4 else 0.5 if count < 8 else 0.2)),
                    Edge((number, "left", left), weight * (0.2 if left == "some" else 1.5)),
                ]
            )
            measured.add(divisor.measure)
        # Such as a number of blocks.
        for axis in (each for each in self._space.extents if Measure((each,)) not in measured):
            main.append(Edge((axis, "index", -1 if point[axis] == axes[axis].count - 1 else min(point[axis], 4)), 0.7))
        return main + others
