"""Each fault is one change of a subject's text. Its condition says, independently of any run, which arguments fail."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tools.rare_faults.subjects import SUBJECTS


@dataclass(frozen=True)
class Fault:
    name: str
    subject: str
    right: str
    wrong: str
    fails: Callable[..., bool]

    @property
    def text(self) -> str:
        text = SUBJECTS[self.subject].text
        assert self.right in text, self.name
        return text.replace(self.right, self.wrong, 1)


def _tiles(extent: int, tile: int) -> int:
    return -(-extent // tile)


def _counts(size: int, blocks: int) -> list[int]:
    """Of each block of the copy by flags."""
    tiles = _tiles(size, 256)
    share = _tiles(tiles, blocks)
    return [max(0, min(share, tiles - block * share)) for block in range(blocks)]


_STORE = "pl.store(out, total, [row, col])"
_EXTENT = "extent = [min(ROWS, rows - row), min(COLS, cols - col)]"

FAULTS = [
    Fault(
        "a tail of one column is left out",
        "add",
        "pl.range(0, cols, COLS)",
        "pl.range(0, cols - 1, COLS)",
        lambda rows, cols, blocks: cols % 128 == 1,
    ),
    Fault(
        "a tail one short counts as full",
        "add",
        _EXTENT,
        "extent = [min(ROWS, rows - row), min(COLS, cols - col + (cols - col) % COLS // (COLS - 1))]",
        lambda rows, cols, blocks: cols % 128 == 127,
    ),
    Fault(
        "a corner of one element is left out",
        "add",
        _STORE,
        f"if extent[0] * extent[1] > 1:\n                    {_STORE}",
        lambda rows, cols, blocks: rows % 64 == 1 and cols % 128 == 1,
    ),
    Fault(
        "a corner one short both ways counts as full",
        "add",
        "pl.set_validshape(total, extent)",
        "pl.set_validshape(total, [extent[0], extent[1] - extent[0] % ROWS // 63 * (extent[1] % COLS // 127)])",
        lambda rows, cols, blocks: rows % 64 == 63 and cols % 128 == 127,
    ),
    Fault(
        "a tail of one row is lost in a block's third turn",
        "add",
        _STORE,
        f"if row // ROWS // pl.get_block_num() != 2 or extent[0] > 1:\n                    {_STORE}",
        lambda rows, cols, blocks: rows % 64 == 1 and rows // 64 // blocks == 2,
    ),
    Fault(
        "one odd width is special",
        "add",
        _STORE,
        f"if cols % COLS != 37:\n                    {_STORE}",
        lambda rows, cols, blocks: cols % 128 == 37,
    ),
    Fault(
        "a last row tile of one row is not counted",
        "matmul",
        "(rows + TILE - 1)",
        "(rows + TILE - 2)",
        lambda m, n, k: m % 128 == 1,
    ),
    Fault(
        "a last step of depth one is left out",
        "matmul",
        "pl.range(0, depth, TILE)",
        "pl.range(0, max(depth - 1, 1), TILE)",
        lambda m, n, k: k % 128 == 1 and k > 1,
    ),
    Fault(
        "a full third step starts the sum again",
        "matmul",
        "if first == 0:",
        "if first == 0 or (first == 2 * TILE and depth - first == TILE):",
        lambda m, n, k: k == 384,
    ),
    Fault(
        "the sum starts again for one column after an odd number of steps",
        "matmul",
        "if first == 0:",
        "if first == 0 or (n == 1 and first + k == depth and first // TILE % 2 == 0):",
        lambda m, n, k: n % 128 == 1 and _tiles(k, 128) in (3, 5),
    ),
    Fault(
        "a row one longer than a tile is not loaded again",
        "softmax",
        "if cols > COLS:",
        "if cols > COLS + 1:",
        lambda rows, cols: cols == 1025,
    ),
    Fault(
        "a last tile of one column is not summed",
        "softmax",
        "pl.add(total_row, total_row, part_row)",
        "if col < max(cols - 1, 1):\n                    pl.add(total_row, total_row, part_row)",
        lambda rows, cols: cols % 1024 == 1 and cols > 1,
    ),
    Fault(
        "a row one longer than a tile takes the short way",
        "softmax_registers",
        "if cols <= COLS:",
        "if cols <= COLS + 1:",
        lambda rows, cols: cols == 1025,
    ),
    Fault(
        "one row in a block's second turn is left out",
        "layer_norm",
        "ROWS, rows, pl.get_block_num() * ROWS",
        "ROWS, rows - max(0, 1 - (rows - 65) * (rows - 65)), pl.get_block_num() * ROWS",
        lambda rows, cols: rows == 65,
    ),
    Fault(
        "the last task is missed when the keys fill their tiles",
        "flash_attention",
        "is_last=first_key + TILE >= end_key",
        "is_last=first_key + TILE >= end_key + (0 if causal else 1)",
        lambda queries, keys, causal: not causal and keys % 128 == 0,
    ),
    Fault(
        "one query on the second vector core is not stored",
        "flash_attention",
        "queries > 0:",
        "queries > pl.get_subblock_idx():",
        lambda queries, keys, causal: queries % 128 == 65,
    ),
    Fault(
        "a flag is awaited in vain after three turns with a tail of one",
        "by_flags",
        "if i + 2 < count:",
        "if i + 2 < count - (1 if count == 3 and size % 256 == 1 else 0):",
        lambda size, blocks: size % 256 == 1 and 3 in _counts(size, blocks),
    ),
    Fault(
        "an idle block waits, if the last tile is full",
        "by_flags",
        "        for i in pl.range(count):",
        "        if count == 0 and size % 256 == 0:\n            take(MTE3, MTE2, 0)\n"
        "        for i in pl.range(count):",
        lambda size, blocks: size % 256 == 0 and 0 in _counts(size, blocks),
    ),
    Fault(
        "the last element of a product is left out",
        "flattened",
        "(size + 255) // 256",
        "(size + 254) // 256",
        lambda rows, cols: rows * cols % 256 == 1,
    ),
    Fault(
        "a tail of one row is lost when the slots have come round",
        "static",
        "if tail > 0:",
        "if tail > (1 if whole % 3 == 0 else 0) * min(whole, 1):",
        lambda rows: rows % 192 == 1 and rows // 192 % 3 == 0 and rows > 1,
    ),
]
