"""Races among the loads and stores of one call of a vector function."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.races.oracle.account import RegisterStep, Touch

#: For each mode of `vf.mem_bar`, the earlier and the later accesses that it orders.
BARRIERS = {
    "VST_VLD": {("write", "read")},
    "VLD_VST": {("read", "write")},
    "VST_VST": {("write", "write")},
    "VV_ALL": {("write", "read"), ("read", "write"), ("write", "write")},
}


class _Access(NamedTuple):
    line: int
    register: str
    touch: Touch
    #: The positions of the accesses that are ordered before it.
    follows: set[int]


def races_in_call(steps: Sequence[RegisterStep]) -> Iterator[frozenset[int]]:
    """An access passes order on even if it shares no byte with the two that it links."""
    accesses: dict[int, _Access] = {}
    # For each register, the positions of the loads that its value is computed from.
    origins: dict[str, set[int]] = defaultdict(set)
    for now, step in enumerate(steps):
        inputs = {load for name in step.sources for load in origins[name]}
        if step.target:
            origins[step.target] = inputs | {now} if step.touch else inputs
        if not step.touch:
            continue
        later = _Access(step.line, step.target or step.sources[0], step.touch, set())
        for then, earlier in accesses.items():
            modes = (earlier.touch.mode, later.touch.mode)
            has_barrier = any(modes in BARRIERS[each.barrier] for each in steps[then:now] if each.barrier)
            if earlier.register == later.register or earlier.line == later.line or then in inputs or has_barrier:
                later.follows.update({then}, earlier.follows)
        for then, earlier in accesses.items():
            writes = "write" in (earlier.touch.mode, later.touch.mode)
            if writes and earlier.touch.bytes & later.touch.bytes and then not in later.follows:
                yield frozenset((earlier.line, later.line))
        accesses[now] = later
