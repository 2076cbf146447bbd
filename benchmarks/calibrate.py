"""Prints the cycle model's predictions beside times that others measured on an Ascend 950PR and published.

It needs 2 GB of memory and a minute or two, most of it for the two matmuls.
"""

import argparse
import itertools
import math
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import published_kernels as kernels

import tilepipe
from tilepipe import _core


class Case(NamedTuple):
    #: Cases of one family do the same work in different ways.
    family: str
    variant: str
    published_us: float
    launch: Callable[[], None]
    chip: str = "950-32"


ADD, READ, REREAD = "Add, FP16 8192x8192", "Read, FP16 12288x12288", "Read the same 4 times"
MATMUL, SOFTMAX, RELU = "Matmul, FP16 8192 cubed", "Softmax, FP32 256x2048", "ReLU, FP32 8192x8192"

# docs/timing.md names the source of each time.
CASES = [
    Case(ADD, "1 core, tiles of 4096", 8924.0, lambda: kernels.add(1, 4096)),
    Case(ADD, "64 cores, tiles of 4096", 310.5, lambda: kernels.add(64, 4096)),
    Case(ADD, "64 cores, tiles of 21760", 251.7, lambda: kernels.add(64, 21760)),
    Case(ADD, "the same, double-buffered", 247.7, lambda: kernels.add(64, 21760, buffers=2)),
    Case(READ, "tiles of 1x64", 884.1, lambda: kernels.read(1, 64)),
    Case(READ, "tiles of 64x64", 208.6, lambda: kernels.read(64, 64)),
    Case(READ, "tiles of 64x1024", 188.5, lambda: kernels.read(64, 1024)),
    Case(REREAD, "whole", 741.6, lambda: kernels.read(64, 1024, passes=4)),
    Case(REREAD, "in quarters", 355.0, lambda: kernels.read(64, 1024, passes=4, parts=4)),
    Case(MATMUL, "32 cores", 2572.0, lambda: kernels.matmul(32, np.float16)),
    Case(MATMUL, "28 cores, FP32 out", 3891.2, lambda: kernels.matmul(28, np.float32), "950-28"),
    Case(SOFTMAX, "tile operations", 10.64, lambda: kernels.softmax(kernels.softmax_by_tiles, 2)),
    Case(SOFTMAX, "vector function", 7.28, lambda: kernels.softmax(kernels.softmax_in_registers, 4)),
    Case(RELU, "56 cores, one buffer", 302.0, lambda: kernels.relu(28), "950-28"),
]
# The halves alternate. They were fixed before any fit, and nothing may be tuned on the second.
FITTED, HELD_OUT = CASES[0::2], CASES[1::2]


def trace_of(case):
    with tilepipe.options(check="off", chip=case.chip), tilepipe.record(timeline=True) as run:
        case.launch()
    return run.launches[0].timeline._trace


def predict(trace, figures):
    summary = trace.predict(figures).summary()
    if summary["left_out"]:
        raise RuntimeError(summary["left_out"])
    return summary["duration_us"]


def fit(traces, rounds=4):
    """Least squares of the logarithms by Gauss-Newton, from the present figures. No figure goes below zero."""
    names, values = zip(*_core.fitted_figures().items(), strict=True)
    values = np.array(values)

    def errors(values):
        figures = dict(zip(names, values, strict=True))
        return np.array([math.log(predict(trace, figures) / case.published_us) for case, trace in traces.items()])

    for _ in range(rounds):
        here = errors(values)
        nudges = np.diag(np.maximum(0.1 * values, 4))
        slopes = np.stack([(errors(values + nudge) - here) / nudge.sum() for nudge in nudges], axis=1)
        values = np.maximum(values - np.linalg.lstsq(slopes, here, rcond=None)[0], 0)
    return {name: round(float(value)) for name, value in zip(names, values, strict=True)}


def print_table(predicted):
    errors = {case: time / case.published_us - 1 for case, time in predicted.items()}
    print("| Kernel | Variant | Half | Published, us | Predicted, us | Error |\n|---|---|---|--:|--:|--:|")
    for case in filter(predicted.__contains__, CASES):
        half = "fitted" if case in FITTED else "held out"
        digits = 2 if case.published_us < 100 else 1
        times = f"{case.published_us:.{digits}f} | {predicted[case]:.{digits}f} | {errors[case]:+.1%}"
        print(f"| {case.family} | {case.variant} | {half} | {times} |")
    print()
    for name, half in (("Fitted", FITTED), ("Held out", HELD_OUT)):
        if sizes := [abs(errors[case]) for case in half if case in errors]:
            print(f"{name}, {len(sizes)} cases: median error {statistics.median(sizes):.1%}, largest {max(sizes):.1%}")
    pairs = [(a, b) for a, b in itertools.combinations(predicted, 2) if a.family == b.family]
    wrong = [(a, b) for a, b in pairs if (predicted[a] - predicted[b]) * (a.published_us - b.published_us) <= 0]
    print(f"Pairs of variants in the published order: {len(pairs) - len(wrong)} of {len(pairs)}")
    for a, b in wrong:
        print(f"  not so: {a.family}: {a.variant} / {b.variant}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="first fit the figures of cpp/target/rates.h, and use those")
    parser.add_argument("--skip-matmul", action="store_true", help="leave out the two slow cases")
    parsed = parser.parse_args()
    if parsed.fit and parsed.skip_matmul:
        parser.error("the fit needs its whole half")
    figures, traces = {}, {}
    if parsed.fit:
        traces = {case: trace_of(case) for case in FITTED}
        figures = fit(traces)
        print(f"Fitted figures, in cycles: {figures}\n")
    cases = [case for case in CASES if not (parsed.skip_matmul and case.family == MATMUL)]
    print_table({case: predict(traces.pop(case, None) or trace_of(case), figures) for case in cases})


if __name__ == "__main__":
    main()
