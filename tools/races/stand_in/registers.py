"""Vector functions, of which only the loads and stores touch memory. See docs/vector-functions.md."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace

from tools.races.oracle import Touch, byte_set
from tools.races.stand_in.core import Data, NotModelled, kernel_line, require, running
from tools.races.stand_in.memory import FP32, DType, Tile

LoadDist = Enum("LoadDist", "BRC_B32")
MaskPattern = Enum("MaskPattern", "ALL")
REGISTER_BYTES = 256


@dataclass
class Pointer:
    tile: Tile
    elements: int = 0

    def __add__(self, elements: int) -> Pointer:
        return Pointer(self.tile, self.elements + elements)

    def touch(self, mode: str, length: int) -> None:
        touches, kind = running.get().vector_touches, self.tile.type
        if touches is None:
            raise NotModelled("`vf` outside a vector function")
        first = self.elements * kind.dtype.size
        require(0 <= first <= kind.bytes - length, "a register that leaves its tile")
        touch = Touch(self.tile.memory(), byte_set(self.tile.addr + first, length), mode)
        touches.setdefault(kernel_line(), []).append(touch)


@dataclass
class Mask:
    """Selects the first `lanes` lanes."""

    lanes: int
    lane_bytes: int


def vector_function(body: Callable[..., None]) -> Callable[..., None]:
    def call(*arguments: object) -> None:
        core = running.get()
        by_line: dict[int, list[Touch]] = {}
        with core.auto_mutex("V", [each for each in arguments if isinstance(each, Tile)]):
            core.vector_touches = by_line
            body(*(Pointer(each) if isinstance(each, Tile) else each for each in arguments))
            core.vector_touches = None
            # A call is one task, so the order within it means nothing to other pipes. A race names the `vf` line.
            for line, touches in by_line.items():
                work = core.issue("work", "V")
                work.line, work.touches = line, _merged(touches)

    return call


def _merged(touches: list[Touch]) -> list[Touch]:
    """One touch for each mode, as the oracle compares every pair."""
    held = dict.fromkeys((each.mode for each in touches), 0)
    for each in touches:
        held[each.mode] |= each.bytes
    return [Touch(touches[0].memory, bytes, mode) for mode, bytes in held.items()]


def update_mask(count: int, *, dtype: DType = FP32) -> Mask:
    require(count >= 0, "a negative count of lanes")
    return Mask(min(count, REGISTER_BYTES // dtype.size), dtype.size)


def create_mask(*, pattern: MaskPattern = MaskPattern.ALL, dtype: DType = FP32) -> Mask:
    return update_mask(REGISTER_BYTES, dtype=dtype)


def load_align(source: Pointer, offset: int = 0, *, dist: LoadDist | None = None) -> Data:
    (source + offset).touch("read", 4 if dist == LoadDist.BRC_B32 else REGISTER_BYTES)
    return Data()


def store_align(target: Pointer, register: Data, mask: Mask, offset: int = 0) -> None:
    require(mask.lane_bytes == target.tile.type.dtype.size, "a mask for lanes of another width")
    (target + offset).touch("write", mask.lanes * mask.lane_bytes)


_ARITHMETIC = "full add mul muls div max exp_sub mul_add_dst astype reduce_max reduce_sum".split()
Vf = SimpleNamespace(
    update_mask=update_mask,
    create_mask=create_mask,
    load_align=load_align,
    store_align=store_align,
    de_interleave=lambda first, second: (Data(), Data()),
    **dict.fromkeys(_ARITHMETIC, lambda *operands, **options: Data()),
)
