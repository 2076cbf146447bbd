"""The core whose program is running, and the instructions that it has issued."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

from tools.races.oracle import CUBE, Instruction, Touch

if TYPE_CHECKING:
    from tools.races.stand_in.memory import Group, Tile

#: The name under which a kernel's text is compiled.
FILE = "<kernel on the stand-in>"


class NotModelled(Exception):
    """The kernel does something of which the stand-in cannot give an exact account."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise NotModelled(otherwise)


class Data:
    """A scalar or a register that came from memory. It can be passed on, but can decide nothing."""

    def _refuse(self, *_: object) -> NoReturn:
        raise NotModelled("a branch or an address that depends on data")

    __bool__ = __index__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def kernel_line() -> int:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename != FILE:
        frame = frame.f_back
    return frame.f_lineno if frame else 0


@dataclass
class Core:
    block: int
    #: CUBE, or one of VECTORS.
    index: int
    block_count: int
    is_mixed: bool
    instructions: list[Instruction] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    #: The pipes that have used each group since the pipeline last cleared this.
    pipes_using: dict[Group, set[str]] = field(default_factory=dict)
    #: The calls of stages that the automatic pipeline will run later, by name. None if stages run at once.
    delayed: list[tuple[str, Callable[[], None]]] | None = None
    #: By line, what the running vector function has touched. None outside one.
    vector_touches: dict[int, list[Touch]] | None = None

    @property
    def is_cube(self) -> bool:
        return self.index == CUBE

    def require_program_order(self) -> None:
        require(self.delayed is None, "in a pipelined kernel, an operation outside the stages")
        require(self.vector_touches is None, "an operation on tiles in a vector function")

    def issue(self, kind: str, pipe: str, id: int = 0, detail: str = "") -> Instruction:
        self.require_program_order()
        self.instructions.append(Instruction(kind, pipe, kernel_line(), id, detail))
        return self.instructions[-1]

    @contextlib.contextmanager
    def auto_mutex(self, pipe: str, tiles: Iterable[Tile]) -> Iterator[None]:
        """Holds each mutex of the tiles, once."""
        ids: dict[int, None] = {}
        for tile in tiles:
            ids |= dict.fromkeys(tile.mutex_ids)
            if tile.group:
                self.pipes_using.setdefault(tile.group, set()).add(pipe)
        for id in ids:
            self.issue("lock", pipe, id)
        yield
        for id in ids:
            self.issue("unlock", pipe, id)


running: ContextVar[Core] = ContextVar("running")
