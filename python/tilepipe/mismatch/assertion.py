"""`tilepipe.assert_close`, and the same help for the comparisons of torch and NumPy."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilepipe.mismatch.comparing import Comparison
    from tilepipe.mismatch.description import Mismatch

#: Called with each mismatch that is explained. For the HTML report.
listeners: list[Callable[[Mismatch], None]] = []

#: By module and function: the names of the two values.
_COMPARISONS = {
    ("torch.testing", "assert_close"): ("actual", "expected"),
    ("numpy.testing", "assert_allclose"): ("actual", "desired"),
    ("numpy.testing", "assert_array_equal"): ("actual", "desired"),
}


def assert_close(
    actual: Any, expected: Any, *, rtol: float | None = None, atol: float | None = None, equal_nan: bool = False
) -> None:
    """Raises AssertionError unless `|actual - expected| <= atol + rtol * |expected|` in each element.

    The default tolerances are torch's. If a launch with `replay` wrote `actual`, the message says where and why.
    """
    __tracebackhide__ = True
    # Imported late, as `import tilepipe` does not load NumPy.
    from tilepipe.mismatch.comparing import Comparison

    comparison = Comparison(actual, expected, rtol, atol, equal_nan)
    if not comparison.wrong.any():
        return
    mismatch = _explain(comparison)
    hint = "If a kernel wrote it, launch that with the option `replay`, and this message will say where and why."
    raise AssertionError(f"{comparison.summary()}\n\n{mismatch or hint}")


def _explain(comparison: Comparison) -> Mismatch | None:
    from tilepipe.mismatch.description import Mismatch
    from tilepipe.mismatch.origin import find_origin

    if (origin := find_origin(comparison)) is None:
        return None
    mismatch = Mismatch(origin)
    for listener in listeners:
        listener(mismatch)
    return mismatch


def mismatch_behind(error: BaseException) -> Mismatch | None:
    """If a comparison of torch's or NumPy's has raised the error, reads its arguments from the traceback."""
    from tilepipe.mismatch.comparing import Comparison

    for frame, _ in traceback.walk_tb(error.__traceback__ if isinstance(error, AssertionError) else None):
        module = ".".join(frame.f_globals.get("__name__", "").split(".")[:2])
        if (names := _COMPARISONS.get((module, frame.f_code.co_name))) is None:
            continue
        given = frame.f_locals
        actual, expected = map(given.get, names)
        # An exact comparison has no tolerances.
        rtol, atol = given.get("rtol", 0), given.get("atol", 0)
        try:
            comparison = Comparison(actual, expected, rtol, atol, given.get("equal_nan", True))
        except (AssertionError, TypeError, ValueError):
            # They differ in more than values, or are no arrays.
            return None
        return _explain(comparison) if comparison.wrong.any() else None
    return None
