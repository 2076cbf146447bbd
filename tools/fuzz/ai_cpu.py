"""Kernels for the control CPU."""

from __future__ import annotations

from tools.fuzz.calls import CALLABLE, Calls, Dice
from tools.fuzz.pieces import Piece, in_control_flow, operand

_MISUSES = (
    "with pl.section_vector(): pass", "t[0, 0] = t[a, b]", "a = t.shape[0]", "a = pl.numel(x)", "a = pl.numel(a)",
    "return f", "return t", "return a, b", "a = pl.get_block_idx()", "t = None", "a = pl.numel(t if a else table)",
)  # fmt: skip


def _statement(dice: Dice, dtype: str) -> list[str]:
    if dice.dares(0.15):
        calls = Calls(dice)
        call = calls.call(dice.choice(CALLABLE))
        return dice.pick([dice.choice(_MISUSES)], [*calls.declarations, call])
    index = dice.pick("pl.numel(table) - 1", "a % pl.numel(table)", operand(dice, 0, 0.7))
    value = f"pl.astype({dice.pick('a // b', 'f', 'pl.numel(t)', 'pl.getval(t, c)', 'a << c')}, pl.DT_{dtype})"
    return dice.pick(
        [f"pl.setval(table, {index}, {value})"],
        [f"if t {dice.pick('is', 'is not')} None:", f"    pl.setval(table, {index}, {value})"],
        [f"for i in pl.range(pl.numel({dice.pick('t', 'table')}) % 99):", f"    pl.setval(table, i, {value})"],
        ["while a > 0:", f"    a = a {dice.pick('// 2', '- 1', '- b')}"],
        [f"if {dice.pick('a > 16', 'x is None', 'table is None', 'b == 3')}:", f"    return {dice.pick('', '1', 'a')}"],
    )


def ai_cpu_kernel(dice: Dice, tag: str) -> Piece:
    dtype = dice.dtype()
    shapes = ("[pl.DYNAMIC]", "[pl.DYNAMIC, pl.DYNAMIC]", "[4, pl.STATIC]", "[8]", "[2, pl.DYNAMIC, 3]")
    parameters = [f"{name}: pl.Tensor[{dice.choice(shapes)}, pl.DT_{dtype}]" for name in ("t", "table")]
    parameters += [f"{name}: pl.Ptr[pl.DT_UINT8]" for name in "xy"]
    body = [line for _ in range(dice.randint(1, 4)) for line in in_control_flow(dice, _statement(dice, dtype))]
    body.append(dice.pick("pass", "return", "return 0", "return c // 17"))
    return Piece(body, [], "mode='aicpu_kernel'", parameters, is_whole=True)
