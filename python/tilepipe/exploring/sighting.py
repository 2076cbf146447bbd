"""One call of the case: which edge cases its kernels met, and whether it failed."""

from __future__ import annotations

import enum
import sysconfig
import traceback
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tilepipe.cases import Case, can_travel, findings_in, headline_of
from tilepipe.findings import Finding, Location
from tilepipe.runtime.options import options
from tilepipe.runtime.recording import Launch, record_with_census


class Kind(enum.IntEnum):
    """See `Tally` in cpp/inspect/census.h. The value of BLOCKS is those that wrote, and its bound is all."""

    LOOP = 0
    BRANCH = 1
    DIVISION = 2
    COMPARISON = 3
    VALID_ROWS = 4
    VALID_COLUMNS = 5
    SLOT = 6
    BLOCKS = 7


#: The cases of a comparison, and of BLOCKS.
BELOW, EQUAL, ABOVE = 0b00011, 0b00100, 0b11000
NONE_IDLE, SOME_IDLE, ONE_BUSY = 1, 2, 4


class Site(NamedTuple):
    kind: Kind
    location: Location


class Tally(NamedTuple):
    #: A bit for each.
    cases: int
    low: int
    high: int
    low_bound: int
    high_bound: int

    def joined(self, other: Tally) -> Tally:
        pairs = list(zip(self, other, strict=True))
        return Tally(self.cases | other.cases, min(pairs[1]), max(pairs[2]), min(pairs[3]), max(pairs[4]))


@dataclass
class Sighting:
    #: Also of the sites that did not run.
    tallies: dict[Site, Tally] = field(default_factory=dict)
    #: Errors and warnings.
    findings: tuple[Finding, ...] = ()
    exception: Exception | None = None
    #: Empty unless it has failed. Each tells a fault apart from others, whatever the arguments.
    faults: frozenset[Hashable] = frozenset()
    headline: str = ""

    def features(self) -> Iterator[tuple[Site, int]]:
        for site, tally in self.tallies.items():
            yield from ((site, bit) for bit in range(tally.cases.bit_length()) if tally.cases >> bit & 1)

    def divisors(self) -> set[int]:
        """The greatest of each division that ran, whatever it divided."""
        divisions = (tally for site, tally in self.tallies.items() if site.kind is Kind.DIVISION and tally.cases)
        return {each.high_bound for each in divisions if each.high_bound > 0}


def sight(case: Case, arguments: dict[str, Any], settings: dict[str, Any]) -> Sighting:
    raised, raised_at = None, None
    with options(**settings), record_with_census() as run:
        try:
            case(**arguments)
        except Exception as error:
            # Its frames would keep the arrays of every failed run alive.
            raised_at, raised = _users_line(error), error.with_traceback(None)
    findings = tuple(each for each in findings_in(run.launches, raised) if each.severity != "note")
    errors = [each for each in findings if each.severity == "error"]
    faults: set[Hashable] = {(each.code, frozenset((at.file, at.line) for at in each.locations[:2])) for each in errors}
    if raised and not errors:
        faults = {(type(raised).__name__, raised_at)}
    first = errors[0] if errors else raised
    return Sighting(_tallies_of(run.launches), findings, raised, frozenset(faults), headline_of(first) if first else "")


def sight_elsewhere(case: Case, arguments: dict[str, Any], settings: dict[str, Any]) -> Sighting:
    sighting = sight(case, arguments, settings)
    return sighting if can_travel(sighting.exception) else replace(sighting, exception=RuntimeError(sighting.headline))


def _users_line(error: Exception) -> tuple[str, int | None] | None:
    """A library raises from different lines for one comparison of the user's."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] != "tilepipe"
    ]
    return next((each for each in reversed(lines) if not each[0].startswith(libraries)), lines[0] if lines else None)


def _tallies_of(launches: list[Launch]) -> dict[Site, Tally]:
    tallies: dict[Site, Tally] = {}
    for launch in launches:
        assert launch._census is not None
        busy, blocks = launch._census.busy_blocks, launch.block_dim
        idleness = (SOME_IDLE if busy < blocks else NONE_IDLE) | ONE_BUSY * (busy == 1)
        rows = [
            *launch._census.tallies(),
            (Kind.BLOCKS, Location(launch.kernel, 0), idleness, busy, busy, blocks, blocks),
        ]
        for kind, location, *counts in rows:
            site, tally = Site(Kind(kind), location), Tally(*counts)
            tallies[site] = tallies[site].joined(tally) if site in tallies else tally
    return tallies
