"""The automatic pipeline of one loop: when each stage runs, and the events around it. See docs/pipelines.md."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tools.races.oracle import Instruction
from tools.races.stand_in.core import Core, require, running
from tools.races.stand_in.memory import Group


@dataclass
class PipelineConfig:
    preload: int


@dataclass
class Stage:
    body: Callable[..., None]

    def __call__(self, *arguments: object) -> None:
        delayed = running.get().delayed
        if delayed is None:
            self.body(*arguments)
        else:
            delayed.append((self.body.__name__, functools.partial(self.body, *arguments)))


class _Step(NamedTuple):
    """One stage of one task."""

    stage: int
    task: int
    instructions: list[Instruction]
    #: The one pipe with which it uses each group that has event ids.
    pipes: dict[Group, str]


def _run_stages(core: Core, stages: Sequence[str], preload: int) -> list[_Step]:
    calls, core.delayed = core.delayed or [], None
    own = list(dict.fromkeys(name for name, _ in calls))
    require(own in (stages[0::2], stages[1::2]), "stages that do not alternate between the kinds of core")
    require([name for name, _ in calls] == own * (len(calls) // len(own)), "a task that leaves out a stage")
    due = []
    for number, (name, call) in enumerate(calls):
        stage, task = stages.index(name), number // len(own)
        # The first stage of each core has delay 0 or 1, and each later one `preload` more.
        delay = stage % 2 + stage // 2 * preload
        due.append((task + delay, stage, task, call))
    steps = []
    running.set(core)
    for _, stage, task, call in sorted(due, key=lambda each: each[:2]):
        core.instructions, core.pipes_using = [], {}
        call()
        shared = {group: pipes for group, pipes in core.pipes_using.items() if group.fwd_ids or group.bwd_ids}
        require(all(len(pipes) == 1 for pipes in shared.values()), "several pipes of a stage on a group with event ids")
        steps.append(_Step(stage, task, core.instructions, {group: min(pipes) for group, pipes in shared.items()}))
    return steps


def _event(kind: str, pipe: str, ids: Sequence[int], task: int) -> list[Instruction]:
    return [Instruction(kind, pipe, id=ids[task % len(ids)], detail="INTRA_BLOCK")] if ids else []


def run(block: Sequence[Core], stages: Sequence[str], config: PipelineConfig) -> None:
    """Runs the delayed stages of one block's cores. `stages` has their names in the order of the loop."""
    require(config.preload > 0, "a serial pipeline")
    steps = [_run_stages(core, stages, config.preload) for core in block]
    # Each core has its own objects for the groups, so the line of the declaration names a group.
    users: dict[int, set[int]] = defaultdict(set)
    for own in steps:
        for step in own:
            for group in step.pipes:
                users[group.line].add(step.stage)
    require(all(len(each) == 2 for each in users.values()), "event ids on a group that two stages do not share")

    for core, own in zip(block, steps, strict=True):
        core.instructions = []
        before: list[Instruction] = []
        after: list[Instruction] = []
        first_pipes = {step.stage: step.pipes for step in own if step.task == 0}
        for stage, task, instructions, pipes in own:
            require(pipes == first_pipes[stage], "a stage that uses a group with event ids only in some tasks")
            sets = []
            for group, pipe in pipes.items():
                produces = stage == min(users[group.line])
                awaited, given = (group.bwd_ids, group.fwd_ids) if produces else (group.fwd_ids, group.bwd_ids)
                core.instructions += _event("wait_event", pipe, awaited, task)
                sets += _event("set_event", pipe, given, task)
                if task == 0:
                    require(not _is_aliased(group, block), "another group on the bytes of one with event ids")
                    # Each slot starts free, and must end so.
                    outside, kind = (after, "wait_event") if produces else (before, "set_event")
                    for slot in range(len(group.tiles)):
                        outside += _event(kind, pipe, group.bwd_ids, slot)
            core.instructions += instructions + sets
        core.instructions = before + core.instructions + after


def _is_aliased(group: Group, block: Sequence[Core]) -> bool:
    others = [tile for core in block for other in core.groups if other.line != group.line for tile in other.tiles]
    return any(tile.overlaps(other) for tile in group.tiles for other in others)
