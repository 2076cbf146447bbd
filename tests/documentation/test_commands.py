"""Each command that the docs show in a block runs, and each script or tool that they name exists."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from kit.pages import blocks_of, text_of
from tools import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


def commands_of(page):
    return [shlex.split(line, comments=True) for block in blocks_of(page, "sh") for line in block.splitlines()]


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_the_commands_of_a_page_run_in_order(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "pyproject.toml").write_text("".join(blocks_of(page, "toml")))
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("TILEPIPE_", "PYTEST_"))}
    for command in commands_of(page):
        if command[0].startswith("scripts/"):
            assert command[0] in (ROOT / ".ci" / "run").read_text().split()
            continue
        # The input is for pdb.
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=tmp_path, env=environment, input="c\n", capture_output=True, text=True
        )
        shows_the_race = command[1] == "run" and command[-1].endswith("_racy.py")
        assert (done.returncode, "error[race]" in done.stderr) == (shows_the_race, shows_the_race) or (
            command[1] == "fix" and done.returncode == 0
        ), f"{command}\n{done.stdout}{done.stderr}"


def test_both_readmes_have_the_same_commands_links_and_figures():
    english, chinese = ROOT / "README.md", ROOT / "README.zh.md"
    assert commands_of(english) == commands_of(chinese)
    for pattern in (r"\]\((docs/[^)]+)\)", r"\d(?:[\d.,]*\d)?"):
        first, second = (set(re.findall(pattern, text_of(page))) for page in (english, chinese))
        # Chinese writes August as month 8, and "none" as 0.
        assert first ^ second <= {"8", "0"}


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text().partition("## Manual")[2]))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_scripts_and_tools_that_a_page_names_exist(page):
    text = text_of(page)
    paths = re.findall(r"[` ]((?:scripts|benchmarks|tools|tests|examples)/[\w/.-]*\w)", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    modules = re.findall(r"python -m tools\.(\w+)", text)
    assert [name for name in modules if not any(ROOT.glob(f"tools/{name}*"))] == []
