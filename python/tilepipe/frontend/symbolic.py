"""The base of objects that have a meaning only while a kernel is compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilepipe import _core
from tilepipe.frontend.walk import Walk


class Symbolic:
    """A subclass overrides the actions that it supports, and the rest are errors. The walk uses only these methods."""

    def describe(self) -> str:
        return f"a {type(self).__name__}"

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        walk.fail("type-mismatch", f"{self.describe()} cannot be called")

    def attribute(self, walk: Walk, name: str) -> Any:
        walk.fail("undefined-name", f"{self.describe()} has no attribute `{name}`")

    def set_attribute(self, walk: Walk, name: str, value: Any) -> None:
        walk.fail("invalid-operation", f"the attributes of {self.describe()} cannot be assigned")

    def item(self, walk: Walk, index: Any) -> Any:
        walk.fail("type-mismatch", f"{self.describe()} cannot be indexed")

    def set_item(self, walk: Walk, index: Any, value: Any) -> None:
        walk.fail("invalid-operation", f"the items of {self.describe()} cannot be assigned")

    def unpacked(self, walk: Walk) -> Sequence[Any] | None:
        """The items for `a, b = value` and `*value`, or None if the value cannot be unpacked."""
        return None


class Mutable(Symbolic):
    """A reference to scalars that can be assigned. Merging two different references copies their scalars."""

    def layout(self) -> Any:
        """A key that is equal for two mutables with the same fields, sizes and dtypes."""
        raise NotImplementedError

    def read(self, walk: Walk) -> list[Any]:
        """The current values of the scalars."""
        raise NotImplementedError

    def write(self, walk: Walk, values: Sequence[Any]) -> None:
        raise NotImplementedError

    def allocate_like(self, walk: Walk) -> Mutable:
        """A new mutable with the same layout, and scalars of its own."""
        raise NotImplementedError

    def select(self, walk: Walk, index: _core.Value, among: Sequence[Any]) -> Mutable:
        """A reference to `among[index]`, for a run-time `index`."""
        raise NotImplementedError

    def with_indices(self, convert: Callable[[Any], Any]) -> Mutable:
        """The same reference, with each index that it holds passed through `convert`."""
        raise NotImplementedError


class Compound(Symbolic):
    """An immutable value made of other values. A run-time choice between two compounds is made part by part."""

    def layout(self) -> Any:
        """A key that is equal for two compounds whose parts correspond."""
        raise NotImplementedError

    def parts(self) -> Sequence[Any]:
        raise NotImplementedError

    def with_parts(self, parts: Sequence[Any]) -> Compound:
        raise NotImplementedError


def is_kind(value: Any, *kinds: str) -> bool:
    return isinstance(value, _core.Value) and value.kind in kinds


def is_static(value: Any) -> bool:
    """Whether `value` is a plain Python object, on which Python's own operators work."""
    if isinstance(value, (tuple, list)):
        return all(map(is_static, value))
    if isinstance(value, slice):
        return is_static((value.start, value.stop, value.step))
    return not isinstance(value, (_core.Value, Symbolic))


def describe(value: Any) -> str:
    if isinstance(value, Symbolic):
        return value.describe()
    if isinstance(value, (tuple, list)):
        return f"a sequence of {len(value)}"
    if value is None or isinstance(value, (_core.Value, int, float)):
        return repr(value)
    return f"a {type(value).__name__}"
