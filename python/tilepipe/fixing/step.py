"""A version of the sources with what its run has shown, and a change that leads to another."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tilepipe.findings import Location, place_text
from tilepipe.fixing.outcome import Outcome
from tilepipe.fixing.text import Sources, Splice


@dataclass
class Step:
    splices: list[Splice] = field(default_factory=list)
    #: For the user: what it does, and why.
    remarks: list[str] = field(default_factory=list)
    #: Nothing but its effect speaks for it, so it must leave fewer faults at once.
    is_a_guess: bool = False
    is_a_plan: bool = False

    def __bool__(self) -> bool:
        return bool(self.splices)


@dataclass(frozen=True)
class Version:
    sources: Sources
    outcome: Outcome
    #: Of the steps that led here.
    remarks: tuple[str, ...] = ()

    def name(self, *locations: Location) -> str:
        """By their lines in the user's files."""
        return ", ".join(dict.fromkeys(place_text(self.sources.in_original(each)) for each in locations))


def free_ids(used: int, limit: int) -> Iterable[int]:
    return (number for number in range(limit) if not used >> number & 1)
