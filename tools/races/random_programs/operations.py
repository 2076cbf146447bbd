"""Random tile operations and scalar accesses, on few enough bytes that they often meet."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tools.races.oracle import VECTORS, Touch, byte_set
from tools.races.random_programs.lines import Turn, Work
from tools.races.random_programs.setting import PITCH, Setting

Toucher = Callable[[Turn, str], Touch]


class CubeTile(NamedTuple):
    """16 rows in a memory of the cube core."""

    #: Mat, Left, Right or Acc.
    space: str
    #: Its address and its width, both in fractals of 16 x 16.
    slot: int
    width: int = 1

    @property
    def fractal_bytes(self) -> int:
        return 1024 if self.space == "Acc" else 512

    def name(self, setting: Setting) -> str:
        dtype = "F32" if self.space == "Acc" else "F16"
        return setting.tile(f"[16, {16 * self.width}]", dtype, self.space, self.slot * self.fractal_bytes)

    def touch(self, mode: str) -> Touch:
        held = byte_set(self.slot * self.fractal_bytes, self.width * self.fractal_bytes)
        return Touch("L0C" if self.space == "Acc" else self.space, held, mode)


def _in_ub(setting: Setting, rows: int, cols: int) -> tuple[str, Toucher]:
    address, pitch = 32 * setting.random.randrange(6), setting.pick(cols, 16)
    held = byte_set(address, 4 * cols, 4 * pitch, rows)
    name = setting.tile(f"[{rows}, {pitch}]", "F32", "Vec", address, f"[{rows}, {cols}]")
    return name, lambda turn, mode: Touch(turn.core[1], held, mode)


def _in_gm(setting: Setting, rows: int, length: int, width: int) -> tuple[str, Toucher]:
    row, column = setting.random.randrange(4), 32 * setting.random.randrange(3)
    per_round = setting.pick(0, 1, min(rows, 4), 4)
    per_core = setting.pick(0, 24, 24, 24) if rows == 16 else setting.pick(0, 1, 12, 12, 12, 12)

    def touch(turn: Turn, mode: str) -> Touch:
        first = row + per_round * turn.i + per_core * turn.me
        return Touch("GM", byte_set(first * PITCH + column, length, PITCH, rows), mode)

    return f"[{row} + {per_round} * i + {per_core} * me, {column // width}]", touch


def scalar_access(setting: Setting, mode: str) -> Work:
    first, step = setting.random.randrange(40), setting.pick(0, 1, 8)
    index = f"{setting.tile('[1, 128]', 'F32', 'Vec', 0)}, {first} + {step} * i"
    call = f"pl.getval({index})" if mode == "read" else f"pl.setval({index}, 1.5)"
    return Work(False, "S", call, lambda turn: [Touch(turn.core[1], byte_set(4 * (first + step * turn.i), 4), mode)])


def vector_work(setting: Setting, pipe: str) -> Work:
    rows, cols = setting.pick(1, 2, 4), setting.pick(8, 16)
    tile, local = _in_ub(setting, rows, cols)
    if pipe == "V":
        other, source = _in_ub(setting, rows, cols)
        call = f"pl.add({tile}, {other}, 1.0)"
        return Work(False, pipe, call, lambda turn: [source(turn, "read"), local(turn, "write")])
    at, shared = _in_gm(setting, rows, 4 * cols, 4)
    if pipe == "MTE2":
        return Work(False, pipe, f"pl.load({tile}, g, {at})", lambda turn: [shared(turn, "read"), local(turn, "write")])
    mode = setting.pick("write", "write", "atomic")
    call = f"pl.store(g, {tile}, {at}{', atomic=pl.AtomicType.AtomicAdd' * (mode == 'atomic')})"
    return Work(False, pipe, call, lambda turn: [local(turn, "read"), shared(turn, mode)])


def cube_work(setting: Setting, pipe: str) -> Work:
    if pipe in ("M", "FIX"):
        sums = CubeTile("Acc", setting.pick(0, 1))
        return matmul(setting, sums) if pipe == "M" else read_of_sums(setting, sums)
    mat = CubeTile("Mat", setting.pick(0, 1))
    if pipe == "MTE2":
        at, shared = _in_gm(setting, 16, 32, 2)
        call = f"pl.load({mat.name(setting)}, h, {at})"
        return Work(True, pipe, call, lambda turn: [shared(turn, "read"), mat.touch("write")])
    left = CubeTile("Left", setting.pick(0, 1))
    call = f"pl.move({left.name(setting)}, {mat.name(setting)})"
    return Work(True, pipe, call, lambda _: [mat.touch("read"), left.touch("write")])


def matmul(setting: Setting, sums: CubeTile, accumulates: bool = False) -> Work:
    left, right = CubeTile("Left", setting.pick(0, 1)), CubeTile("Right", 0, sums.width)
    operands = ", ".join(each.name(setting) for each in [sums] * (1 + accumulates) + [left, right])
    call = f"pl.matmul{'_acc' * accumulates}({operands})"
    return Work(True, "M", call, lambda _: [left.touch("read"), right.touch("read"), sums.touch("write")])


def read_of_sums(setting: Setting, sums: CubeTile) -> Work:
    name, cols = sums.name(setting), 16 * sums.width
    if len(setting.kinds) == 2 and setting.chance(0.5):
        which, address = setting.pick(0, 1), 64 * setting.random.randrange(4)
        target = setting.tile(f"[16, {cols}]", "F32", "Vec", address)
        call = f"pl.move({target}, {name}, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec{which})"
        written = Touch(VECTORS[which], byte_set(address, 64 * cols), "write")
        return Work(True, "FIX", call, lambda _: [sums.touch("read"), written])
    at, shared = _in_gm(setting, 16, 4 * cols, 4)
    return Work(True, "FIX", f"pl.store(g, {name}, {at})", lambda turn: [sums.touch("read"), shared(turn, "write")])
