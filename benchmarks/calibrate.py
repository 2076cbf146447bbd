"""Prints how far the cycle model is from published times, on each family when the fit leaves that family out.

It also prints the figures of a fit to all families, which belong in cpp/target/rates.h. It takes a few minutes.
"""

import argparse
import collections
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from published.cases import read_cases

from tilepipe import _core

#: Every fit starts from these figures, in cycles or bytes. They are estimates, or come from a simulator's traces.
STARTS = {
    "l2_latency": 300,
    "miss_latency": 250,
    "loaded_latency": 500,
    "write_cost": 1,
    "least_transfer": 30,
    "row_bytes": 10,
    "fractal_rate": 100,
    "partial_row": 4,
    "matmul_start": 10,
    "cube_latency": 30,
    "cross_core": 100,
    "scalar_access": 20,
    "thread_atomic": 1,
}
#: A figure that moves by a factor of 3 counts as much as a family whose times are all off by this part.
PULL = 0.05
#: Errors beyond this part count less and less, so that no odd case decides the fit.
USUAL_ERROR = 0.1
#: The fit also takes the busy times of these pipes. S has the overhead of the published language, FIX has its waits
#: for unit flags, and no fitted figure bears on the others.
FITTED_PIPES = ("MTE2", "MTE3", "M")
#: Closer times may swap between two measurements, so such pairs are also counted apart.
NOISE = 0.03


class Model:
    def __init__(self, cases):
        self.cases = cases
        self.families = np.array([case.family for case in cases])
        self.published = np.array([case.time_us for case in cases])
        self.traces = []
        for number, case in enumerate(cases, 1):
            print(f"running {number}/{len(cases)}: {case.family}, {case.variant}", file=sys.stderr)
            self.traces.append(case.trace())
        #: What the fit aims at, as (case, pipe or None for the duration, published time).
        self.targets = [(index, None, case.time_us) for index, case in enumerate(cases)] + [
            (index, pipe, time)
            for index, case in enumerate(cases)
            for pipe, time in case.pipes_us
            if pipe.split()[1] in FITTED_PIPES
        ]

    def predict(self, index, logs):
        """The duration under None, and the median busy time of each pipe. `logs` are the logarithms of the figures."""
        (trace, places, l2, _), case = self.traces[index], self.cases[index]
        prediction = trace.predict(places, _core.L2Contents(), l2, dict(zip(STARTS, np.exp(logs), strict=True)))
        busy = {}
        for core, pipe, time in prediction.summary()["tracks"] if case.pipes_us else ():
            busy.setdefault(f"{core.split()[0]} {pipe}", []).append(time)
        # A kernel that was shrunk pays for its launch only once.
        duration = _core.LAUNCH_US + case.scale * (prediction.duration_us() - _core.LAUNCH_US)
        return {None: duration} | {pipe: case.scale * np.median(times) for pipe, times in busy.items()}

    def errors(self, logs, targets):
        """The logarithms of the predicted times over the published ones."""
        indices = list(dict.fromkeys(index for index, _, _ in targets))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            predicted = dict(zip(indices, pool.map(self.predict, indices, itertools.repeat(logs)), strict=True))
        return np.log([predicted[index][pipe] / time for index, pipe, time in targets])

    def slopes(self):
        """Of each error by the logarithm of each figure. They do not depend on the published times."""
        start = np.log(list(STARTS.values()))
        here = self.errors(start, self.targets)
        return np.stack(
            [(self.errors(start + nudge, self.targets) - here) / 0.5 for nudge in 0.5 * np.eye(len(start))], 1
        )

    def fit(self, left_out, slopes, rounds=8):
        """Gauss-Newton on the logarithms, from STARTS. A family's durations weigh 1 in all, and so do its pipes."""
        kept = [self.families[index] != left_out for index, _, _ in self.targets]
        targets, slopes = list(itertools.compress(self.targets, kept)), slopes[kept]
        weights = equal_shares([(self.families[index], pipe is None) for index, pipe, _ in targets])
        start = logs = np.log(list(STARTS.values()))
        pull = (PULL / np.log(3)) ** 2
        for _ in range(rounds):
            errors = self.errors(logs, targets)
            weighted = slopes.T * weights / (1 + (errors / USUAL_ERROR) ** 2)
            curvature = weighted @ slopes + pull * np.eye(len(logs))
            logs = logs - np.clip(np.linalg.solve(curvature, weighted @ errors + pull * (logs - start)), -0.5, 0.5)
        return logs


def equal_shares(groups):
    """Weights that sum to 1 in each group."""
    sizes = collections.Counter(groups)
    return np.array([1 / sizes[group] for group in groups])


def quantile(sizes, weights, part):
    order = np.argsort(sizes)
    return sizes[order][np.searchsorted(np.cumsum(weights[order]), part * weights.sum() - 1e-9)]


def order_text(model, predicted, chosen, least_gap=0.0):
    """Of the pairs of variants that do the same work."""
    right = [
        (predicted[a] - predicted[b]) * (model.published[a] - model.published[b]) > 0
        for a, b in itertools.combinations(np.flatnonzero(chosen), 2)
        if (model.cases[a].family, model.cases[a].work) == (model.cases[b].family, model.cases[b].work)
        and abs(np.log(model.published[a] / model.published[b])) > least_gap
    ]
    return f"{sum(right)} of {len(right)}" if right else ""


def print_families(model, predicted):
    errors = predicted / model.published - 1
    print(f"| Family | Times | Median | 90th percentile | Range | Pairs in order | Those over {NOISE:.0%} apart |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    rows = {family: model.families == family for family in model.families}
    for name, chosen in (rows | {"All": np.ones(len(errors), bool)}).items():
        median, high = (
            quantile(np.abs(errors[chosen]), equal_shares(model.families[chosen]), part) for part in (0.5, 0.9)
        )
        spread = f"{errors[chosen].min():+.0%} to {errors[chosen].max():+.0%}"
        pairs = " | ".join(order_text(model, predicted, chosen, gap) for gap in (0, NOISE))
        print(f"| {name} | {chosen.sum()} | {median:.1%} | {high:.1%} | {spread} | {pairs} |")


def print_cases(model, predicted, logs):
    print(
        "| Family | Variant | Work | Published, us | Left out, us | Error | Busy pipes: published, and fitted to all |"
    )
    print("|---|---|---|--:|--:|--:|---|")
    for index, (case, time) in enumerate(zip(model.cases, predicted, strict=True)):
        ours = model.predict(index, logs)
        pipes = "; ".join(f"{pipe} {theirs:.4g}, {ours[pipe]:.4g}" for pipe, theirs in case.pipes_us)
        times = f"{case.time_us:.1f} | {time:.1f} | {time / case.time_us - 1:+.0%}"
        print(f"| {case.family} | {case.variant} | {case.work} | {times} | {pipes} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", action="store_true", help="also print each time, with those of its pipes")
    parsed = parser.parse_args()
    model = Model(read_cases())
    slopes, predicted = model.slopes(), np.zeros(len(model.cases))
    for family in dict.fromkeys(model.families):
        print(f"fitting without {family}", file=sys.stderr)
        logs = model.fit(family, slopes)
        for index in np.flatnonzero(model.families == family):
            predicted[index] = model.predict(index, logs)[None]
    logs = model.fit(None, slopes)
    if parsed.cases:
        print_cases(model, predicted, logs)
    print_families(model, predicted)
    built = _core.fitted_figures()
    print("\n| Figure | Fitted to all | In this build |\n|---|--:|--:|")
    for name, value in zip(STARTS, np.exp(logs), strict=True):
        print(f"| {name} | {value:.3g} | {built[name]:.3g} |")


if __name__ == "__main__":
    main()
