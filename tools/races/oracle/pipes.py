"""The order that pipes, flags, mutexes, barriers, cross-core events and unit flags give to instructions."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tools.races.oracle.account import CUBE, Core, Instruction, byte_set
from tools.races.oracle.graph import NEVER, Graph

UNIT_FLAG_BYTES = 512


class Placed(NamedTuple):
    """An instruction with its nodes."""

    core: Core
    instruction: Instruction
    issue: int
    start: int
    end: int


def place(graph: Graph, cores: Mapping[Core, Sequence[Instruction]]) -> list[Placed]:
    placed = []
    for core, instructions in cores.items():
        own = list(_place_on_pipes(graph, core, instructions))
        _add_mutexes(graph, own)
        _add_unit_flags(graph, own)
        placed += own
    _add_flags_and_events(graph, list(cores), placed)
    return placed


def _place_on_pipes(graph: Graph, core: Core, instructions: Sequence[Instruction]) -> Iterator[Placed]:
    issued: list[int] = []
    gates: dict[str, list[int]] = defaultdict(list)
    ends: dict[str, list[int]] = defaultdict(list)
    for each in instructions:
        issue = graph.node(core, *issued)
        start = graph.node(core, issue, *gates[each.pipe])
        end = graph.node(core, start)
        if each.kind in ("bar_all", "sync_all"):
            graph.before[start] += itertools.chain(*ends.values())
        elif each.kind in ("set_flag", "set_event", "unlock", "barrier"):
            graph.before[end] += ends[each.pipe]
        waits = each.kind in ("wait_flag", "wait_event", "lock", "barrier", "bar_all", "sync_all", "spin")
        gates[each.pipe] = [end if waits or each.pipe == "V" else start]
        ends[each.pipe].append(end)
        only_reads = each.kind == "work" and all(touch.mode == "read" for touch in each.touches)
        issued = [issue] if each.pipe != "S" else [end if waits or only_reads else start]
        yield Placed(core, each, issue, start, end)


def _peers(cores: Sequence[Core], core: Core, each: Instruction) -> Iterator[tuple[Core, Hashable]]:
    """The cores at the other end of an event or a barrier, each with the counter between the two."""
    block, index = core
    for other in cores:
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


def _add_flags_and_events(graph: Graph, cores: Sequence[Core], placed: Sequence[Placed]) -> None:
    sets: dict[Hashable, list[int]] = defaultdict(list)
    waits: dict[Hashable, list[int]] = defaultdict(list)
    for core, each, _, start, end in placed:
        if each.kind == "set_flag":
            sets[core, each.pipe, each.detail, each.id].append(end)
        elif each.kind == "wait_flag":
            waits[core, each.detail, each.pipe, each.id].append(end)
        elif each.kind in ("set_event", "wait_event", "sync_all"):
            peers = list(_peers(cores, core, each))
            for other, counter in peers:
                if each.kind != "wait_event":
                    sets[core, other, counter].append(start if each.kind == "sync_all" else end)
                if each.kind != "set_event":
                    waits[other, core, counter].append(end)
            if not peers and each.kind == "wait_event":
                graph.before[end].append(NEVER)
    for channel, nodes in waits.items():
        for wait, set_ in zip(nodes, itertools.chain(sets[channel], itertools.repeat(NEVER)), strict=False):
            graph.before[wait].append(set_)


def _add_mutexes(graph: Graph, placed: Sequence[Placed]) -> None:
    # By id, each hold as [pipe, the end of its unlock].
    holds: dict[int, list[tuple[str, list[int]]]] = defaultdict(list)
    locks = []
    for _, each, _, _, end in placed:
        unfinished = [unlock for pipe, unlock in holds[each.id] if pipe == each.pipe and not unlock]
        if each.kind == "lock":
            locks.append((end, [unlock for pipe, unlock in holds[each.id] if pipe != each.pipe]))
            graph.before[end] += [NEVER] * len(unfinished)
            holds[each.id].append((each.pipe, []))
        elif each.kind == "unlock" and unfinished:
            unfinished[0].append(end)
    for end, unlocks in locks:
        graph.before[end] += [unlock[0] if unlock else NEVER for unlock in unlocks]


def _add_unit_flags(graph: Graph, placed: Sequence[Placed]) -> None:
    """On each unit of L0C, matmuls and the reads of their sums take turns, matmuls first.

    `Final` ends a turn. Like a set, it follows all earlier work of its pipe.
    """
    users: dict[int, list[Placed]] = defaultdict(list)
    for each in placed:
        if each.instruction.kind == "work" and each.instruction.detail:
            sums = next(touch.bytes for touch in each.instruction.touches if touch.memory == "L0C")
            for address in range(0, sums.bit_length(), UNIT_FLAG_BYTES):
                if sums & byte_set(address, UNIT_FLAG_BYTES):
                    users[address].append(each)
    for sharing in users.values():
        matmuls = _turns([each for each in sharing if each.instruction.pipe == "M"])
        reads = _turns([each for each in sharing if each.instruction.pipe != "M"])
        turns = itertools.chain(*itertools.zip_longest(matmuls, reads, fillvalue=list[Placed]()))
        for earlier, later in itertools.pairwise(turns):
            has_ended = earlier and earlier[-1].instruction.detail == "Final"
            for each in later:
                graph.before[each.start] += _ends_up_to(earlier[-1], placed) if has_ended else [NEVER]


def _ends_up_to(last: Placed, placed: Sequence[Placed]) -> list[int]:
    return [each.end for each in placed if each.instruction.pipe == last.instruction.pipe and each.end <= last.end]


def _turns(operations: Sequence[Placed]) -> list[list[Placed]]:
    turns: list[list[Placed]] = [[]]
    for each in operations:
        turns[-1].append(each)
        if each.instruction.detail == "Final":
            turns.append([])
    return turns
