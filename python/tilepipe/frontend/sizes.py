"""Refuses a compile-time sequence or integer that is larger than `limits` allows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from tilepipe.frontend.limits import MAX_BITS, MAX_ITEMS
from tilepipe.frontend.symbolic import Compound
from tilepipe.frontend.walk import Walk

_Value = TypeVar("_Value")


def _count_items(value: Any) -> int:
    """Counts the items of nested sequences too, and stops once the count passes MAX_ITEMS."""
    count, pending = 0, [value]
    while pending and count <= MAX_ITEMS:
        value = pending.pop()
        if isinstance(value, (tuple, list, Compound)):
            parts = value.parts() if isinstance(value, Compound) else value
            count += len(parts)
            pending += parts
        elif isinstance(value, (str, bytes)):
            count += len(value)
    return count


def _require_items(walk: Walk, count: int) -> None:
    if count > MAX_ITEMS:
        walk.fail("limit", f"this sequence has more than {MAX_ITEMS} items")


def require_small(walk: Walk, sequence: _Value) -> _Value:
    _require_items(walk, _count_items(sequence))
    return sequence


def require_small_result(walk: Walk, operator: str, operands: Sequence[Any]) -> None:
    """Refuses an operator on compile-time values whose result would be too large, before Python computes that."""
    if operator not in ("add", "mul", "pow", "lshift"):
        return
    left, right = operands
    if isinstance(left, int) and isinstance(right, int):
        size = left.bit_length()
        bits = {"add": 0, "mul": size + right.bit_length(), "pow": (size - 1) * right, "lshift": size + right}
        if bits[operator] > MAX_BITS and left:
            walk.fail("limit", f"this number has more than {MAX_BITS} bits")
    elif operator == "mul" and (isinstance(left, int) or isinstance(right, int)):
        _require_items(walk, _count_items(right) * left if isinstance(left, int) else _count_items(left) * right)
    elif operator == "add":
        _require_items(walk, _count_items(left) + _count_items(right))
