"""Moments of a run, the order between them, and the accesses that lie between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tools.races.oracle.account import Core, Touch

#: The node that is never reached.
NEVER = 0


class Access(NamedTuple):
    core: Core
    pipe: str
    line: int
    touches: Sequence[Touch]
    start: int
    end: int
    in_order: bool = False
    #: For an access of a SIMT thread, the start of its launch.
    launch: int | None = None


class Graph:
    def __init__(self) -> None:
        #: For each node, those that happen before it.
        self.before: list[list[int]] = [[NEVER]]
        #: For each node, those that it waits for without being ordered after their accesses.
        self.awaits: list[list[int]] = [[]]
        self.block_of = [-1]
        self.accesses: list[Access] = []

    def node(self, core: Core, *before: int) -> int:
        self.before.append(list(before))
        self.awaits.append([])
        self.block_of.append(core[0])
        return len(self.before) - 1


def closure(edges: Sequence[Sequence[int]]) -> dict[int, int] | None:
    """For each node the set of those that lead to it, itself included, or None if some node can never happen."""
    known: dict[int, int] = {}
    waiting = list(range(NEVER + 1, len(edges)))
    while waiting:
        stuck = []
        for node in waiting:
            earlier = 1 << node
            for other in edges[node]:
                if other not in known:
                    stuck.append(node)
                    break
                earlier |= known[other]
            else:
                known[node] = earlier
        if len(stuck) == len(waiting):
            return None
        waiting = stuck
    return known
