"""The examples compute what they say, and are portable."""

import re
import runpy

import pytest

import tilepipe
from tools import ROOT

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.parametrize(
    "example",
    sorted(set(ROOT.glob("examples/*.py")) - set(ROOT.glob("examples/*_racy.py"))),
    ids=lambda path: path.name,
)
def test_each_example_matches_its_reference(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    # An example prints only after it has compared its result.
    assert re.search("matches (NumPy|PyTorch)|predicted", capsys.readouterr().out)


@pytest.mark.parametrize("name", ["add", "double_buffering", "first_kernel", "matmul", "softmax_registers"])
def test_an_example_with_only_august_names_is_portable_to_august(name):
    with tilepipe.options(dialect="2026-08"):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize("dialect", ["latest", "2026-08"])
def test_the_racy_example_has_only_its_race(dialect):
    with tilepipe.options(dialect=dialect), pytest.raises(tilepipe.KernelError) as caught:
        runpy.run_path(str(ROOT / "examples" / "first_kernel_racy.py"), run_name="__main__")
    assert [finding.code for finding in caught.value.findings] == ["race"]
