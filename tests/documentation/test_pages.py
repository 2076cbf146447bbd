"""The docs hold: their code runs and is portable, their links lead somewhere, and the generated pages are current."""

import os
import re
import runpy
import subprocess
import sys

import pytest

from kit.pages import blocks_of, text_of
from tools import ROOT

pytestmark = pytest.mark.usefixtures("strict")

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
IMPORTS = "import numpy as np\nimport pypto_pro.language as pl\nimport tilepipe\n"


def without_places(text):
    """Files and lines depend on where the reader pastes the code."""
    return re.sub(r"\w+\.py:\d+|line \d+", "", text)


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


# The examples of findings.md are bodies of kernels, which test_findings_page.py runs.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks_of(page, "python") and page.stem != "findings"],
    ids=lambda page: page.name,
)
def test_the_code_of_a_page_runs_as_one_script_and_checks_its_result(page, tmp_path, capsys):
    code = "\n".join(blocks_of(page, "python"))
    assert "assert" in code
    (tmp_path / "page.py").write_text(IMPORTS + code, encoding="utf-8")
    runpy.run_path(str(tmp_path / "page.py"))
    printed = without_places(capsys.readouterr().out)
    for shown in blocks_of(page, "text") if page.parent.name == "docs" else ():
        assert without_places(shown) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s,]*)(?:#([^)]+))?\)", re.sub(r"`[^`]*`", "", text_of(page))
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_shows_the_report_that_the_demo_gives(readme):
    (shown,) = blocks_of(ROOT / readme, "text")
    assert shown in run_python("-m", "tilepipe", "run", "examples/first_kernel_racy.py").stderr


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_shows_the_patch_that_fix_gives(readme):
    (shown,) = blocks_of(ROOT / readme, "diff")
    assert shown in run_python("-m", "tilepipe", "fix", "examples/first_kernel_racy.py").stdout


def test_the_operation_that_the_guide_adds_compiles():
    (code,) = blocks_of(ROOT / "docs" / "adding-an-operation.md", "cpp")
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-I", ROOT / "cpp", "-x", "c++", "-"]
    result = subprocess.run(command, input=code, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_stubs_and_the_reference_are_current():
    result = run_python("-m", "tools.generate", "--check")
    assert result.returncode == 0, result.stdout + result.stderr
