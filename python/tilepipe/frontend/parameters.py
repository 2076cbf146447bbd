"""Reads a kernel's parameters from their annotations."""

from __future__ import annotations

import ast
import dataclasses
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from tilepipe.errors import compile_error
from tilepipe.findings import Finding, Location
from tilepipe.frontend.annotations import Direction, Extent, Ptr, Tensor, scalar_dtype
from tilepipe.frontend.enums import DataType, DType, Layout
from tilepipe.frontend.expressions import from_numpy_scalars
from tilepipe.frontend.source import Source, parameters_of
from tilepipe.frontend.tiling import MAX_ITEMS, Tiling, read_tiling
from tilepipe.unsupported import Unsupported

#: Stands as the static shape of a parameter for which the launch passes None, where `is None` can tell.
ABSENT = (-2,)

_RANKS = {Layout.NCHW: 4, Layout.NCDHW: 5}


@dataclass(frozen=True)
class Parameter:
    name: str
    node: ast.arg
    #: "tensor", "pointer" or "scalar".
    kind: str
    dtype: DType
    #: Integers and `Extent`s, and perhaps `...` last.
    shape: tuple[Any, ...] = ()
    layout: Any = Layout.ND
    #: A tiling argument reaches the core as a pointer to its packed fields.
    tiling: Tiling | None = None


def read_parameters(source: Source, defining_names: Mapping[str, Any]) -> list[Parameter]:
    """`defining_names` are the locals around the `def`, which postponed annotations may use."""
    arguments = source.node.args
    if unusual := arguments.vararg or arguments.kwarg:
        refuse_parameter(source, unusual, "unsupported", "a kernel cannot have `*` or `**` parameters")
    nodes = parameters_of(source.node)
    parameters = [_read_parameter(source, node, _annotation(source, node, defining_names)) for node in nodes]
    for parameter in parameters[:-1]:
        if parameter.tiling:
            refuse_parameter(source, parameter.node, "invalid-argument", "a tiling must be the kernel's last parameter")
    return parameters


def refuse_parameter(source: Source, node: ast.arg, code: str, message: str, help: str = "") -> NoReturn:
    where = Location(source.file, node.lineno, node.col_offset, node.end_col_offset or 0)
    raise compile_error([Finding(code, "error", message, help, (where,))]) from None


def _annotation(source: Source, node: ast.arg, defining_names: Mapping[str, Any]) -> Any:
    annotation = source.function.__annotations__.get(node.arg)
    try:
        # An annotation in quotes is quoted once more if annotations are postponed.
        for _ in range(2):
            if isinstance(annotation, str):
                annotation = eval(annotation, {}, ChainMap(dict(defining_names), *source.outer_names()))
        return annotation
    except Exception as error:
        refuse_parameter(source, node, "undefined-name", f"the annotation of `{node.arg}` cannot be evaluated: {error}")


def _read_parameter(source: Source, node: ast.arg, annotation: Any) -> Parameter:
    for part in annotation.items if isinstance(annotation, Tensor) else [annotation]:
        if isinstance(part, Unsupported):
            refuse_parameter(source, node, "unsupported", str(part))
    dtype = scalar_dtype(annotation)
    if dtype is not None:
        if dtype.bits() < (16 if dtype.is_float() else 8):
            refuse_parameter(source, node, "dtype-mismatch", f"a scalar cannot be {dtype.name}")
        return Parameter(node.arg, node, "scalar", dtype)
    if isinstance(annotation, Ptr) and len(annotation.items) == 1 and isinstance(annotation.items[0], DType):
        return Parameter(node.arg, node, "pointer", annotation.items[0])
    if isinstance(annotation, Tensor):
        return _read_tensor(source, node, [item for item in annotation.items if not isinstance(item, Direction)])
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        try:
            return Parameter(node.arg, node, "pointer", DataType.UINT8, tiling=read_tiling(annotation))
        except ValueError as error:
            help = f"a tiling has fields of int, float or bool, and arrays such as int[4] of up to {MAX_ITEMS} items"
            refuse_parameter(source, node, "type-mismatch", str(error), help)
    help = "annotate it with pl.Tensor[shape, dtype], pl.Ptr[dtype], a dtype such as pl.DT_INT64, or a dataclass"
    refuse_parameter(source, node, "type-mismatch", f"the parameter `{node.arg}` has no type of the language", help)


def _read_tensor(source: Source, node: ast.arg, items: list[Any]) -> Parameter:
    if len(items) not in (2, 3) or not isinstance(items[0], (list, tuple)) or not isinstance(items[1], DType):
        refuse_parameter(
            source, node, "type-mismatch", f"`{node.arg}` needs the form pl.Tensor[[extents], dtype, layout]"
        )
    shape = from_numpy_scalars(tuple(items[0]))
    for axis, extent in enumerate(shape):
        is_size = type(extent) is int and 0 < extent < 2**40
        if not (is_size or isinstance(extent, Extent) or (extent is ... and axis == len(shape) - 1)):
            help = "an extent is a positive integer, pl.DYNAMIC or pl.STATIC, or `...` in the last place"
            refuse_parameter(source, node, "shape-mismatch", f"`{node.arg}` has the extent {extent!r}", help)
    layout = items[2] if len(items) == 3 and items[2] is not None else Layout.ND
    if layout not in (Layout.ND, Layout.DN, Layout.NZ, *_RANKS):
        message = f"a tensor has the layout pl.ND, pl.DN, pl.NZ, pl.NCHW or pl.NCDHW, not {layout!r}"
        refuse_parameter(source, node, "layout-mismatch", message)
    if layout in _RANKS and (len(shape) != _RANKS[layout] or ... in shape):
        refuse_parameter(
            source, node, "shape-mismatch", f"`{node.arg}` is {layout.name}, so it needs {_RANKS[layout]} extents"
        )
    return Parameter(node.arg, node, "tensor", items[1], shape, layout)
