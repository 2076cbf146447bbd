"""Steps that add lines of sync."""

from __future__ import annotations

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterable

from tilepipe import _core
from tilepipe.findings import Edit, Finding, Location
from tilepipe.fixing.gaps import Place
from tilepipe.fixing.outcome import PlannedSync, pipe_of
from tilepipe.fixing.step import Step, Version, free_ids
from tilepipe.fixing.text import Splice, end_of

# The order in one gap, which the planner counts on. A loop's drain comes before the next one's priming.
_DRAINS, _SETS, _WAITS, _LATE_SETS, _PRIMES = range(5)


class _Lines:
    """Collects lines for gaps. They are written with `pl`."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._by_gap: dict[tuple[int, str], list[tuple[int, str]]] = {}
        self._names: dict[int, set[str]] = {}

    def add(self, gap: int, core: str, rank: int, *lines: str) -> None:
        self._by_gap.setdefault((gap, core), []).extend((rank, line) for line in lines)

    def new_name(self, gap: int, stem: str) -> str:
        """For a variable of the loop that follows the gap."""
        place, own = self._version.outcome.places[gap], self._names.setdefault(gap, set())
        taken = own.union(place.names if place else ())
        own.add(name := next(each for n in itertools.count(1) if (each := stem + f"_{n}" * (n > 1)) not in taken))
        return name

    def splices(self) -> Iterable[Splice]:
        for (gap, core), ranked in self._by_gap.items():
            place = self._version.outcome.places[gap]
            assert place is not None
            lines = [line for _, line in sorted(ranked, key=lambda each: each[0])]
            if place.needs_section:
                lines = [f"with pl.section_{core}():", *("    " + line for line in lines)]
            yield _insertion(place, lines)


def _insertion(place: Place, lines: Iterable[str], leads: bool = False) -> Splice:
    """At one line, what ends a deeper suite comes first, and what `leads` the next statement last."""
    lines = (re.sub(r"\bpl\.", f"{place.language}.", line) for line in lines)
    if "\t" in place.indent:
        lines = (line.replace("    ", "\t") for line in lines)
    text = "".join(f"{place.indent}{line}\n" for line in lines)
    return Splice(place.file, (place.line, 0), (leads, -len(place.indent)), (place.line, 0), text)


def _flag(sets: bool, source: str, target: str, event_id: object) -> str:
    pipes = f"set_pipe=pl.PipeType.{source}, wait_pipe=pl.PipeType.{target}"
    return f"pl.system.sync_{'src' if sets else 'dst'}({pipes}, event_id={event_id})"


def _event(sets: bool, pipe: str, event_id: int, more: str = "") -> str:
    return f"pl.system.{'set' if sets else 'wait'}_cross_core(pipe=pl.PipeType.{pipe}, event_id={event_id}{more})"


def add_planned_syncs(version: Version) -> Step:
    lines, step = _Lines(version), Step(is_a_plan=True)
    for sync in version.outcome.syncs:
        if sync.setting_core != sync.waiting_core:
            kind = f"an event from the {sync.setting_core} core's {sync.source} to {sync.target}"
            _add_event(lines, sync)
        elif sync.source == sync.target:
            kind = f"a barrier of {sync.source}"
            lines.add(sync.set_gap, sync.setting_core, _WAITS, f"pl.system.bar_{sync.source.lower()}()")
        else:
            kind = f"a flag from {sync.source} to {sync.target}"
            _add_flag(lines, sync)
        reason = f"{version.name(sync.later)} must wait for {version.name(sync.earlier)} on {sync.buffer}"
        step.remarks.append(f"add {kind}: {reason}{', once the loop is longer' * sync.is_for_longer_loops}")
    step.splices += lines.splices()
    return step


def _add_event(lines: _Lines, sync: PlannedSync) -> None:
    for sets, core, pipe, gaps in (
        (True, sync.setting_core, sync.source, ((sync.set_gap, _SETS), (sync.before_loop, _PRIMES))),
        (False, sync.waiting_core, sync.target, ((sync.wait_gap, _WAITS), (sync.after_loop, _DRAINS))),
    ):
        (gap, rank), (beside_loop, rank_there) = gaps
        line = _event(sets, pipe, sync.first_id)
        lines.add(gap, core, rank, line)
        if sync.lag:
            repeated = [line] * sync.lag if sync.lag < 3 else [f"for _ in pl.range({sync.lag}):", f"    {line}"]
            lines.add(beside_loop, core, rank_there, *repeated)


def _add_flag(lines: _Lines, sync: PlannedSync) -> None:
    core, pipes = sync.setting_core, (sync.source, sync.target)
    ids = range(sync.first_id, sync.first_id + sync.lag)
    for event_id in ids:
        lines.add(sync.before_loop, core, _PRIMES, _flag(True, *pipes, event_id))
        lines.add(sync.after_loop, core, _DRAINS, _flag(False, *pipes, event_id))
    current, moves_on = str(sync.first_id), []
    if sync.lag > 1:
        current = lines.new_name(sync.before_loop, f"{sync.source}_to_{sync.target}_id".lower())
        lines.add(sync.before_loop, core, _PRIMES, f"{current} = {ids[0]}")
        moves_on = [f"{current} = {current} + 1 if {current} < {ids[-1]} else {ids[0]}"]
    is_late = sync.lag > 0 and sync.set_gap == sync.wait_gap
    lines.add(sync.set_gap, core, _LATE_SETS if is_late else _SETS, _flag(True, *pipes, current), *moves_on)
    lines.add(sync.wait_gap, core, _WAITS, _flag(False, *pipes, current))


def add_loop_ends(version: Version) -> Step:
    lines, step = _Lines(version), Step()
    for gap, core, sets, source, target, event_id in version.outcome.missing_loop_ends:
        lines.add(gap, core, _PRIMES if sets else _DRAINS, _flag(sets, source, target, event_id))
        flag = f"flag {event_id} from {source} to {target}"
        step.remarks.append(f"set {flag} before its loop" if sets else f"wait for {flag} after its loop")
    step.splices += lines.splices()
    return step


def add_what_findings_offer(version: Version, by_events: bool = False) -> Step:
    """With `by_events`, an event between all blocks stands in for a `sync_all`, which would hold all pipes."""
    step = Step()
    ids = iter(free_ids(version.outcome.used_events, _core.USER_EVENT_IDS))
    made: set[Edit] = set()
    for finding in version.outcome.sync_faults:
        for edit in finding.edits:
            if edit in made:
                continue
            made.add(edit)
            lines = (by_events and _as_event(finding, edit, next(ids, None))) or edit.lines
            if splice := _splice_for(version, edit, lines):
                step.splices.append(splice)
                where = version.name(Location(edit.file, edit.line))
                name = lines[0].partition("(")[0].rpartition(".")[2]
                step.remarks.append(
                    f"add `{name}` {edit.side} {where}, for the race of {version.name(*finding.locations[:2])}"
                )
    return step


def _as_event(finding: Finding, edit: Edit, event_id: int | None) -> tuple[str, ...]:
    accesses = sorted(finding.locations[:2], key=lambda each: each.line)
    first, second = map(pipe_of, accesses)
    if "sync_all(core_type" not in edit.lines[0] or event_id is None or first == "S":
        return ()
    mode = ", sync_mode=pl.CrossCoreSyncMode.INTER_BLOCK"
    return _event(True, first, event_id, mode), _event(False, second, event_id, mode)


def _splice_for(version: Version, edit: Edit, lines: Iterable[str]) -> Splice | None:
    text = version.sources.get(edit.file)
    statement = text and text.statement_on(edit.line)
    function = text and statement and text.function_around(statement)
    if not text or not statement or not function or not text.has_own_lines(statement):
        return None
    if not (language := version.outcome.language_names.get((edit.file, function.lineno))):
        return None
    # In a vector function, nearly every call has the name that it has for `Vf`.
    calls = [each.func for each in ast.walk(function) if isinstance(each, ast.Call)]
    prefixes = Counter(ast.unparse(each.value) for each in calls if isinstance(each, ast.Attribute))
    del prefixes[language]
    lines = [re.sub(r"^vf\.", f"{max(prefixes, key=prefixes.__getitem__, default='pl.Vf')}.", line) for line in lines]
    leads = edit.side == "before"
    line = text.line_above(statement) if leads else end_of(statement)[0] + 1
    return _insertion(Place(edit.file, line, text.lead_of(statement), language), lines, leads)
