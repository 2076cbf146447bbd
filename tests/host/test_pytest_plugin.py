"""What a suite with a real race shows, and with which status it ends."""

import json
import re

import pytest

from tools import ROOT

PYTEST = ("-m", "pytest", "-p", "tilepipe.pytest_plugin", "-p", "no:cacheprovider")
XDIST = ("-p", "xdist.plugin", "-n", "2")
MESSAGE = "are read with no ordering"
RACY = {
    "racy.py": (ROOT / "examples" / "first_kernel_racy.py").read_text(),
    "helper.py": """
        import runpy, tilepipe

        def race():
            runpy.run_path("racy.py", run_name="__main__")

        def race_quietly():
            try:
                race()
            except tilepipe.KernelError:
                pass
    """,
}


@pytest.mark.parametrize("flags", [(), ("--tilepipe",), ("--tilepipe", *XDIST)])
def test_a_failure_shows_its_finding_once_and_none_of_our_frames(python, flags):
    source = """
        import helper, pypto_pro.language as pl

        def test_racy(): helper.race()

        def test_invalid():
            @pl.jit()
            def kernel(n: pl.DT_INT64):
                pl.add(missing)
            kernel(1)

        def test_on_the_host(): pl.distribute.create_window()
    """
    output = python(*PYTEST, *flags, "-rN", files=RACY | {"test_it.py": source}).stdout
    assert "3 failed" in output and output.count(MESSAGE) == 1 and output.count("`missing`") == 1, output
    assert "tilepipe/" not in output and "test_it.py:3" in output, output


@pytest.mark.parametrize("workers", [(), XDIST])
def test_findings_outside_tests_are_listed_and_written(python, tmp_path, workers):
    source = "import helper\nhelper.race_quietly()\n"
    files = RACY | {"conftest.py": source, "test_it.py": f"{source}def test_it(): pass"}
    result = python(*PYTEST, "--tilepipe", "--tilepipe-sarif=out.sarif", *workers, files=files)
    listed = result.stdout.partition("tilepipe findings")[2].splitlines()[1:5]
    assert listed[::2] == ["(outside the tests)", "test_it.py"] and all(MESSAGE in line for line in listed[1::2])
    (found,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]
    assert found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "racy.py"


SKIPPING = """
    import helper, pytest, tilepipe, unittest

    def test_skips():
        helper.race_quietly()
        pytest.skip("no device")

    class TestOldStyle(unittest.TestCase):
        def test_skips(self):
            helper.race_quietly()
            self.skipTest("no device")

    def test_expects_it():
        with pytest.raises(tilepipe.KernelError):
            helper.race()

    @pytest.mark.xfail
    def test_is_known_to_fail(): helper.race()

    def test_skips_for_its_own_reasons(): pytest.skip()
"""


@pytest.mark.parametrize("workers", [(), XDIST])
def test_a_skip_does_not_hide_a_race(python, workers):
    result = python(*PYTEST, "--tilepipe", *workers, files=RACY | {"test_it.py": SKIPPING})
    assert result.returncode == 1 and "2 failed, 1 passed, 1 skipped, 1 xfailed" in result.stdout, result.stdout


def test_nor_does_the_skip_of_a_module(python):
    source = "import helper, pytest\nhelper.race_quietly()\npytest.skip(allow_module_level=True)"
    result = python(*PYTEST, "--tilepipe", files=RACY | {"test_it.py": source})
    assert result.returncode == 2 and MESSAGE in result.stdout


def test_a_projects_options_reach_the_suite_and_under_warn_a_skip_stays(python):
    files = RACY | {"suite/test_it.py": SKIPPING, "suite/pyproject.toml": '[tool.tilepipe]\ncheck = "warn"'}
    result = python(*PYTEST, "--tilepipe", "suite", "-k", "skips", files=files)
    assert result.returncode == 0 and "3 skipped" in result.stdout, result.stdout


def test_pytest_does_not_warn_of_what_tilepipe_has_imported_before_it(python):
    files = {"test_it.py": "def test_it(): pass"}
    output = python("-m", "tilepipe", "run", "-m", "pytest", files=files, PYTEST_DISABLE_PLUGIN_AUTOLOAD="").stdout
    # The import hook of an editable install is not ours to mend.
    assert "1 passed" in output and not re.findall(r"cannot be rewritten\W+((?!_editable)\w+)", output), output
