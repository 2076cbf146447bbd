"""A naive judge of races and deadlocks, against which the checker is tested.

It shares nothing with the checker's method. Each instruction has an issue, a start and an end; the machine's rules
are edges between those; the closure of the graph is computed in full; and accesses are compared byte by byte.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

CUBE, VECTORS = 0, (1, 2)
#: A block, and the core within it.
Core = tuple[int, int]


class Touch(NamedTuple):
    memory: Hashable
    #: Bit i stands for byte i.
    bytes: int
    #: "read", "write" or "atomic".
    mode: str


@dataclass
class Instruction:
    #: work, set_flag, wait_flag, lock, unlock, barrier, bar_all, set_event, wait_event or sync_all.
    kind: str
    pipe: str
    line: int = 0
    id: int = 0
    #: The other pipe of a flag, the mode of an event, the cores of a sync_all, or the phase of work.
    detail: str = ""
    touches: list[Touch] = field(default_factory=list)
    #: Whether the hardware finishes it before its pipe's next access to the same bytes.
    in_order: bool = False


@dataclass
class Verdict:
    deadlocks: bool
    #: The lines of each two accesses that conflict and have no order.
    races: set[frozenset[int]]


def byte_set(offset: int, length: int, stride: int = 0, count: int = 1) -> int:
    return sum(((1 << length) - 1) << (offset + run * stride) for run in range(count))


class _Graph:
    """Instruction n has the nodes 3n (issue), 3n + 1 (start) and 3n + 2 (end). Node 0 is never reached."""

    def __init__(self, cores: Mapping[Core, Sequence[Instruction]]) -> None:
        self.cores = cores
        self.before: dict[int, list[int]] = defaultdict(list)
        self.work: list[tuple[Core, Instruction, int]] = []
        self.sets: dict[Hashable, list[int]] = defaultdict(list)
        self.waits: dict[Hashable, list[int]] = defaultdict(list)
        self.size = 3
        for core, instructions in cores.items():
            self._add_core(core, instructions)
        for channel, waits in self.waits.items():
            sets = self.sets[channel]
            for number, wait in enumerate(waits):
                self.before[wait].append(sets[number] if number < len(sets) else 0)

    def _add_core(self, core: Core, instructions: Sequence[Instruction]) -> None:
        issued: list[int] = []
        gates: dict[str, list[int]] = defaultdict(list)
        ends: dict[str, list[int]] = defaultdict(list)
        first = self.size
        for each in instructions:
            issue, start, end = range(self.size, self.size + 3)
            self.size += 3
            self.before[issue] += issued
            self.before[start] += [issue, *gates[each.pipe]]
            self.before[end].append(start)
            if each.kind in ("bar_all", "sync_all"):
                self.before[start] += itertools.chain(*ends.values())
            elif each.kind in ("set_flag", "set_event", "unlock", "barrier"):
                self.before[end] += ends[each.pipe]
            holds_pipe = each.kind in ("wait_flag", "wait_event", "lock", "barrier", "bar_all", "sync_all")
            gates[each.pipe] = [end if holds_pipe else start]
            ends[each.pipe].append(end)
            only_reads = each.kind == "work" and all(touch.mode == "read" for touch in each.touches)
            issued = [issue] if each.pipe != "S" else [end if holds_pipe or only_reads else start]
            if each.kind == "work":
                self.work.append((core, each, start))
            self._add_signals(core, each, start, end)
        self._add_mutexes(instructions, first)
        self._add_unit_flags(instructions, first)

    def _peers(self, core: Core, each: Instruction) -> Iterator[tuple[Core, Hashable]]:
        """The cores at the other end of an event or a barrier, each with the counter between the two."""
        block, index = core
        for other in self.cores:
            same_kind = (other[1] == CUBE) == (index == CUBE)
            if each.kind == "sync_all":
                if same_kind or each.detail == "MIX":
                    yield other, each.detail
            elif each.detail == "INTER_BLOCK":
                if same_kind:
                    yield other, (each.detail, each.id)
            elif other[0] != block:
                continue
            elif each.detail == "INTER_SUBBLOCK":
                if same_kind:
                    yield other, (each.detail, each.id)
            elif not same_kind and (each.detail == "INTRA_BLOCK" or index != CUBE or other[1] == 1 + each.id // 16):
                yield other, each.id % 16

    def _add_signals(self, core: Core, each: Instruction, start: int, end: int) -> None:
        if each.kind == "set_flag":
            self.sets[core, each.pipe, each.detail, each.id].append(end)
        elif each.kind == "wait_flag":
            self.waits[core, each.detail, each.pipe, each.id].append(end)
        elif each.kind in ("set_event", "wait_event", "sync_all"):
            peers = list(self._peers(core, each))
            for other, counter in peers:
                if each.kind != "wait_event":
                    self.sets[core, other, counter].append(start if each.kind == "sync_all" else end)
                if each.kind != "set_event":
                    self.waits[other, core, counter].append(end)
            if not peers and each.kind == "wait_event":
                self.before[end].append(0)

    def _add_mutexes(self, instructions: Sequence[Instruction], first: int) -> None:
        # By id, each hold as [pipe, the end of its unlock].
        holds: dict[int, list[tuple[str, list[int]]]] = defaultdict(list)
        locks = []
        for number, each in enumerate(instructions):
            end = first + 3 * number + 2
            unfinished = [unlock for pipe, unlock in holds[each.id] if pipe == each.pipe and not unlock]
            if each.kind == "lock":
                locks.append((end, [unlock for pipe, unlock in holds[each.id] if pipe != each.pipe]))
                self.before[end] += [0] * len(unfinished)
                holds[each.id].append((each.pipe, []))
            elif each.kind == "unlock" and unfinished:
                unfinished[0].append(end)
        for end, unlocks in locks:
            self.before[end] += [unlock[0] if unlock else 0 for unlock in unlocks]

    def _add_unit_flags(self, instructions: Sequence[Instruction], first: int) -> None:
        """Matmuls and the reads of their sums take turns, matmuls first. A turn ends with a `Final` phase."""
        phased = [
            (each, first + 3 * number + 1, next(touch.bytes for touch in each.touches if touch.memory == "L0C"))
            for number, each in enumerate(instructions)
            if each.kind == "work" and each.detail
        ]
        for each, start, sums in phased:
            sharing = [(other, at) for other, at, held in phased if held & sums]
            finals = [(other, at) for other, at in sharing if other.detail == "Final"]
            turns = sum(other.pipe == each.pipe and at < start for other, at in finals) + (each.pipe != "M")
            rival_finals = [at for other, at in finals if other.pipe != each.pipe][:turns]
            if len(rival_finals) < turns:
                self.before[start].append(0)
            elif turns:
                last = rival_finals[-1]
                self.before[start] += [at + 1 for other, at in sharing if other.pipe != each.pipe and at <= last]

    def closure(self) -> dict[int, int] | None:
        """For each node the set of those before it, or None if some node can never happen."""
        known: dict[int, int] = {}
        waiting = list(range(3, self.size))
        while waiting:
            stuck = []
            for node in waiting:
                if all(other in known for other in self.before[node]):
                    earlier = 1 << node
                    for other in self.before[node]:
                        earlier |= known[other]
                    known[node] = earlier
                else:
                    stuck.append(node)
            if len(stuck) == len(waiting):
                return None
            waiting = stuck
        return known


def _conflict(a: Core, first: Instruction, b: Core, second: Instruction) -> bool:
    one_pipe = a == b and first.pipe == second.pipe
    if one_pipe and (first.pipe in ("S", "V") or first.in_order):
        return False
    return any(
        x.memory == y.memory
        and (x.mode != y.mode or x.mode == "write")
        and (str(x.memory).startswith("GM") or a[0] == b[0])
        and not (one_pipe and x.memory == "scaling")
        and x.bytes & y.bytes
        for x in first.touches
        for y in second.touches
    )


def judge(cores: Mapping[Core, Sequence[Instruction]]) -> Verdict:
    """`cores` gives each core's instructions in program order. Blocks share memories named "GM..."."""
    graph = _Graph(cores)
    known = graph.closure()
    if known is None:
        return Verdict(True, set())
    races = {
        frozenset((first.line, second.line))
        for (a, first, x), (b, second, y) in itertools.combinations(graph.work, 2)
        if not known[y] >> (x + 1) & 1 and not known[x] >> (y + 1) & 1 and _conflict(a, first, b, second)
    }
    return Verdict(False, races)
