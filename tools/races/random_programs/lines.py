"""The lines of a random kernel. Each can write its own source, and tell the oracle what a core does there."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple

from tools.races.oracle import Core, Instruction, Touch


class Turn(NamedTuple):
    """One core in one round of the kernel's loop."""

    core: Core
    #: The kernel's variables: `pl.get_block_idx()`, and the round.
    me: int
    i: int

    def value(self, expression: str, **variables: int) -> int:
        """Evaluates an integer expression of the kernel as plain Python."""
        return int(eval(_compiled(expression), {"me": self.me, "i": self.i, **variables}))


@functools.lru_cache(maxsize=4096)
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<expression>", "eval")


@dataclass(eq=False)
class Line:
    on_cube: bool
    instruction: Instruction
    #: The only value of `me` for which it runs, if there is one.
    only_on: int | None = dataclasses.field(default=None, kw_only=True)

    def define(self, text: list[str]) -> None:
        """Appends the function that it calls, if any, to the lines of the module."""

    def source(self) -> str:
        raise NotImplementedError

    def performed(self, turn: Turn) -> Instruction:
        return self.instruction


class Sync(Line):
    def __init__(self, on_cube: bool, kind: str, pipe: str = "S", id: int = 0, detail: str = "") -> None:
        super().__init__(on_cube, Instruction(kind, pipe, id=id, detail=detail))

    def source(self) -> str:
        each = self.instruction
        event = f"_cross_core(pipe={each.pipe}, event_id={each.id}, sync_mode=pl.CrossCoreSyncMode.{each.detail})"
        calls = {
            "set_flag": f"sync_src(set_pipe={each.pipe}, wait_pipe={each.detail}, event_id={each.id})",
            "wait_flag": f"sync_dst(set_pipe={each.detail}, wait_pipe={each.pipe}, event_id={each.id})",
            "lock": f"mutex_lock(pipe={each.pipe}, mutex_id={each.id})",
            "unlock": f"mutex_unlock(pipe={each.pipe}, mutex_id={each.id})",
            "barrier": f"bar_{each.pipe.lower()}()",
            "bar_all": "bar_all()",
            "set_event": "set" + event,
            "wait_event": "wait" + event,
            "sync_all": f"sync_all(core_type=pl.SyncCoreType.{each.detail})",
        }
        return "pl.system." + calls[each.kind]


def flag(on_cube: bool, source: str, target: str, id: int) -> list[Line]:
    return [Sync(on_cube, "set_flag", source, id, target), Sync(on_cube, "wait_flag", target, id, source)]


class Work(Line):
    """A tile operation or a scalar access."""

    def __init__(self, on_cube: bool, pipe: str, call: str, touches: Callable[[Turn], list[Touch]]) -> None:
        super().__init__(on_cube, Instruction("work", pipe))
        self._call, self._touches = call, touches

    def source(self) -> str:
        if not self.instruction.detail:
            return self._call
        kind = "AccPhase" if self.instruction.pipe == "M" else "STPhase"
        return f"{self._call.removesuffix(')')}, phase=pl.{kind}.{self.instruction.detail})"

    def performed(self, turn: Turn) -> Instruction:
        return dataclasses.replace(self.instruction, touches=self._touches(turn))
