"""Kernels that take their addresses and extents from a tensor list or a tiling."""

from __future__ import annotations

from tools.fuzz.arguments import LIST_PARAMETER
from tools.fuzz.calls import Dice
from tools.fuzz.pieces import Piece, group, indent, operand, section


def tensor_list(dice: Dice, tag: str) -> Piece:
    dtype, is_cube = dice.dtype(), dice.chance(0.15)
    source = LIST_PARAMETER
    if dice.chance(0.12):
        source = dice.pick(
            "x", f"{source} + a", f"pl.make_ptr({source}, dtype=pl.DT_INT64)", f"({source}, {source})[c]"
        )

    def index() -> str:
        return dice.pick("i", "i", "i", "i", "0", operand(dice, 0, 1))

    pointer = f"pl.dynamic_input_ptr({source}, {index()})"
    if dice.chance(0.2):
        pointer = dice.pick(
            f"{pointer} + {operand(dice, 0, 1)}",
            f"{pointer} if a > 1 else pl.dynamic_input_ptr({source}, 0)",
            f"pl.dynamic_input_ptr({pointer}, 0)",
        )
    uses = ["pl.load(tile, part, [0, 0])", "part[0, a] = part[rows - 1, cols - 1]", "pl.store(part, tile, [0, 0])"]
    loop = [
        f"rows = pl.dynamic_input_dim({source}, {index()}, {operand(dice, 0)})",
        f"cols = pl.dynamic_input_dim({source}, {index()}, {operand(dice, 1)})",
        f"part = pl.make_tensor({pointer}, [rows, cols])",
        f"tile = {group(dice, 'Mat' if is_cube else 'Vec', dtype, [32, 32])}.next()",
        "pl.set_validshape(tile, [rows, cols])",
        *dice.sample(uses[: 2 if is_cube else 3], dice.randint(1, 2)),
    ]
    if dice.chance(0.3):
        loop[:2] = [f"rows, cols = 1, {operand(dice, 1, 0.5)}"]
    if dice.chance(0.08):
        # The descriptor changes after the launch has bound its addresses.
        word = f"pl.make_tensor({LIST_PARAMETER}, [1, 99], dtype=pl.DT_INT64)[0, {dice.pick('0', '1', '4', '10', 'c')}]"
        loop.insert(0, f"{word} {dice.pick('=', '+=')} a")
    body = section(is_cube, [f"for i in pl.range({dice.pick('1', '3', 'c % 5', 'c')}):", *indent(loop)])
    return Piece(body, parameters=[f"{LIST_PARAMETER}: pl.Ptr[pl.DT_{dtype}]"])


def tiling(dice: Dice, tag: str) -> Piece:
    kinds = ["int", *(dice.pick("int", "float", "bool") for _ in range(dice.randint(0, 4)))]
    dice.shuffle(kinds)
    fields, lines = [], ["cells = pl.make_tensor(y, [16, 16], dtype=pl.DT_FP32)"]
    for number, kind in enumerate(kinds):
        length = dice.pick(0, 0, 1, 3, 40)
        fields.append(f"field{number}: '{kind}[{length}]'" if length else f"field{number}: {kind}")
        value = f"sizes.field{number}" + (f"[{operand(dice, length - 1, 0.4)}]" if length else "")
        uses = {"int": f"cells[{value} // 2, 0] = f", "float": f"cells[0, 1] = {value}"}
        lines.append(uses.get(kind, f"if {value}: cells[1, int({value})] = f"))
    helpers = ["import dataclasses", "@dataclasses.dataclass", "class Sizes:", *indent(fields)]
    return Piece(section(False, lines), helpers, parameters=["sizes: Sizes"])
