"""The docs hold: their code runs and is portable, their links lead somewhere, and the generated pages are current."""

import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilepipe

pytestmark = pytest.mark.usefixtures("strict")

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
IMPORTS = "import numpy as np\nimport pypto_pro.language as pl\nimport tilepipe\n"


def text_of(path):
    return path.read_text(encoding="utf-8")


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.S)


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


# The examples of findings.md are bodies of kernels, which tests/races runs.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks_of(page, "python") and page.stem != "findings"],
    ids=lambda page: page.name,
)
def test_the_code_of_a_page_runs_as_one_script_and_checks_its_result(page, tmp_path):
    code = "\n".join(blocks_of(page, "python"))
    assert "assert" in code
    (tmp_path / "page.py").write_text(IMPORTS + code, encoding="utf-8")
    runpy.run_path(str(tmp_path / "page.py"))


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


@pytest.mark.parametrize(
    "example",
    sorted(set(ROOT.glob("examples/*.py")) - set(ROOT.glob("examples/*_racy.py"))),
    ids=lambda path: path.name,
)
def test_each_example_matches_its_reference(example):
    runpy.run_path(str(example), run_name="__main__")


@pytest.mark.parametrize("name", ["add", "double_buffering", "first_kernel", "matmul", "softmax_registers"])
def test_an_example_with_only_august_names_is_portable_to_august(name):
    with tilepipe.options(dialect="2026-08"):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize("dialect", ["latest", "2026-08"])
def test_the_racy_example_has_only_its_race(dialect):
    with tilepipe.options(dialect=dialect), pytest.raises(tilepipe.KernelError) as caught:
        runpy.run_path(str(ROOT / "examples" / "first_kernel_racy.py"), run_name="__main__")
    assert [finding.code for finding in caught.value.findings] == ["race"]


@pytest.fixture
def benchmark_named(monkeypatch):
    # The copy undoes what the benchmarks add to the path themselves.
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    return importlib.import_module


def test_the_kernels_of_the_calibration_are_portable(benchmark_named):
    kernels = benchmark_named("published_kernels")
    kernels.add(2, 4096, side=128)
    kernels.add(2, 3072, buffers=2, side=128)
    kernels.read(1, 64, side=128)
    kernels.read(64, 64, passes=2, parts=2, side=1024)
    for dtype in (np.float16, np.float32):
        kernels.matmul(1, dtype, side=1024)
    kernels.relu(1, side=1024)
    kernels.softmax(kernels.softmax_by_tiles, 2)
    kernels.softmax(kernels.softmax_in_registers, 4)


def test_the_kernels_that_time_the_checker_and_the_timeline_are_portable(benchmark_named):
    cost, recording = benchmark_named("checker_cost"), benchmark_named("recording")
    for kernel in (cost.thin_tiles, cost.scalars, cost.same_output, recording.tiny_tiles, recording.threads):
        kernel(*cost.ones(8, 8))
    cost.barriers[None, 8](*cost.ones(8, 64, 1), 2)


def test_the_kernel_that_speed_adds_to_the_examples_is_portable(benchmark_named):
    pytest.importorskip("torch")
    benchmark_named("workloads").multiplying_across_a_barrier(128).verify()


def test_the_stubs_and_the_reference_are_current():
    result = run_python("-m", "tools.generate", "--check")
    assert result.returncode == 0, result.stdout + result.stderr
