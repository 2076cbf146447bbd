import json
from pathlib import Path

import pytest

from tools import ROOT

pytest.importorskip("torch")

TOOL = ("-m", "tools.conformance", "checkout")
SUITE = "checkout/python/tests/st/pypto_pro/frontend"
FILES = {
    f"{SUITE}/conftest.py": """
        def pytest_collection_modifyitems(items):
            items[:] = [item for item in items if item.name != "test_dropped"]
    """,
    f"{SUITE}/a/test_broken.py": "import no_such_module",
    f"{SUITE}/a/test_cases.py": """
        import os, time, pytest
        from tilepipe.runtime.recording import Launch, publish

        def test_crashes(): os._exit(9)
        def test_hangs(): time.sleep(1000)
        def test_skips(): pytest.skip("no device")
        def test_returns(): pass
        def test_dropped(): pass
        def test_litters(): open(__file__ + ".log", "w")
        def test_launches(): publish(Launch("k", 1, []))
    """,
}


def test_only_a_case_that_tries_a_kernel_and_ends_well_is_a_pass(python, tmp_path):
    result = python(*TOOL, "--timeout", "3", "--json", "out.json", files=FILES, path=[ROOT])
    cases = json.loads((tmp_path / "out.json").read_text())["cases"]
    assert {case["id"].rpartition("test_")[2]: case["outcome"] for case in cases} == {
        "broken.py": "not collected",
        "crashes": "crashed",
        "hangs": "timed out",
        "skips": "skipped",
        "returns": "no kernel",
        "dropped": "deselected",
        "litters": "failed",
        "launches": "passed",
    }
    assert result.returncode == 1 and "1 / 8" in result.stdout
    assert sum(path.is_file() for path in (tmp_path / "checkout").rglob("*")) == len(FILES)


UNPORTABLE = """
import pypto_pro.language as pl, pytest
import torch

@pl.jit()
def kernel(scale: pl.DT_FP32):
    pass

@pytest.mark.filterwarnings("error")
def test_launches():
    kernel(2)
"""


@pytest.mark.parametrize(
    "flags, file, text, line",
    [
        ([], f"{SUITE}/test_it.py", UNPORTABLE, 10),
        (["--manual"], "checkout/docs/zh/pypto_pro/it.md", f"```python{UNPORTABLE}```\n", 11),
    ],
    ids=["tests", "manual"],
)
def test_a_form_that_is_not_portable_is_listed_and_fails_nothing(python, flags, file, text, line):
    result = python("-W", "error::UserWarning", *TOOL, *flags, files={file: text}, path=[ROOT], TILEPIPE_STRICT="1")
    assert result.returncode == 0, result.stdout
    assert "python-scalar, enforced by the compiler (cases: 1, lines: 1)" in result.stdout
    assert f"    {Path(file).name}:{line}: " in result.stdout


UNIT_TESTS = "checkout/python/tests/ut/pypto_pro"
REFUSALS = {
    f"{UNIT_TESTS}/test_faults.py": """
        import pytest
        import pypto_pro.language as pl
        from pypto.pypto_impl import ir
        from pypto_pro.some.private_module import helper

        def test_expects_nothing():
            raise SystemExit

        @pytest.mark.parametrize("axis", [1, 5])
        def test_axis(axis):
            with pytest.raises(Exception, match="their words"):
                @pl.function
                def extent(grid: pl.Tensor[[4, pl.DYNAMIC], pl.DT_INT8]) -> pl.DT_INT64:
                    return grid.shape[axis]

        def test_method():
            with pytest.raises(Exception) as caught:
                @pl.program
                class Holder:
                    @pl.function(type=pl.FunctionType.InCore)
                    def between(self, n: pl.DT_INT64):
                        return 0 < n < 9
            assert "other words" in str(caught.value)

        def test_cube_core():
            @pl.kernel
            def fetch(grid: pl.Tensor[[16, 16], pl.DT_FP16]):
                kind = pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Mat)
                pl.load(pl.make_tile(kind, addr=0), grid, [0, 0])
            with pytest.raises(Exception):
                fetch.parse_target_program(ir.SectionKind.Vector)

        def test_twice():
            with pytest.raises(Exception):
                pl.parse("@pl.function\\ndef lost():\\n    return nowhere")
            with pytest.raises(Exception):
                pl.parse("@pl.function\\ndef fine():\\n    return 1")

        def test_early():
            pl.jit(schedmode=7)
            with pytest.raises(Exception):
                pass

        def test_other_fault():
            with pytest.raises(Exception):
                @pl.function
                def flat():
                    pl.TileType(shape=[8], dtype=pl.DT_FP32)

        def test_no_stand_in():
            with pytest.raises(Exception):
                helper()

        def test_lacking_name():
            with pytest.raises(Exception):
                pl.parse_program("")

        def test_not_our_error():
            with pytest.raises(Exception):
                {}["key"]

        def test_not_reached():
            assert not helper
            with pytest.raises(Exception):
                pass
    """,
    f"{UNIT_TESTS}/test_scope_manager.py": """
        import pytest

        def test_exempt():
            with pytest.raises(KeyError):
                raise SystemExit
    """,
    f"{UNIT_TESTS}/test_without_refusals.py": "import no_such_module",
}


def test_only_our_answer_to_the_fault_counts_as_a_refusal(python, tmp_path):
    result = python(*TOOL, "--refusals", "--json", "out.json", files=REFUSALS, path=[ROOT])
    cases = {
        case["id"].rpartition("test_")[2]: case for case in json.loads((tmp_path / "out.json").read_text())["cases"]
    }
    assert {name: case["outcome"] for name, case in cases.items()} == {
        "axis[1]": "accepted",
        "axis[5]": "error",
        "method": "not-portable",
        "cube_core": "accepted",
        "twice #1": "error",
        "twice #2": "accepted",
        "early": "error",
        "other_fault": "unrelated",
        "no_stand_in": "failed",
        "lacking_name": "failed",
        "not_our_error": "failed",
        "not_reached": "failed",
        "exempt": "not a kernel",
    }
    assert cases["axis[5]"]["findings"][0]["locations"][0]["line"] == 14
    assert "    test: their words\n    ours: error[out-of-bounds]" in result.stdout
    assert "    test: other words\n    ours: chained-comparison" in result.stdout
    assert result.returncode == 1
    assert sum(path.is_file() for path in (tmp_path / "checkout").rglob("*")) == len(REFUSALS)


@pytest.mark.parametrize("case, status", [("axis[5]", 0), ("axis[1]", 1), ("test_no_stand_in", 1)])
def test_a_refusal_that_is_neither_met_nor_explained_fails_the_run(python, case, status):
    assert python(*TOOL, "--refusals", "-k", case, files=REFUSALS, path=[ROOT]).returncode == status
