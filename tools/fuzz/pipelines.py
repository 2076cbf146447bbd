"""Automatic pipelines."""

from __future__ import annotations

from tools.fuzz.calls import Dice
from tools.fuzz.pieces import Piece, in_control_flow, indent, section, whole


def ragged_pipeline(dice: Dice, tag: str) -> Piece:
    """One loop, with scalar code between its stages."""
    depth = dice.randint(1, 3)
    ids = f"mutex_ids={[*range(depth)]}, fwd_ids={[*range(depth)]}, bwd_ids={[*range(4, 4 + depth)]}"
    sums = whole("Acc", "FP32", 32, 32)
    stages = [
        f"pl.move(passed.next(), {sums}, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)",
        "pl.store(pl.make_tensor(y, [512, 32], dtype=pl.DT_FP32), passed.next(), [task * 16, 0])",
        *(f"pl.atomic_add(pl.make_tensor(y, [64], dtype=pl.DT_INT32), {dice.pick('task', '1')}, 1)" for _ in range(3)),
    ][: dice.randint(2, 5)]
    helpers, loop = [], []
    for number, line in enumerate(stages):
        helpers += ["@pl.pipeline.stage", f"def stage{tag}_{number}(task, passed, y):", f"    {line}"]
        task = dice.pick("task", "task", "task + a", "state.task")
        loop += section((number % 2 == 0) != dice.dares(0.05), [f"stage{tag}_{number}({task}, passed, y)"])
        loop += dice.pick([], [], [], ["state.task += b"], ["if task == c:", f"    {dice.pick('continue', 'pass')}"])
    body = [
        f"passed = pl.make_tile_group(type=pl.TileType([16, 32], pl.DT_FP32), addrs=0, {ids})",
        "state = pl.struct('State', task=0)",
        *in_control_flow(dice, [f"for task in pl.range({dice.pick('5', 'c % 9', 'a, a + 4')}):", *indent(loop)]),
    ]
    return Piece(body, helpers, f"pipeline=pl.pipeline.PipelineConfig(preload={dice.pick(0, 1, 2, 2, 3, 64)})")


def _handover(dice: Dice, space: str, at: int, depth: int, number: int) -> str:
    """A group with an event id for each slot or one for all, and perhaps no backward ones."""
    depth = dice.randint(1, 4) if dice.dares(0.05) else depth
    first_mutex = 4 * (at // 0x8000 + (space == "Mat") * 2) + dice.dares(0.05)
    options = [f"addrs={at + 1024 * dice.dares(0.05)}", f"mutex_ids={[*range(first_mutex, first_mutex + depth)]}"]
    count = dice.pick(1, min(depth, 2) if dice.is_bold else depth)
    for side, name in enumerate(("fwd_ids", "bwd_ids")):
        first = dice.randrange(16) if dice.dares(0.1) else (2 * number + side) * min(depth, 2)
        if side == 0 or dice.chance(0.85):
            options.append(f"{name}={[*range(first, first + (dice.pick(1, count) if depth <= 2 else 1))]}")
    shape = [16, 32] if space == "Vec" else [32, 32]
    kind = f"pl.TileType({shape}, pl.DT_FP32, pl.MemorySpace.{space})"
    return f"pl.make_tile_group(type={kind}, {', '.join(options)})"


def pipelined_loops(dice: Dice, tag: str) -> Piece:
    """Up to three loops of cube, vector, cube, vector. The two products may share their bytes."""
    depth, is_reused = dice.pick(2, 2, 2, 3), dice.chance(0.6)
    sums, mode = whole("Acc", "FP32", 32, 32), "acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM"
    out = "pl.make_tensor(y, [512, 32], dtype=pl.DT_FP32)"
    fractal = "pl.make_tile(pl.TileType([16, 32], pl.DT_FP32, layout=pl.NZ), addr=0x20000)"
    stages = [
        [f"pl.move(first.next(), {sums}, {mode})"],
        [f"pl.store({out}, first.next(), [task * 16, 0])"],
        [f"pl.move({whole('Left', 'FP32', 32, 32)}, back.next())", f"pl.move(second.next(), {sums}, {mode})"],
        [f"pl.store({out}, second.next(), [task * 16, 0])"],
    ]
    if has_four := dice.chance(0.65):
        stages[1].append(f"pl.insert(back.next(), {fractal}, [pl.get_subblock_idx() * 16, 0])")
    else:
        stages = stages[:2]
    body = [
        f"first = {_handover(dice, 'Vec', 0, depth, 0)}",
        f"back = {_handover(dice, 'Mat', 0, depth, 1)}" if has_four else "back = 0",
        f"second = {_handover(dice, 'Vec', 0 if is_reused else 0x8000, depth, 2)}" if has_four else "second = 0",
    ]
    if not has_four and is_reused:
        # A partner without event ids, which only the vector cores use.
        kind = "pl.TileType([16, 32], pl.DT_INT32)"
        body[2] = f"second = pl.make_tile_group(type={kind}, addrs=0, mutex_ids={[*range(depth)]})"
        stages[1].append("pl.load(second.next(), pl.make_tensor(y, [16, 32], dtype=pl.DT_INT32), [0, 0])")
    helpers = []
    for number, lines in enumerate(stages):
        if dice.dares(0.15):
            lines = dice.pick(["pass"], lines * 2, dice.choice(stages))
        if dice.chance(0.1):
            lines = ["if task % 2 == 0:", *indent(lines)]
        helpers += ["@pl.pipeline.stage", f"def stage{number}(task, first, back, second, y):", *indent(lines)]
    for _ in range(dice.randint(1, 3)):
        loop = []
        for number in range(dice.randint(1, len(stages)) if dice.dares(0.15) else len(stages)):
            loop += section(number % 2 == 0, [f"stage{number}(task, first, back, second, y)"])
        loop = [f"for task in pl.range({dice.pick('5', '1', 'c % 9', 'a, a + 4', 'b')}):", *indent(loop)]
        body += in_control_flow(dice, loop) if dice.chance(0.4) else loop
    return Piece(body, helpers, f"pipeline=pl.pipeline.PipelineConfig(preload={dice.pick(0, 1, 1, 1, 2, 3)})")
