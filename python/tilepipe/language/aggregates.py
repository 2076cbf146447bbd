"""Structs, arrays and named tuples."""

from __future__ import annotations

from typing import Any

from tilepipe import _core
from tilepipe.frontend.cells import Array, Struct, StructArray, is_scalar
from tilepipe.frontend.enums import DType
from tilepipe.frontend.expressions import dtype_of, unwrap_constant
from tilepipe.frontend.named_tuple import NamedTuple
from tilepipe.frontend.operations import builtin
from tilepipe.frontend.sizes import require_small
from tilepipe.frontend.symbolic import describe
from tilepipe.frontend.walk import Walk

__all__ = ["array", "make_tuple", "ssbuf_load", "ssbuf_store", "struct", "struct_array"]


def _checked_size(walk: Walk, size: Any) -> int:
    size = unwrap_constant(size)
    if type(size) is not int or size < 1:
        walk.fail("invalid-argument", f"the size must be a positive compile-time integer, not {describe(size)}")
    return size


def _make_fields(walk: Walk, count: int, name: Any, initial: dict[str, Any]) -> tuple[dict[str, Array], frozenset[str]]:
    if not (isinstance(name, str) and name.isidentifier()):
        walk.fail("invalid-argument", f"a struct needs an identifier in quotes as its type name, not {name!r}")
    if not initial:
        walk.fail("invalid-argument", "a struct needs at least one field", "write each as name=initial_value")
    fields, arrays = {}, set()
    for field, value in initial.items():
        values = value.read(walk) if isinstance(value, Array) else value
        if isinstance(values, (tuple, list)):
            arrays.add(field)
        else:
            values = [value]
        if not values or not all(map(is_scalar, values)):
            walk.fail("type-mismatch", f"`{field}` must be a scalar or a list of scalars, not {describe(value)}")
        walk.builder.location = walk.here()
        fields[field] = Array.allocate(walk, count * len(values), dtype_of(walk.builder.variable_for(values, field)))
        fields[field].write(walk, list(values) * count)
    return fields, frozenset(arrays)


@builtin
def struct(walk: Walk, type_name: Any, /, **fields: Any) -> Struct:
    """Scalars and arrays of scalars that can be assigned. Each field has the dtype of its initial value."""
    return Struct(type_name, *_make_fields(walk, 1, type_name, fields))


@builtin
def struct_array(walk: Walk, size: Any, type_name: Any, /, **fields: Any) -> StructArray:
    """`size` structs that start alike. An item refers to its place in the array."""
    count = _checked_size(walk, size)
    return StructArray(type_name, *_make_fields(walk, count, type_name, fields), count)


@builtin
def array(walk: Walk, size: Any, /, *, dtype: Any) -> Array:
    """An array of scalars that is private to the core and starts with undefined values."""
    if not isinstance(dtype, DType):
        walk.fail("type-mismatch", f"`array` needs a dtype such as pl.DT_INT32, not {describe(dtype)}")
    made = Array.allocate(walk, _checked_size(walk, size), dtype)
    walk.emit("ir.poison_cells", [made.cells])
    return made


def _scalars_of(walk: Walk, message: Any) -> list[Any]:
    if not isinstance(message, Struct):
        walk.fail("type-mismatch", f"only a pl.struct can pass through SSBUF, not {describe(message)}")
    return message.read(walk)


@builtin
def ssbuf_store(walk: Walk, /, struct_var: Any, offset: Any) -> None:
    """Copies a struct to a byte offset of the buffer that the cores of a block share."""
    walk.emit("ir.ssbuf_store", [_scalars_of(walk, struct_var), offset])


@builtin
def ssbuf_load(walk: Walk, /, struct_var: Any, offset: Any) -> None:
    """Fills a struct from a byte offset of the buffer that the cores of a block share."""
    loaded = walk.emit("ir.ssbuf_load", [_scalars_of(walk, struct_var), offset])
    struct_var.write(walk, loaded if isinstance(loaded, tuple) else [loaded])


@builtin
def make_tuple(walk: Walk, /, **fields: Any) -> NamedTuple:
    """Names any values, so that they can be passed and returned together."""
    if not fields:
        walk.fail("invalid-argument", "`make_tuple` needs at least one field", "write each as name=value")
    for name, value in fields.items():
        if isinstance(value, _core.Value) and value.kind in ("tile", "group"):
            walk.builder.name(value, name)
    return require_small(walk, NamedTuple(fields))
