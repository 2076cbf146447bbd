"""Runs seeds in a forked child, and turns its crashes, hangs and messages into faults."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import signal
import tempfile
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import IO

from tools.fuzz.trial import Tally, run_seed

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
