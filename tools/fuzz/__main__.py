"""Runs generated and mutated kernels, valid and invalid. Each must end in a result or a `tilepipe.Error`.

Prints the seed of each fault, then what the run reached. Exits with 1 if there was a fault.
"""

from __future__ import annotations

import argparse
import sys
import time

from tools.fuzz.calls import RECORDS
from tools.fuzz.kernels import FAMILIES
from tools.fuzz.mutants import originals
from tools.fuzz.trial import Tally, run_seed
from tools.fuzz.workers import outcomes


def _print_summary(total: Tally, faults: int) -> None:
    public = {name for name in RECORDS if not name.startswith("ir.")}
    for name, count in total.counts.items():
        print(f"{name}: {count}")
    print(f"operations in kernels that ended: {len(public & total.operations)} of {len(public)}")
    if len(missed := sorted(public - total.operations)) < 100:
        print("not reached:", *missed)
    print("kernels that ended, by family:", ", ".join(f"{name} {total.families[name]}" for name in FAMILIES))
    print("findings:", ", ".join(f"{code} {count}" for code, count in total.codes.most_common()))
    print(f"faults: {faults}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--kernels", type=int, default=5000, help="stop after this many kernels")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run one seed in this process, and print each step")
    options = parser.parse_args()
    if options.replay is not None:
        run_seed(options.replay, Tally(), lambda text: print(text, file=sys.__stdout__, flush=True))
        return 0
    # Once, and not in each worker.
    originals()
    total, faults, deadline = Tally(), 0, time.monotonic() + options.seconds
    for seed, tally, fault in outcomes(range(options.first, options.first + options.kernels)):
        total.add(tally)
        if fault:
            faults += 1
            print(f"FAULT at seed {seed}: {fault}", flush=True)
        if total.counts["kernels"] >= options.kernels or time.monotonic() > deadline:
            break
    _print_summary(total, faults)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
