"""`tilepipe.explore`."""

from __future__ import annotations

import concurrent.futures
import contextlib
import inspect
import itertools
import random
import sys
from collections.abc import Generator, Hashable, Iterable, Mapping, Sequence
from typing import Any

from tilepipe.cases import Case, arguments_text, checked_choices
from tilepipe.exploring.result import Exploration, Failure
from tilepipe.exploring.shrinking import shrink
from tilepipe.exploring.sighting import Sighting, sight, sight_elsewhere
from tilepipe.exploring.space import Point, Space
from tilepipe.exploring.steering import Steering
from tilepipe.exploring.unreached import unreached_in
from tilepipe.runtime.options import overridden

#: So many runs are chosen at a time, or a multiple in a long search. No executor changes that, or the result.
BATCH = 8
#: For each failure.
MAX_SHRINKING_RUNS = 400


def explore(
    case: Case,
    choices: Mapping[str, Iterable[Any]],
    runs: int = 200,
    seed: int = 0,
    executor: concurrent.futures.Executor | None = None,
) -> Exploration:
    """Calls `case`, which launches kernels and asserts, with the choices that lead to the kernels' edge cases.

    Ctrl-C ends the search, and what it has found is returned.
    """
    space = Space(checked_choices(case, choices, executor))
    for name, number in ("runs", runs), ("seed", seed):
        if isinstance(number, bool) or not hasattr(number, "__index__"):
            raise TypeError(f"{name} must be an integer, not {number!r}")
    if runs < 1:
        raise ValueError(f"runs must be at least 1, not {runs}")
    try:
        # Some built-in callables have no signature.
        with contextlib.suppress(ValueError):
            inspect.signature(case, follow_wrapped=False).bind(**dict.fromkeys(space.names))
    except TypeError as error:
        raise TypeError(f"the choices do not fit the case: {error}") from None
    search, interrupted = _Search(case, space, int(seed), executor), False
    try:
        search.look(min(int(runs), space.count))
        search.shrink_all()
    except KeyboardInterrupt:
        interrupted = True
    result = search.result(interrupted)
    _say(str(result))
    return result


def _say(text: str) -> None:
    print(f"tilepipe.explore: {text}", file=sys.stderr, flush=True)


class _Search:
    def __init__(self, case: Case, space: Space, seed: int, executor: concurrent.futures.Executor | None) -> None:
        self._case, self._space, self._executor, self._settings = case, space, executor, overridden()
        self._steering = Steering(space, random.Random(seed))
        self._seen = self._steering.seen
        self._runs = 0

    def _sightings(self, points: Sequence[Point]) -> Generator[tuple[Point, Sighting]]:
        """In order. An executor may run ahead, but only what is taken from here is learned."""
        calls = {
            point: (self._case, self._space.arguments_at(point), self._settings)
            for point in points
            if point not in self._seen
        }
        futures: dict[Point, concurrent.futures.Future[Sighting]] = {}
        try:
            for point in calls if self._executor else ():
                futures[point] = self._executor.submit(sight_elsewhere, *calls[point])  # type: ignore[union-attr]
            for point in points:
                if point not in self._seen:
                    self._steering.learn(point, futures[point].result() if futures else sight(*calls[point]))
                yield point, self._seen[point]
        finally:
            for future in futures.values():
                future.cancel()

    def look(self, runs: int) -> None:
        known: set[Hashable] = set()
        while self._runs < runs:
            points = self._steering.choose(min(BATCH * max(1, min(runs, self._runs * 8) // 200), runs - self._runs))
            with contextlib.closing(self._sightings(points)) as sightings:
                for point, sighting in sightings:
                    self._runs += 1
                    if sighting.faults and not sighting.faults & known:
                        _say(f"{arguments_text(self._space.arguments_at(point))} fails: {sighting.headline}")
                    known |= sighting.faults
                    if self._runs * 10 // runs > (self._runs - 1) * 10 // runs:
                        _say(f"{self._runs}/{runs} runs")

    def _distinct_failures(self) -> list[Point]:
        """One mistake may give several findings, and more on larger arguments. Runs that share one count as one."""
        failed = [point for point, sighting in self._seen.items() if sighting.faults]
        chosen: list[frozenset[Hashable]] = []
        for point in sorted(failed, key=lambda each: (len(self._seen[each].faults), self._space.rank_of(each))):
            if not any(self._seen[point].faults & faults for faults in chosen):
                chosen.append(self._seen[point].faults)

        def smallest(faults: frozenset[Hashable]) -> Point:
            others = frozenset().union(*(each for each in chosen if each != faults))
            own = [each for each in failed if self._seen[each].faults & faults]
            return min([each for each in own if not self._seen[each].faults & others], key=self._space.rank_of)

        return sorted(map(smallest, chosen), key=self._space.rank_of)

    def shrink_all(self) -> None:
        """Shrinking may come across other failures."""
        done: set[Hashable] = set()
        while point := next((each for each in self._distinct_failures() if not self._seen[each].faults & done), None):
            done |= self._seen[point].faults
            _say(f"shrinking {arguments_text(self._space.arguments_at(point))}")
            self._shrink(point)

    def _shrink(self, start: Point) -> None:
        faults, limit = self._seen[start].faults, len(self._seen) + MAX_SHRINKING_RUNS

        def first_failing(points: Sequence[Point]) -> Point | None:
            for begin in itertools.takewhile(lambda _: len(self._seen) < limit, range(0, len(points), BATCH)):
                with contextlib.closing(self._sightings(points[begin : begin + BATCH])) as sightings:
                    if found := next((point for point, each in sightings if each.faults & faults), None):
                        return found
            return None

        shrink(start, self._space, self._steering.sampler, self._seen[start].divisors(), first_failing)

    def result(self, interrupted: bool) -> Exploration:
        name = getattr(self._case, "__name__", "").replace("<lambda>", "") or "case"
        failures = [
            Failure(self._space.arguments_at(point), self._seen[point].findings, self._seen[point].exception, name)
            for point in self._distinct_failures()
        ]
        return Exploration(self._runs, failures, unreached_in(self._seen.values()), interrupted)
