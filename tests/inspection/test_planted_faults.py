"""A fault that raises no finding has its line in the explanation of the first wrong element."""

import pytest

from tools import ROOT
from tools.wrong_values import explain_first_wrong, names_line

#: What follows the mask of the tail in `exponentiate`, and not that in `find_peaks`.
AFTER_TAIL = """
    end = width - width % LANES
    for i in pl.range(height):
        row = tile + i * COLS
        peak = vf.load_align"""
#: The example, a text in one of its lines, and what takes its place.
FAULTS = [
    ("add", "pl.add(total, left, right)", "pl.add(total, left, left)"),
    ("add", "pl.load(right, y, [row, col])", "pl.load(right, y, [row, 0])"),
    ("add", "min(COLS, cols - col)]", "min(COLS, cols - col - 1)]"),
    ("add", "pl.range(0, cols, COLS)", "pl.range(0, cols - COLS, COLS)"),
    ("matmul", "b_l0, [first, col]", "b_l0, [0, col]"),
    ("matmul", "if first == 0:", "if first >= 0:"),
    ("matmul", "k = min(TILE, depth - first)", "k = min(TILE, depth - first - 8)"),
    ("matmul", "tile_count = (rows + TILE - 1) // TILE", "tile_count = rows // TILE"),
    ("softmax", "pl.expand_mul(tile, tile, total)", "pl.expand_div(tile, tile, total)"),
    ("softmax", "pl.expands(total_row, 0.0)", "pl.expands(total_row, 1.0)"),
    ("softmax", "pl.add(total_row, total_row, part_row)", "pl.add(total_row, part_row, part_row)"),
    ("layer_norm", "pl.expand_sub(wide, wide, column)", "pl.expand_add(wide, wide, column)"),
    ("layer_norm", "pl.rsqrt(as_row, as_row)", "pl.sqrt(as_row, as_row)"),
    ("layer_norm", "pl.expand_add(wide, wide, shift, dim=1)", "pl.expand_add(wide, wide, scale, dim=1)"),
    ("layer_norm", "pl.load(tile, x, [row, 0])", "pl.load(tile, x, [0, 0])"),
    ("softmax_registers", "powers = vf.exp_sub(values, peak, every)", "powers = vf.exp_sub(peak, values, every)"),
    ("softmax_registers", "for col in pl.range(0, width, LANES):", "for col in pl.range(0, width - LANES, LANES):"),
    ("softmax_registers", "total = vf.load_align(totals, i * LANES)", "total = vf.load_align(totals, 0)"),
    (
        "softmax_registers",
        "total = vf.mul(old_total, old_scale, every)",
        "total = vf.mul(old_total, part_scale, every)",
    ),
    ("softmax_registers", f"% LANES){AFTER_TAIL}", f"% LANES - 1){AFTER_TAIL}"),
    ("double_buffering", "pl.div(tile, tile, divisor)", "pl.div(tile, divisor, tile)"),
    ("convolution", "pl.load(bank, weights, [first_filter, channel", "pl.load(bank, weights, [first_filter, 0"),
    ("convolution", "pos_m=position", "pos_m=0"),
    ("flash_attention", "first_lane + 1, task.keys, 1)", "first_lane + 1, task.keys, 2)"),
    (
        "flash_attention",
        "rescale = vf.exp_sub(old_max, new_max, every)",
        "rescale = vf.exp_sub(new_max, new_max, every)",
    ),
    ("flash_attention", "pl.load(values_l1, v, [task.head, task.first_key", "pl.load(values_l1, v, [0, task.first_key"),
    ("flash_attention", "is_last=first_key + TILE >= end_key", "is_last=first_key + TILE > end_key + TILE"),
]


@pytest.mark.parametrize(
    ("example", "right", "wrong"), FAULTS, ids=[f"{each[0]}: {each[2].splitlines()[0]}" for each in FAULTS]
)
def test_the_line_is_named(example, right, wrong):
    text = (ROOT / "examples" / f"{example}.py").read_text()
    assert text.count(right) == 1
    source, line = text.replace(right, wrong), text[: text.index(right)].count("\n") + 1
    said = explain_first_wrong(example, source)
    assert said is not None, "the fault must give wrong values and no finding"
    assert names_line(said, source, line), said


def test_a_line_that_has_no_part_is_not_named():
    text = (ROOT / "examples" / "add.py").read_text()
    said = explain_first_wrong("add", text.replace("pl.add(total", "pl.sub(total"))
    assert not names_line(said, text, text[: text.index("tile_type =")].count("\n") + 1)
