"""Rules for the parameters of kernels and of the functions that they call."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import inspect
import textwrap
from typing import Any

from tilepipe import _core
from tilepipe.frontend import simt
from tilepipe.frontend.annotations import Annotation, Extent, Ptr, Tensor, Tile, scalar_dtype
from tilepipe.frontend.enums import DType
from tilepipe.frontend.expressions import dtype_of
from tilepipe.frontend.source import parameters_of
from tilepipe.frontend.symbolic import describe, is_kind
from tilepipe.portability.host_values import dotted_name
from tilepipe.portability.review import Review, Role
from tilepipe.portability.rules import AUGUST, Breach, Breaches, Waiver, rule

_CXX_NAMES = frozenset(
    """alignas alignof asm auto bool case catch char const const_cast constexpr decltype default delete do double
    dynamic_cast enum explicit export extern false float friend goto inline int long mutable namespace new noexcept
    nullptr operator private protected public register reinterpret_cast short signed sizeof static static_assert
    static_cast struct switch template this throw true typedef typeid typename union unsigned using virtual void
    volatile xor half bfloat16_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t""".split()
)


def annotation_of(review: Review, name: str) -> Any:
    return review.frame.source.annotation(name, review.walk.constants)


def _is_tiling(annotation: Any) -> bool:
    return isinstance(annotation, type) and dataclasses.is_dataclass(annotation)


def _has_open_extents(annotation: Any) -> bool:
    shape = annotation.items[0] if isinstance(annotation, Tensor) and annotation.items else ()
    return isinstance(shape, (tuple, list)) and any(isinstance(each, Extent) or each is ... for each in shape)


def _spelled(value: Any) -> str:
    if isinstance(value, Annotation):
        return f"pl.{type(value).__name__}[{', '.join(map(_spelled, value.items))}]"
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, DType):
        return f"pl.DT_{value.name}"
    return "..." if value is ... else f"pl.{value.name}" if hasattr(value, "name") else repr(value)


def _last_name(node: ast.AST) -> str:
    return "".join(dotted_name(node)[-1:])


def _is_written_out(node: ast.expr) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr.startswith("DT_")
    if isinstance(node, ast.Subscript):
        kind, items = _last_name(node.value), getattr(node.slice, "elts", [node.slice])
    elif isinstance(node, ast.Call):
        kind, items = _last_name(node.func), node.args
    else:
        return False
    dtype, *marks = items[0 if kind == "Ptr" else 1 :] or [None]
    is_dtype = isinstance(dtype, ast.Name) or (isinstance(dtype, ast.Attribute) and dtype.attr.startswith("DT_"))
    if kind == "Tile":
        return is_dtype and not marks and not any(_last_name(each) in Extent.__members__ for each in ast.walk(node))
    return kind in ("Tensor", "Ptr") and is_dtype and all(map(dotted_name, marks))


@rule(
    "annotation-written-out",
    ast.FunctionDef,
    waiver=Waiver.ALWAYS,
    evidence="A R",
    statement="A parameter's annotation that is an alias, a string or a Python type such as `int`, in a kernel "
    "or in a function that it calls. Names inside `pl.Tensor[...]` are fine, and so is a tiling class.",
    help="write the type out, as in pl.Tensor[[M, N], pl.DT_FP16] or pl.DT_INT64",
    example="""
    -Matrix = pl.Tensor[[64, 64], pl.DT_FP32]
    -def fetch(into, source: Matrix):
    +def fetch(into, source: pl.Tensor[[64, 64], pl.DT_FP32]):
         pl.load(into, source, [0, 0])
     fetch(a, x)
    """,
)
def _annotation_written_out(review: Review, node: ast.FunctionDef) -> Breaches:
    is_inlined = review.frame.role not in (Role.KERNEL, Role.SIMT_FUNCTION)
    for parameter in parameters_of(node):
        if parameter.annotation is None or _is_written_out(parameter.annotation):
            continue
        annotation = annotation_of(review, parameter.arg)
        is_class = isinstance(parameter.annotation, ast.Name) and _is_tiling(annotation)
        if is_class or (is_inlined and _has_open_extents(annotation)):
            continue
        annotation = scalar_dtype(annotation) or annotation
        help = f"write `{parameter.arg}: {_spelled(annotation)}`" if isinstance(annotation, (Annotation, DType)) else ""
        if review.frame.role is not Role.KERNEL and not isinstance(annotation, (Tensor, Ptr, DType)):
            help = f"leave `{parameter.arg}` without an annotation"
        text = ast.unparse(parameter.annotation)
        yield Breach(f"the device's compiler cannot read the annotation `{text}`", parameter, help)


def type_category(value: Any) -> str:
    """Such as "float scalar". The device takes two values for the same type if their categories are equal."""
    if isinstance(value, _core.Value):
        return _category_text(value.kind, dtype_of(value))
    names = {bool: "BOOL scalar", int: "integer scalar", float: "float scalar"}
    return names.get(type(value)) or describe(value)


def _category_text(kind: str, dtype: DType) -> str:
    return f"{'float' if dtype.is_float() else 'integer' if dtype.is_int() else dtype.name} {kind}"


def _fits_open_extents(annotation: Tensor, tensor: Any) -> bool:
    if not is_kind(tensor, "tensor") or dtype_of(tensor) not in annotation.items:
        return False
    wanted = list(annotation.items[0])
    if wanted[-1] is ...:
        wanted[-1:] = [Extent.STATIC] * (len(tensor.shape) - len(wanted) + 1)
    return len(wanted) == len(tensor.shape) and all(
        want is Extent.DYNAMIC or (have >= 0 if want is Extent.STATIC else have == want)
        for want, have in zip(wanted, tensor.shape, strict=True)
    )


def fits_annotation(annotation: Any, argument: Any) -> bool:
    if _has_open_extents(annotation):
        return _fits_open_extents(annotation, argument)
    kinds = {Tensor: "tensor", Tile: "tile", Ptr: "pointer", type(scalar_dtype(annotation)): "scalar"}
    items = annotation.items if isinstance(annotation, Annotation) else [annotation]
    dtype = next((each for each in items if isinstance(each, DType)), None)
    if dtype is None or type(annotation) not in kinds:
        return True
    # Inside a vector function a tile is held as a pointer into it.
    return _category_text(kinds[type(annotation)], dtype) == type_category(argument).replace("address", "tile")


def _as_passed(review: Review, node: ast.FunctionDef) -> dict[str, Any]:
    """The arguments as the caller wrote them, before a SIMT function converted its scalars to the annotated dtypes."""
    call, values = review.walk.scope.path[-1], review.frames[-2].values
    if review.frame.role is not Role.SIMT_FUNCTION or not isinstance(call, ast.Call):
        return review.frame.arguments
    passed = [values.get(each) for each in call.args if not isinstance(each, ast.Starred)]
    if values.get(call.func) is simt.launch:
        passed = next((values[keyword.value] for keyword in call.keywords if keyword.arg == "args"), [])
    return review.frame.arguments | {each.arg: value for each, value in zip(parameters_of(node), passed, strict=False)}


@rule(
    "argument-fits-annotation",
    ast.FunctionDef,
    waiver=Waiver.ALWAYS,
    evidence="A",
    statement="An argument of another kind than a helper's annotation says, or a float where it says an integer. With "
    "`pl.DYNAMIC` or `pl.STATIC` in the annotation, the dtype and the extents must fit too.",
    help="correct the annotation, or leave it out",
    example="""
    -def twice(value: pl.DT_INT64):
    +def twice(value: pl.DT_FP32):
         return value + value
     pl.expands(a, twice(f))
    """,
)
def _argument_fits(review: Review, node: ast.FunctionDef) -> Breaches:
    if review.frame.role is Role.KERNEL:
        return
    for parameter in parameters_of(node):
        argument = _as_passed(review, node)[parameter.arg]
        if parameter.annotation is not None and not fits_annotation(annotation_of(review, parameter.arg), argument):
            text = ast.unparse(parameter.annotation)
            yield Breach(f"`{parameter.arg}` is annotated as `{text}`, but gets {describe(argument)}", parameter)


@rule(
    "plain-parameters",
    ast.FunctionDef,
    evidence="A P RR",
    statement="A function with `*args`, `**kwargs`, or parameters that are keyword-only or positional-only. Defaults "
    "are fine.",
    help="give it ordinary parameters, and pass them by position",
    example="""
    -def fill(tile, *, value=0.0):
    +def fill(tile, value=0.0):
         pl.expands(tile, value)
     fill(a)
    """,
)
def _plain_parameters(review: Review, node: ast.FunctionDef) -> Breaches:
    arguments = node.args
    for parameter in filter(None, (*arguments.posonlyargs, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg)):
        yield Breach(f"the device's compiler takes only ordinary parameters, and `{parameter.arg}` is none", parameter)


@rule(
    "kernel-return-annotation",
    ast.FunctionDef,
    evidence="A",
    statement="A return annotation on a kernel. August refuses even `None`.",
    help="leave it out",
    example="""
    # on the host
     @pl.jit()
    -def kernel(n: pl.DT_INT64) -> pl.DT_INT64:
    +def kernel(n: pl.DT_INT64):
         pass
     kernel[None, 1](1)
    """,
)
def _kernel_return(review: Review, node: ast.FunctionDef) -> Breaches:
    if review.frame.role is not Role.KERNEL or node.returns is None or review.is_on_ai_cpu:
        return
    if not review.is_today or ast.unparse(node.returns) != "None":
        yield Breach(f"{review.compiler} refuses this annotation on a kernel", node.returns)


@rule(
    "parameter-named-like-cxx",
    ast.FunctionDef,
    enforcer="C++ build",
    evidence="A R",
    statement="A kernel's parameter with the name of a C++ type or keyword, such as `half` or `double`. In August, "
    "the kernel's own name too.",
    help="rename it",
    example="""
    # on the host
     @pl.jit()
    -def kernel(half: pl.DT_INT64):
    +def kernel(middle: pl.DT_INT64):
         pass
     kernel[None, 1](1)
    """,
)
def _cxx_name(review: Review, node: ast.FunctionDef) -> Breaches:
    if review.frame.role is not Role.KERNEL:
        return
    names: list[tuple[str, ast.AST]] = [(parameter.arg, parameter) for parameter in parameters_of(node)]
    for name, place in names if review.is_today else [(node.name, node), *names]:
        if name in _CXX_NAMES:
            yield Breach(f"`{name}` means something else in the C++ that the device compiles", place)


@rule(
    "kernel-known-by-a-parameter",
    ast.FunctionDef,
    dialects=AUGUST,
    evidence="A",
    statement="A kernel with no parameter, or only a tiling. August's `jit` leaves it a Python function, so "
    "nothing reaches the chip.",
    help="give it a tensor, pointer or scalar parameter too",
    example="""
    # on the host
     @dataclasses.dataclass
     class Tiling:
         rows: int
     @pl.jit()
    -def kernel(tiling: Tiling):
    +def kernel(n: pl.DT_INT64, tiling: Tiling):
         first = pl.get_block_idx() * tiling.rows
    -kernel[None, 1](Tiling(1))
    +kernel[None, 1](0, Tiling(1))
    """,
)
def _known_by_parameter(review: Review, node: ast.FunctionDef) -> Breaches:
    frame = review.frame
    if frame.role is Role.KERNEL and not any(isinstance(value, _core.Value) for value in frame.arguments.values()):
        yield Breach("August's `jit` does not take this for a kernel, and would run it as Python on the host")


@rule(
    "empty-decorator-call",
    ast.FunctionDef,
    evidence="A P",
    statement="`@pl.vector_function()` or `@pl.simt.function()` with nothing in the parentheses.",
    help="leave the parentheses out",
    example="""
    -@pl.vector_function()
    +@pl.vector_function
     def read(tile):
         r = vf.load_align(tile, 0)
     read(a)
    """,
)
def _empty_decorator(review: Review, node: ast.FunctionDef) -> Breaches:
    for each in node.decorator_list:
        is_empty = isinstance(each, ast.Call) and not each.args and not each.keywords
        if is_empty and ast.unparse(each).endswith(("vector_function()", "simt.function()")):
            yield Breach(f"the device's compiler refuses `@{ast.unparse(each)}`", each)


@rule(
    "short-float-parameter",
    ast.FunctionDef,
    dialects=AUGUST,
    evidence="A",
    statement="A kernel's scalar parameter of FP16 or BF16.",
    help="make it pl.DT_FP32",
    example="""
    # on the host
     @pl.jit()
    -def kernel(scale: pl.DT_FP16):
    +def kernel(scale: pl.DT_FP32):
         pass
     kernel[None, 1](0.5)
    """,
)
def _short_float(review: Review, node: ast.FunctionDef) -> Breaches:
    for parameter in parameters_of(node) if review.frame.role is Role.KERNEL else ():
        value = review.frame.arguments[parameter.arg]
        if is_kind(value, "scalar") and dtype_of(value).name in ("FP16", "BF16"):
            yield Breach(f"August's launcher cannot pass a scalar of {dtype_of(value).name}", parameter)


def _declared_fields(tiling: type) -> list[str]:
    """The field names in the class's source, with the repeats that a dataclass drops. Empty without the source."""
    with contextlib.suppress(OSError, TypeError, SyntaxError):
        body = getattr(ast.parse(textwrap.dedent(inspect.getsource(tiling))).body[0], "body", ())
        return [ast.unparse(each.target) for each in body if isinstance(each, ast.AnnAssign)]
    return []


@rule(
    "tiling-field-twice",
    ast.FunctionDef,
    evidence="A",
    statement="A tiling class that declares a field twice.",
    help="remove one of them",
    example="""
    # on the host
     @dataclasses.dataclass
     class Tiling:
         rows: int
    -    rows: int
     @pl.jit()
     def kernel(n: pl.DT_INT64, tiling: Tiling):
         pass
     kernel[None, 1](0, Tiling(1))
    """,
)
def _field_twice(review: Review, node: ast.FunctionDef) -> Breaches:
    for parameter in parameters_of(node)[-1:] if review.frame.role is Role.KERNEL else ():
        tiling = annotation_of(review, parameter.arg)
        fields = _declared_fields(tiling) if _is_tiling(tiling) else []
        for name in sorted({name for name in fields if fields.count(name) > 1}):
            yield Breach(f"`{tiling.__name__}` declares `{name}` twice, which the device refuses", parameter)


@rule(
    "key-field-hides-global",
    ast.FunctionDef,
    evidence="A",
    statement="A field of a tiling key with the name of a variable of the kernel's module.",
    help="rename one of them",
    example="""
    # on the host
     from pypto_pro.runtime.tilingkey import TilingKeyField
    -ROWS = 16
     class Key:
         ROWS = TilingKeyField(bits=1, values=[16, 32])
     @pl.jit(tiling_key=Key)
     def kernel(n: pl.DT_INT64):
         pass
     kernel[None, 1, {"ROWS": 16}](1)
    """,
)
def _key_hides_global(review: Review, node: ast.FunctionDef) -> Breaches:
    if review.frame.role is not Role.KERNEL:
        return
    variables = review.frame.source.function.__globals__
    for name, value in review.walk.constants.items():
        if type(value) is int and name in variables and not callable(variables[name]):
            yield Breach(f"`{name}` is both a field of the tiling key and a variable of this module")
