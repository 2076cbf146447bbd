"""Steps that let the compiler add the sync: ids for tile groups, and auto mutex. These hold for every input."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from tilepipe import _core
from tilepipe.fixing.outcome import TileGroup
from tilepipe.fixing.step import Step, Version, free_ids
from tilepipe.fixing.text import Splice, Text, splice_of


def _calls_of(version: Version, groups: list[TileGroup]) -> Iterator[tuple[TileGroup, Text, ast.Call]]:
    for group in sorted(groups, key=lambda each: (each.location.file, each.location.line)):
        text = version.sources.get(group.location.file)
        if text and (call := text.call_at(group.location)) and call.keywords:
            yield group, text, call


def _value_of(call: ast.Call, name: str) -> ast.expr | None:
    """None also for the constant."""
    value = next((each.value for each in call.keywords if each.arg == name), None)
    return None if isinstance(value, ast.Constant) and value.value is None else value


def _with_keyword(file: str, text: Text, call: ast.Call, name: str, value: object) -> Splice:
    for keyword in call.keywords:
        if keyword.arg == name:
            return splice_of(file, keyword.value, str(value))
    # Before the last, so that a comment stays beside its argument.
    last = call.keywords[-1]
    lead, start = text.lead_of(last), (last.lineno, last.col_offset)
    return Splice(file, start, (), start, f"{name}={value}," + (" " if lead.strip() else f"\n{lead}"))


def give_mutex_ids(version: Version) -> Step:
    """Only in kernels with auto mutex: one without has chosen to do by hand."""
    step, outcome = Step(), version.outcome
    ids = iter(free_ids(outcome.used_mutexes, _core.MUTEX_IDS))
    for group, text, call in _calls_of(version, [each for each in outcome.racing_groups if each.has_auto_mutex]):
        file, listed = group.location.file, _value_of(call, "mutex_ids")
        # Groups on common bytes need common ids, which "auto" sees to.
        is_mismatched = isinstance(listed, ast.List) and not group.is_alone
        if listed is not None and not is_mismatched:
            continue
        own = list(itertools.islice(ids, group.depth)) if group.is_alone else []
        if len(own) < group.depth and not outcome.is_latest_dialect:
            continue
        value = own if len(own) == group.depth else '"auto"'
        step.splices.append(_with_keyword(file, text, call, "mutex_ids", value))
        if isinstance(listed, ast.List) and _value_of(call, "depth") is None:
            step.splices.append(_with_keyword(file, text, call, "depth", len(listed.elts)))
        step.remarks.append(f"give the tile group at {version.name(group.location)} mutex ids, for auto mutex")
    return step


def turn_auto_mutex_on(version: Version) -> Step:
    """Where groups have mutex ids that do nothing, which the device's compiler refuses."""
    step = Step()
    if not any(each.has_mutex_ids and not each.has_auto_mutex for each in version.outcome.racing_groups):
        return step
    for where in itertools.chain(*version.outcome.racing_kernels.values()):
        text = version.sources.get(where.file)
        decorators = [each for node in (text.parents if text else ()) for each in getattr(node, "decorator_list", ())]
        for call in (each for each in decorators if isinstance(each, ast.Call) and each.lineno == where.line):
            if isinstance(value := _value_of(call, "auto_mutex"), ast.Constant) and not value.value:
                step.splices.append(splice_of(where.file, value, "True"))
                step.remarks.append(f"turn auto mutex on at {version.name(where)}, as the kernel's groups have ids")
    return step


def give_event_ids(version: Version) -> Step:
    step, used = Step(), version.outcome.used_events
    calls = list(_calls_of(version, version.outcome.groups_between_stages))
    missing = [(*each, name) for each in calls for name in ("fwd_ids", "bwd_ids") if _value_of(each[2], name) is None]
    # Ids that did not run are taken too. Those of `sync_all` come last, and only a kernel with none needs them.
    for _, _, call in calls:
        for value in filter(None, (_value_of(call, name) for name in ("fwd_ids", "bwd_ids"))):
            used |= sum({1 << each.value for each in ast.walk(value) if isinstance(getattr(each, "value", None), int)})  # type: ignore[attr-defined]
    ids = list(free_ids(used, _core.EVENT_IDS))
    is_short = sum(group.depth for group, *_ in missing) > len(ids)
    for group, text, call, name in missing:
        count = 1 if is_short else group.depth
        own, ids = ids[:count], ids[count:]
        if own:
            step.splices.append(_with_keyword(group.location.file, text, call, name, own))
            step.remarks.append(f"give the tile group at {version.name(group.location)} `{name}`, for the pipeline")
    return step
