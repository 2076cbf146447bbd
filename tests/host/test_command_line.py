"""The habits of a command: its version, modules, explanations, a project's options, SARIF and files that fail."""

import importlib.metadata
import json
import re
import shutil

import pytest

from tilepipe import findings
from tilepipe.cli import main
from tools import ROOT

RUN = ("-m", "tilepipe", "run")
RACY = (ROOT / "examples" / "first_kernel_racy.py").read_text()


def line_of(text):
    return next(number for number, line in enumerate(RACY.splitlines(), 1) if text in line)


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"tilepipe {importlib.metadata.version('tilepipe')}\n"


def test_each_code_is_listed_and_explained_as_in_the_manual(capsys):
    manual = " ".join((ROOT / "docs" / "findings.md").read_text().split())
    assert main(["explain"]) == 0
    assert re.findall(r"(?m)^\S+", capsys.readouterr().out) == sorted(findings.CODES)
    for code in findings.CODES:
        assert main(["explain", f"error[{code}]"]) == 0
        title, meaning, example, *_ = (page := capsys.readouterr().out).split("\n\n")
        assert title == code and f"### `{code}` {meaning.split()[0]}" in manual.replace("[", "")
        assert example and not re.search(r"```|###|\.md\b", page)


def test_an_unknown_code_gets_a_guess(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["explain", "dedlock"])
    assert "did you mean deadlock?" in capsys.readouterr().err


def test_a_module_runs_as_under_python(python):
    source = "import sys, pypto\nfrom . import name\nprint(__name__, name, sys.argv[0][-11:], sys.argv[1:])"
    files = {"package/__init__.py": "import pypto\nname = 'here'", "package/__main__.py": source}
    result = python(*RUN, "--strict", "-m", "package", "-m", "x", files=files)
    assert (result.stdout, result.returncode) == ("__main__ here __main__.py ['-m', 'x']\n", 0), result.stderr


def test_a_module_is_repaired(python):
    result = python("-m", "tilepipe", "fix", "-m", "kernels.racy", files={"kernels/racy.py": RACY})
    assert result.returncode == 0 and "kernels/racy.py" in result.stdout and "+" in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["-m", "absent"], "no module named 'absent'"), (["--json", "p/m.py", "-m", "p.m"], "would overwrite the script")],
)
def test_a_wrong_module_is_refused(python, tmp_path, arguments, message):
    result = python(*RUN, *arguments, files={"p/m.py": "print('ran')"})
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
    assert (tmp_path / "p" / "m.py").read_text() == "print('ran')"


SHOW = """
from tilepipe.runtime.options import current
print(current("chip"), current("threads"), current("check"), current("strict"), *current("ignore"))
"""
PROJECT = '[tool.tilepipe]\nchip = "950-28"\nthreads = 3\ncheck = "off"\nstrict = true\nignore = ["race"]'


def test_a_projects_options_rank_below_variables_and_flags(python):
    files = {"project/pyproject.toml": PROJECT, "project/in/pyproject.toml": "[tool.other]", "project/in/s.py": SHOW}
    result = python(*RUN, "--check", "warn", "project/in/s.py", files=files, TILEPIPE_THREADS="5")
    assert result.stdout == "950-28 5 warn True race\n", result.stderr


def test_a_plain_program_takes_the_options_of_its_repository_alone(python):
    files = {"pyproject.toml": PROJECT, "s.py": f"import os, sys; os.chdir(sys.argv[1]){SHOW}", "inner/.git/HEAD": ""}
    assert python("s.py", ".", files=files).stdout == "950-28 3 off True race\n"
    assert python("s.py", "inner").stdout == "950-32 0 error False\n"


@pytest.mark.parametrize(
    ("table", "message"),
    [("strikt = true", "no option 'strikt'"), ("threads = 0", "must be a positive integer"), ("=", "not valid TOML")],
)
def test_a_wrong_project_is_named(python, table, message):
    result = python(*RUN, "s.py", files={"pyproject.toml": f"[tool.tilepipe]\n{table}", "s.py": "print('ran')"})
    assert (result.returncode, result.stdout) == (2, "") and "Traceback" not in result.stderr
    assert message in result.stderr and "pyproject.toml" in result.stderr


def test_sarif_has_each_finding_once_at_its_line_in_the_repository(python, tmp_path):
    twice = "import runpy\nfor _ in range(2): runpy.run_path('my kernels/racy.py', run_name='__main__')"
    files = {".git/HEAD": "", "my kernels/racy.py": RACY, "s.py": twice}
    assert python(*RUN, "--check", "warn", "--sarif", "out.sarif", "s.py", files=files).returncode == 1
    log = json.loads((tmp_path / "out.sarif").read_text())
    ((run,), (result,)) = log["runs"], log["runs"][0]["results"]
    assert (log["version"], result["ruleId"], result["level"]) == ("2.1.0", "race", "error")
    assert (
        run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == "race" and "sync_src" in result["message"]["text"]
    )
    read, write = (each["physicalLocation"] for each in result["locations"] + result["relatedLocations"])
    assert read["artifactLocation"] == {"uri": "my%20kernels/racy.py", "uriBaseId": "%SRCROOT%"}
    assert (read["region"]["startLine"], write["region"]["startLine"]) == (line_of("pl.store"), line_of("pl.add"))
    marked = RACY.splitlines()[line_of("pl.add") - 1][
        write["region"]["startColumn"] - 1 : write["region"]["endColumn"] - 1
    ]
    assert marked == "pl.add(tile, tile, tile)"


@pytest.mark.parametrize("flag", ["--report", "--trace"])
def test_a_file_that_cannot_be_written_costs_neither_the_run_nor_the_json_file(python, tmp_path, flag):
    shutil.copy(ROOT / "examples" / "first_kernel.py", tmp_path / "s.py")
    result = python(*RUN, "--json", "run.json", flag, "/dev/full", "s.py")
    assert result.returncode == 2 and "matches" in result.stdout
    assert result.stderr == f"tilepipe: could not write /dev/full ({flag}): No space left on device\n"
    report = json.loads((tmp_path / "run.json").read_text())
    assert (report["exit_status"], len(report["launches"])) == (2, 1)
