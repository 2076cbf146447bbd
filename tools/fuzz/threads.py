"""SIMT code: whole kernels, cooperative groups and special functions."""

from __future__ import annotations

from tools.fuzz.calls import CALLABLE, FLOATS, Dice, ThreadCalls
from tools.fuzz.pieces import Piece, indent, on_filled_ub, operand, whole

_SPECIAL = "erfcx erfinv erfcinv normcdfinv j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1 jn jn yn yn".split()
_QUERIES = {
    "block": ("group_index().x", "thread_index().y", "group_dim().z"),
    "grid": ("block_rank()", "num_blocks()", "group_dim().y", "block_index().z", "is_valid()"),
    "tile": ("meta_group_rank()", "meta_group_size()"),
    "coalesced": ("meta_group_rank()", "meta_group_size()"),
}
_DIVERGENCE = ("if i % 3 == a:", "if i < 16:", "for _ in pl.range(i % 4):", "for _ in pl.range(2):", "if e > 0:")
_START = ["i = pl.simt.linear_thread_idx()", "e = g[i // 32 % 64, i % 32]"]


def _predicate(dice: Dice) -> str:
    return dice.pick("i % 3 == 0", "i < a", "e > 0", "c", "i & 4", "True")


def _method(dice: Dice, name: str, kind: str, dtype: str) -> str:
    """A statement that uses a group."""
    kind = dice.choice(list(_QUERIES)) if dice.dares(0.05) else kind
    if dice.chance(0.25):
        return f"{name}.sync()"
    target = "g[i // 32 % 64, i % 32]"
    if kind in ("block", "grid") or dice.chance(0.2):
        query = dice.pick("size()", "thread_rank()", *_QUERIES[kind])
    elif dice.chance(0.3):
        query = f"{dice.pick('any', 'all', 'ballot')}({_predicate(dice)})"
    else:
        shuffle = dice.pick("shfl", "shfl_up", "shfl_down", "shfl_xor" if kind == "tile" else "shfl")
        return f"{target} = {name}.{shuffle}(e, {dice.pick('i', '0xFFFFFFFF', *[operand(dice, 1, 0.6)] * 3)})"
    return f"{target} = pl.simt.cast({name}.{query}, pl.DT_{dtype})"


def _group_code(dice: Dice, dtype: str, has_grid: bool) -> list[str]:
    lines, kinds, size = ["block = pl.simt.this_thread_block()"], {"block": "block"}, 64
    if has_grid or dice.dares(0.05):
        lines.append("grid = pl.simt.this_grid()")
        kinds["grid"] = "grid"
    parent, margin = "block", ""
    for number in range(dice.randint(1, 3)):
        name = f"group{number}"
        if dice.chance(0.25):
            lines.append(margin + dice.choice(_DIVERGENCE))
            margin += "    "
        if dice.dares(0.1):
            parent = dice.choice(list(kinds))
        if (kinds[parent] != "coalesced" and size > 1 and dice.chance(0.6)) or dice.dares(0.05):
            size = max(size // dice.pick(2, 2, 4, 8), 1)
            made, kinds[name] = f"tiled_partition({parent}, {'i' if dice.dares(0.05) else operand(dice, size)})", "tile"
        elif parent != "block" and dice.chance(0.7):
            made, kinds[name] = f"binary_partition({parent}, {_predicate(dice)})", "coalesced"
        else:
            made, kinds[name] = "coalesced_threads()", "coalesced"
        lines.append(f"{margin}{name} = pl.simt.{made}")
        if dice.dares(0.1):
            misuses = (f"{name} if a else block", f"({name}, {name})[c]", f"{name} + 1", f"{name}.size")
            lines.append(f"{margin}{name} = {dice.choice(misuses)}")
        parent = name
        for used in (name, dice.choice(list(kinds))):
            guard = dice.pick(*_DIVERGENCE) + " " if dice.chance(0.12) else ""
            lines.append(margin + guard + _method(dice, used, kinds[used], dtype))
        if dice.chance(0.08):
            lines.append(f"{margin}if {_predicate(dice)}: return")
    return lines


def _special_code(dice: Dice) -> list[str]:
    lines = []
    for name in dice.sample(_SPECIAL, 3):
        order = f"{dice.pick('c', 'c', '2', '40', 'pl.simt.cast(i, pl.DT_INT32)')}, " * (name in ("jn", "yn"))
        value = dice.pick("e", "e", "f", "e * f", "e * 1e9", "pl.simt.cast(a, pl.DT_FP32)", dice.choice(FLOATS))
        lines.append(f"g[i // 32 % 64, i % 32] = pl.simt.{name}({order}{value})")
    return lines


def _in_vector_function(dice: Dice, dtype: str, lines: list[str]) -> Piece:
    helper = ["@pl.vector_function(mode='simt', max_threads=256)", "def threads(p, g, a, b, c, f):"]
    count = dice.pick("32", "64", "64", "(8, 4, 2)", "256", dice.pick("1", "33", "200"))
    operands = f"{whole('Vec', dtype, 64, 32)}, pl.make_tensor(x, [64, 32], dtype=pl.DT_{dtype})"
    return Piece(on_filled_ub(dice, [f"threads[{count}]({operands}, a, b, c, f)"]), helper + indent(_START + lines))


def _dtype(dice: Dice) -> str:
    return dice.dtype() if dice.dares(0.3) else dice.pick("FP32", "FP32", "INT32", "UINT32", "INT64")


def cooperative_groups(dice: Dice, tag: str) -> Piece:
    dtype = _dtype(dice)
    return _in_vector_function(dice, dtype, _group_code(dice, dtype, has_grid=False))


def special_functions(dice: Dice, tag: str) -> Piece:
    return _in_vector_function(dice, dice.dtype() if dice.dares(0.2) else "FP32", _special_code(dice))


def _grid_code(dice: Dice, dtype: str) -> list[str]:
    """Blocks that meet, or wait for each other."""
    place = f"pl.simt.{dice.pick('block_idx', 'grid_dim', 'thread_idx', 'block_dim')}().{dice.choice('xyz')}"
    steps = (
        f"g[{place}, {dice.pick('i % 32', 'i', 'a')}] = e",
        f"pl.simt.atomic_add(g, [{operand(dice, 0)}, {place} % 32], e)",
        "pl.simt.syncthreads()", "pl.simt.threadfence()", "meet()", "meet()", f"if {place} == a: return",
        f"if {place} > 0: meet()", f"for _ in pl.range({place} % 3): meet()",
        f"while pl.simt.atomic_add(p, [0, 0], pl.simt.cast(1, pl.DT_{dtype})) < b: pass",
    )  # fmt: skip
    return dice.sample(steps, 3)


def simt_kernel(dice: Dice, tag: str) -> Piece:
    calls = ThreadCalls(dice)
    calls.dtype = dtype = _dtype(dice)
    if dice.chance(0.35):
        lines = _group_code(dice, dtype, has_grid=True)
    elif dice.chance(0.6):
        lines = _grid_code(dice, dtype)
    elif dtype == "FP32" and dice.chance(0.4):
        lines = _special_code(dice)
    else:
        is_any = dice.dares(0.4)
        call = calls.call(dice.choice([name for name in CALLABLE if is_any or name.startswith("simt.")]))
        lines = [*calls.declarations, call]
    helper = ["@pl.vector_function(mode='simt')", "def meet():", "    grid = pl.simt.this_grid()", "    grid.sync()"]
    rows = dice.pick("64", "64", "pl.STATIC", "pl.DYNAMIC")
    parameters = [f"{name}: pl.Tensor[[{rows}, 32], pl.DT_{dtype}]" for name in "gp"]
    option = f"mode='simt', max_threads={dice.pick(128, 256, 2048)}"
    return Piece(_START + lines, helper, option, parameters, is_whole=True)
