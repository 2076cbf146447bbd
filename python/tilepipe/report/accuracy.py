"""How far predictions have been from published times. `benchmarks/calibrate.py` measures this."""

from __future__ import annotations

#: Each family was predicted by a fit that left it out. These are the median and the 90th percentile of the errors.
MEDIAN_ERROR = 0.082
HIGH_ERROR = 0.445


def likely_range(predicted_us: float) -> tuple[float, float]:
    """The times from which the prediction would be off by no more than nine in ten of those errors."""
    return predicted_us / (1 + HIGH_ERROR), predicted_us / (1 - HIGH_ERROR)


def range_text(predicted_us: float) -> str:
    low, high = likely_range(predicted_us)
    return (
        f"likely {low:,.2f} to {high:,.2f} us: on unseen kernels the median error is {MEDIAN_ERROR:.1%},"
        f" and 9 in 10 are within {HIGH_ERROR:.1%}"
    )
