"""What the names of a function hold, now and at each earlier moment of the walk.

Branches and jumps need the earlier values. A copy of all names at each of them would make a long kernel cost the
square of its length.
"""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from typing import Any, NamedTuple

#: What a name holds on a path that has not assigned it.
UNBOUND: Any = object()


class Moment(NamedTuple):
    names: Names
    #: How many assignments came before.
    time: int

    def value_of(self, name: str) -> Any:
        return self.names.value_at(self.time, name)


class Names(dict[str, Any]):
    """Only assignments to single items are remembered. Assigning UNBOUND removes the name."""

    def __init__(self, initial: Mapping[str, Any]) -> None:
        self._assigned: list[str] = []
        self._histories: dict[str, list[tuple[int, Any]]] = {}
        self.assign(initial)

    def __setitem__(self, name: str, value: Any) -> None:
        if self.get(name, UNBOUND) is value:
            return
        self._histories.setdefault(name, []).append((len(self._assigned), value))
        self._assigned.append(name)
        if value is UNBOUND:
            del self[name]
        else:
            super().__setitem__(name, value)

    def assign(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self[name] = value

    def now(self) -> Moment:
        return Moment(self, len(self._assigned))

    def value_at(self, time: int, name: str) -> Any:
        history = self._histories.get(name, [])
        earlier = bisect.bisect_left(history, (time,))
        return history[earlier - 1][1] if earlier else UNBOUND

    def assigned_since(self, moment: Moment) -> list[str]:
        return list(dict.fromkeys(self._assigned[moment.time :]))

    def go_back_to(self, moment: Moment) -> None:
        self.assign({name: moment.value_of(name) for name in self.assigned_since(moment)})
