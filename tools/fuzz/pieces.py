"""A part of a kernel, and the lines that many parts share."""

from __future__ import annotations

from dataclasses import dataclass, field

from tools.fuzz.calls import EXTREMES, JUNK, Dice


@dataclass
class Piece:
    body: list[str]
    #: The functions and classes that the kernel uses.
    helpers: list[str] = field(default_factory=list)
    #: For `pl.jit`.
    option: str = ""
    #: They follow the scalars `a`, `b`, `c` and `f`.
    parameters: list[str] = field(default_factory=list)
    #: A kernel of another mode holds no further piece, and lacks the parameters `x`, `y` and `t`.
    is_whole: bool = False


def indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def section(cube: bool, lines: list[str]) -> list[str]:
    return [f"with pl.section_{'cube' if cube else 'vector'}():", *indent(lines)]


def in_control_flow(dice: Dice, lines: list[str]) -> list[str]:
    if dice.chance(0.7):
        return lines
    return [dice.pick("for _ in pl.range(3):", "for _ in pl.range(c % 4):", "if a >= b:"), *indent(lines)]


def whole(space: str, dtype: str, rows: int, cols: int) -> str:
    return f"pl.make_tile(pl.TileType([{rows}, {cols}], pl.DT_{dtype}, pl.MemorySpace.{space}), addr=0)"


def on_filled_ub(dice: Dice, lines: list[str]) -> list[str]:
    """Mostly gives the tiles the bytes of `x`, which serve as values and as indices, and stores what comes of them."""
    barrier = ["pl.system.bar_all()"] if dice.chance(0.8) else []
    before = ["pl.load(ub, pl.make_tensor(x, [64, 1024]), [0, 0])"] if dice.chance(0.85) else []
    after = ["pl.store(pl.make_tensor(y, [64, 1024]), ub, [0, 0])"] if dice.chance(0.5) else []
    return section(False, [f"ub = {whole('Vec', 'UINT8', 64, 1024)}", *before, *barrier, *lines, *barrier, *after])


def constant(dice: Dice, usual: int) -> int:
    """Mostly `usual`, for an operand that the compiler must know."""
    if dice.dares(0.04):
        return dice.pick(usual + 1, usual - 1, usual * 2, usual // 2, usual + 16, 255, dice.choice(EXTREMES))
    return usual


def operand(dice: Dice, usual: int, variability: float = 0.15) -> str:
    """Mostly `usual`, or else a run-time value that a tame launch keeps close to it."""
    if dice.dares(0.01):
        return dice.choice(JUNK)
    if dice.chance(variability):
        name = dice.pick("a", "b", "c")
        return dice.pick(name, f"{usual} + {name} // 17", f"{usual} + {name} // 17", f"max({usual} - {name}, 1)")
    return str(constant(dice, usual))


def operands(dice: Dice, usual: list[int], variability: float = 0.15) -> str:
    if dice.dares(0.02):
        usual = dice.pick(usual[1:], [*usual, 1])
    return f"[{', '.join(operand(dice, each, variability) for each in usual)}]"


def group(dice: Dice, space: str, dtype: str, shape: list[int], options: str = "", at: int = 0, depth: int = 1) -> str:
    """Some groups end where their memory does, as a stray access leaves the simulator's buffer there."""
    size = depth * (1 if "8" in dtype else 2 if "16" in dtype else 8 if "64" in dtype else 4)
    for extent in shape:
        size *= extent
    end = {"Vec": 248, "Mat": 512, "Left": 64, "Right": 64, "Acc": 256}.get(space, 0) * 1024
    if end > size and dice.chance(0.25):
        at = (end - size) // 32 * 32 if space == "Vec" else (end - size) // 512 * 512
    shape = [constant(dice, extent) for extent in shape]
    dtype = dice.dtype() if dice.dares(0.04) else dtype
    kind = f"pl.TileType({shape}, pl.DT_{dtype}, pl.MemorySpace.{space}{options})"
    return f"pl.make_tile_group(type={kind}, addrs={at}, mutex_ids='auto', depth={depth})"
