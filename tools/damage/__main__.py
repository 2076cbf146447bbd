"""Damages the data of correct kernels, and exits with 1 if a result depends on fresh memory with no finding."""

from __future__ import annotations

import argparse
import sys

import tilepipe
from tools.damage import mutants


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.damage", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="kernels to study (default: all)")
    parser.add_argument("-v", "--verbose", action="store_true", help="print the outcome of each mutant")
    arguments = parser.parse_args()
    tilepipe.enable_npu()
    return mutants.run(arguments.names, arguments.verbose)


if __name__ == "__main__":
    sys.exit(main())
