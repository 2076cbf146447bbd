"""Tensors, tiles and tile groups, and the bytes that their elements occupy. See docs/data-paths.md, "Layouts"."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from tools.races.oracle import Touch, byte_set
from tools.races.stand_in.core import kernel_line, require, running

Layout = Enum("Layout", "ND DN NZ ZN")
#: The extents of a matrix, or a place in it.
Pair = Sequence[int]
BLOCK_BYTES, FRACTAL_ROWS, MUTEXES = 32, 16, 32


class MemorySpace(Enum):
    Vec = "UB"
    Mat = "L1"
    Left = "L0A"
    Right = "L0B"
    Acc = "L0C"


class DType(NamedTuple):
    #: In bytes.
    size: int


FP16, FP32 = DType(2), DType(4)


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@dataclass
class Tensor:
    """Row-major, with no gaps, from the start of an argument."""

    memory: str
    shape: Sequence[int]
    dtype: DType

    def __class_getitem__(cls, annotation: tuple[object, ...]) -> object:
        """An annotation stands for its dtype. The argument gives the shape."""
        require(len(annotation) == 2, "a tensor with a layout")
        return annotation[1]

    def touch(self, mode: str, offsets: Sequence[int], extent: Pair) -> Touch:
        """`extent` lies along the last two axes."""
        full = [1] * (len(self.shape) - 2) + list(extent)
        first = 0
        for offset, count, limit in zip(offsets, full, self.shape, strict=True):
            require(0 <= offset <= limit - count, "a window outside its tensor")
            first = first * limit + offset
        size = self.dtype.size
        return Touch(self.memory, byte_set(first * size, extent[1] * size, self.shape[-1] * size, extent[0]), mode)


@dataclass
class TileType:
    shape: Pair
    dtype: DType
    target_memory: MemorySpace = MemorySpace.Vec
    layout: Layout | None = field(default=None, kw_only=True)
    compact: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        require(self.compact in (0, 1), "compact=2")
        defaults = {MemorySpace.Vec: Layout.ND, MemorySpace.Right: Layout.ZN}
        self.layout = self.layout or defaults.get(self.target_memory, Layout.NZ)

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.size


class Tile:
    def __init__(self, type: TileType, addr: int, mutex_ids: Sequence[int] = (), group: Group | None = None) -> None:
        self.type, self.addr, self.mutex_ids, self.group = type, addr, mutex_ids, group
        self.space, self.valid = type.target_memory, type.shape

    def memory(self, vector_core: int | None = None) -> str:
        """Each vector core has a UB of its own."""
        if self.space != MemorySpace.Vec:
            return str(self.space.value)
        require(vector_core or not running.get().is_cube, "the cube core has no UB")
        return f"UB {vector_core or running.get().index}"

    def touch(
        self,
        mode: str,
        extent: Pair | None = None,
        *,
        at: Pair = (0, 0),
        whole_blocks: bool = False,
        vector_core: int | None = None,
    ) -> Touch:
        """The valid shape, or else `extent`. With `whole_blocks`, each contiguous run is completed to 32 bytes."""
        kind, size = self.type, self.type.dtype.size
        # DN and ZN are the transposes of ND and NZ.
        step = -1 if kind.layout in (Layout.DN, Layout.ZN) else 1
        (rows, cols), (row, col), shape = (extent or self.valid)[::step], at[::step], kind.shape[::step]
        cols = round_up(cols, BLOCK_BYTES // size) if whole_blocks else cols
        require(row + rows <= shape[0] and col + cols <= shape[1], "a window outside its tile")
        if kind.layout in (Layout.ND, Layout.DN):
            held = byte_set((row * shape[1] + col) * size, cols * size, shape[1] * size, rows)
        else:
            width = 16 if self.space == MemorySpace.Acc else BLOCK_BYTES // size
            require(col % width == 0 and shape[0] % FRACTAL_ROWS == 0, "a part of a fractal")
            is_packed = kind.compact and self.space != MemorySpace.Mat
            pitch = round_up(self.valid[::step][0], FRACTAL_ROWS) if is_packed else shape[0]
            held = 0
            for first in range(col, col + cols, width):
                length = min(width, col + cols - first) * size
                held |= byte_set((first * pitch + row * width) * size, length, width * size, rows)
        return Touch(self.memory(vector_core), held << self.addr, mode)

    def overlaps(self, other: Tile) -> bool:
        return self.space == other.space and -self.type.bytes < self.addr - other.addr < other.type.bytes


class Group:
    def __init__(
        self,
        *,
        type: TileType,
        addrs: int,
        mutex_ids: Any = None,
        depth: int | None = None,
        fwd_ids: Sequence[int] | None = None,
        bwd_ids: Sequence[int] | None = None,
    ) -> None:
        self.fwd_ids, self.bwd_ids, self.cursor = fwd_ids or (), bwd_ids or (), -1
        self.line = kernel_line()
        self.tiles = [Tile(type, addrs + slot * type.bytes, (), self) for slot in range(depth or len(mutex_ids))]
        if mutex_ids == "auto":
            for tile in self.tiles:
                tile.mutex_ids = self._automatic_ids(tile)
        elif mutex_ids is not None:
            for tile, ids in zip(self.tiles, mutex_ids, strict=True):
                tile.mutex_ids = [ids] if isinstance(ids, int) else ids
        running.get().groups.append(self)

    def _automatic_ids(self, tile: Tile) -> Sequence[int]:
        """Only which tiles share an id matters, so these ids lie above all that a kernel can write."""
        guarded = [each for group in [*running.get().groups, self] for each in group.tiles if each.mutex_ids]
        for other in filter(tile.overlaps, guarded):
            is_twin = (other.addr, other.type.bytes) == (tile.addr, tile.type.bytes)
            require(is_twin, "automatic mutex ids for tiles that overlap in part")
            return other.mutex_ids
        require(len(guarded) < MUTEXES, "more automatic mutex ids than a core has")
        return [MUTEXES + len(guarded)]

    def __getitem__(self, slot: int) -> Tile:
        require(0 <= slot < len(self.tiles), "an index outside its group")
        return self.tiles[slot]

    def current(self) -> Tile:
        running.get().require_program_order()
        return self.tiles[self.cursor % len(self.tiles)]

    def next(self) -> Tile:
        self.cursor += 1
        return self.current()
