"""Rules for SIMT functions and their launches."""

from __future__ import annotations

import ast
from typing import Any

from tilepipe.frontend.cells import is_scalar
from tilepipe.frontend.expressions import dtype_of
from tilepipe.frontend.source import parameters_of
from tilepipe.frontend.symbolic import describe, is_kind
from tilepipe.portability.calls import language_name
from tilepipe.portability.review import Review, Role
from tilepipe.portability.rules import AUGUST, Breach, Breaches, rule
from tilepipe.portability.signatures import annotation_of, fits_annotation, type_category
from tilepipe.portability.vector_functions import has_slice


def _called_by_a_thread(review: Review, node: ast.Call) -> str:
    """The callee's name in the language, if the call is in SIMT code. Otherwise empty."""
    return language_name(review.value(node.func)) if review.is_in_threads else ""


@rule(
    "getval-in-simt",
    ast.Call,
    evidence="A P",
    statement="`pl.getval` or `pl.setval` in SIMT code.",
    help="use a subscript",
    example="""
    # in a SIMT function
    -a[0, 0] = pl.getval(x, 0)
    +a[0, 0] = x[0, 0]
    """,
)
def _getval(review: Review, node: ast.Call) -> Breaches:
    if (name := _called_by_a_thread(review, node)) in ("getval", "setval"):
        yield Breach(f"the device's compiler refuses `pl.{name}` in SIMT code")


@rule(
    "operation-in-simt",
    ast.Call,
    dialects=AUGUST,
    evidence="A",
    statement="In SIMT code, any other call of `pl` outside `pl.simt`, apart from `pl.range`.",
    help="call it in the kernel, before or after the launch; Python's `min` and `max` are fine",
    example="""
    # in a SIMT function
    -a[0, pl.min(n, 63)] = f
    +a[0, min(n, 63)] = f
    """,
)
def _operation(review: Review, node: ast.Call) -> Breaches:
    name = _called_by_a_thread(review, node)
    if name not in ("", "range", "constexpr", "getval", "setval") and not name.startswith("simt."):
        yield Breach(f"August's compiler refuses `pl.{name}` in SIMT code")


@rule(
    "thread-query-in-kernel",
    ast.Call,
    dialects=AUGUST,
    evidence="A",
    statement="`pl.simt.warp_size()` outside SIMT code.",
    help="write 32",
    example="""
    -lanes = pl.simt.warp_size()
    +lanes = 32
    """,
)
def _warp_size(review: Review, node: ast.Call) -> Breaches:
    if language_name(review.value(node.func)) == "simt.warp_size" and not review.is_in_threads:
        yield Breach("August's compiler has `warp_size` only in SIMT code")


@rule(
    "slice-in-simt",
    ast.Subscript,
    evidence="A",
    statement="A slice of a tile in SIMT code.",
    help="add the offsets to the indices",
    example="""
    # in a SIMT function
    -a[1:2, :][0, 0] = f
    +a[1, 0] = f
    """,
)
def _slice(review: Review, node: ast.Subscript) -> Breaches:
    if has_slice(node) and is_kind(review.value(node.value), "tile") and review.is_in_threads:
        yield Breach("the device's compiler cannot slice a tile in SIMT code")


def _is_passable(value: Any) -> bool:
    if is_kind(value, "tile", "tensor"):
        return bool(value.layout == "ND" and dtype_of(value).bits() >= 8)
    return is_scalar(value)


@rule(
    "simt-argument",
    ast.FunctionDef,
    evidence="A",
    statement="An argument of a SIMT function that is not a scalar, or an ND tile or tensor of whole bytes.",
    help="pass scalars one by one, and make a tensor of a pointer before the launch",
    example="""
    # in a SIMT function
     @pl.vector_function(mode="simt")
    -def first(pair):
    -    return pair[0]
    -a[0, 0] = first((f, f))
    +def first(one, other):
    +    return one
    +a[0, 0] = first(f, f)
    """,
)
def _argument(review: Review, node: ast.FunctionDef) -> Breaches:
    for parameter in parameters_of(node) if review.frame.role is Role.SIMT_FUNCTION else ():
        if not _is_passable(value := review.frame.arguments[parameter.arg]):
            yield Breach(f"the device cannot pass {describe(value)} to a SIMT function", parameter)


@rule(
    "simt-default",
    ast.FunctionDef,
    dialects=AUGUST,
    evidence="A",
    statement="A default for a parameter of a SIMT function.",
    help="pass the value in each call",
    example="""
    # in a SIMT function
     @pl.simt.function
    -def scaled(value, factor=2.0):
    +def scaled(value, factor):
         return value * factor
     a[0, 0] = scaled(f, 2.0)
    """,
)
def _default(review: Review, node: ast.FunctionDef) -> Breaches:
    if review.frame.role is Role.SIMT_FUNCTION and node.args.defaults:
        yield Breach("August's compiler takes no defaults in a SIMT function", node.args.defaults[0])


@rule(
    "simt-compiled-once",
    ast.FunctionDef,
    evidence="A",
    statement="A SIMT function that is called with different kinds of argument, such as an integer and then a float. "
    "The device compiles it once, for its first call.",
    help="write one function for each kind",
    example="""
    # in a SIMT function
     @pl.vector_function(mode="simt")
     def twice(value):
         return value + value
    -a[0, twice(n)] = twice(f)
    +a[0, n + n] = twice(f)
    """,
)
def _compiled_once(review: Review, node: ast.FunctionDef) -> Breaches:
    if review.frame.role is not Role.SIMT_FUNCTION:
        return
    for parameter in parameters_of(node):
        now = type_category(review.frame.arguments[parameter.arg])
        first = review.rule_state.setdefault((review.frame.source.function, parameter.arg), now)
        if first != now:
            yield Breach(
                f"`{parameter.arg}` was compiled for its first argument ({first}), not this ({now})", parameter
            )


@rule(
    "simt-result",
    ast.Return,
    evidence="A M",
    statement="A SIMT helper that returns anything but one scalar, or a float where its annotation says an integer.",
    help="write one helper for each result",
    example="""
    # in a SIMT function
     @pl.vector_function(mode="simt")
     def row_of(index):
    -    return index // 64, index % 64
    +    return index // 64
    -row, col = row_of(n)
    +row, col = row_of(n), n % 64
    """,
)
def _result(review: Review, node: ast.Return) -> Breaches:
    value = review.value(node.value)
    if review.frame.role is not Role.SIMT_FUNCTION or value is None:
        return
    if not is_scalar(value):
        yield Breach(f"on the device a SIMT helper returns one scalar, not {describe(value)}")
    elif not fits_annotation(annotation_of(review, "return"), value):
        yield Breach(f"the device does not convert {describe(value)} to the annotated type", help="convert it first")


@rule(
    "simt-launch-written-out",
    ast.Call,
    dialects=AUGUST,
    evidence="A",
    statement="`pl.simt.launch` whose function is not a name, or whose `args` or `threads` is a list or a named tuple.",
    help="write pl.simt.launch(name, threads=(x, y), args=(first, second))",
    example="""
     @pl.simt.function(max_threads=32)
     def clear(tile):
         tile[0, 0] = 0.0
    -pl.simt.launch(clear, threads=1, args=[a])
    +pl.simt.launch(clear, threads=1, args=(a,))
    """,
)
def _launch(review: Review, node: ast.Call) -> Breaches:
    if language_name(review.value(node.func)) != "simt.launch":
        return
    if not node.args or not isinstance(node.args[0], ast.Name):
        yield Breach("August's `simt.launch` takes the function first, by its bare name")
    given = {keyword.arg: keyword.value for keyword in node.keywords}
    for name in ("threads", "args"):
        is_sequence = name == "args" or isinstance(review.value(given.get(name)), (tuple, list))
        if is_sequence and not isinstance(given.get(name), ast.Tuple):
            yield Breach(f"August's `simt.launch` needs `{name}` as a tuple that is written out")
