"""Steps that take sync out."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tilepipe.findings import Location
from tilepipe.fixing.step import Step, Version
from tilepipe.fixing.text import Splice, Suite, Text, end_of, splice_of, suites_of

_SYNC_PREFIXES = ("sync_", "bar_", "mutex_", "set_cross_core", "wait_cross_core")

#: With its file.
Statement = tuple[str, ast.stmt]


@dataclass
class Unit:
    """Statements of nothing but sync, of which none can go without the others."""

    statements: set[Statement]
    is_broken: bool = False
    stops_all_pipes: bool = False

    def locations(self) -> list[Location]:
        return [Location(*each) for each in sorted((file, statement.lineno) for file, statement in self.statements)]


def _is_sync(statement: ast.stmt, text: Text, depth: int = 3) -> bool:
    """Also the call of a helper in the same file that does nothing else."""
    if not isinstance(statement, ast.Expr) or not isinstance(statement.value, ast.Call):
        return False
    called = statement.value.func
    if isinstance(called, ast.Attribute):
        return called.attr.startswith(_SYNC_PREFIXES)
    helpers = [
        each for each in text.tree.body if isinstance(each, ast.FunctionDef) and each.name == getattr(called, "id", "")
    ]
    return depth > 0 and any(_only_syncs(each, text, depth - 1) for each in helpers)


def _only_syncs(function: ast.FunctionDef, text: Text, depth: int = 3) -> bool:
    return all(_is_sync(each, text, depth) for each in function.body[ast.get_docstring(function) is not None :])


def statement_of(version: Version, location: Location) -> Statement | None:
    """The statement that holds this sync. For a helper of nothing but sync, that is its call."""
    found, is_sync = None, False
    at: Location | None = location
    while at and (text := version.sources.get(at.file)) and (call := text.call_at(at)):
        statement, function = text.parents[call], text.function_around(call)
        if not isinstance(statement, ast.Expr) or not (is_sync or _is_sync(statement, text)):
            break
        found, is_sync = (at.file, statement) if text.has_own_lines(statement) else None, True
        at = at.caller if function and _only_syncs(function, text) else None
    return found


def units_of(version: Version) -> list[Unit]:
    units: list[Unit] = []
    for lines, is_broken, stops_all_pipes in version.outcome.families:
        statements = [statement_of(version, line) for line in lines]
        if None in statements:
            continue
        unit = Unit(set(filter(None, statements)), is_broken, stops_all_pipes)
        for other in [each for each in units if each.statements & unit.statements]:
            units.remove(other)
            unit.statements |= other.statements
            unit.is_broken |= other.is_broken
            unit.stops_all_pipes |= other.stops_all_pipes
        units.append(unit)
    return units


def remove_broken_sync(version: Version) -> Step:
    """What does not balance. If all does, what a deadlock or a misuse names. Later steps order its data again."""
    faults = [each for each in version.outcome.sync_faults if each.code != "race"]
    named = {statement_of(version, location) for each in faults for location in each.locations}
    units = units_of(version)
    suspects = [each for each in units if each.is_broken] or [each for each in units if each.statements & named]
    known = {statement for each in units for statement in each.statements}
    suspects += [Unit({each}) for each in named - known if each]
    step = remove(version, suspects if faults else [])
    if step:
        places = version.name(*sorted((at for each in suspects for at in each.locations()), key=lambda at: at.line))
        step.remarks.append(f"remove the sync at {places}, which does not pair up")
    return step


def remove_phases(version: Version) -> Step:
    """Unit flags that one side never sets, or never clears, hold the other for ever."""
    step, seen = Step(), set()
    for location in (at for each in version.outcome.sync_faults if each.code == "deadlock" for at in each.locations):
        text = version.sources.get(location.file)
        call = text and text.call_at(location)
        function = text and call and any(each.arg == "phase" for each in call.keywords) and text.function_around(call)
        if not text or not function or function in seen:
            continue
        seen.add(function)
        for call in (each for each in ast.walk(function) if isinstance(each, ast.Call)):
            step.splices += _without_keyword(location.file, text, call, "phase")
        step.remarks.append(f"remove each `phase` in `{function.name}`, as its unit flags do not pair up")
    return step


def _without_keyword(file: str, text: Text, call: ast.Call, name: str) -> Iterator[Splice]:
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    for previous, keyword in zip(arguments, arguments[1:], strict=False):
        if not isinstance(keyword, ast.keyword) or keyword.arg != name:
            continue
        between = range(end_of(previous)[0], end_of(keyword)[0])
        if text.comments.keys() & between or text.lead_of(keyword).rstrip(", \t").endswith(")"):
            yield splice_of(file, keyword.value, "None")
        else:
            yield Splice(file, end_of(previous), (), end_of(keyword), "")


def remove(version: Version, units: Iterable[Unit]) -> Step:
    by_file: dict[str, set[ast.stmt]] = {}
    for file, statement in (each for unit in units for each in unit.statements):
        by_file.setdefault(file, set()).add(statement)
    step = Step()
    for file, gone in by_file.items():
        text = version.sources.get(file)
        assert text is not None
        step.splices += _deletions(file, text, text.tree.body, gone)
    return step


def _is_emptied(statement: ast.stmt, gone: set[ast.stmt], text: Text) -> bool:
    """Whether it goes, as does a loop or a branch that is left with nothing to do."""
    if statement in gone:
        return True
    head = getattr(statement, "test", None) or getattr(statement, "iter", None)
    if head is None or not text.has_own_lines(statement) or isinstance(statement, ast.While):
        return False
    calls = [each for each in ast.walk(head) if isinstance(each, ast.Call) and each is not head]
    is_call = isinstance(statement, ast.If) and isinstance(head, ast.Call)
    inner = [each for suite in suites_of(statement) for each in suite]
    return not calls and not is_call and all(_is_emptied(each, gone, text) for each in inner)


def _deletions(file: str, text: Text, suite: Suite, gone: set[ast.stmt]) -> Iterator[Splice]:
    emptied = [each for each in suite if _is_emptied(each, gone, text)]
    for statement in suite:
        if statement not in emptied:
            for inner in suites_of(statement):
                yield from _deletions(file, text, inner, gone)
            continue
        lines = range(statement.lineno, end_of(statement)[0] + 1)
        left = [text.comments[line] for line in lines if line in text.comments]
        left += ["pass"] * (len(emptied) == len(suite) and statement is suite[-1])
        kept = "".join(f"{text.lead_of(statement)}{line}\n" for line in left)
        yield Splice(file, (lines.start, 0), (), (lines.stop, 0), kept)
