import json
from pathlib import Path

import pytest

pytest.importorskip("torch")

TOOL = Path(__file__).parents[2] / "tools" / "conformance.py"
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
    result = python(TOOL, "checkout", "--timeout", "3", "--json", "out.json", files=FILES)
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
    result = python("-W", "error::UserWarning", TOOL, "checkout", *flags, files={file: text}, TILEPIPE_STRICT="1")
    assert result.returncode == 0, result.stdout
    assert "python-scalar, enforced by the compiler (cases: 1, lines: 1)" in result.stdout
    assert f"    {Path(file).name}:{line}: " in result.stdout
