"""Builds the graph of a run, and compares each access with every other."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tools.races.oracle.account import Core, Instruction
from tools.races.oracle.atomics import Atomics, Signal, Spin
from tools.races.oracle.graph import Access, Graph, closure
from tools.races.oracle.pipes import Placed, place
from tools.races.oracle.registers import races_in_call
from tools.races.oracle.threads import add_launch


@dataclass
class Verdict:
    deadlocks: bool
    #: The lines of each two accesses that conflict and have no order.
    races: set[frozenset[int]]


def judge(cores: Mapping[Core, Sequence[Instruction]]) -> Verdict:
    """`cores` gives each core's instructions in program order. Blocks share memories named "GM...".

    Raises `DependsOnSchedule` for spins whose meaning the program does not fix.
    """
    graph = Graph()
    atomics = Atomics(graph)
    placed = place(graph, cores)
    for each in placed:
        _add_effects(graph, atomics, each)
    atomics.connect()
    edges = [before + awaits for before, awaits in zip(graph.before, graph.awaits, strict=True)]
    causes = closure(edges)
    known = closure(graph.before) if atomics.spins else causes
    if causes is None or known is None:
        return Verdict(True, set())
    atomics.require_progress(edges, causes)
    races = {
        frozenset((x.line, y.line))
        for x, y in itertools.combinations(graph.accesses, 2)
        if not known[y.start] >> x.end & 1 and not known[x.start] >> y.end & 1 and _conflict(x, y)
    }
    return Verdict(False, races.union(*(races_in_call(each.instruction.steps) for each in placed)))


def _add_effects(graph: Graph, atomics: Atomics, placed: Placed) -> None:
    core, each, issue, start, end = placed
    if each.kind == "signal":
        atomics.add_signal(Signal(each.id, issue, frozenset({issue})))
    elif each.kind == "spin":
        atomics.spins.append(Spin(each.id, each.goal, end, end))
    elif each.threads:
        add_launch(graph, atomics, placed)
    elif each.steps:
        graph.accesses += [Access(core, "V", step.line, [step.touch], start, end) for step in each.steps if step.touch]
    elif each.kind == "work":
        graph.accesses.append(Access(core, each.pipe, each.line, each.touches, start, end, each.in_order))


def _conflict(first: Access, second: Access) -> bool:
    one_launch = first.launch is not None and first.launch == second.launch
    one_pipe = first.core == second.core and first.pipe == second.pipe and not one_launch
    if one_pipe and (first.pipe in ("S", "V") or first.in_order):
        return False
    return any(
        x.memory == y.memory
        and (x.mode != y.mode or x.mode == "write")
        and x.bytes & y.bytes
        and (str(x.memory).startswith("GM") or first.core[0] == second.core[0])
        and not (one_pipe and x.memory == "scaling")
        for x in first.touches
        for y in second.touches
    )
