"""Random relays, in which SIMT threads and transfers pass some data on through barriers, fences and atomics.

A relay is built correct, and then one step may be dropped, moved or changed.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from tools.races.oracle import Touch, byte_set
from tools.races.random_programs.lines import Line, Turn, Work, flag
from tools.races.random_programs.setting import PITCH, Setting
from tools.races.random_programs.simt import ACCESSES, Launch, ScalarAtomic, Statement


class _Stage(NamedTuple):
    """Who has the data."""

    pipe: str
    #: None stands for all cores, and for all threads.
    only_on: int | None
    thread: int | None
    #: Which copy of the data, as an expression. Empty if there is one copy.
    slot: str


class _OnScalarUnit(NamedTuple):
    statement: Statement


#: Statements that follow each other share a launch. None ends a launch.
_Step = Statement | _OnScalarUnit | Line | None


def among_threads(setting: Setting) -> list[Line]:
    """Each core passes its own data among its own threads, so this suits any kernel."""
    return _Relay(setting, "own").lines()


def among_blocks(setting: Setting) -> list[Line]:
    """Either one copy of the data goes from block to block, or each block has a copy and all pass theirs on."""
    return _Relay(setting, setting.pick("single", "single", "ring")).lines()


class _Relay:
    def __init__(self, setting: Setting, shape: str) -> None:
        self._setting, self._shape = setting, shape
        # 33 threads are more than one warp.
        self._threads = (
            33 if setting.rounds == 1 and setting.chance(0.05) else setting.pick(2 if shape == "own" else 1, 2, 2, 3)
        )
        self._in_ub = shape == "own" and setting.chance(0.5)
        self._row = f"{setting.random.randrange(4)} + i" if setting.rounds > 1 else str(setting.random.randrange(4))
        self._column = 8 * setting.random.randrange(3)
        self._steps: list[_Step] = []
        stages = [self._stage() for _ in range(setting.pick(2, 2, 3))]
        self._access(stages[0], "write", "write", "write", "read", "atomic")
        for giver, taker in itertools.pairwise(stages):
            self._link(giver, taker)
            self._access(taker, "read", "read", "read", "write", "atomic")
        if setting.chance(0.7):
            self._damage()

    def _any_thread(self) -> int:
        return self._setting.pick(0, self._threads // 2, self._threads - 1)

    def _stage(self) -> _Stage:
        setting = self._setting
        thread, block = setting.pick(None, self._any_thread()), setting.random.randrange(setting.blocks)
        if self._shape == "own":
            return _Stage("V", None, thread, "me")
        pipe = setting.pick("V", "V", "V", "V", "V", "MTE2", "MTE3")
        if self._shape == "single":
            return _Stage(pipe, block, thread, "")
        return _Stage(pipe, None, thread, f"(me + {block}) % {setting.blocks}")

    def _access(self, stage: _Stage, *modes: str) -> None:
        setting = self._setting
        row = "0" if self._in_ub else self._row + f" + 12 * ({stage.slot})" * bool(stage.slot)
        if stage.pipe != "V":
            self._steps.append(self._transfer(stage, row))
            return
        columns = f"{self._column} + t", f"{self._column + self._threads - 1} - t"
        column = setting.pick(*columns) if stage.thread is None else str(self._column)
        self._steps.append(Statement(setting.pick(*modes), stage.only_on, stage.thread, row, column))

    def _transfer(self, stage: _Stage, row: str) -> Line:
        cols, column = 8 * (1 + self._threads // 8), self._column
        address = 1024 + 256 * len(self._steps)
        tile, at = self._setting.tile(f"[1, {cols}]", "F32", "Vec", address), f"[{row}, {column}]"
        loads = stage.pipe == "MTE2"

        def touches(turn: Turn) -> list[Touch]:
            return [
                Touch("GM", byte_set(PITCH * turn.value(row) + 4 * column, 4 * cols), "read" if loads else "write"),
                Touch(turn.core[1], byte_set(address, 4 * cols), "write" if loads else "read"),
            ]

        work = Work(False, stage.pipe, f"pl.load({tile}, g, {at})" if loads else f"pl.store(g, {tile}, {at})", touches)
        work.only_on = stage.only_on
        return work

    def _link(self, giver: _Stage, taker: _Stage) -> None:
        setting = self._setting
        is_local = (giver.pipe, giver.only_on, giver.slot) == ("V", taker.only_on, taker.slot) and taker.pipe == "V"
        if is_local and setting.chance(0.4):
            self._steps.append(Statement("syncthreads"))
            return
        # Each round has its own counters, so that a spin waits for every signal that its element ever gets.
        counter = str(next(setting.counters)) + " + 6 * i" * (setting.rounds > 1)
        is_shared = self._shape == "ring" and setting.chance(0.4)
        raised, polled = (
            counter if is_shared or not each.slot else f"{counter} + {each.slot}" for each in (giver, taker)
        )
        fence = "threadfence_block" if is_local and setting.chance(0.5) else "threadfence"
        signals = self._release(giver, raised, fence)
        if fence == "threadfence" and setting.chance(0.15):
            self._steps.append(None)
        self._acquire(taker, polled, signals * (setting.blocks if is_shared else 1))

    def _uses_scalar_unit(self, stage: _Stage) -> bool:
        return self._shape != "own" and self._setting.chance(0.15 if stage.pipe == "V" else 0.5)

    def _release(self, giver: _Stage, element: str, fence: str) -> int:
        """Returns the number of signals that each giving core sends."""
        signal = Statement("signal", giver.only_on, self._any_thread(), element=element)
        own_fence, barrier = Statement(fence, giver.only_on, giver.thread), Statement("syncthreads")
        if self._uses_scalar_unit(giver):
            self._steps += [*flag(False, giver.pipe, "S", 2), _OnScalarUnit(signal)]
        elif giver.pipe != "V":
            self._steps += [*flag(False, giver.pipe, "V", 2), signal]
        elif self._setting.chance(0.5):
            signal.thread = giver.thread
            self._steps += [own_fence, signal]
        else:
            late_fence = Statement(fence, giver.only_on, signal.thread)
            ways: list[list[_Step]] = [[own_fence, barrier], [barrier, late_fence], [barrier, late_fence], [None]]
            self._steps += [*self._setting.pick(*ways), signal]
        return self._threads if signal.thread is None else 1

    def _acquire(self, taker: _Stage, element: str, count: int) -> None:
        spin = Statement("spin", taker.only_on, self._any_thread(), element=element, count=count)
        if self._uses_scalar_unit(taker):
            self._steps.append(_OnScalarUnit(spin))
        elif taker.pipe != "V":
            self._steps += [spin, *flag(False, "V", taker.pipe, 2)]
        elif self._setting.chance(0.5):
            spin.thread = taker.thread
            self._steps.append(spin)
        else:
            self._steps += [spin, None if self._setting.chance(0.25) else Statement("syncthreads")]

    def _damage(self) -> None:
        setting, steps = self._setting, self._steps
        # Moving the first access up or the last one down would change nothing.
        position = setting.random.randrange(1, len(steps) - 1)
        step = steps[position]
        statement = step.statement if isinstance(step, _OnScalarUnit) else step
        if isinstance(statement, Statement) and statement.kind not in ACCESSES and setting.chance(0.5):
            self._change(statement)
            return
        del steps[position]
        kind = statement.kind if isinstance(statement, Statement) else ""
        if kind in (*ACCESSES, "signal") or setting.chance(0.4):
            steps.insert(max(0, position + setting.pick(-2, -1, -1, 1, 1, 2)), step)

    def _change(self, statement: Statement) -> None:
        setting = self._setting
        if statement.kind == "spin" and setting.chance(0.5):
            statement.kind = "peek"
        elif statement.kind == "spin":
            spins = [each for each in self._steps if isinstance(each, Statement) and each.kind == "spin"]
            wrong = [(each.element, each.count) for each in spins if each is not statement]
            # Element 0 gets no signal, so a spin on it ends at once or never.
            wrong += [("0", 0), ("0", 1), (statement.element.replace("(me +", "(me + 1 +"), statement.count)]
            statement.element, statement.count = setting.pick(*wrong)
        elif statement.kind == "threadfence" and setting.chance(0.7):
            statement.kind = "threadfence_block"
        else:
            statement.thread = self._any_thread()

    def lines(self) -> list[Line]:
        lines: list[Line] = []
        for in_launch, group in itertools.groupby(self._steps, lambda step: isinstance(step, Statement)):
            if in_launch:
                statements = [step for step in group if isinstance(step, Statement)]
                lines.append(Launch(self._setting, self._threads, self._in_ub, statements))
                continue
            for step in group:
                if isinstance(step, _OnScalarUnit):
                    lines.append(ScalarAtomic(step.statement))
                elif isinstance(step, Line):
                    lines.append(step)
        return lines
