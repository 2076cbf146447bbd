"""The lines that use atomics: SIMT launches with the statements of their functions, and scalar atomics."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from tools.races.oracle import Instruction, ThreadStep, Touch, byte_set
from tools.races.random_programs.lines import Line, Turn
from tools.races.random_programs.setting import PITCH, Setting

ACCESSES = ("read", "write", "atomic")


@dataclass
class Statement:
    """Its expressions may use `me`, `i` and the thread's index `t`."""

    #: One of `ACCESSES`, syncthreads, threadfence, threadfence_block, signal, spin, or peek: one poll, left unused.
    kind: str
    #: The only values of `me` and of `t` for which it runs.
    only_on: int | None = None
    thread: int | None = None
    #: Where an access goes.
    row: str = ""
    column: str = ""
    #: The element of `f` that a signal, a spin or a peek uses, and the count that a spin waits for.
    element: str = ""
    count: int = 0
    line: int = 0

    def condition(self) -> str:
        given = {"me": self.only_on, "t": self.thread}
        return " and ".join(f"{name} == {value}" for name, value in given.items() if value is not None)

    def source(self) -> str:
        place, poll = f"data[{self.row}, {self.column}]", f"simt.atomic_add(f[{self.element}], 0)"
        return {
            "read": f"_ = {place}",
            "write": f"{place} = {-1000 * self.line} - 200 * i - 33 * me - t",
            "atomic": f"simt.atomic_add({place}, 0.25)",
            "signal": f"simt.atomic_add(f[{self.element}], 1)",
            "spin": f"while {poll} < {self.count}: pass",
            "peek": poll,
        }.get(self.kind, f"simt.{self.kind}()")


class Launch(Line):
    def __init__(self, setting: Setting, threads: int, in_ub: bool, statements: list[Statement]) -> None:
        super().__init__(False, Instruction("work", "V"))
        self._name = f"threads{next(setting.numbers)}"
        self._data = setting.tile("[1, 128]", "F32", "Vec", 0) if in_ub else "g"
        self._threads, self._statements = threads, statements

    def define(self, text: list[str]) -> None:
        text += [
            f'@pl.vector_function(mode="simt", max_threads={self._threads})',
            f"def {self._name}(data, f, me, i):",
            "    t = simt.linear_thread_idx()",
        ]
        for condition, statements in itertools.groupby(self._statements, Statement.condition):
            if condition:
                text.append(f"    if {condition}:")
            for each in statements:
                each.line = len(text) + 1
                text.append(" " * (8 if condition else 4) + each.source())

    def source(self) -> str:
        return f"{self._name}[{self._threads}]({self._data}, f, me, i)"

    def performed(self, turn: Turn) -> Instruction:
        return dataclasses.replace(self.instruction, threads=[list(self._run(turn, t)) for t in range(self._threads)])

    def _run(self, turn: Turn, t: int) -> Iterator[ThreadStep]:
        for each in self._statements:
            if each.only_on not in (None, turn.me) or each.thread not in (None, t) or each.kind == "peek":
                continue
            if each.kind in ACCESSES:
                held = byte_set(PITCH * turn.value(each.row) + 4 * turn.value(each.column, t=t), 4)
                yield ThreadStep(
                    "access", each.line, Touch("GM" if self._data == "g" else turn.core[1], held, each.kind)
                )
            else:
                yield ThreadStep(each.kind, each.line, None, turn.value(each.element or "0"), each.count)


class ScalarAtomic(Line):
    """A signal, a spin or a peek that the scalar unit runs."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(False, Instruction(statement.kind, "S", goal=statement.count), only_on=statement.only_on)
        self._element = statement.element

    def source(self) -> str:
        poll = f"pl.atomic_load(f, {self._element})"
        return {
            "signal": f"pl.atomic_add(f, {self._element}, 1)",
            "spin": f"while {poll} < {self.instruction.goal}: pass",
            "peek": poll,
        }[self.instruction.kind]

    def performed(self, turn: Turn) -> Instruction:
        if self.instruction.kind == "peek":
            return Instruction("work", "S")
        return dataclasses.replace(self.instruction, id=turn.value(self._element))
