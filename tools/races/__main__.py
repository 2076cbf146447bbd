"""Tests the checker against a naive oracle. Exits with 1 if the two disagree."""

from __future__ import annotations

import argparse
import sys

from tools.races import mutants, random_programs
from tools.races.random_programs import study


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.races", description=__doc__)
    studies = parser.add_subparsers(dest="study", required=True)
    add = studies.add_parser(
        "mutants", help="on broken forms of correct kernels", description=mutants.__doc__
    ).add_argument
    add("names", nargs="*", metavar="NAME", help="kernels to study (default: all)")
    add("-v", "--verbose", action="store_true", help="print the outcome of each mutant")
    add = studies.add_parser("random", help="on random programs", description=random_programs.__doc__).add_argument
    add("--first", type=int, default=0, help="the first seed")
    add("--count", type=int, default=100_000, help="the number of programs")
    add("--threads", type=_positive, metavar="N", help="worker threads of each launch (default: both 1 and 2)")
    add("--jobs", type=_positive, default=1, metavar="N", help="processes that share the programs (default: 1)")
    arguments = parser.parse_args()
    if arguments.study == "mutants":
        return mutants.run(arguments.names, arguments.verbose)
    threads = [arguments.threads] if arguments.threads else study.WORKER_THREADS
    return study.run(range(arguments.first, arguments.first + arguments.count), threads, arguments.jobs)


if __name__ == "__main__":
    sys.exit(main())
