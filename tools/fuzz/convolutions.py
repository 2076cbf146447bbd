"""The data path of a convolution, in two or three dimensions."""

from __future__ import annotations

from tools.fuzz.calls import FLOATS, Dice
from tools.fuzz.pieces import Piece, constant, group, in_control_flow, operand, operands, section


def _config(dice: Dice, window: list[int]) -> str:
    pairs = {"kernel": window, **{name: [dice.pick(1, 1, 1, 2) for _ in "hw"] for name in ("stride", "dilation")}}
    if dice.chance(0.1):
        pairs[dice.choice(list(pairs))] = [dice.pick(1, 7, 63), dice.pick(1, 7, 63)]
    fields = [f"{name}={[constant(dice, each) for each in pair]}" for name, pair in pairs.items()]
    fields.append(f"padding={operands(dice, [dice.pick(0, 1, 1, 2, 2, 255) for _ in range(4)])}")
    if dice.chance(0.3):
        fields.append(f"pad_value={dice.choice(FLOATS) if dice.is_bold else dice.pick(1, -2.5)}")
    return f"pl.Img2ColConfig({', '.join(fields)})"


def _load(dice: Dice, name: str, dtype: str, shape: list[int], layout: str, at: int, rank: int) -> list[str]:
    lines = [f"{name} = {group(dice, 'Mat', dtype, shape, f', layout=pl.{layout}', at)}.next()"]
    narrowed = [dice.pick(each, each, dice.randint(1, each)) for each in shape[:-2]] + shape[-2:]
    narrow = [f"pl.set_validshape({name}, {operands(dice, narrowed, 0.25)})"]
    load = [f"pl.load({name}, {name}_gm, {operands(dice, [0] * rank, 0.1)})"]
    return lines + dice.pick(load, load, narrow + load, narrow + load, load + narrow)


def convolution(dice: Dice, tag: str) -> Piece:
    dtype = dice.pick("FP16", "BF16") if dice.chance(0.8) else dice.pick("INT8", "FP32", "INT16", "FP8E5M2", "UINT32")
    c0 = 32 if "8" in dtype else 16 if "16" in dtype else 8
    depth = [dice.pick(1, 2)] * dice.chance(0.35)
    c1, n1, h, w = dice.randint(1, 2), dice.randint(1, 3), dice.pick(1, 4, 8, 9), dice.pick(4, 8, 16, 5)
    window, rank = [dice.pick(1, 2, 3), dice.pick(1, 3)], 4 + len(depth)
    blocks = c1 * window[0] * window[1] * (depth[0] if depth else 1)
    channels, filters = c1 * c0 - dice.pick(0, 0, 5), 16 * n1 - dice.pick(0, 0, 3)

    def parameter(name: str, element: str, shape: list[int]) -> str:
        extents = [dice.pick("pl.DYNAMIC", "pl.STATIC") if dice.chance(0.04) else str(each) for each in shape]
        mark = "" if dice.dares(0.1) else ", pl.NCDHW" if depth else ", pl.NCHW"
        return f"{name}: pl.Tensor[[{', '.join(extents)}], pl.DT_{element}{mark}]"

    parameters = [
        parameter("image_gm", dtype, [2, channels, *depth, h, w]),
        parameter("filters_gm", dtype, [filters, channels, *depth, *window]),
        parameter("result", dice.pick("FP32", "FP16", "BF16"), [2, 16 * n1, *depth, *dice.pick([8, 8], [h, w])]),
    ]
    image = [dice.pick(1, 1, 1, 1, 2) if dice.is_bold else 1, *[1] * len(depth), c1, h, w, c0]
    weights = [blocks, n1, 16, c0] if depth or dice.chance(0.6) else [c1, *window, 16 * n1, c0]
    lines = _load(dice, "image", dtype, image, "NDC1HWC0" if depth else "NC1HWC0", 0, rank)
    lines += _load(dice, "filters", dtype, weights, "FRACTAL_Z_3D" if depth else "FRACTAL_Z", 0x20000, rank)
    m, k, n = dice.pick(16, 16, 32), c0 * dice.randint(1, c1 * window[0] * window[1]), 16 * dice.randint(1, n1)
    for name, element, shape in (("left", dtype, [m, k]), ("right", dtype, [k, n]), ("acc", "FP32", [m, n])):
        lines.append(f"{name} = {group(dice, name.title(), element, shape, dice.pick('', ', compact=1'))}.next()")
        if dice.chance(0.15):
            lines.append(f"pl.set_validshape({name}, {operands(dice, shape, 0.6)})")
    steps = [f"pl.move(right, filters, {operands(dice, [0, 0], 0.25)})"]
    # Other dtypes can only be loaded and moved.
    if dtype in ("FP16", "BF16") or dice.dares(0.3):
        positions = f"pos_m={operand(dice, dice.pick(0, 0, 16), 0.4)}, pos_k={operand(dice, 0, 0.3)}"
        steps += [
            f"pl.img2col(left, image, config={_config(dice, window)}, {positions})",
            "pl.matmul(acc, left, right)",
            f"pl.store(result, acc, {operands(dice, [0] * rank)})",
        ]
        # An early fault would hide the later steps.
        steps = steps[dice.pick(0, 0, 0, 1, 3) :]
    return Piece(section(True, lines + in_control_flow(dice, steps)), parameters=parameters)
