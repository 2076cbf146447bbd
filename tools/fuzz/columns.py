"""Transfers of tiles that have one column."""

from __future__ import annotations

from tools.fuzz.calls import Calls, Dice
from tools.fuzz.pieces import Piece, group, in_control_flow, operand, operands, section


def one_column(dice: Dice, tag: str) -> Piece:
    calls, rows = Calls(dice), dice.pick(32, 32, 64, 256)
    options = dice.pick("", "", ", layout=pl.DN", ", compact=1", f", pad={dice.member('TilePad')}")
    lines = [f"column = {group(dice, 'Vec', calls.dtype, [rows, 1], options)}.next()"]
    if dice.chance(0.6):
        lines.append(f"pl.set_validshape(column, [{operand(dice, dice.randint(1, rows), 0.6)}, {operand(dice, 1)}])")
    if dice.chance(0.15):
        lines.append(f"column = column[{operand(dice, dice.pick(0, 16), 0.5)}:, :]")
    for name, pointer in (("load", "x"), ("store", "y")):
        shape = dice.pick([rows, 1], [rows, 8], [1, rows], [rows, 3], [2, rows, 1])
        tensor = f"pl.make_tensor({pointer}, {operands(dice, shape)}, dtype=pl.DT_{calls.dtype})"
        if dice.chance(0.2):
            tensor = calls.tensor()
        pair = f"column, {tensor}" if name == "load" else f"{tensor}, column"
        extra = ", order=[1, 0]" * dice.chance(0.1)
        extra += ", atomic=pl.AtomicType.AtomicAdd" * (name == "store" and dice.chance(0.15))
        offsets = operands(dice, [0] * len(shape), 0.3)
        lines += in_control_flow(dice, [f"pl.{name}{dice.pick('', '', '_tile')}({pair}, {offsets}{extra})"])
    return Piece(section(False, calls.declarations + lines))
