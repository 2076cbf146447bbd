"""Scalars that a kernel changes in place: `pl.array`, `pl.struct` and `pl.struct_array`.

A cell is the IR variable that holds one such scalar.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilepipe import _core
from tilepipe.frontend.expressions import dtype_of, unwrap_constant
from tilepipe.frontend.symbolic import Mutable, describe
from tilepipe.frontend.walk import Walk


def checked_index(walk: Walk, index: Any, length: int) -> Any:
    """Checks the index's type, and a constant's bounds. The bounds of a run-time index are checked by the access."""
    index = unwrap_constant(index)
    if isinstance(index, _core.Value) and index.kind == "scalar" and dtype_of(index).is_int():
        return index
    if type(index) is not int:
        walk.fail("type-mismatch", f"an array is indexed by one integer, not {describe(index)}")
    if not 0 <= index < length:
        walk.fail("out-of-bounds", f"index {index} is outside an array of {length}")
    return index


@dataclass(frozen=True, eq=False)
class Array(Mutable):
    """One row of a table of cells. A field of an array of structs has a row for each struct."""

    cells: tuple[_core.Value, ...]
    width: int
    #: Which row of `cells` this array is: a Python integer, or a run-time one.
    row: Any = 0

    @staticmethod
    def allocate(walk: Walk, width: int, dtype: Any) -> Array:
        return Array(walk.emit("ir.cells", [width, dtype]), width)

    def describe(self) -> str:
        return f"an array of {self.width} {dtype_of(self.cells[0]).name}"

    def layout(self) -> Any:
        return self.width, self.cells[0].dtype

    def is_fixed(self) -> bool:
        return isinstance(self.row, int)

    def with_indices(self, convert: Callable[[Any], Any]) -> Array:
        return replace(self, row=convert(self.row))

    def _access_operands(self, column: Any) -> tuple[Any, Any, int, Sequence[_core.Value]]:
        """Row, column, width and cells for an access to `column`, without the cells that the access cannot reach."""
        if self.is_fixed():
            return 0, column, self.width, self.cells[self.row * self.width : (self.row + 1) * self.width]
        if isinstance(column, int):
            return self.row, 0, 1, self.cells[column :: self.width]
        return self.row, column, self.width, self.cells

    def item(self, walk: Walk, index: Any) -> Any:
        column = checked_index(walk, index, self.width)
        if self.is_fixed() and isinstance(column, int):
            return walk.emit("ir.copy", [self.cells[self.row * self.width + column]])
        return walk.emit("ir.get_cell", self._access_operands(column))

    def set_item(self, walk: Walk, index: Any, value: Any) -> None:
        column = checked_index(walk, index, self.width)
        if not is_scalar(value):
            walk.fail("type-mismatch", f"only a scalar can be stored here, not {describe(value)}")
        if self.is_fixed() and isinstance(column, int):
            walk.builder.location = walk.here()
            walk.builder.assign(self.cells[self.row * self.width + column], value)
        else:
            walk.emit("ir.set_cell", [*self._access_operands(column), value])

    def read(self, walk: Walk) -> list[Any]:
        return [self.item(walk, column) for column in range(self.width)]

    unpacked = read

    def write(self, walk: Walk, values: Sequence[Any]) -> None:
        for column, value in enumerate(values):
            self.set_item(walk, column, value)

    def allocate_like(self, walk: Walk) -> Array:
        return Array.allocate(walk, self.width, dtype_of(self.cells[0]))

    def select(self, walk: Walk, index: _core.Value, among: Sequence[Array]) -> Array:
        cells: list[_core.Value] = []
        rows = []
        for each in among:
            first = len(cells) // self.width
            rows.append(first + each.row if each.is_fixed() else walk.emit("scalar.add", [first, each.row]))
            cells += each.cells
        return Array(tuple(cells), self.width, walk.emit("ir.select", [index, rows]))


def is_scalar(value: Any) -> bool:
    return isinstance(value, (int, float)) or (isinstance(value, _core.Value) and value.kind == "scalar")


@dataclass(frozen=True, eq=False)
class _Fields(Mutable):
    type_name: str
    #: A scalar field is an array of one.
    fields: Mapping[str, Array]
    #: The names of the fields that are arrays.
    arrays: frozenset[str]

    def layout(self) -> Any:
        return self.type_name, self.arrays, [(name, field.layout()) for name, field in self.fields.items()]

    def with_indices(self, convert: Callable[[Any], Any]) -> Any:
        return replace(self, fields={name: field.with_indices(convert) for name, field in self.fields.items()})

    def read(self, walk: Walk) -> list[Any]:
        return [value for field in self.fields.values() for value in field.read(walk)]

    def write(self, walk: Walk, values: Sequence[Any]) -> None:
        start = 0
        for field in self.fields.values():
            field.write(walk, values[start : start + field.width])
            start += field.width

    def allocate_like(self, walk: Walk) -> Any:
        return replace(self, fields={name: field.allocate_like(walk) for name, field in self.fields.items()})

    def select(self, walk: Walk, index: _core.Value, among: Sequence[Any]) -> Any:
        fields = {
            name: field.select(walk, index, [each.fields[name] for each in among])
            for name, field in self.fields.items()
        }
        return replace(self, fields=fields)


class Struct(_Fields):
    def describe(self) -> str:
        return f"a struct `{self.type_name}`"

    def _field(self, walk: Walk, name: str) -> Array:
        if name not in self.fields:
            walk.fail("undefined-name", f"{self.describe()} has no field `{name}`", f"it has {', '.join(self.fields)}")
        return self.fields[name]

    def attribute(self, walk: Walk, name: str) -> Any:
        field = self._field(walk, name)
        return field if name in self.arrays else field.item(walk, 0)

    def set_attribute(self, walk: Walk, name: str, value: Any) -> None:
        field = self._field(walk, name)
        if name not in self.arrays:
            field.set_item(walk, 0, value)
            return
        values = value.read(walk) if isinstance(value, Array) else value
        if not isinstance(values, (tuple, list)) or len(values) != field.width:
            walk.fail("type-mismatch", f"`{name}` is {field.describe()}, and cannot become {describe(value)}")
        field.write(walk, values)


@dataclass(frozen=True, eq=False)
class StructArray(_Fields):
    """An array of structs, stored by field: each field is one row that holds that field of every struct."""

    length: int

    def describe(self) -> str:
        return f"an array of {self.length} structs `{self.type_name}`"

    def layout(self) -> Any:
        return self.length, super().layout()

    def item(self, walk: Walk, index: Any) -> Struct:
        row = checked_index(walk, index, self.length)
        any_field = next(iter(self.fields.values()))
        if not any_field.is_fixed():
            # This array was chosen at run time, so its table holds the other candidates too. An index past the end
            # would reach those unnoticed, so `ir.select` checks the bounds here.
            row = walk.emit("ir.select", [row, list(range(self.length))])
            first = walk.emit("scalar.mul", [any_field.row, self.length])
            row = walk.emit("scalar.add", [first, row])
        fields = {name: Array(field.cells, field.width // self.length, row) for name, field in self.fields.items()}
        return Struct(self.type_name, fields, self.arrays)

    def set_item(self, walk: Walk, index: Any, value: Any) -> None:
        target = self.item(walk, index)
        if not isinstance(value, Struct) or value.layout() != target.layout():
            walk.fail("type-mismatch", f"an item of {self.describe()} cannot become {describe(value)}")
        target.write(walk, value.read(walk))
