"""Why one element is what it is, as objects and as text."""

from __future__ import annotations

import functools
import itertools
import os
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilepipe.findings import Location, as_html, place_text

#: The text has at most about this many lines. What does not fit is listed by its line numbers alone.
MAX_LINES = 50
WIDTH = 120
_SHOWN_REMARKS = 6

Remark = tuple[Location | None, str]


@dataclass(frozen=True)
class Step:
    """One operation of the source, with all its executions that have a part in the element.

    The fields describe one of them: that on the element's own way, or else the last.
    """

    operation: str
    location: Location
    value: Any
    #: The tile, register, scalar or tensor that it writes, and the logical position of `value` there.
    target: str
    position: tuple[int, ...]
    block: int
    core: str
    #: None outside a SIMT function.
    thread: int | None
    loops: dict[str, int] = field(hash=False)
    #: How many executions have a part.
    repeats: int
    #: What they read, as in "a[5, 0:256]" and "scale = 0.5".
    operands: tuple[str, ...]
    notes: tuple[str, ...]
    _value_text: str = field(repr=False)
    _extent: str = field(repr=False)
    _only_moves: bool = field(repr=False)


def _step(row: Sequence[Any]) -> Step:
    operation, location, value, target, position, block, core, thread, loops, repeats, operands, notes, *texts = row
    where = (block, core, thread if thread >= 0 else None, dict(loops))
    return Step(
        operation, location, value, target, tuple(position), *where, repeats, tuple(operands), tuple(notes), *texts
    )


class Explanation:
    def __init__(
        self,
        headline: str,
        account: Sequence[Any],
        has_decisions: bool,
        find_sources: Callable[[], frozenset[tuple[str, tuple[int, ...]]]],
    ) -> None:
        steps, self._remarks, self._steering, self._bystanders, inputs = account
        #: From the store back to the inputs.
        self.steps = list(map(_step, steps))
        self._headline, self._inputs = headline, [text for _, _, text in inputs]
        self._has_decisions, self._find_sources = has_decisions, find_sources

    @functools.cached_property
    def sources(self) -> frozenset[tuple[str, tuple[int, ...]]]:
        """Each `(parameter, index)` that the element depends on. No other element of any argument can change it."""
        return self._find_sources()

    def __str__(self) -> str:
        inputs = ", ".join(self._inputs) or "none"
        if self._has_decisions:
            inputs += "; and perhaps the data that decides branches and addresses elsewhere"
        ending = _remark_lines(self._remarks) + _wrapped(f"inputs: {inputs}", "")
        if self._bystanders:
            ending += _wrapped(f"no part in it, though they ran beside these: {_places_text(self._bystanders)}", "")[:2]
        least_steering = _steering_lines(self._steering, 0)
        steps = _step_lines(self.steps, MAX_LINES - 1 - len(ending) - len(least_steering))
        steering = _steering_lines(self._steering, MAX_LINES - 1 - len(ending) - len(steps))
        return "\n".join([self._headline, *steps, *ending, *steering])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(str(self), "#7d55d6")


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=indent, subsequent_indent=indent + "    ", break_on_hyphens=False)


def _places_text(locations: Iterable[Location]) -> str:
    """As in "add.py:12, :14, helpers.py:3"."""
    texts = []
    for file, lines in itertools.groupby(sorted({(each.file, each.line) for each in locations}), lambda each: each[0]):
        texts.append(os.path.basename(file) + ", ".join(f":{line}" for _, line in lines))
    return ", ".join(texts)


def _context_text(step: Step) -> str:
    text = step.core if step.core == "AI CPU" else f"block {step.block}, {step.core}"
    if step.thread is not None:
        text += f", thread {step.thread}"
    return text + _callers_text(step.location)


def _callers_text(location: Location) -> str:
    callers, caller = [], location.caller
    while caller is not None:
        callers.append(place_text(caller))
        caller = caller.caller
    return f", called from {' in '.join(callers)}" if callers else ""


def _lines_of(steps: Sequence[Step]) -> list[str]:
    """A step names its core, its callers and its loop variables only where they differ from those of the step above."""
    place_width = max(len(place_text(step.location)) for step in steps)
    name_width = max(len(step.operation) for step in steps)
    lines: list[str] = []
    context = None
    loops: dict[str, int] = {}
    for step in steps:
        if context != (context := _context_text(step)):
            lines += _wrapped(f"in {context}:", "")
            loops = {}
        target = f"{step.target}{list(step.position) if step.position else ''}"
        text = f"{target} = {step._value_text}" if target else step._value_text
        text += f" (of {step._extent})" if step._extent else ""
        text += f" <- {', '.join(step.operands)}" if step.operands else ""
        when = [f"{name} = {value}" for name, value in step.loops.items() if loops.get(name) != value]
        when += [f"{step.repeats} times"] * (step.repeats > 1)
        loops = step.loops
        start = f"  {place_text(step.location):<{place_width}}  {step.operation:<{name_width}}  "
        lines += textwrap.wrap(
            f"{text}  ({', '.join(when)})" if when else text,
            WIDTH,
            initial_indent=start,
            subsequent_indent=" " * len(start),
        )
        lines += [line for note in step.notes for line in _wrapped(f"note: {note}", "    ")]
    return lines


def _step_lines(steps: Sequence[Step], room: int) -> list[str]:
    """Leaves out plain moves first, and then the steps that are furthest from both the store and the loads."""

    def weight(number: int) -> tuple[bool, int]:
        is_plain = steps[number]._only_moves and not steps[number].notes
        return not is_plain, -min(number, 2 * (len(steps) - 1 - number))

    shown = sorted(range(len(steps)), key=weight, reverse=True)[: max(room, 2)]
    while True:
        lines = _lines_of([steps[number] for number in sorted(shown)]) if steps else []
        if hidden := [step.location for number, step in enumerate(steps) if number not in shown]:
            lines += _wrapped(f"and {len(hidden)} more in `.steps`, at {_places_text(hidden)}", "  ")[:4]
        if len(lines) <= room or len(shown) <= 2:
            return lines
        shown.pop()


def _remark_lines(remarks: Sequence[Remark]) -> list[str]:
    lines = []
    for location, text in remarks[:_SHOWN_REMARKS]:
        lines += _wrapped(f"{place_text(location)}{_callers_text(location)}: {text}" if location else text, "")
    if rest := [location for location, _ in remarks[_SHOWN_REMARKS:] if location]:
        lines += _wrapped(f"there is more of the kind at {_places_text(rest)}", "")[:2]
    return lines


def _steering_lines(steering: Sequence[Remark], room: int) -> list[str]:
    """With the values as far as there is room, and else with the line numbers alone."""
    told = [(location, text) for location, text in steering if location and text]
    lines: list[str] = []
    for count in range(min(len(told), max(room - 2, 0)), -1, -1) if steering else ():
        shown = told[len(told) - count :]
        width = max((len(place_text(location)) for location, _ in shown), default=0)
        lines = ["places, extents and masks:"] + [f"  {place_text(at):<{width}}  {text}" for at, text in shown]
        if rest := [location for location, text in steering if location and (location, text) not in shown]:
            lines += _wrapped(f"{'and ' * bool(shown)}{_places_text(rest)}", "  ")[:4]
        if len(lines) <= room:
            break
    return lines
