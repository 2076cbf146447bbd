"""`gemm` that walks K or N in steps."""

from __future__ import annotations

from tools.fuzz.calls import Dice
from tools.fuzz.pieces import Piece, constant, group, in_control_flow, operand, operands, section


def split_gemm(dice: Dice, tag: str) -> Piece:
    dtype = dice.pick("FP16", "FP16", "BF16", "FP32", "INT8", "FP8E4M3FN")
    sums, unit = "INT32" if dtype == "INT8" else "FP32", 32 if "8" in dtype else 16
    m, k, n = (unit * dice.randint(1, 3) for _ in range(3))
    along_k = dice.chance(0.5)
    step = unit * dice.randint(1, (k if along_k else n) // unit)
    options = [f"split{'k' if along_k else 'n'}={constant(dice, step)}"]
    lines = []
    for name, shape, at in (("a", [m, k], 0), ("b", [k, n], 0x20000)):
        if dice.chance(0.3):
            options.append(f"trans_{name}=True")
            shape.reverse()
        lines += [
            f"l1{name} = {group(dice, 'Mat', dtype, shape, at=at)}.next()",
            f"pl.load(l1{name}, pl.make_tensor(x, {shape}, dtype=pl.DT_{dtype}), {operands(dice, [0, 0], 0.05)})",
        ]

    def compact() -> str:
        return dice.pick("", ", compact=1", ", compact=1", f", compact={dice.pick(0, 2) if dice.is_bold else 1}")

    staging = (("l0a", "Left", [m, step if along_k else k]), ("l0b", "Right", [step, n] if along_k else [k, step]))
    for name, space, shape in staging:
        tiles = group(dice, space, dtype, shape, compact(), depth=dice.pick(1, 2))
        lines.append(f"{name} = {tiles}{dice.pick('', '', '.next()')}")
    lines.append(f"acc = {group(dice, 'Acc', sums, [m, n], compact())}.next()")
    for name, extent in (("m", m), ("k", k), ("n", n)):
        if dice.chance(0.4) and (along_k or name != "m" or dice.dares(0.2)):
            is_split = name == ("k" if along_k else "n")
            narrowed = dice.randint(step if is_split and not along_k else 1, extent)
            options.append(f"{name}={operand(dice, narrowed, 0.1 * dice.is_bold if is_split else 0.7)}")
    if (along_k and dice.chance(0.2)) or dice.dares(0.05):
        lines.append(f"bias = {group(dice, 'Bias', sums, [1, n])}.next()")
        options.append("bias=bias")
    call = f"pl.gemm(acc, l1a, l1b, l0a=l0a, l0b=l0b, {', '.join(options)}"
    again = [call.replace(", bias=bias", "") + f", init={'a > 1' if dice.dares(0.2) else False})"] * dice.chance(0.3)
    store = f"pl.store(pl.make_tensor(y, [{m}, {n}], dtype=pl.DT_{sums}), acc, [0, 0])"
    return Piece(section(True, [*lines, *in_control_flow(dice, [call + ")", *again]), store]))
