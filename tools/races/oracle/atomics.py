"""The order that atomics give, between scalar units and SIMT threads alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tools.races.oracle.graph import NEVER, Graph


class DependsOnSchedule(Exception):
    """The program has no single verdict."""


class Launch(NamedTuple):
    """The nodes of a SIMT launch."""

    start: int
    end: int
    inside: range


class Signal(NamedTuple):
    """An atomic that adds 1 to its element, and whose result is unused."""

    element: int
    node: int
    #: What happens before these nodes is released to everyone.
    releases: frozenset[int]
    #: The start of its SIMT launch, and what it releases only to the threads of that launch.
    launch: int | None = None
    releases_in_launch: frozenset[int] = frozenset()


class Spin(NamedTuple):
    """A loop that polls its element with an atomic, until the element has reached `goal`."""

    element: int
    goal: int
    #: The end of the loop.
    node: int
    #: The node that is to follow all that it acquires.
    acquires: int
    launch: int | None = None
    #: The same for what was released only within its launch, which it cannot pass on to other cores.
    acquires_in_launch: int = NEVER


class Atomics:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._signals: dict[int, list[Signal]] = defaultdict(list)
        self.spins: list[Spin] = []
        self.launches: list[Launch] = []

    def add_signal(self, signal: Signal) -> None:
        self._signals[signal.element].append(signal)

    def connect(self) -> None:
        for spin in self.spins:
            signals = self._signals[spin.element]
            if len(signals) > spin.goal:
                raise DependsOnSchedule("a spin can end before the last signal on its element")
            if len(signals) < spin.goal:
                self._graph.awaits[spin.node].append(NEVER)
            for signal in signals:
                self._graph.awaits[spin.node].append(signal.node)
                self._graph.before[spin.acquires] += signal.releases
                if signal.launch == spin.launch:
                    self._graph.before[spin.acquires_in_launch] += signal.releases_in_launch

    def require_progress(self, edges: Sequence[Sequence[int]], causes: Mapping[int, int]) -> None:
        """Tilepipe may halt a block while its SIMT threads spin, so no such spin may depend on the halted work."""
        block_of = self._graph.block_of
        outward = [
            (spin, signal)
            for spin in self.spins
            for signal in self._signals[spin.element]
            if spin.launch not in (None, signal.launch)
        ]
        if not outward:
            return
        messages = {signal.node for _, signal in outward}
        messages |= {other for node in causes for other in edges[node] if block_of[other] != block_of[node]}
        needed = [node for node in messages if any(causes[signal.node] >> node & 1 for _, signal in outward)]
        for start, end, inside in self.launches:
            if any(spin.launch == start for spin, _ in outward):
                for node in needed:
                    is_ordered = causes[start] >> node & 1 or node in inside or causes[node] >> end & 1
                    if block_of[node] == block_of[start] and not is_ordered:
                        raise DependsOnSchedule("a SIMT spin depends on work that runs beside a spinning launch")
