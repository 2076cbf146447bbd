"""Steps that change one argument of a sync that is there."""

from __future__ import annotations

import ast
import dataclasses
import itertools
from collections.abc import Iterator

from tilepipe.findings import Location
from tilepipe.fixing.outcome import pipe_of
from tilepipe.fixing.step import Step, Version
from tilepipe.fixing.text import splice_of
from tilepipe.frontend.source import parameters_of

#: Each costs a run of the script, or several.
MAX_CORRECTIONS = 4


def correct_slips(version: Version) -> Iterator[Step]:
    for slip in version.outcome.slips[:MAX_CORRECTIONS]:
        yield _with_argument(version, *slip)


def move_events(version: Version) -> Iterator[Step]:
    """For a race between cores: the event nearest to an access may be on another pipe than that access."""
    moves: dict[tuple[Location, str], None] = {}
    lines = sorted((line for family in version.outcome.families for line in family.lines), key=_kernel_line)
    lines = [line for line in lines if not version.sources.is_new(line)]
    for race in (each for each in version.outcome.sync_faults if each.code == "race"):
        accesses = race.locations[:2]
        if len({tuple(each.detail.split(", ")[1:3]) for each in accesses}) < 2:
            continue
        for access in accesses:
            sets = [
                each for each in lines if _kernel_line(each) > _kernel_line(access) and _calls(version, each, "set")
            ]
            waits = [
                each for each in lines if _kernel_line(each) < _kernel_line(access) and _calls(version, each, "wait")
            ]
            moves |= dict.fromkeys((line, pipe_of(access)) for line in sets[:1] + waits[-1:])
    steps = filter(None, (_with_argument(version, line, "pipe", pipe) for line, pipe in moves))
    yield from (dataclasses.replace(step, is_a_guess=True) for step in itertools.islice(steps, MAX_CORRECTIONS))


def _kernel_line(location: Location) -> tuple[int, ...]:
    return (*(_kernel_line(location.caller) if location.caller else ()), location.line)


def _calls(version: Version, line: Location, verb: str) -> bool:
    text = version.sources.get(line.file)
    call = text.call_at(line) if text else None
    return call is not None and getattr(call.func, "attr", "") == f"{verb}_cross_core"


def _with_argument(version: Version, line: Location, parameter: str, value: str) -> Step:
    """An argument that a helper passes on is changed where the helper is called."""
    at, name, position = line, parameter, None
    while (text := version.sources.get(at.file)) and (call := text.call_at(at)):
        given = [each.value for each in call.keywords if each.arg == name]
        given += call.args[position : position + 1] if position is not None else []
        if not given or not (function := text.function_around(call)):
            break
        names = [each.arg for each in parameters_of(function)]
        if at.caller and isinstance(given[0], ast.Name) and given[0].id in names:
            at, name, position = at.caller, given[0].id, names.index(given[0].id)
            continue
        language = version.outcome.language_names.get((at.file, function.lineno))
        old = ast.unparse(given[0])
        if not language or old.rpartition(".")[2] == value:
            break
        new = value if value.isdigit() else f"{language}.PipeType.{value}"
        remark = f"change `{parameter}` at {version.name(at)} from {old} to {value}"
        return Step([splice_of(at.file, given[0], new)], [remark])
    return Step()
