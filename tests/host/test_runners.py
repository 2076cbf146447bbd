"""`tilepipe run` and `pytest --tilepipe`, on findings that the scripts make up."""

import json

import pytest

RUN = ("-m", "tilepipe", "run")
PYTEST = ("-m", "pytest", "-p", "tilepipe.pytest_plugin")
MADE_UP = {
    "made_up.py": """
        from tilepipe import Finding, Location
        from tilepipe.errors import compile_error
        from tilepipe.runtime.recording import Launch, publish

        def launch(severity):
            place = Location("k.py", 7, caller=Location("k.py", 9))
            publish(Launch("k", 2, [Finding("race", severity, "made up", locations=(place,))]))

        def refuse():
            raise compile_error([Finding("syntax", "error", "refused")])
    """
}


def test_a_script_gets_its_arguments_options_and_exit_status(python):
    source = """
        import sys
        from tilepipe.runtime.options import current
        print(__name__, sys.argv[1:], current("threads"), "torch" in sys.modules)
        sys.exit(3)
    """
    result = python(*RUN, "--threads", "5", "s.py", "--check", "x", files={"s.py": source})
    assert (result.stdout, result.returncode) == ("__main__ ['--check', 'x'] 5 False\n", 3)


@pytest.mark.parametrize(("severity", "status"), [("error", 1), ("warning", 0)])
def test_only_an_error_finding_fails_a_script_that_ends_well(python, tmp_path, severity, status):
    files = MADE_UP | {"s.py": f"import made_up, os; made_up.launch({severity!r}); os.chdir('..')"}
    assert python(*RUN, "--check", "warn", "--json", "out.json", "s.py", files=files).returncode == status
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["version"], report["exit_status"], report["launches"][0]["block_dim"]) == (1, status, 2)
    assert report["findings"][0]["locations"][0]["caller"]["line"] == 9


def test_a_compile_error_is_reported_without_a_traceback(python, tmp_path):
    result = python(*RUN, "--json", "out.json", "s.py", files=MADE_UP | {"s.py": "import made_up; made_up.refuse()"})
    assert result.returncode == 1 and "error[syntax]: refused" in result.stderr and "Traceback" not in result.stderr
    assert [each["code"] for each in json.loads((tmp_path / "out.json").read_text())["findings"]] == ["syntax"]


def test_the_scripts_own_exception_keeps_its_traceback(python):
    result = python(*RUN, "s.py", files={"s.py": "1 / 0"})
    assert result.returncode == 1 and "ZeroDivisionError" in result.stderr and result.stderr.count('File "') == 1


@pytest.mark.parametrize("arguments", [["no.py"], ["--check", "maybe", "s.py"], ["--json", "s.py", "s.py"]])
def test_bad_usage_is_refused_before_the_script_runs(python, arguments):
    result = python(*RUN, *arguments, files={"s.py": "print('ran')"})
    assert (result.returncode, result.stdout) == (2, "") and "Traceback" not in result.stderr


def test_the_plugin_does_nothing_without_its_flag(python):
    source = "import importlib.util\ndef test_it(): assert not importlib.util.find_spec('torch_npu')"
    result = python(*PYTEST, "--tilepipe-check=off", files={"test_it.py": source})
    assert result.returncode == 0 and "tilepipe findings" not in result.stdout


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n", "2"]])
def test_the_plugin_lists_findings_by_test(python, workers):
    source = """
        import made_up
        from tilepipe.runtime.options import current

        def test_clean(): assert current("dialect") == "2026-08"
        def test_racy(): made_up.launch("error")
        def test_invalid(): made_up.refuse()
    """
    files = MADE_UP | {"test_it.py": source, "conftest.py": "import pypto"}
    result = python(*PYTEST, "--tilepipe", "--tilepipe-dialect", "2026-08", *workers, files=files)
    assert "1 failed, 2 passed" in result.stdout
    assert result.stdout.partition("tilepipe findings")[2].splitlines()[1:5] == [
        "test_it.py::test_invalid",
        "  error[syntax]: refused",
        "test_it.py::test_racy",
        "  error[race]: made up (k.py:7)",
    ]
