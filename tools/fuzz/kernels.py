"""Builds whole kernels from pieces: an operation with its operands, plain code, synchronisation or a family."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tools.fuzz import ai_cpu, columns, convolutions, gemms, passed_data, pipelines, simd_tiles, threads
from tools.fuzz.calls import CALLABLE, EXTREMES, FLOATS, JUNK, RECORDS, Calls, Dice, RegisterCalls, ThreadCalls
from tools.fuzz.pieces import Piece, in_control_flow, indent, on_filled_ub, section, whole

_SCALAR_DTYPES = ("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64")
_PIPE_PAIRS = (("MTE2", "V"), ("V", "MTE3"), ("MTE3", "MTE2"), ("S", "V"), ("V", "S"), ("MTE3", "S"))
#: Operations whose operands have the most freedom.
_TRANSFERS = ("load", "load", "store", "store", "move", "move", "move", "insert", "load_tile", "store_tile", "gather",
              "matmul", "vf.load_align", "vf.store_align", "vf.astype", "vf.gather", "cast",
              "dump_data", "getval")  # fmt: skip
_PAIRS = ("interleave", "mull", "addc", "subc")
_ODD_STATEMENTS = (
    "del n", "assert n", "raise ValueError", "import os", "global z", "n = lambda: 1", "n = [k for k in (1, 2)]",
    "n = {1: a}[b]", "n = {a}", "n = f'{a:>{b}}'", "n, *k = a, b, c", "n = (k := a)", "n = a @ b", "n = a ** b",
    "class K: pass", "def k(): pass", "with x: pass", "for k in (1, 2): pass", "yield", "n: int", "n = k = a",
    "n = (1, 2)[a:]", "n = a.b", "n = a()", "x[0] = 1", "n = t.shape[a]", "n = min(*[a, b], **{})",
    "n = 1j", "n = a is b", "n = [0] * a", "n = 'a' % a", "n = 1 << -1", "n = int('x')", "n = pl.range(3)[a]",
)  # fmt: skip


def _operation(name: str, dice: Dice, tag: str) -> Piece:
    calls = Calls(dice)
    lines = [calls.call(name)]
    if calls.is_cube:
        before = [f"pl.load({whole('Mat', 'FP16', 64, 128)}, pl.make_tensor(x, [64, 128], dtype=pl.DT_FP16), [0, 0])"]
        after = [f"pl.store(pl.make_tensor(y, [32, 32], dtype=pl.DT_FP32), {whole('Acc', 'FP32', 32, 32)}, [0, 0])"]
        return Piece(section(True, before + calls.declarations + in_control_flow(dice, lines) + after))
    return Piece(on_filled_ub(dice, calls.declarations + in_control_flow(dice, lines)))


def _has_target(name: str) -> bool:
    return any(parameter.name == "dst" for parameter in RECORDS[name].parameters)


def _vector_function(name: str, dice: Dice, tag: str) -> Piece:
    calls = RegisterCalls(dice)
    loop = [f"{dice.pick('u', 'u', 'u', 'r')} = {calls.call(name)}"]
    if any(word in name for word in ("store", "scatter", "mem_bar", "clear", "_pre")):
        loop = [loop[0].partition(" = ")[2]]
    elif dice.chance(0.7) and not name.endswith(("init", "_reg")):
        loop.append(f"vf.store_align(q + i * {dice.pick('64', '64', 'a')}, u{'[0]' * name.endswith(_PAIRS)}, m)")
        loop[0] = "u" + loop[0][1:]
    if "unalign" in name:
        loop.insert(0, "vf.load_unalign_pre(loading, p)")
        loop.append(calls.call("vf.store_unalign_post") if "store" in name else "pass")
    target = "vf.bit_cast(s, dtype=pl.DT_UINT16)" if "histogram" in name else "vf.load_align(q)"
    dtype = f"dtype=pl.DT_{calls.dtype}"
    mask = dice.pick(f"vf.update_mask(b, {dtype})", f"vf.create_mask(pattern={dice.member('MaskPattern')}, {dtype})")
    body = [
        "loading, storing = vf.load_unalign_init(), vf.unalign_reg_for_store()",
        f"for i in pl.range({dice.pick('1', '3', '9', 'c % 40', 'c % 40', 'c')}):",
        *indent(
            [f"m = {mask}", f"r = vf.load_align(p, i * {dice.pick('64', '64', 'b * 32')})", "s = vf.load_align(q)"]
        ),
        *indent([f"u = {target}"] * (_has_target(name) and dice.chance(0.9)) + loop),
    ]
    call = f"registers{tag}({calls.tile()}, {calls.tile()}, a, b, c, f)"
    helper = ["@pl.vector_function", f"def registers{tag}(p, q, a, b, c, f):", *indent(body)]
    return Piece(on_filled_ub(dice, [*calls.declarations, call]), helper)


def _simt_function(name: str, dice: Dice, tag: str) -> Piece:
    calls = ThreadCalls(dice)
    calls.dtype = dice.pick("FP32", "FP32", "FP32", "FP16", "INT32", "UINT32", calls.dtype)
    call = calls.call(name)
    lines = [f"{calls.element()} = {call}" if dice.chance(0.5) and RECORDS[name].parameters else call]
    if dice.chance(0.3):
        lines = [dice.pick("if i % 3 == a:", "for _ in pl.range(i % 4):", "if e > 0:"), *indent(lines)]
    lines.append(dice.pick("pass", "pl.simt.syncthreads()", f"{calls.element()} = e", "pl.printf('%d', i // a)"))
    body = ["i = pl.simt.linear_thread_idx()", f"e = {calls.element()}", *lines]
    count = dice.pick("1", "32", "33", "64", "64", "(4, 3, 5)", "200")
    call = f"threads{tag}[{count}]({calls.tile()}, {calls.tensor()}, a, b, c, f)"
    helper = ["@pl.vector_function(mode='simt', max_threads=256)", f"def threads{tag}(p, g, a, b, c, f):"]
    return Piece(on_filled_ub(dice, [*calls.declarations, call]), helper + indent(body))


def _expression(dice: Dice, depth: int = 2) -> str:
    if depth == 0 or dice.chance(0.2):
        return dice.choice(JUNK) if dice.dares(0.01) else dice.pick("n", "a", "b", "c", dice.integer())
    left, right = (f"({_expression(dice, depth - 1)})" for _ in range(2))
    if dice.chance(0.5):
        return f"{left} {dice.pick('+', '-', '*', '//', '%', '<<', '>>', '&', '|', '^')} {right}"
    return dice.pick(
        f"-{left}", f"~{left}", f"abs({left})", f"min({left}, {right})", f"max({left}, {right})",
        f"int({left} / {right})", f"pl.constexpr(2) * {left}",
        f"{left} if {_condition(dice)} else {right}", f"pl.astype({left}, pl.DT_{dice.choice(_SCALAR_DTYPES)})",
        f"int(f {dice.pick('*', '//', '%', '-')} {dice.choice(FLOATS)})", f"(a, b, 3)[{left}]", f"cells[{left}]",
        f"ring[{left}].sizes[{right}]", f"grid[{left}, {right}]", "t.shape[0]", "pl.get_block_idx()", "pair.first",
        f"pl.ceildiv({left}, {right})", "len(t.shape)", str(dice.choice(EXTREMES)),
    )  # fmt: skip


def _condition(dice: Dice) -> str:
    test = f"{dice.pick('n', 'a', 'c', 'f')} {dice.pick('<', '<=', '==', '!=', '>', '>=')} {dice.integer()}"
    return dice.pick(test, test, f"not {test}", f"{test} and b", f"{test} or b", "0 < a < b", "a in (1, 2)", "True")


def _statements(dice: Dice, depth: int, in_loop: bool = False) -> list[str]:
    lines = []
    for _ in range(dice.randint(1, 2)):
        value, index = _expression(dice), dice.pick("1", "a % 2", "n", "c")
        if depth and dice.chance(0.5):
            bounds = dice.pick("3", "c % 5", "a, a + 3", "b, b - 4, -1", "0, 9, c", "a, b, 2**62", "b, a, -2**63")
            head = dice.pick(f"if {_condition(dice)}:", f"for k{depth} in pl.range({bounds}):", "while fuel > 0:")
            inner = _statements(dice, depth - 1, in_loop or not head.startswith("if"))
            lines += [head, *indent(["fuel -= 1", *inner])]
            if head.startswith("if") and dice.chance(0.5):
                lines += [dice.pick("else:", "elif b:"), *indent(_statements(dice, depth - 1, in_loop))]
        elif dice.chance(0.1):
            lines += [f"if {_condition(dice)}:", f"    {dice.pick('break', 'continue') if in_loop else 'return'}"]
        elif dice.dares(0.2):
            lines.append(dice.choice(_ODD_STATEMENTS))
        else:
            lines.append(dice.pick(
                f"n = {value}", f"n += {value}", f"n, fuel = {value}, fuel - 1", f"cells[{index}] = {value}",
                f"ring[{index}].row = {value}", f"grid[{index}, 0] = {value}", f"n = helper({value}, other=n)",
                f"pl.printf('%d', {value})", f"pl.pto_assert({_condition(dice)}, 'no')",
                f"typed: pl.DT_INT32 = {value}", f"cells[{index}] ^= {value}",
                f"pl.ssbuf_{dice.pick('load', 'store')}(ring[0], {dice.integer()})",
                f"small[{index}, {dice.integer()}] = small[0, {index}] + small.valid_shape[0] + small.shape[1]",
            ))  # fmt: skip
    return lines


def _plain_code(dice: Dice, tag: str) -> Piece:
    start = [
        "n, fuel, pair = a, 5, pl.make_tuple(first=b, second=x)",
        "cells, ring = pl.array(16, dtype=pl.DT_INT32), pl.struct_array(3, 'Task', row=0, sizes=[0, 0])",
        f"grid, small = pl.make_tensor(y, [16, 16], dtype=pl.DT_INT64), {whole('Vec', 'INT64', 16, 16)}",
    ]
    helper = ["def helper(value, *, other=1):", "    if value > other:", "        return other", "    return value + 1"]
    return Piece(section(False, start + _statements(dice, 2)), helper)


def _synchronisation(dice: Dice, tag: str) -> Piece:
    """Matched pairs, of which a half sometimes goes missing."""
    cube, vector = ["pass"], ["flags = pl.make_tensor(y, [64], dtype=pl.DT_INT32)"]
    for _ in range(dice.randint(1, 4)):
        source, target = (f"pl.PipeType.{pipe}" for pipe in dice.choice(_PIPE_PAIRS))
        number = dice.pick("0", "1", "1", "a % 8", "c")
        flag = f"(set_pipe={source}, wait_pipe={target}, event_id={number})"
        mutex = f"(pipe={target}, mutex_id={number})"
        event = f"_cross_core(pipe=pl.PipeType.MTE2, event_id={number})"
        halves = dice.pick(
            ((vector, f"pl.system.sync_src{flag}"), (vector, f"pl.system.sync_dst{flag}")),
            ((vector, f"pl.system.mutex_lock{mutex}"), (vector, f"pl.system.mutex_unlock{mutex}")),
            ((cube, f"pl.system.set{event}"), (vector, f"pl.system.wait{event}")),
            ((vector, f"pl.system.set{event}"), (cube, f"pl.system.wait{event}")),
            ((cube, "pl.system.sync_all()"), (vector, "pl.system.sync_all()")),
            ((vector, "pl.atomic_store(flags, pl.get_block_idx(), 7)"),
             (vector, "while pl.atomic_load(flags, a % 3) != 7: pass")),
        )  # fmt: skip
        for lines, line in halves:
            if dice.chance(0.93):
                lines.append(line)
    return Piece(in_control_flow(dice, section(True, cube) + section(False, vector)))


_Maker = Callable[[Dice, str], Piece]
#: Features that take several agreeing calls, which are seldom drawn by luck.
FAMILIES: dict[str, _Maker] = {
    "split gemm": gemms.split_gemm,
    "convolution": convolutions.convolution,
    "one column": columns.one_column,
    "simd tile": simd_tiles.fused_function,
    "simt kernel": threads.simt_kernel,
    "cooperative groups": threads.cooperative_groups,
    "special functions": threads.special_functions,
    "tensor list": passed_data.tensor_list,
    "tiling": passed_data.tiling,
    "ai cpu": ai_cpu.ai_cpu_kernel,
    "pipelines": pipelines.pipelined_loops,
}


def _draw_maker(dice: Dice) -> _Maker:
    if dice.chance(0.17):
        return dice.pick(
            _plain_code, _plain_code, _plain_code, _synchronisation, _synchronisation, pipelines.ragged_pipeline
        )
    name = dice.choice(_TRANSFERS if dice.chance(0.25) else CALLABLE)
    return partial({"vf": _vector_function, "simt": _simt_function}.get(name.partition(".")[0], _operation), name)


class Generated:
    """A kernel whose pieces can be drawn again, one at a time, until it compiles."""

    def __init__(self, dice: Dice, family: str = "") -> None:
        self.names: dict[str, object] = {}
        self._dice = dice
        self._makers = [FAMILIES[family] if family else _draw_maker(dice)]
        self._pieces = [self._makers[0](dice, "0")]
        if not self._pieces[0].is_whole and dice.chance(0.2):
            self._makers.append(_draw_maker(dice))
            self._pieces.append(self._makers[1](dice, "1"))
        self._owners: list[int | None] = []

    def source(self) -> str:
        dice = self._dice
        shape = ", ".join(["pl.DYNAMIC"] * (dice.pick(1, 3, 4) if dice.dares(0.15) else 2))
        tensor = f"pl.Tensor[[{shape}], pl.DT_{dice.dtype()}{dice.pick('', '', '', ', pl.NZ', ', pl.DN')}]"
        options = [piece.option for piece in self._pieces if piece.option][:1] + ["auto_mutex=False"] * dice.chance(0.1)
        usual = ["x: pl.Ptr[pl.DT_UINT8]", "y: pl.Ptr[pl.DT_UINT8]", f"t: {tensor}"] * (not self._pieces[0].is_whole)
        scalars = ["a: pl.DT_INT64", "b: pl.DT_INT64", "c: pl.DT_INT32", "f: pl.DT_FP32"]
        parameters = [*usual, *scalars, *(each for piece in self._pieces for each in piece.parameters)]
        head = [f"@pl.jit({', '.join(options)})", f"def kernel({', '.join(parameters)}):"]
        owned: list[tuple[int | None, str]] = []
        owned += [(index, line) for index, piece in enumerate(self._pieces) for line in piece.helpers]
        owned += [(None, line) for line in head]
        owned += [(index, line) for index, piece in enumerate(self._pieces) for line in indent(piece.body)]
        self._owners = [owner for owner, _ in owned]
        return "".join(f"{line}\n" for _, line in owned)

    def redraw(self, line: int) -> None:
        """Replaces the piece that was refused at this line."""
        index = (self._owners[line - 1] if 0 < line <= len(self._owners) else None) or 0
        self._pieces[index] = self._makers[index](self._dice, str(index))
