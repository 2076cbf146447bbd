"""Compares two arrays as `torch.testing.assert_close` does, whichever library they are of."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tilepipe.runtime.arguments import is_array
from tilepipe.runtime.foreign_arrays import view_of

Array = np.ndarray[Any, Any]

#: Torch's defaults for rtol and atol. Other dtypes must be equal.
_TOLERANCES = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}


def _values_and_dtype(given: Any) -> tuple[Array, str]:
    """Floats that NumPy cannot compute with become FP32, which holds them exactly."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.Tensor):
        name = str(given.dtype).removeprefix("torch.")
        tensor = given.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy(
            force=True
        ), name
    array = np.asarray(given)
    values = array.astype(np.float32) if "float" in array.dtype.name and array.itemsize < 4 else array
    if values.dtype.kind not in "biuf":
        raise TypeError(f"only arrays of real numbers can be compared, not {type(given).__name__} of {array.dtype}")
    return values, array.dtype.name


def _viewed(name: str, given: Any) -> Any:
    is_unknown_to_numpy = hasattr(given, "__dlpack__") and not is_array(given) and not hasattr(given, "__array__")
    return view_of(name, given) if is_unknown_to_numpy else given


def are_same(a: Array, b: Array) -> Array:
    """With NaN equal to NaN."""
    same: Array = (a == b) | ((a != a) & (b != b))
    return same


class Comparison:
    """Raises AssertionError if the shapes differ."""

    def __init__(self, actual: Any, expected: Any, rtol: float | None, atol: float | None, equal_nan: bool) -> None:
        #: The two as they were given, or views of them.
        self.given = _viewed("actual", actual), _viewed("expected", expected)
        (self.actual, dtype), (self.expected, other_dtype) = map(_values_and_dtype, self.given)
        if self.actual.shape != self.expected.shape:
            raise AssertionError(f"The shapes do not match: {self.actual.shape} != {self.expected.shape}.")
        usual = max(_TOLERANCES.get(name, (0, 0)) for name in (dtype, other_dtype))
        self.rtol, self.atol = usual[0] if rtol is None else rtol, usual[1] if atol is None else atol
        if not (self.rtol >= 0 and self.atol >= 0):
            raise ValueError(f"rtol and atol must be at least 0, not {self.rtol} and {self.atol}")
        close = are_same(self.actual, self.expected) if equal_nan else self.actual == self.expected
        if self.rtol or self.atol:
            difference, size = self._differences(...)
            with np.errstate(all="ignore"):
                close = close | (np.isfinite(difference) & (difference <= self.atol + self.rtol * size))
        self.wrong: Array = np.asarray(~close)

    def _differences(self, chosen: Any) -> tuple[Array, Array]:
        actual, expected = (each[chosen].astype(np.float64) for each in (self.actual, self.expected))
        with np.errstate(all="ignore"):
            return np.abs(actual - expected), np.abs(expected)

    def summary(self) -> str:
        count, size = int(self.wrong.sum()), self.wrong.size
        lines = ["Tensor-likes are not close!", "", f"Mismatched elements: {count} / {size} ({count / size:.1%})"]
        difference, magnitude = self._differences(self.wrong)
        with np.errstate(all="ignore"):
            kinds = ("absolute", difference, self.atol), ("relative", difference / magnitude, self.rtol)
        for kind, values, allowed in kinds:
            worst = int(np.argmax(values))
            index = tuple(map(int, np.unravel_index(np.flatnonzero(self.wrong)[worst], self.wrong.shape)))
            lines.append(
                f"Greatest {kind} difference: {values[worst]:.6g} at index {index} (up to {allowed:g} allowed)"
            )
        return "\n".join(lines)
