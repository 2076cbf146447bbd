"""Runs tests on another build of Tilepipe, whose launches must leave the same bits and findings as this build's.

Usage: python -m tools.same_bits OTHER_PYTHON TESTS [options of pytest for the other build]

The tests of operations are compared, launch by launch. This file is also the pytest plugin that notes them.
"""

from __future__ import annotations

import collections
import ctypes
import hashlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from tilepipe.runtime.arguments import BoundArgument
from tilepipe.runtime.launching import previews
from tilepipe.runtime.recording import Launch, listeners
from tools import ROOT

_COMPARED = "tests/operations"
_FOLDER = "SAME_BITS_FOLDER"


class Noted(NamedTuple):
    before: str
    after: str
    codes: list[str]


def _digest(arguments: list[BoundArgument]) -> str:
    digest = hashlib.sha256()
    for each in arguments:
        digest.update(ctypes.string_at(*each.value[:2]) if isinstance(each.value, tuple) else b"%d" % each.value)
    return digest.hexdigest()


@pytest.fixture(autouse=True)
def note_launches(request: pytest.FixtureRequest) -> Iterator[None]:
    if not request.node.nodeid.startswith(_COMPARED):
        yield
        return
    started: list[tuple[str, list[BoundArgument]]] = []
    noted: list[Noted] = []

    def start(*launch: Any) -> None:
        started.append((_digest(launch[-1]), launch[-1]))

    def end(launch: Launch) -> None:
        before, arguments = started.pop()
        noted.append(Noted(before, _digest(arguments), [finding.code for finding in launch.findings]))

    previews.append(start)
    listeners.append(end)
    yield
    previews.remove(start)
    listeners.remove(end)
    with open(Path(os.environ[_FOLDER], str(os.getpid())), "a", encoding="utf-8") as file:
        print(json.dumps([request.node.nodeid, noted]), file=file)


def _run(python: str, arguments: list[str]) -> tuple[bool, dict[str, list[Noted]]]:
    """Whether the tests passed, and the launches of each."""
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "pytest", "--quiet", "--numprocesses=auto", "-p", "tools.same_bits", *arguments]
        done = subprocess.run(command, cwd=ROOT, env={**os.environ, _FOLDER: folder, "PYTHONHASHSEED": "0"})
        rows = [json.loads(line) for file in Path(folder).iterdir() for line in file.read_text().splitlines()]
    return done.returncode == 0, {test: [Noted(*each) for each in launches] for test, launches in rows}


def compare(ours: dict[str, list[Noted]], theirs: dict[str, list[Noted]]) -> bool:
    """Prints what differs. NumPy's own results can differ between machines, and with them a launch's inputs."""
    equal, other_inputs, differing = collections.Counter[str](), 0, 0
    for test, launches in sorted(theirs.items()):
        for number, (our, their) in enumerate(itertools.zip_longest(ours.get(test, ()), launches)):
            if our and their and our.before != their.before:
                other_inputs += 1
            elif our == their:
                equal[test.split("/")[2]] += 1
            else:
                differing += 1
                print(f"DIFFERS: launch {number} of {test}")
    print(f"launches with the same bits: {equal.total()} ({', '.join(f'{name} {n}' for name, n in equal.items())})")
    print(f"with other bits: {differing}; not compared, as their inputs differ: {other_inputs}")
    return bool(equal) and not differing


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    we_pass, ours = _run(sys.executable, [_COMPARED])
    they_pass, theirs = _run(sys.argv[1], sys.argv[2:])
    return 0 if compare(ours, theirs) and we_pass and they_pass else 1


if __name__ == "__main__":
    sys.exit(main())
