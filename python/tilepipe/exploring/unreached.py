"""Says which edge cases no run has met."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tilepipe.exploring.sighting import NONE_IDLE, SOME_IDLE, Kind, Sighting, Site, Tally
from tilepipe.findings import Location, place_text

_TURNS = ("0", "1", "2", "3", "an odd number above 3", "an even number above 3")


def unreached_in(sightings: Iterable[Sighting]) -> list[str]:
    """A line of a helper counts all its calls."""
    tallies: dict[Site, Tally] = {}
    for (kind, at), tally in (each for sighting in sightings for each in sighting.tallies.items()):
        site = Site(kind, Location(at.file, at.line, at.column))
        tallies[site] = tallies[site].joined(tally) if site in tallies else tally
    if not tallies:
        return ["no kernel was launched on the thread that called the case"]
    # The test of a `while` is a branch too.
    loops = {site.location for site in tallies if site.kind is Kind.LOOP}
    places: dict[str, list[str]] = {}
    for (kind, at), tally in sorted(tallies.items(), key=lambda each: (each[0].location.file, each[0].location.line)):
        if tally.cases and not (kind is Kind.BRANCH and at in loops):
            for sentence in _missing(kind, tally):
                places.setdefault(sentence, []).append(f"`{at.file}`" if kind is Kind.BLOCKS else place_text(at))
    return [f"{', '.join(dict.fromkeys(own))}: {sentence}" for sentence, own in places.items()]


def _missing(kind: Kind, tally: Tally) -> Iterator[str]:
    def absent(names: Iterable[object]) -> str:
        texts = [str(name) for bit, name in enumerate(names) if not tally.cases >> bit & 1 and name is not None]
        return " or ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))

    # No argument could change a loop or a shape that has always been the same.
    varies = tally.low != tally.high or tally.cases.bit_count() > 1
    full = tally.high_bound
    if kind is Kind.BRANCH and (never := absent(["true", "false"])):
        yield f"the condition was never {never}"
    elif kind is Kind.LOOP and varies and (never := absent(_TURNS)):
        yield f"the loop's turns were never {never}"
    elif kind in (Kind.VALID_ROWS, Kind.VALID_COLUMNS) and varies:
        if never := absent([0, 1, full - 1 if full > 2 else None, full]):
            yield f"the valid {'rows' if kind is Kind.VALID_ROWS else 'columns'} were never {never}"
    elif kind is Kind.SLOT and varies and (never := absent(range(min(full, 16)))):
        yield f"the slot was never {never}"
    elif kind is Kind.BLOCKS and full > 1:
        yield from ["no block was ever idle"] * (not tally.cases & SOME_IDLE)
        yield from ["the blocks were never all busy"] * (not tally.cases & NONE_IDLE)
