"""The oracle's input: what each core ran, with every branch and address resolved."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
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


class RegisterStep(NamedTuple):
    """A load, a store, a computation or a barrier of a vector function."""

    line: int
    #: The register that it assigns.
    target: str = ""
    #: The registers and masks that it reads. A store has its data first.
    sources: tuple[str, ...] = ()
    touch: Touch | None = None
    #: The mode of a `vf.mem_bar`.
    barrier: str = ""


class ThreadStep(NamedTuple):
    """A statement that one SIMT thread ran."""

    #: access, syncthreads, threadfence, threadfence_block, signal or spin.
    kind: str
    line: int = 0
    touch: Touch | None = None
    #: A signal adds 1 to this element. A spin polls it with an atomic, until it has reached `goal`.
    element: int = 0
    goal: int = 0


@dataclass
class Instruction:
    #: work, set_flag, wait_flag, lock, unlock, barrier, bar_all, set_event, wait_event, sync_all, signal or spin.
    kind: str
    pipe: str
    line: int = 0
    #: Of a flag, a mutex or an event, or the element of a scalar signal or spin.
    id: int = 0
    #: The other pipe of a flag, the mode of an event, the cores of a sync_all, or the phase of work.
    detail: str = ""
    touches: list[Touch] = field(default_factory=list)
    #: Whether the hardware finishes it before its pipe's next access to the same bytes.
    in_order: bool = False
    #: What a spin waits for.
    goal: int = 0
    #: For work that calls a vector function.
    steps: Sequence[RegisterStep] = ()
    #: For work that is a SIMT launch.
    threads: Sequence[Sequence[ThreadStep]] = ()


def byte_set(offset: int, length: int, stride: int = 0, count: int = 1) -> int:
    return sum(((1 << length) - 1) << (offset + run * stride) for run in range(count))
