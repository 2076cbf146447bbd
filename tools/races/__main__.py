"""Tests the checker against a naive oracle. Exits with 1 if the two disagree."""

from __future__ import annotations

import argparse
import sys

from tools.races import mutants, random_programs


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
    arguments = parser.parse_args()
    if arguments.study == "mutants":
        return mutants.run(arguments.names, arguments.verbose)
    return random_programs.run(range(arguments.first, arguments.first + arguments.count))


if __name__ == "__main__":
    sys.exit(main())
