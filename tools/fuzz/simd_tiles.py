"""Vector functions that hold tile operations."""

from __future__ import annotations

from tools.fuzz.calls import FLOATS, Calls, Dice
from tools.fuzz.pieces import Piece, in_control_flow, indent, on_filled_ub

_MISUSES = (
    "return p", "r = vf.load_align(p)", "outer(p, q, a, b, c, f)", "pl.system.bar_all()", "pl.printf('%d', a)",
    "p[0, a] = q[b, 0]", "pl.set_validshape(p, [a, b])", "pl.move(p, q)", "pl.transpose(p, q)", "p = p[a:, :]",
    "with pl.section_vector(): pass", "if a > 1: return",
)  # fmt: skip


def _statements(dice: Dice) -> list[str]:
    lines = []
    for _ in range(dice.randint(1, 3)):
        target, source = (dice.pick("p", "q", "p", "q", "(p, q)[a % 2]", "(p, q)[c]") for _ in range(2))
        scalar = dice.pick("a", "c", "True", "p.valid_shape[1]", "a // b", dice.choice(FLOATS))
        line = dice.pick(
            f"pl.{dice.pick('neg', 'exp', 'recip', 'abs', 'sqrt')}({target}, {source})",
            f"{dice.pick('', 'result = ')}pl.{dice.pick('add', 'sub', 'mul')}({target}, {source}, q)",
            f"pl.{dice.pick('add', 'sub', 'mul')}({target}, {source}, {scalar})",
        )
        lines += in_control_flow(dice, [dice.choice(_MISUSES) if dice.dares(0.25) else line])
    return lines


def fused_function(dice: Dice, tag: str) -> Piece:
    calls = Calls(dice)
    calls.dtype = calls.dtype if dice.dares(0.3) else dice.pick("FP32", "FP16")
    helpers = []
    for name, last in (("inner", "pass"), ("outer", dice.pick("pass", "inner(q, p, b, a, c, f)"))):
        mode = dice.pick("simd", "simt") if dice.dares(0.05) else "simd_tile"
        helpers += [f"@pl.vector_function(mode='{mode}')", f"def {name}(p, q, a, b, c, f):"]
        helpers += indent([*_statements(dice), last])
    call = f"outer({calls.tile()}, {calls.tensor() if dice.dares(0.05) else calls.tile()}, a, b, c, f)"
    return Piece(on_filled_ub(dice, calls.declarations + in_control_flow(dice, [call])), helpers)
