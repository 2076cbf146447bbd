"""Rules for how a call is written."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tilepipe.frontend import simt, thread_groups
from tilepipe.frontend.calls import is_helper, is_language_class
from tilepipe.frontend.cells import Struct, StructArray
from tilepipe.frontend.control import Section
from tilepipe.frontend.operations import Builtin, Operation
from tilepipe.frontend.ranges import Range
from tilepipe.frontend.symbolic import is_static
from tilepipe.frontend.tile_type import TileType
from tilepipe.portability.host_values import (
    OFFERED_BUILTINS,
    dotted_name,
    is_operation,
    is_python_callable,
    python_knows,
)
from tilepipe.portability.review import Review, Role, role_of
from tilepipe.portability.rules import AUGUST, Breach, Breaches, Waiver, rule


def is_user_function(callee: Any) -> bool:
    """Whether `callee` is a function that the user wrote."""
    if isinstance(callee, FunctionType):
        return is_helper(callee)
    return role_of(callee) is not Role.HELPER and callee is not simt.launch


def language_name(callee: Any) -> str:
    """The callee's name in the language, such as "load", "system.bar_all" or "vf.add". Empty for any other callee."""
    if isinstance(callee, Operation):
        return callee.record.name
    if any(callee is each for each in (simt.launch, *thread_groups.FUNCTIONS)):
        return f"simt.{callee.__name__}"
    is_builtin = isinstance(callee, Builtin) and not is_user_function(callee)
    return callee.__name__ if is_builtin or is_language_class(callee) else ""


def arguments_of(node: ast.Call) -> list[ast.expr]:
    return [*node.args, *(keyword.value for keyword in node.keywords)]


def _by_name(function: Callable[..., Any], node: ast.Call) -> inspect.BoundArguments | None:
    """The source text of each argument, bound to its parameter. None if the call unpacks arguments with `*`."""
    if any(isinstance(each, ast.Starred) for each in node.args):
        return None
    keywords = {str(each.arg): ast.unparse(each.value) for each in node.keywords}
    return inspect.signature(function, follow_wrapped=False).bind(*map(ast.unparse, node.args), **keywords)


def _positional_spelling(callee: Any, node: ast.Call) -> str:
    """Help that rewrites the call with positional arguments. Empty if it cannot be, as when it skips a default."""
    function = callee if isinstance(callee, FunctionType) else getattr(callee, "__wrapped__", None)
    bound = _by_name(function, node) if isinstance(function, FunctionType) else None
    return f"write `{ast.unparse(node.func)}({', '.join(bound.args)})`" if bound and not bound.kwargs else ""


@rule(
    "arguments-by-position",
    ast.Call,
    evidence="A P RR",
    statement="A keyword argument or `*` in a call of a function that you wrote.",
    help="pass each argument by position",
    example="""
     def fill(tile, value):
         pl.expands(tile, value)
    -fill(a, value=0.0)
    +fill(a, 0.0)
    """,
)
def _by_position(review: Review, node: ast.Call) -> Breaches:
    unusual = [*(each for each in node.args if isinstance(each, ast.Starred)), *node.keywords]
    if unusual and is_user_function(review.value(node.func)):
        message = f"the device's compiler passes arguments to `{ast.unparse(node.func)}` only by position"
        yield Breach(message, unusual[0], _positional_spelling(review.value(node.func), node))


@rule(
    "recursion",
    ast.FunctionDef,
    evidence="A",
    statement="A function that calls itself, even if a compile-time condition ends that.",
    help="write a loop, or compute the value on the host",
    example="""
     def halved(value, times):
    -    return value if times == 0 else halved(value // 2, times - 1)
    +    return value >> times
     pl.load(a, x, [halved(n, 2), 0])
    """,
)
def _recursion(review: Review, node: ast.FunctionDef) -> Breaches:
    if any(frame.source.function is review.frame.source.function for frame in review.frames[:-1]):
        yield Breach(f"`{node.name}` calls itself, which the device's compiler refuses")


@rule(
    "dotted-call",
    ast.Call,
    evidence="A",
    statement="A call with a dot that is not the language's, such as `math.sqrt(N)`, `D.get(k)` or `module.helper(x)`. "
    "The parser takes each for an operation.",
    help="compute it on the host, or import the function and call it by its bare name",
    example="""
    +from math import sqrt
    -pl.expands(a, math.sqrt(2))
    +pl.expands(a, sqrt(2))
    """,
)
def _dotted_call(review: Review, node: ast.Call) -> Breaches:
    callee = review.value(node.func)
    if isinstance(node.func, ast.Attribute) and (is_user_function(callee) or is_python_callable(callee)):
        yield Breach(f"the device's compiler takes `{ast.unparse(node.func)}` for an operation of the language")


@rule(
    "operation-spelling",
    ast.Call,
    evidence="A",
    statement="An operation that is not called as `pl.name`, `pl.system.name`, `pl.simt.name` or `vf.name`. The parser "
    "goes by the spelling, and any one name may stand for `pl`.",
    help="spell it in full",
    example="""
    -from pypto_pro.language import expands
    -expands(a, 0.0)
    +pl.expands(a, 0.0)
    """,
)
def _operation_spelling(review: Review, node: ast.Call) -> Breaches:
    name = language_name(review.value(node.func))
    written = dotted_name(node.func)
    if not name or (name == "constexpr" and written[-1:] == [name]):
        return
    read_as = ".".join(written if written[:1] == ["vf"] else written[1:])
    is_syntax = isinstance(review.value(node), (Range, Section)) and written[1:][-1:] == [name]
    if not is_syntax and (read_as != name or (name.startswith("vf.") and written[0] != "vf")):
        portable = name if name.startswith("vf.") else f"pl.{name}"
        yield Breach(f"the device's compiler does not know `{ast.unparse(node.func)}`", help=f"write `{portable}`")


@rule(
    "python-function",
    ast.Call,
    waiver=Waiver.ALWAYS,
    evidence="A",
    statement="A Python built-in on a run-time value, apart from `min`, `max` and today's `abs`. On compile-time "
    f"values the parser has only {', '.join(f'`{name}`' for name in sorted(OFFERED_BUILTINS))}, and the result must "
    "be made of numbers.",
    help="compute it on the host, or use the language's own operation",
    example="""
    -rows = len(x.shape) * 8
    +rows = 16
     pl.set_validshape(a, [rows, 64])
    """,
)
def _python_function(review: Review, node: ast.Call) -> Breaches:
    callee = review.value(node.func)
    if not isinstance(node.func, ast.Name) or not is_python_callable(callee) or callee in (min, max):
        return
    name = node.func.id
    if not python_knows(review, node.func):
        yield Breach(f"the device's compiler does not have Python's `{name}`")
    elif callee is not abs or not review.is_today:
        has_conversion = callee in (int, float) and review.is_today and not is_static(review.value(node))
        help = f"write pl.astype(value, pl.DT_{'INT64' if callee is int else 'FP32'})" if has_conversion else ""
        message = f"{review.compiler} calls `{name}` only on the host's values and on constants, and only for numbers"
        yield Breach(message, help=help)


@rule(
    "min-and-max-of-two",
    ast.Call,
    evidence="A",
    statement="`min` or `max` of a sequence, of more than two values, or with a keyword.",
    help="nest calls of two arguments, or compute it on the host",
    example="""
    -rows = min(n, 8, 16)
    +rows = min(n, min(8, 16))
     pl.set_validshape(a, [rows, 64])
    """,
)
def _min_and_max(review: Review, node: ast.Call) -> Breaches:
    callee = review.value(node.func)
    is_either = callee is min or callee is max or is_operation(callee, "min", "max")
    if is_either and (len(node.args) != 2 or node.keywords):
        yield Breach(f"the device's `{callee.__name__}` takes two values, by position")


@rule(
    "const-of-a-literal",
    ast.Call,
    evidence="A R",
    statement="`pl.const` of anything but a number that is written out.",
    help="write the number itself, by position",
    example="""
     STEP = 16
    -offset = pl.const(STEP, pl.DT_INT32)
    +offset = pl.const(16, pl.DT_INT32)
    """,
)
def _const(review: Review, node: ast.Call) -> Breaches:
    if not is_operation(review.value(node.func), "const"):
        return
    value = node.args[0] if len(node.args) == 2 else None
    if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.USub):
        value = value.operand
    if not isinstance(value, ast.Constant):
        yield Breach("the device's `const` takes a literal and a dtype, by position")


@rule(
    "tile-type-by-keyword",
    ast.Call,
    evidence="A M R",
    statement="`pl.TileType` with positional arguments, or with `None` written for one of them.",
    help="write shape=, dtype= and target_memory=, and leave out what would be None",
    example="""
    -kind = pl.TileType([8, 8], pl.DT_FP32, layout=None)
    +kind = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)
    """,
)
def _tile_type(review: Review, node: ast.Call) -> Breaches:
    if review.value(node.func) is not TileType:
        return
    if node.args:
        bound = _by_name(TileType, node)
        keywords = ", ".join(f"{name}={text}" for name, text in bound.arguments.items()) if bound else ""
        help = keywords and f"write `{ast.unparse(node.func)}({keywords})`"
        yield Breach("the device's compiler reads only the keywords of `TileType`", help=help)
    for keyword in node.keywords:
        if ast.unparse(keyword.value) == "None":
            yield Breach(f"the device's compiler refuses `{keyword.arg}=None`", keyword, f"leave `{keyword.arg}` out")


@rule(
    "none-as-an-argument",
    ast.Call,
    dialects=AUGUST,
    evidence="A",
    statement="`None` for an optional argument of an operation, or a name that holds it.",
    help="leave the argument out",
    example="""
    -pl.load(a, x, [0, 0], order=None)
    +pl.load(a, x, [0, 0])
    """,
)
def _none_argument(review: Review, node: ast.Call) -> Breaches:
    callee = review.value(node.func)
    if not (isinstance(callee, Operation) or callee is TileType):
        return
    is_group = is_operation(callee, "make_tile_group")
    counts = [each.value for each in node.keywords if each.arg in ("mutex_ids", "depth")]
    for argument in counts if is_group else arguments_of(node):
        # A group takes a literal None, and one in a TileType has a rule of its own.
        is_exempt = (is_group or callee is TileType) and isinstance(argument, ast.Constant)
        if review.frame.values.get(argument, ...) is None and not is_exempt:
            yield Breach(
                f"August's compiler does not take None for a missing argument of `{callee.__name__}`", argument
            )


@rule(
    "syntax-in-place",
    ast.Call,
    evidence="A",
    statement="`pl.range`, `pl.constexpr` or a section anywhere but in its own statement: after `in`, as the whole "
    "condition of an `if`, and after `with`.",
    help="write the call where it is used",
    example="""
    -rows = pl.range(4)
    -for i in rows:
    +for i in pl.range(4):
         pl.load(a, x, [i * 16, 0])
    """,
)
def _in_place(review: Review, node: ast.Call) -> Breaches:
    name, parent = language_name(review.value(node.func)), review.parent(node)
    if name == "constexpr":
        is_in_place = isinstance(parent, (ast.If, ast.IfExp)) and parent.test is node
    elif name == "range":
        is_in_place = isinstance(parent, (ast.For, ast.Compare))
    else:
        is_in_place = not name.startswith("section_") or isinstance(parent, ast.withitem)
    if not is_in_place:
        yield Breach(f"to the device's compiler `pl.{name}` is syntax, and no value")


@rule(
    "struct-literals",
    ast.Call,
    evidence="A",
    statement="The name of a struct, or the size of a `struct_array`, that is not written out.",
    help="write the number and the name in the call",
    example="""
     SLOTS = 2
    -tasks = pl.struct_array(SLOTS, "Task", row=0)
    +tasks = pl.struct_array(2, "Task", row=0)
    """,
)
def _struct_literals(review: Review, node: ast.Call) -> Breaches:
    name = language_name(review.value(node.func))
    for argument in node.args if name in ("struct", "struct_array") else ():
        if not isinstance(argument, ast.Constant):
            yield Breach(f"the device's `{name}` needs a literal in place of `{ast.unparse(argument)}`", argument)


@rule(
    "struct-declared-twice",
    ast.Call,
    evidence="A",
    statement="Two structs with one name whose fields differ in name or dtype.",
    help="give each kind of struct a name of its own",
    example="""
     first = pl.struct("Place", row=0)
    -second = pl.struct("Place", col=0)
    +second = pl.struct("Column", col=0)
    """,
)
def _struct_twice(review: Review, node: ast.Call) -> Breaches:
    made = review.value(node)
    if not isinstance(made, (Struct, StructArray)) or is_user_function(review.value(node.func)):
        return
    fields = [f"{name}: {field.cells[0].type}" for name, field in made.fields.items()]
    earlier = review.rule_state.setdefault((Struct, review.walk.cube, made.type_name), fields)
    if earlier != fields:
        yield Breach(f"an earlier struct `{made.type_name}` has other fields: {', '.join(earlier)}")
