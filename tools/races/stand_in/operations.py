"""Transfers, matmuls and tile operations: the pipe of each, and what it reads and writes.

See docs/data-paths.md and docs/tile-operations.md.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from enum import Enum

from tools.races.oracle import VECTORS, Instruction, Touch, byte_set
from tools.races.stand_in.core import Data, NotModelled, require, running
from tools.races.stand_in.memory import FRACTAL_ROWS, Layout, MemorySpace, Pair, Tensor, Tile, round_up

Phase = Enum("Phase", "Final")
AtomicType = Enum("AtomicType", "AtomicAdd")
AccToVecMode = Enum("AccToVecMode", "DualModeSplitM DualModeSplitN")
UB, L1, L0A, L0B, L0C = MemorySpace
#: A matmul with this many fractals of sums ends before the next one on them starts.
FRACTALS_IN_ORDER = 10


def _work(pipe: str, operands: Sequence[object], *touches: Touch, phase: Phase | None = None) -> Instruction:
    core = running.get()
    require(pipe in ("S", "MTE2") or core.is_cube == (pipe in ("MTE1", "M", "FIX")), f"{pipe} on the other core")
    # With a phase, the unit flags guard L0C in place of its mutexes.
    locked = [each for each in operands if isinstance(each, Tile) and not (phase and each.space == L0C)]
    with core.auto_mutex(pipe, locked):
        work = core.issue("work", pipe, detail=phase.name if phase else "")
    work.touches += touches
    return work


def set_validshape(tile: Tile, shape: Pair) -> None:
    running.get().require_program_order()
    tile.valid = shape


def load(tile: Tile, tensor: Tensor, offsets: Sequence[int], *, order: Sequence[int] | None = None) -> None:
    last = len(tensor.shape) - 1
    require(order in (None, [last, last - 1]), "an order other than a transposition")
    require(tile.space in (UB, L1) and bool(order) == (tile.type.layout in (Layout.DN, Layout.ZN)), "such a load")
    read = tensor.touch("read", offsets, tile.valid[::-1] if order else tile.valid)
    _work("MTE2", [tile], read, tile.touch("write", whole_blocks=True))


def store(
    tensor: Tensor, tile: Tile, offsets: Sequence[int], *, atomic: AtomicType | None = None, phase: Phase | None = None
) -> None:
    require((tile.space, tile.type.layout) in ((UB, Layout.ND), (L0C, Layout.NZ)), "such a store")
    written = tensor.touch("atomic" if atomic else "write", offsets, tile.valid)
    _work("FIX" if tile.space == L0C else "MTE3", [tile], tile.touch("read"), written, phase=phase)


def _in_elements(tile: Tile, indices: Pair) -> Pair:
    return [index * extent for index, extent in zip(indices, tile.type.shape, strict=True)]


def load_tile(tile: Tile, tensor: Tensor, indices: Pair) -> None:
    load(tile, tensor, _in_elements(tile, indices))


def store_tile(tensor: Tensor, tile: Tile, indices: Pair, *, phase: Phase | None = None) -> None:
    store(tensor, tile, _in_elements(tile, indices), phase=phase)


def move(target: Tile, source: Tile, *, acc_to_vec_mode: AccToVecMode | None = None) -> None:
    path = source.space, target.space
    if path == (L0C, UB) and acc_to_vec_mode:
        rows, cols = source.valid
        by_rows = acc_to_vec_mode == AccToVecMode.DualModeSplitM
        require(rows % 2 == 0 if by_rows else cols % 32 == 0, "unequal halves")
        half = (rows // 2, cols) if by_rows else (rows, cols // 2)
        halves = [target.touch("write", half, vector_core=each) for each in VECTORS]
        _work("FIX", [target, source], source.touch("read"), *halves)
    elif path in ((L1, L0A), (L1, L0B)):
        extent = target.valid if target.type.compact else target.type.shape
        written = target.touch("write", extent, whole_blocks=True)
        _work("MTE1", [target, source], source.touch("read", extent, whole_blocks=True), written)
    elif path == (UB, UB):
        extent = [min(pair) for pair in zip(source.valid, target.valid, strict=True)]
        _work("V", [target, source], source.touch("read", extent), target.touch("write", extent))
    else:
        raise NotModelled(f"a move from {source.space.value} to {target.space.value}")


def insert(target: Tile, source: Tile, offset: Pair) -> None:
    require((source.space, source.type.layout, target.space) == (UB, Layout.NZ, L1), "such an insert")
    # The bytes stay as they are, so in a ZN target the source lands transposed.
    step = -1 if target.type.layout == Layout.ZN else 1
    written = target.touch("write", source.valid[::step], at=offset[::step])
    _work("MTE3", [target, source], source.touch("read"), written)


def _packed(tile: Tile, mode: str, extent: Pair) -> Touch:
    """A matmul packs its operands and its sums to their extents, whatever their tiles declare."""
    packed = Tile(dataclasses.replace(tile.type, compact=1), tile.addr)
    packed.valid = extent
    return packed.touch(mode)


def matmul_acc(sums: Tile, addend: Tile | None, left: Tile, right: Tile, *, phase: Phase | None = None) -> None:
    (m, k), n = left.valid, right.valid[1]
    touches = [_packed(sums, "write", (m, n)), _packed(left, "read", (m, k)), _packed(right, "read", (k, n))]
    touches += [_packed(addend, "read", (m, n))] if addend else []
    work = _work("M", [sums, addend, left, right], *touches, phase=phase)
    work.in_order = round_up(m, FRACTAL_ROWS) * round_up(n, FRACTAL_ROWS) >= FRACTALS_IN_ORDER * FRACTAL_ROWS**2


def matmul(sums: Tile, left: Tile, right: Tile, *, phase: Phase | None = None) -> None:
    matmul_acc(sums, None, left, right, phase=phase)


def elementwise(out: Tile, *sources: object) -> None:
    reads = [each.touch("read", out.valid) for each in sources if isinstance(each, Tile)]
    require(out.space == UB, "a fill outside UB")
    _work("V", [out, *sources], *reads, out.touch("write"))


def cast(out: Tile, source: Tile, *, mode: object = None) -> None:
    elementwise(out, source)


def _one_for_each(dim: int, extent: Pair) -> Pair:
    return (1, extent[1]) if dim else (extent[0], 1)


def reduce(out: Tile, source: Tile, scratch: Tile, *, dim: int = 0) -> None:
    """The device may overwrite all of `scratch`."""
    written = out.touch("write", _one_for_each(dim, source.valid)), scratch.touch("write", scratch.type.shape)
    _work("V", [out, source, scratch], source.touch("read"), *written)


def maximum(out: Tile, first: Tile, second: Tile, *, dim: int | None = None) -> None:
    if dim is None:
        elementwise(out, first, second)
    else:
        reduce(out, first, second, dim=dim)


def broadcast(out: Tile, source: Tile, spread: Tile, *, dim: int = 0) -> None:
    reads = source.touch("read", out.valid), spread.touch("read", _one_for_each(dim, out.valid))
    _work("V", [out, source, spread], *reads, out.touch("write"))


def _element(tile: Tile, mode: str, offset: int) -> None:
    require(isinstance(tile, Tile), "scalar access to global memory")
    size = tile.type.dtype.size
    _work("S", [tile], Touch(tile.memory(), byte_set(tile.addr + offset * size, size), mode))


def getval(tile: Tile, offset: int) -> Data:
    _element(tile, "read", offset)
    return Data()


def setval(tile: Tile, offset: int, value: object) -> None:
    _element(tile, "write", offset)
