"""Tries the ways to mend a script, each by running it, and keeps the best that passes."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator

from tilepipe.fixing import additions, corrections, declarations, removals
from tilepipe.fixing.step import Step, Version
from tilepipe.fixing.text import Sources
from tilepipe.fixing.trial import Trials

MAX_RUNS = 60
MAX_STEPS = 12
#: Predictions this close count as equal, and the shorter patch wins.
EQUAL_TIMES = 1.005


def _steps_for(version: Version, has_planned: bool) -> Iterator[list[Step]]:
    """Those of one list compete, and the next list is tried only if none of them mends all."""
    faults = {each.code for each in version.outcome.sync_faults}
    if faults - {"race"}:
        yield [*corrections.correct_slips(version), additions.add_loop_ends(version)]
        yield [removals.remove_broken_sync(version), removals.remove_phases(version)]
    if "race" in faults:
        # What the search has added itself is not second-guessed, and mutex ids would only repeat its flags.
        yield [declarations.give_event_ids(version), *(() if has_planned else corrections.move_events(version))]
        by_ids = () if has_planned else (declarations.give_mutex_ids(version), declarations.turn_auto_mutex_on(version))
        yield [*by_ids, additions.add_planned_syncs(version)]
        yield [additions.add_what_findings_offer(version, by_events) for by_events in (True, False)]


def faults_in(version: Version) -> Counter[tuple[object, ...]]:
    """By the text of their lines, which stays while the numbers change. Notes count if they are races."""
    return Counter(
        (each.code, each.severity, *map(version.sources.line_at, each.locations[:2]))
        for each in version.outcome.findings
        if each.severity != "note" or each.code == "race"
    )


def _has_faulty_additions(version: Version) -> bool:
    misuses = [each for each in version.outcome.sync_faults if each.code != "race"]
    return any(version.sources.is_new(location) for each in misuses for location in each.locations)


def _is_acceptable(version: Version) -> bool:
    warnings = version.outcome.having("warning")
    return version.outcome.passes and not any(
        version.sources.is_new(each.locations[0]) for each in warnings if each.code == "not-portable" and each.locations
    )


def _is_better(one: Version, other: Version) -> bool:
    ranks = [(len(each.outcome.sync_faults), len(each.outcome.having("warning"))) for each in (one, other)]
    if ranks[0] != ranks[1]:
        return ranks[0] < ranks[1]
    times = one.outcome.duration_us, other.outcome.duration_us
    if max(times) > EQUAL_TIMES * min(times):
        return times[0] < times[1]
    return (one.sources.changed_lines(), times[0]) < (other.sources.changed_lines(), times[1])


class Search:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.original = Version(sources := Sources(), trials.run(sources))
        #: The version with the fewest errors, to say what no sync has cured.
        self.nearest = self.original
        self._tried: set[tuple[bytes, ...]] = set()

    def after(self, version: Version, step: Step) -> Version:
        sources = version.sources.with_splices(step.splices)
        return Version(sources, self._trials.run(sources), (*version.remarks, *step.remarks))

    def mend(self) -> Version | None:
        """None if no version passes. The original, if that does and no other is better."""
        return self._best_from(self.original, MAX_STEPS, has_planned=False)

    def _best_from(self, version: Version, steps_left: int, has_planned: bool) -> Version | None:
        best = version if _is_acceptable(version) else None
        for steps in _steps_for(version, has_planned) if steps_left else ():
            for step in steps:
                following = self._try(version, step)
                found = following and self._best_from(following, steps_left - 1, has_planned or step.is_a_plan)
                if found and (best is None or _is_better(found, best)):
                    best = found
            if best and not best.outcome.sync_faults:
                break
        # A change must mend something.
        is_no_better = (
            best and _is_acceptable(version) and len(best.outcome.sync_faults) >= len(version.outcome.sync_faults)
        )
        return version if is_no_better else best

    def _with_all_launches(self, version: Version, planned: Version) -> Version:
        """Wrong values may have ended the script early, so that the plan knew only its first launches.

        A patched script goes further. It then lends its launches to a new plan for the kernels as they were.
        """
        known = version.outcome
        while planned.outcome.launches > known.launches and self._trials.count < MAX_RUNS:
            if not _has_faulty_additions(planned) and not known.racing_kernels.keys() & planned.outcome.racing_kernels:
                break
            informed = dataclasses.replace(version, outcome=(known := self._trials.run(planned.sources, version)))
            planned = self.after(informed, additions.add_planned_syncs(informed))
        return planned

    def _try(self, version: Version, step: Step) -> Version | None:
        """None unless the step is new, changes what is found, and adds no sync that is itself at fault."""
        key = tuple(new.content for _, _, new in version.sources.with_splices(step.splices).differences())
        if not step or key in self._tried or self._trials.count >= MAX_RUNS:
            return None
        self._tried.add(key)
        following = self.after(version, step)
        if step.is_a_plan:
            following = self._with_all_launches(version, following)
        has_failed = step.is_a_guess and len(following.outcome.sync_faults) >= len(version.outcome.sync_faults)
        if has_failed or _has_faulty_additions(following):
            return None

        def distance(each: Version) -> tuple[int, ...]:
            errors = each.outcome.having("error")
            return each.outcome.launches == 0, any(one.code == "deadlock" for one in errors), len(errors)

        self.nearest = min(self.nearest, following, key=distance)
        return following if faults_in(following) != faults_in(version) else None
