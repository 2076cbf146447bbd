"""Chooses the next arguments, from what the kernels did with the earlier ones."""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator

from tilepipe.exploring.divisors import Divisor, find_divisors
from tilepipe.exploring.sampling import Edge, Sampler
from tilepipe.exploring.sighting import ABOVE, BELOW, EQUAL, Kind, Sighting, Site
from tilepipe.exploring.space import Point, Space

#: How many are drawn for each that is run.
_DRAWS = 48
#: Of the factors, so many are combined in threes, and so many in pairs.
_IN_THREES, _IN_PAIRS = 10, 28
#: The divisors are learned again until there are this many runs, and after that only when a new site has run.
_LEARNING_RUNS = 48
_MAX_AIMS_AT_A_CASE = 6


class Steering:
    def __init__(self, space: Space, chance: random.Random) -> None:
        self._space, self._chance = space, chance
        self.seen: dict[Point, Sighting] = {}
        self._chosen: set[Point] = set()
        self._divisors: list[Divisor] = []
        self.sampler = Sampler(space, [], chance)
        self._combinations: set[tuple[Edge, ...]] = set()
        #: How many runs have had each feature, and the features of each run.
        self._frequency: Counter[tuple[Site, int]] = Counter()
        self._features: dict[Point, list[tuple[Site, int]]] = {}
        self._cases: dict[Site, int] = {}
        self._aims: Counter[tuple[Site, int]] = Counter()
        self._sites_at_learning = 0

    def learn(self, point: Point, sighting: Sighting) -> None:
        self.seen[point] = sighting
        self._features[point] = list(sighting.features())
        self._frequency.update(self._features[point])
        for site, tally in sighting.tallies.items():
            if tally.cases:
                self._cases[site] = self._cases.get(site, 0) | tally.cases

    def choose(self, count: int) -> list[Point]:
        """Fewer only if there are no others."""
        if not self.seen:
            wanted: Iterator[Point] = self._first_points()
        else:
            self._learn_divisors()
            wanted = itertools.chain(itertools.islice(self._aimed(), (count + 2) // 3), self._drawn())
        points = []
        for point in itertools.chain(wanted, self._drawn(), self._in_order()):
            if point not in self._chosen:
                points.append(point)
                self._chosen.add(point)
                self._combinations.update(self._combinations_at(point))
            if len(points) == count:
                break
        return points

    def _in_order(self) -> Iterator[Point]:
        counts = [min(axis.count, len(self._chosen) + 64) for axis in self._space.axes]
        return itertools.product(*map(range, counts))

    def _first_points(self) -> Iterator[Point]:
        """The smallest, and then some whose numbers are large and unlike enough to be known again in the kernel."""
        yield (0,) * len(self._space.axes)
        for most in (100, 200, 400, 400, 800, 1600, 3200):
            larger = self._chance.choice(self._space.extents or [0])
            limits = [most if axis == larger else min(most, 400) for axis in range(len(self._space.axes))]
            tops = [min(limit, axis.count) for limit, axis in zip(limits, self._space.axes, strict=True)]
            lows = [top // 2 * axis.is_extent for top, axis in zip(tops, self._space.axes, strict=True)]
            yield tuple(map(self._chance.randrange, lows, tops))

    def _learn_divisors(self) -> None:
        if len(self.seen) > _LEARNING_RUNS and len(self._cases) == self._sites_at_learning:
            return
        self._sites_at_learning = len(self._cases)
        runs = [(self._space.values_at(point), sighting) for point, sighting in self.seen.items()]
        if (divisors := find_divisors(runs, self._space)) != self._divisors:
            self._divisors, self.sampler = divisors, Sampler(self._space, divisors, self._chance)
            self._combinations = {each for point in self._chosen for each in self._combinations_at(point)}

    def _combinations_at(self, point: Point) -> Iterator[tuple[Edge, ...]]:
        edges = self.sampler.edges_at(point)
        yield from itertools.combinations(edges[:_IN_THREES], 3)
        yield from itertools.combinations(edges[:_IN_PAIRS], 2)
        yield from itertools.combinations(edges, 1)

    def _drawn(self) -> Iterator[Point]:
        """Each is the draw that promises the most new combinations for its cost. Every third is near a rare run."""
        rarities = [sum(self._frequency[each] ** -2 for each in own) + 1e-9 for own in self._features.values()]
        while True:
            if rarities and len(self._chosen) % 3 == 0:
                parents = self._chance.choices(list(self._features), rarities, k=2)
                draws = [self.sampler.near(*parents) for _ in range(_DRAWS // 4)]
            else:
                draws = [self.sampler.fresh() for _ in range(_DRAWS)]
            draws = [each for each in draws if each not in self._chosen] or [
                self.sampler.fresh() for _ in range(_DRAWS)
            ]
            if not (unseen := [each for each in draws if each not in self._chosen]):
                return
            yield max(unseen, key=self._promise_of)

    def _promise_of(self, point: Point) -> float:
        new = (each for each in self._combinations_at(point) if each not in self._combinations)
        gain = sum((0, 64, 8, 1)[len(each)] * math.prod(edge.weight for edge in each) for each in new)
        return (gain + 0.01) / (1 + 4 * self._space.size_of(point))

    def _aimed(self) -> Iterator[Point]:
        """At the comparisons that have never come out some way, such as `rows % 64 == 37`. The least tried first."""
        goals = [
            (site, case)
            for site, cases in self._cases.items()
            for case in (EQUAL, ABOVE, BELOW)
            if site.kind is Kind.COMPARISON and not cases & case and self._aims[site, case] < _MAX_AIMS_AT_A_CASE
        ]
        for site, case in sorted(goals, key=self._aims.__getitem__):
            self._aims[site, case] += 1
            points = (each for each in self._points_for(site, case) if each not in self._chosen)
            yield from itertools.islice(points, 1)

    def _points_for(self, site: Site, case: int) -> Iterator[Point]:
        """Moves one argument of a run by the gap between the two sides, in each unit that could close it."""
        tallies = {point: each.tallies[site] for point, each in self.seen.items() if site in each.tallies}
        beyond = {BELOW: -1, EQUAL: 0, ABOVE: 1}[case]
        gaps = {
            point: min(each.low_bound - each.high, each.high_bound - each.low, key=abs) + beyond
            for point, each in tallies.items()
            if each.cases
        }
        if len(gaps) > 4 and len(set(gaps.values())) == 1:
            return
        start = min(gaps, key=lambda point: (abs(gaps[point]), self._space.rank_of(point)))
        moves = [
            (self._misfit(gaps, axis, sign * unit), axis, sign * unit)
            for axis in self._space.extents
            for unit in dict.fromkeys([1, *self.sampler.sizes_for(start, axis)])
            for sign in (1, -1)
        ]
        for _, axis, step in sorted(moves):
            values = self._space.axes[axis].values
            if values[0] <= (value := values[start[axis]] + step * gaps[start]) <= values[-1]:
                yield self._space.moved(start, axis, value)

    def _misfit(self, gaps: dict[Point, int], axis: int, step: int) -> tuple[int, bool]:
        """The right move leads from every run to one value, or to values that differ by whole tiles.

        Gives to how many this one leads, and whether they are counted within a tile.
        """
        targets = [self._space.axes[axis].values[point[axis]] + step * gap - 1 for point, gap in gaps.items()]
        sizes = [size for size in self.sampler.sizes_for(next(iter(gaps)), axis) if size > 2 * abs(step)]
        within_tiles = [(len({each % size // abs(step) for each in targets}), True) for size in sizes]
        return min([(len({each // abs(step) for each in targets}), False), *within_tiles])
