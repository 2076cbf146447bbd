"""Takes out the sync without which a script's launches are as clean as with it."""

from __future__ import annotations

from tilepipe.fixing import removals
from tilepipe.fixing.search import Search, faults_in
from tilepipe.fixing.step import Version


def tidy(search: Search, version: Version) -> Version:
    """One removal can make another possible, so it goes on until a whole round has removed nothing."""
    while (tidier := _one_round(search, version)) is not version:
        version = tidier
    return version


def _one_round(search: Search, start: Version) -> Version:
    best = start
    gone: list[removals.Unit] = []
    # Where either of two could go, that which holds more does, or else the later.
    for unit in sorted(removals.units_of(start), key=lambda each: each.stops_all_pipes)[::-1]:
        step = removals.remove(start, [*gone, unit])
        step.remarks += [
            f"remove the sync at {start.name(*each.locations())}, which no launch needs" for each in [*gone, unit]
        ]
        tried = search.after(start, step)
        is_as_clean = tried.outcome.passes and not faults_in(tried) - faults_in(start)
        if is_as_clean and tried.outcome.races_in_longer_loops <= start.outcome.races_in_longer_loops:
            best = tried
            gone.append(unit)
    return best
