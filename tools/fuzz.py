"""Runs generated and mutated kernels, valid and invalid. Each must end in a result or a `tilepipe.Error`.

Prints the seed of each fault, then what the run reached. Exits with 1 if there was a fault.
"""

from __future__ import annotations

import argparse
import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import IO

from fuzz_calls import RECORDS
from fuzz_mutants import originals
from fuzz_trial import Tally, run_seed

_SECONDS_TO_HANG = 30


def _work(seeds: range, results: Connection, errors: IO[bytes]) -> None:
    os.dup2(errors.fileno(), 2)
    faulthandler.register(signal.SIGALRM, file=2, chain=True)
    for seed in seeds:
        tally, written = Tally(), os.fstat(2).st_size
        signal.alarm(_SECONDS_TO_HANG)
        try:
            run_seed(seed, tally)
        except Exception:
            os.write(2, traceback.format_exc(limit=-6).encode())
        results.send((tally, os.pread(errors.fileno(), 1 << 16, written) if os.fstat(2).st_size > written else b""))


def outcomes(seeds: range) -> Iterator[tuple[int, Tally, str]]:
    """Each seed with its fault, which is whatever was written to stderr. A crash or a hang costs only its own seed."""
    context = multiprocessing.get_context("fork")
    while seeds:
        receiver, sender = context.Pipe(duplex=False)
        with tempfile.TemporaryFile() as errors, receiver:
            worker = context.Process(target=_work, args=(seeds, sender, errors))
            worker.start()
            sender.close()
            reported = 0
            try:
                while seeds:
                    seed, seeds = seeds[0], seeds[1:]
                    tally, fault = receiver.recv()
                    reported += len(fault)
                    yield seed, tally, fault.decode(errors="replace")
            except EOFError:
                worker.join()
                ending = "hung" if worker.exitcode == -signal.SIGALRM else f"crashed with status {worker.exitcode}"
                yield (
                    seed,
                    Tally(),
                    f"{ending}\n{os.pread(errors.fileno(), 1 << 16, reported).decode(errors='replace')}",
                )
            finally:
                worker.kill()
                worker.join()


def _print_summary(total: Tally, faults: int) -> None:
    public = {name for name in RECORDS if not name.startswith("ir.")}
    for name, count in total.counts.items():
        print(f"{name}: {count}")
    print(f"operations in kernels that ended: {len(public & total.operations)} of {len(public)}")
    if len(missed := sorted(public - total.operations)) < 100:
        print("not reached:", *missed)
    print("findings:", ", ".join(f"{code} {count}" for code, count in total.codes.most_common()))
    print(f"faults: {faults}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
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
