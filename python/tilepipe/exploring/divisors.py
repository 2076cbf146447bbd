"""Learns by what the kernels divide the arguments, from the numbers that their loops, divisions and tiles have had.

A case is any Python, so nothing says which argument becomes which extent. Simple formulas are tried against the runs.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilepipe.exploring.sighting import Kind, Sighting, Site, Tally
from tilepipe.exploring.space import Space

Values = Sequence[Any]
Runs = Sequence[tuple[Values, Sighting]]

MAX_FOR_A_MEASURE = 5
#: A formula is believed if it fits this share of the runs, as one that has failed may have stopped early.
_FITTING_SHARE = 0.8
_LEAST_EVIDENCE = 3


@dataclass(frozen=True)
class Measure:
    """One argument, or the product, the sum or the difference of some."""

    axes: tuple[int, ...]
    operator: str = "*"

    def of(self, values: Values) -> int:
        own: list[int] = [values[axis] for axis in self.axes]
        return math.prod(own) if self.operator == "*" else sum(own) if self.operator == "+" else own[0] - own[1]


@dataclass(frozen=True)
class Size:
    """A number in the kernel: a constant times some arguments, such as a tile's rows times the blocks."""

    constant: int
    axes: tuple[int, ...] = ()

    def at(self, values: Values) -> int:
        return max(1, self.constant * math.prod(values[axis] for axis in self.axes))

    def __mul__(self, other: Size) -> Size:
        return Size(self.constant * other.constant, tuple(sorted(self.axes + other.axes)))


@dataclass(frozen=True)
class Divisor:
    measure: Measure
    size: Size


def _measures_in(space: Space) -> Iterator[Measure]:
    yield from (Measure((axis,)) for axis in space.extents)
    numbers = [axis for axis, each in enumerate(space.axes) if each.has_numbers]
    for axes in itertools.chain(itertools.combinations(numbers, 2), itertools.combinations(numbers, 3)):
        if set(axes) & set(space.extents):
            yield Measure(axes)
    for pair in itertools.combinations(space.extents, 2):
        yield from (Measure(pair, "+"), Measure(pair, "-"), Measure(pair[::-1], "-"))


@dataclass
class _Series:
    """What one site has had in each run, with the side that changes less as the bound."""

    site: Site
    rows: list[tuple[Values, Tally]]
    sizes: list[Size]

    def fits(self, measure: Measure, formula: Callable[[int, Tally, Values], bool | None]) -> bool:
        """The formula gives None for a run that cannot tell."""
        verdicts = {measure.of(values): formula(measure.of(values), tally, values) for values, tally in self.rows}
        told = [each for each in verdicts.values() if each is not None]
        return len(told) >= _LEAST_EVIDENCE and sum(told) >= _FITTING_SHARE * len(told)

    def follows(self, measure: Measure, unit: Size | None = None) -> bool:
        """Whether its highest value is the measure, perhaps rounded up; or else the number of units in that."""

        def formula(amount: int, tally: Tally, values: Values) -> bool | None:
            wanted, slack = (amount / unit.at(values), 2) if unit else (amount, max(tally.high_bound, 2))
            return abs(tally.high - wanted) <= slack if wanted > 2 * slack else None

        return self.fits(measure, formula)

    def equals(self, measure: Measure) -> bool:
        """But for a constant. A small argument in a sum or a product would hide in any slack."""
        offsets = Counter(tally.high - measure.of(values) for values, tally in self.rows)
        offset = offsets.most_common(1)[0][0]
        varies = all(len({values[axis] for values, _ in self.rows}) > 1 for axis in measure.axes)
        return varies and self.fits(measure, lambda amount, tally, _: tally.high - amount == offset)

    def is_tail_of(self, measure: Measure) -> bool:
        def formula(amount: int, tally: Tally, _: Values) -> bool | None:
            rest = amount % max(tally.high_bound, 1)
            return tally.low == rest if rest > 1 else None

        return self.fits(measure, formula)


def _sizes_for(rows: list[tuple[Values, Tally]], space: Space) -> list[Size]:
    """The one that explains the bound, or else its commonest values."""
    bounds = Counter(tally.high_bound for _, tally in rows)
    numbers = [axis for axis, each in enumerate(space.axes) if each.has_numbers]
    for axes in (
        itertools.chain(*(itertools.combinations(numbers, count) for count in (1, 2))) if len(bounds) > 1 else ()
    ):
        ratios = {divmod(tally.high_bound, Size(1, axes).at(values)) for values, tally in rows}
        if len(ratios) == 1 and (ratio := ratios.pop())[1] == 0:
            return [Size(ratio[0], axes)]
    return [Size(bound) for bound, count in bounds.most_common(3) if bound > 1 and 4 * count >= len(rows)]


def _series_in(runs: Runs, space: Space) -> Iterator[_Series]:
    by_site: dict[Site, list[tuple[Values, Tally]]] = {}
    for values, sighting in runs:
        for site, tally in sighting.tallies.items():
            if tally.cases and site.kind is not Kind.BRANCH:
                by_site.setdefault(site, []).append((values, tally))
    for site, rows in by_site.items():
        if site.kind is Kind.COMPARISON and len({each[1:3] for _, each in rows}) < len({each[3:] for _, each in rows}):
            rows = [(values, Tally(each.cases, *each[3:], *each[1:3])) for values, each in rows]
        yield _Series(site, rows, _sizes_for(rows, space))


def find_divisors(runs: Runs, space: Space) -> list[Divisor]:
    """Those of one measure come together: first the kernel's own, then multiples for its blocks and slots."""
    series = [each for each in _series_in(runs, space) if each.sizes]
    tiles = [each for each in series if each.site.kind in (Kind.VALID_ROWS, Kind.VALID_COLUMNS)]
    dividing = [each for each in series if each.site.kind in (Kind.LOOP, Kind.DIVISION, Kind.COMPARISON)]
    blocks = [size for each in series if each.site.kind is Kind.BLOCKS for size in each.sizes]
    all_sizes = [size for size, _ in Counter(size for each in tiles + dividing for size in each.sizes).most_common()]
    found = []
    for measure in _measures_in(space):
        is_joint = len(measure.axes) > 1
        direct = [each for each in tiles if each.is_tail_of(measure)]
        direct += [each for each in dividing if (each.equals if is_joint else each.follows)(measure)]
        units = [size for size, _ in Counter(size for each in direct for size in each.sizes).most_common()]
        if is_joint and not units:
            continue
        # The host may have divided it, so that the kernel sees only the quotient.
        counting = [(unit, each) for unit in units or all_sizes for each in dividing if each.follows(measure, unit)]
        units = units or _quotient_units(runs, measure) or [unit for unit, _ in counting]
        if not units and all(size.axes != measure.axes for size in blocks):
            units = [size for size in all_sizes if not size.axes][:2]
        units.sort(key=lambda unit: bool(unit.axes))
        multiples = [
            unit * size for unit, each in counting if each.site.kind is not Kind.COMPARISON for size in each.sizes
        ]
        multiples += [unit * size for unit in units[:1] for size in blocks]
        sizes = [size for size in dict.fromkeys(units + multiples) if not set(size.axes) & set(measure.axes)]
        found += [Divisor(measure, size) for size in sizes[:MAX_FOR_A_MEASURE]]
    return found


def _quotient_units(runs: Runs, measure: Measure) -> list[Size]:
    """Where only the number of a loop's turns shows by what the host or the compiler has divided."""
    limits: dict[Site, list[tuple[int, int]]] = {}
    for values, sighting in runs:
        for site, tally in sighting.tallies.items():
            if site.kind is Kind.LOOP and tally.cases and tally.high > 1:
                limits.setdefault(site, []).append((measure.of(values), tally.high))
    units = []
    for pairs in (each for each in limits.values() if len(set(each)) >= _LEAST_EVIDENCE):
        amount, turns = max(pairs)
        # Tiles are whole blocks of 32 bytes, so their extents are round.
        near = (unit for step in (64, 16, 8, 1) if (unit := round(amount / turns / step) * step) > 1)
        units += [Size(unit) for unit in near if all(abs(each / unit - count) < 1 for each, count in pairs)][:1]
    return units
