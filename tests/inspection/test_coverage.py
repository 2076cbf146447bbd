"""coverage.py reports the lines and branches of kernels that ran on some core."""

import contextlib
import functools
import itertools
import json
import re
import textwrap
from pathlib import Path

import coverage
import numpy as np
import pytest

import tilepipe
from kit.programs import LOG, PRELUDE, program, run_as_python

# Lines that no launch reaches end in `# never`, and decisions that go only one way in `# one way`.
KERNELS = """
import numpy as np
import pypto_pro.language as pl

WIDE = False


def doubled(n):
    \"\"\"A docstring is no statement.\"\"\"
    factor = 2
    return n * factor


def unused(n):
    return n + 1  # never


def halved(n):
    return n // 2  # never


@pl.vector_function
def scale(tile, count):
    for i in pl.range(0, count, 64):
        lanes = vf.update_mask(count - i, dtype=pl.DT_FP32)
        values = vf.load_align(tile, i)
        scaled = vf.muls(values, 3.0, lanes)
        vf.store_align(tile + i, scaled, lanes)
    for i in pl.range(count - 128):  # one way
        full = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)  # never
        again = vf.load_align(tile, 0)  # never
        vf.store_align(tile, again, full)  # never


@pl.vector_function(mode="simt", max_threads=64)
def mark(out):
    thread = pl.simt.linear_thread_idx()
    if thread == 37:
        out[1] = thread
    elif thread > 64:  # one way
        out[2] = thread  # never


@pl.jit
def kernel(x: pl.Tensor[[2, 128], pl.DT_FP32], out: pl.Tensor[[8], pl.DT_INT64], count: pl.DT_INT32):
    kind = pl.TileType(shape=[1, 128], dtype=pl.DT_FP32)
    row = pl.make_tile_group(
        type=kind,
        addrs=0,
        mutex_ids=[0],
    ).current()
    if WIDE:  # one way
        count = 256  # never
    with pl.section_vector():
        block = pl.get_block_idx()
        pl.load(row, x, [block, 0])
        scale(row, doubled(count) if count < 100 else halved(count))
        pl.store(x, row, [block, 0])
        if block == 1:
            mark[64](out)


def test_kernel():
    x, out = np.ones((2, 128), np.float32), np.zeros(8, np.int64)
    kernel[None, 2](x, out, 64)
    assert (x == 3).all() and out[1] == 37


test_kernel()
"""


def lines_with(mark, source):
    return [number for number, line in enumerate(source.splitlines(), 1) if line.endswith(mark)]


def assert_reported_as_marked(report, source, branches=True):
    assert report["missing_lines"] == lines_with("# never", source)
    if branches:
        taken = {line for line, _ in report["executed_branches"]}
        assert sorted({line for line, _ in report["missing_branches"]} & taken) == lines_with("# one way", source)


@pytest.fixture
def measure(tmp_path):
    """Calls `action` under coverage.py, and gives its JSON report of the one measured file."""

    def measure(action):
        measurement = coverage.Coverage(data_file=None, branch=True, include=[f"{tmp_path}/*"], config_file=False)
        with measurement.collect():
            action()
        measurement.json_report(outfile=str(tmp_path / "report.json"))
        (report,) = json.loads((tmp_path / "report.json").read_text())["files"].values()
        return report

    return measure


@pytest.mark.parametrize("flags", [[], ["--branch"], ["--branch", "--source=."], ["--rcfile=relative.ini"]], ids=str)
def test_coverage_run_reports_kernels_helpers_and_vector_and_simt_functions(python, tmp_path, flags):
    files = {"kernels.py": KERNELS, "relative.ini": "[run]\nrelative_files = true"}
    run = python("-m", "coverage", "run", *flags, "kernels.py", files=files)
    assert (run.returncode, run.stderr) == (0, "")
    python("-m", "coverage", "json", *(flag for flag in flags if "rcfile" in flag))
    report = json.loads((tmp_path / "coverage.json").read_text())["files"]["kernels.py"]
    assert_reported_as_marked(report, KERNELS.lstrip(), branches="--branch" in flags)


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n2"]], ids=["alone", "xdist"])
def test_pytest_cov_reports_them_and_knows_which_test_ran_them(python, tmp_path, workers):
    flags = ["-p", "pytest_cov.plugin", "--cov=.", "--cov-branch", "--cov-context=test", "--cov-report=json"]
    run = python("-m", "pytest", *workers, *flags, files={"test_it.py": KERNELS})
    assert run.returncode == 0, run.stdout
    report = json.loads((tmp_path / "coverage.json").read_text())["files"]["test_it.py"]
    assert_reported_as_marked(report, KERNELS.lstrip())
    data = coverage.CoverageData(tmp_path / ".coverage")
    data.read()
    (line,) = lines_with("out[1] = thread", KERNELS.lstrip())
    assert "test_it.py::test_kernel|run" in data.contexts_by_lineno(str(tmp_path / "test_it.py"))[line]


def test_a_file_that_is_omitted_stays_out_and_nothing_warns_too_early(python, tmp_path):
    files = {"main.py": "import kernels\nimport late", "kernels.py": KERNELS, "late.py": "x = 1"}
    run = python("-m", "coverage", "run", "--source=late", "main.py", files=files)
    assert (run.returncode, run.stderr) == (0, "")
    data = coverage.CoverageData(tmp_path / ".coverage")
    data.read()
    assert [Path(file).name for file in data.measured_files()] == ["late.py"]


def test_a_kernel_that_was_compiled_before_the_measurement_began(load, measure):
    module = load(KERNELS)
    assert set(lines_with("out[1] = thread", KERNELS)) < set(measure(module.test_kernel)["executed_lines"])


@pytest.mark.parametrize("first", range(0, 240, 40))
def test_lines_and_branches_are_those_of_the_same_program_run_by_python(load, measure, first):
    def as_python(source, seed, args):
        module = load(source)
        completed.append(run_as_python(module, getattr(module, f"program_{seed}"), *args))

    def as_kernel(source, seed, args):
        module = load(source)
        module.pl.jit(getattr(module, f"program_{seed}"))(np.zeros(LOG, np.int64), *args)

    completed, compared = [], 0
    for seed, args in itertools.product(range(first, first + 40, 4), [(0, 0), (7, -3)]):
        # One statement to a line, so that each jump is a line and a branch of its own.
        source = re.sub(r"(?m)^( *)(if .*): (break|continue|return.*)$", r"\1\2:\n\1    \3", PRELUDE + program(seed))
        expected = measure(functools.partial(as_python, source, seed, args))
        if completed[-1] is None:
            continue
        # Some programs read a name whose only assignments are in dead code.
        with contextlib.suppress(tilepipe.CompileError):
            actual = measure(functools.partial(as_kernel, source, seed, args))
            for part in ("executed_lines", "executed_branches"):
                assert actual[part] == expected[part], f"{args}\n{source}"
            compared += 1
    assert compared >= 5


def run_marked(load, measure, body, blocks=1):
    head = "import pypto_pro.language as pl\n@pl.jit\ndef kernel(n: pl.DT_INT64):\n"
    source = head + textwrap.indent(textwrap.dedent(body), "    ")

    def launch():
        with contextlib.suppress(tilepipe.KernelError):
            load(source).kernel[None, blocks](0)

    assert_reported_as_marked(measure(launch), source)


def test_each_kind_of_core_takes_its_own_way(load, measure):
    body = """
        if pl.get_block_idx() == 1:
            size = 4
            with pl.section_cube():
                size = 8  # never
            with pl.section_vector():
                size = 16
    """
    run_marked(load, measure, body)


def test_nothing_after_a_halt_has_run(load, measure):
    body = """
        first = n + 1
        for i in pl.range(0, 4, n):
            first = 2  # never
        second = 3  # never
    """
    run_marked(load, measure, body)


def test_nothing_after_a_wait_of_the_scalar_unit_that_never_ends_has_run(load, measure):
    body = """
        with pl.section_vector():
            pl.system.sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.S, event_id=0)
            pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.S, event_id=0)  # never
            done = True  # never
    """
    run_marked(load, measure, body)


def test_the_stages_of_an_automatic_pipeline(load, measure):
    source = (Path(__file__).parents[2] / "examples" / "flash_attention.py").read_text()
    report = measure(lambda: load(source).main())
    stages = re.findall(r"@pl.pipeline.stage\ndef (\w+)", source)
    assert len(stages) > 2
    assert {name: report["functions"][name]["missing_lines"] for name in stages} == dict.fromkeys(stages, [])
