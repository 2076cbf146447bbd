"""Rules for the bodies of vector functions."""

from __future__ import annotations

import ast
from pathlib import Path
from types import FunctionType
from typing import Any

from tilepipe.frontend.expressions import dtype_of, unwrap_constant
from tilepipe.frontend.merging import Carried
from tilepipe.frontend.symbolic import describe, is_kind
from tilepipe.frontend.vector_function import RegisterOperation
from tilepipe.portability.calls import arguments_of, is_user_function, language_name
from tilepipe.portability.register_flow import RegisterFlow
from tilepipe.portability.register_steps import MASK_MAKERS, Alias, Name, Place
from tilepipe.portability.review import Frame, Review, Role
from tilepipe.portability.rules import AUGUST, TODAY, Breach, Breaches, rule

#: On the device these operations return a value. Every other operation writes to its assignment's targets.
_EXPRESSIONS = ("bit_cast", *MASK_MAKERS)
_LOADS = ("load", "load_align", "load_unalign")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _operation(review: Review, node: ast.AST) -> str:
    """The name, without "vf.", of the `vf` operation that the node calls. Empty for any other node."""
    callee = review.value(getattr(node, "func", None))
    return callee.__name__ if isinstance(callee, RegisterOperation) else ""


def _written_registers(review: Review, node: ast.AST) -> list[Any]:
    """The registers and masks that a call of a `vf` operation writes to its assignment's targets."""
    value = review.value(node)
    results = value if isinstance(value, tuple) else [value]
    writes = _operation(review, node) not in ("", *_EXPRESSIONS)
    return [each for each in results if writes and is_kind(each, "register", "mask")]


@rule(
    "helper-in-vector-function",
    ast.Call,
    evidence="A P",
    statement="In a vector function, a call of a function that is not a vector function.",
    help="decorate it with @pl.vector_function, or compute the value in the kernel and pass it in",
    example="""
    # in a vector function
    -def row_start(row):
    -    return row * 64
    -s = vf.load_align(a, row_start(n))
    +s = vf.load_align(a, n * 64)
    """,
)
def _helper_call(review: Review, node: ast.Call) -> Breaches:
    callee = review.value(node.func)
    if isinstance(callee, FunctionType) and is_user_function(callee) and review.frame.role is Role.VECTOR_FUNCTION:
        yield Breach(f"on the device a vector function cannot call `{callee.__name__}`, which is not one")


@rule(
    "vector-function-returns",
    ast.Return,
    evidence="A P R",
    statement="`return` of a value from a vector function.",
    help="write the result to a tile, or write the lines out in the caller",
    example="""
    # in a vector function
    -@pl.vector_function
    -def squared(value, mask):
    -    result = vf.mul(value, value, mask)
    -    return result
    -s = squared(r, m)
    +s = vf.mul(r, r, m)
    """,
)
def _returns_value(review: Review, node: ast.Return) -> Breaches:
    if review.frame.role is Role.VECTOR_FUNCTION and review.value(node.value) is not None:
        yield Breach("on the device a vector function cannot return a value")


@rule(
    "vector-function-returns-early",
    ast.Return,
    dialects=AUGUST,
    evidence="A",
    statement="A bare `return` in a vector function.",
    help="put what follows it under an `if`",
    example="""
    # in a vector function
    -if n == 0:
    -    return
    -vf.store_align(b, r, m)
    +if n != 0:
    +    vf.store_align(b, r, m)
    """,
)
def _returns_early(review: Review, node: ast.Return) -> Breaches:
    if review.frame.role is Role.VECTOR_FUNCTION and review.value(node.value) is None:
        yield Breach("August's compiler takes no `return` in a vector function")


@rule(
    "register-assigned",
    ast.Call,
    evidence="A RR",
    statement="An operation that gives a register, anywhere but alone on the right of `name =`. With two results it "
    "needs two names. `create_mask`, `update_mask` and `bit_cast` may stand inside other calls.",
    help="assign its result to a name first",
    example="""
    # in a vector function
    -vf.store_align(b, vf.exp(r, m), m)
    +s = vf.exp(r, m)
    +vf.store_align(b, s, m)
    """,
)
def _register_assigned(review: Review, node: ast.Call) -> Breaches:
    registers, parent = _written_registers(review, node), review.parent(node)
    if not registers:
        return
    name = ast.unparse(node.func)
    if not isinstance(parent, ast.Assign):
        yield Breach(f"the device's compiler takes `{name}` only as a whole assignment, `name = {name}(...)`")
    elif len(registers) > 1 and not isinstance(parent.targets[0], ast.Tuple):
        yield Breach(f"the device's compiler needs a name for each result of `{name}`", help="write `first, second =`")


@rule(
    "implicit-argument",
    ast.Call,
    evidence="A",
    statement="A keyword for what the device's compiler finds by itself: `dst`, `loops`, and in August `is_reg`.",
    help="leave it out; `dst` and `is_reg` follow from what the name left of `=` holds, so assign to that name first",
    example="""
    # in a vector function
    -s = vf.min(r, r, m, dst=r)
    +r = vf.min(r, r, m)
    """,
)
def _implicit_argument(review: Review, node: ast.Call) -> Breaches:
    if not _operation(review, node):
        return
    implicit = {each.name for each in review.value(node.func).record.parameters if each.implicit}
    for keyword in node.keywords:
        if keyword.arg in implicit and not (keyword.arg == "is_reg" and review.is_today):
            yield Breach(f"{review.compiler} has no `{keyword.arg}` in `{ast.unparse(node.func)}`", keyword.value)


def _variable_type(value: Any) -> str:
    if is_kind(value, "register"):
        return f"a register of {dtype_of(value).name}"
    return "a mask" if is_kind(value, "mask") else describe(value)


def _declared_types(review: Review) -> dict[str, str]:
    """The type of each name on the device, which the name's first assignment fixes."""
    if _declared_types not in review.frame.rule_state:
        arguments = review.frame.arguments.items()
        review.frame.rule_state[_declared_types] = {name: _variable_type(value) for name, value in arguments}
    return review.frame.rule_state[_declared_types]  # type: ignore[no-any-return]


@rule(
    "register-keeps-its-type",
    ast.Assign,
    evidence="A R",
    statement="A register's name that changes type. Its first assignment declares one C++ variable. A scalar's name "
    "cannot take a register either: in `k = vf.full(k, ...)` the new register hides the scalar, and is read unfilled.",
    help="give the result a new name",
    example="""
    # in a vector function
    -r = vf.astype(r, m, dtype=pl.DT_INT32)
    +whole = vf.astype(r, m, dtype=pl.DT_INT32)
    """,
)
def _keeps_type(review: Review, node: ast.Assign) -> Breaches:
    if review.frame.role is not Role.VECTOR_FUNCTION:
        return
    declared, operation = _declared_types(review), _operation(review, node.value)
    is_written = bool(_written_registers(review, node.value)) or operation == "bit_cast"
    for target in getattr(node.targets[0], "elts", node.targets[:1]):
        if not isinstance(target, ast.Name):
            continue
        now = _variable_type(review.walk.scope.names[target.id])
        if not is_written:
            declared[target.id] = now
            continue
        # A loop's variable and a global have had no plain assignment to declare them.
        operands = arguments_of(node.value) if isinstance(node.value, ast.Call) else []
        old = next((review.value(each) for each in operands if getattr(each, "id", "") == target.id), None)
        first = declared.setdefault(target.id, now if old is None else _variable_type(old))
        if first != now and not (operation in _LOADS and first.startswith("a register")):
            # One finding is enough for the lines that use the name from here on.
            declared[target.id] = now
            yield Breach(f"`{target.id}` is {first} on the device, and cannot become {now}", target)


@rule(
    "reloaded-register",
    ast.Call,
    enforcer="chip",
    evidence="A R",
    statement="Computing with a register's name after a load of another dtype into it. The name keeps its first type, "
    "so the device takes the new bits for that, with no message.",
    help="load into a new name",
    example="""
     @pl.vector_function
     def both(floats, integers):
         m = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
         r = vf.load_align(floats, 0)
    -    r = vf.load_align(integers, 0)
    -    s = vf.add(r, r, m)
    +    i = vf.load_align(integers, 0)
    +    s = vf.add(i, i, m)
     both(a, tile([1, 64], pl.DT_INT32))
    """,
)
def _reloaded(review: Review, node: ast.Call) -> Breaches:
    if not _written_registers(review, node):
        return
    for argument in node.args:
        if isinstance(argument, ast.Name) and is_kind(value := review.value(argument), "register"):
            first = _declared_types(review).get(argument.id)
            if first not in (None, _variable_type(value)):
                yield Breach(f"the device still takes `{argument.id}` for {first}", argument)


def _flow(frame: Frame) -> RegisterFlow:
    if _flow not in frame.rule_state:
        frame.rule_state[_flow] = RegisterFlow(frame)
    return frame.rule_state[_flow]  # type: ignore[no-any-return]


def _line(place: Place, seen_from: Place) -> str:
    file = place.frame.source.file
    return f"line {place.node.lineno}" + ("" if file == seen_from.frame.source.file else f" of {Path(file).name}")


def _quoted(name: Name, seen_from: Place) -> str:
    return f"`{name.text}`" + ("" if name.frame is seen_from.frame else f" of `{name.frame.source.node.name}`")


def _copy_instead(alias: Alias, seen_from: Place) -> str:
    node, line = alias.place.node, _line(alias.place, seen_from)
    if isinstance(node, ast.Call):
        return f"assign the result to a new name, or pass a copy made with `vf.move` on {line}"
    targets = getattr(node, "targets", None) or [node.target]
    is_register = is_kind(alias.place.frame.values[node.value], "register", "mask")
    if len(targets) == 1 and is_register:
        return f"write `{alias.new.text} = vf.move({ast.unparse(node.value)})` on {line}"
    return f"on {line}, give each register a copy of its own, as in `copy = vf.move({alias.old.text})`"


@rule(
    "shared-register",
    Frame,
    enforcer="chip",
    evidence="A R",
    statement="A `vf` result assigned to one name of a register, while another name of it is read afterwards. On the "
    "device `b = a` copies no register or mask, and nor does passing one to a vector function. A result goes into the "
    "register that its name already has, so it changes both names, with no message.",
    help="copy the register with `b = vf.move(a)`, or assign the result to a new name",
    example="""
    # in a vector function
    -total = r
    +total = vf.move(r)
     total = vf.add(total, r, m)
     vf.store_align(a, total, m)
     vf.store_align(b, r, m)
    """,
)
def _shared_register(review: Review, frame: Frame) -> Breaches:
    for (written, lost, place, alias), read in _flow(frame).overwrites.values():
        message = (
            f"on the device {_line(alias.place, place)} makes `{written.text}` and {_quoted(lost, place)} one "
            f"register, so this also overwrites `{lost.text}`, whose value {_line(read, place)} needs"
        )
        yield Breach(message, place.node, _copy_instead(alias, place), place.frame)


@rule(
    "register-chosen-while-running",
    Frame,
    enforcer="C++ build",
    evidence="A R",
    statement="`b = a` of a register or a mask in an arm of a run-time branch, if `b` is also bound on the other path "
    "and is used after the branch; or a conditional expression that chooses a register while running. The generated "
    "code keeps the choice in a scalar.",
    help="copy the register in each arm of an `if`, with `b = vf.move(a)`",
    example="""
    # in a vector function
     s = vf.exp(r, m)
     if n > 0:
    -    s = r
    +    s = vf.move(r)
     vf.store_align(b, s, m)
    """,
)
def _register_chosen(review: Review, frame: Frame) -> Breaches:
    for alias, use in _flow(frame).choices.items():
        place = alias.place
        message = (
            f"`{alias.new.text}` names the register of `{alias.old.text}` only in this arm of a run-time branch, so "
            f"the device's build fails on its use on {_line(use, place)}"
        )
        yield Breach(message, place.node, _copy_instead(alias, place), place.frame)
    for place in _flow(frame).conditionals:
        yield Breach("the device's build fails on a register that is chosen while running", place.node, "", place.frame)


def _is_carried(review: Review, node: ast.expr) -> bool:
    """Whether the node reads what an earlier iteration assigned."""
    return isinstance(node, ast.Name) and isinstance(review.walk.scope.names.get(node.id), Carried)


@rule(
    "carried-mask",
    ast.Call,
    enforcer="C++ build",
    evidence="R",
    statement="A mask that one iteration of a loop leaves for the next and that then picks an operation's lanes, or "
    "such a register as the second operand of a comparison. `and_` and its like may carry a mask as an operand.",
    help="make the mask under a fresh name inside the loop; put a carried register first in a comparison",
    example="""
    # in a vector function
     for i in pl.range(4):
         s = vf.load_align(a, i * 64)
    -    m = vf.gt(s, r, m)
    -    vf.store_align(b, s, m, i * 64)
    +    larger = vf.gt(s, r, m)
    +    vf.store_align(b, s, larger, i * 64)
    """,
)
def _carried(review: Review, node: ast.Call) -> Breaches:
    operation = _operation(review, node)
    if not operation:
        return
    predicates = [each for each in node.args[1:] if is_kind(review.value(each), "mask")][-1:]
    compared = [
        each for each in node.args[1:2] if operation in _COMPARISONS and is_kind(review.value(each), "register")
    ]
    for argument in (*compared, *predicates):
        if _is_carried(review, argument):
            yield Breach(
                f"the loop carries `{ast.unparse(argument)}`, which the device's build fails on here", argument
            )


@rule(
    "division-in-vector-function",
    ast.BinOp,
    ast.AugAssign,
    dialects=TODAY,
    evidence="P R",
    statement="In a vector function, `/` of run-time scalars, or `//` or `%` of run-time floats.",
    help="divide in the kernel, and pass the result in",
    example="""
     @pl.vector_function
     def scale(tile, factor):
         m = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
         r = vf.load_align(tile, 0)
    -    s = vf.muls(r, 1.0 / factor, m)
    +    s = vf.muls(r, factor, m)
    -scale(a, f)
    +scale(a, 1.0 / f)
    """,
)
def _division(review: Review, node: ast.BinOp | ast.AugAssign) -> Breaches:
    if review.frame.role is not Role.VECTOR_FUNCTION or not isinstance(node.op, (ast.Div, ast.FloorDiv, ast.Mod)):
        return
    result = review.value(node)
    if isinstance(node, ast.AugAssign):
        result = review.walk.scope.names.get(ast.unparse(node.target))
    if is_kind(unwrap_constant(result), "scalar") and dtype_of(result).is_float():
        yield Breach("the device cannot divide scalars as floats inside a vector function")


@rule(
    "scalar-operation-in-vector-function",
    ast.Call,
    dialects=TODAY,
    evidence="P R",
    statement="In a vector function, any call of `pl` but `range`, `min`, `max` and `const`.",
    help="call it in the kernel, and pass the result in",
    example="""
    # in a vector function
    -for i in pl.range(pl.ceildiv(n, 64)):
    +for i in pl.range((n + 63) // 64):
         vf.store_align(b, r, m, i * 64)
    """,
)
def _scalar_operation(review: Review, node: ast.Call) -> Breaches:
    name = language_name(review.value(node.func)) if review.frame.role is Role.VECTOR_FUNCTION else ""
    if name not in ("", "range", "min", "max", "const", "constexpr") and not name.startswith("vf."):
        yield Breach(f"today's compiler refuses `pl.{name}` inside a vector function")


def has_slice(node: ast.Subscript) -> bool:
    return any(isinstance(each, ast.Slice) for each in getattr(node.slice, "elts", [node.slice]))


@rule(
    "slice-in-vector-function",
    ast.Subscript,
    evidence="A R",
    statement="A slice of a tile inside a vector function.",
    help="write `tile + n`, or give [row, col] as the offset",
    example="""
    # in a vector function
    -s = vf.load_align(a[1:2, :], 0)
    +s = vf.load_align(a + 64, 0)
    """,
)
def _slice(review: Review, node: ast.Subscript) -> Breaches:
    if has_slice(node) and is_kind(review.value(node.value), "address"):
        yield Breach("the device's compiler cannot slice a tile inside a vector function")
