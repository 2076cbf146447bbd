"""The order among the threads of a SIMT launch, and what their atomics release."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tools.races.oracle.account import ThreadStep
from tools.races.oracle.atomics import Atomics, Launch, Signal, Spin
from tools.races.oracle.graph import NEVER, Access, Graph
from tools.races.oracle.pipes import Placed


@dataclass
class _Thread:
    steps: Iterator[ThreadStep]
    #: Its latest node.
    node: int
    #: What its next signal releases, as in `Signal`.
    releases: frozenset[int]
    releases_in_launch: frozenset[int] = frozenset()


def add_launch(graph: Graph, atomics: Atomics, launch: Placed) -> None:
    first = len(graph.before)
    threads = [_Thread(iter(steps), launch.start, frozenset({launch.start})) for steps in launch.instruction.threads]
    while (barriers := {_run_to_barrier(graph, atomics, launch, thread) for thread in threads}) != {None}:
        if len(barriers) > 1:
            graph.before[launch.end].append(NEVER)
            break
        met = graph.node(launch.core, *(thread.node for thread in threads))
        releases = frozenset(node for thread in threads for node in thread.releases)
        releases_in_launch = frozenset(node for thread in threads for node in thread.releases_in_launch)
        threads = [_Thread(thread.steps, met, releases, releases_in_launch) for thread in threads]
    graph.before[launch.end] += [thread.node for thread in threads]
    atomics.launches.append(Launch(launch.start, launch.end, range(first, len(graph.before))))


def _run_to_barrier(graph: Graph, atomics: Atomics, launch: Placed, thread: _Thread) -> int | None:
    """The line of the `syncthreads` that the thread reaches, or None if it ends."""
    for step in thread.steps:
        if step.kind == "syncthreads":
            return step.line
        node = thread.node = graph.node(launch.core, thread.node)
        if step.touch:
            graph.accesses.append(Access(launch.core, "V", step.line, [step.touch], node, node, launch=launch.start))
        elif step.kind == "threadfence":
            thread.releases |= {node}
        elif step.kind == "threadfence_block":
            thread.releases_in_launch |= {node}
        elif step.kind == "signal":
            atomics.add_signal(Signal(step.element, node, thread.releases, launch.start, thread.releases_in_launch))
        elif step.kind == "spin":
            # A node apart from program order, so that passing it on does not release the thread's own accesses.
            acquired, in_launch = graph.node(launch.core, launch.start), graph.node(launch.core, launch.start)
            graph.before[node] += [acquired, in_launch]
            thread.releases |= {acquired}
            thread.releases_in_launch |= {in_launch}
            atomics.spins.append(Spin(step.element, step.goal, node, acquired, launch.start, in_launch))
    return None
