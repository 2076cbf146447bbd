"""The folders of the C++ core depend on each other one way, as the table of docs/architecture.md says.

The build enforces the same by what it lets each folder include. These tests also catch what it cannot: a path that
climbs out with `..`, an upper folder that is added to a lower one's list, and a name that needs no include.
"""

import re
from pathlib import Path

import pytest

from tilepipe.frontend.records import RECORDS

ROOT = Path(__file__).parents[1]
CPP = ROOT / "cpp"
#: Lowest first.
LAYERS = re.findall(r"(?m)^\| `cpp/(\w+)` \|", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
OBSERVERS = ("check", "timing", "inspect")


def sources(*layers):
    """The text of each file without its comments, by the file's path within cpp/."""
    files = [file for layer in layers for file in (CPP / layer).rglob("*") if file.suffix in (".h", ".cpp")]
    assert files
    return {file.relative_to(CPP).as_posix(): re.sub(r"//.*", "", file.read_text(encoding="utf-8")) for file in files}


def includes(*layers):
    return {(name, path) for name, text in sources(*layers).items() for path in re.findall(r'#include "(.*)"', text)}


def test_the_page_lists_every_folder():
    assert sorted(LAYERS) == sorted(each.name for each in CPP.iterdir() if each.is_dir() and each.name != "tests")


@pytest.mark.parametrize("layer", LAYERS)
def test_no_include_points_upward(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    assert [(name, path) for name, path in includes(layer) if path.split("/")[0] not in allowed or ".." in path] == []


def test_only_the_launch_knows_the_observers():
    classes = {name for text in sources(*OBSERVERS).values() for name in re.findall(r"(\w+) : public Observer", text)}
    assert {"BlockRaces", "Recorder", "CoverageObserver"} <= classes
    named = re.compile(rf"\b({'|'.join(classes)})\b")
    below = sources(*LAYERS[: LAYERS.index(OBSERVERS[0])])
    assert {name: named.findall(text) for name, text in below.items() if named.search(text)} == {}


def test_operations_reach_the_machine_only_through_exec_and_short_paths():
    visible = {"machine/exec.h", "machine/handlers.h", "machine/shortcuts.h"}
    while reached := {path for name, path in includes("machine") if name in visible} - visible:
        visible |= reached
    assert "machine/block.h" not in visible
    assert {path for _, path in includes("ops") if path.startswith("machine/")} <= visible


def test_nothing_outside_ops_compares_the_name_of_an_operation():
    comparison = re.compile(r'(?:[=!]= *|\bis\(|_with\(|contains\()"([\w.]+)"')
    files = sources(*(layer for layer in LAYERS if layer != "ops"))
    assert [(file, name) for file, text in files.items() for name in comparison.findall(text) if name in RECORDS] == []
