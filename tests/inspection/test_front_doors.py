"""The debugger as users reach it: the command line, a terminal, pytest, a Jupyter kernel and the page."""

import os
import sys

import pexpect
import pytest
from jupyter_client.manager import KernelManager

KERNEL = """
import numpy as np
import pypto_pro.language as pl

def finish(band):
    pl.add(band, band, 1.0)

@pl.jit()
def kernel(x: pl.Tensor[[16, 100], pl.DT_FP32], out: pl.Tensor[[16, 100], pl.DT_FP32]):
    bands = pl.make_tile_group(type=pl.TileType(shape=[4, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        row = 4 * pl.get_block_idx()
        for col in pl.range(0, 100, 64):
            band = bands.next()
            pl.set_validshape(band, [4, min(64, 100 - col)])
            pl.load(band, x, [row, col % 64])
            finish(band)
            pl.store(out, band, [row, col])

x = np.arange(1600, dtype=np.float32).reshape(16, 100)
out = np.zeros_like(x)
""".lstrip()
SCRIPT = KERNEL + "kernel[None, 4](x, out)\nprint('ended')\n"
LOAD, STORE = 15, 17
RUN = ("-m", "tilepipe", "run")
PYTEST = ("-m", "pytest", "-p", "tilepipe.pytest_plugin", "--tilepipe")


def test_why_explains_the_last_launch_with_that_parameter(python):
    script = SCRIPT + "kernel[None, 4](x + 0.5, out)\nraise SystemExit(3)\n"
    result = python(*RUN, "--why", "out[5, 70]", "--why", "x[-1,0]", "script.py", files={"script.py": script})
    assert result.returncode == 3
    assert "out[5, 70] = 507.5 after `kernel`" in result.stdout and "x[15, 0] = 1500.5" in result.stdout
    assert f"script.py:{LOAD}  load   band[1, 6] = 506.5 <- x[5, 6]" in result.stdout


@pytest.mark.parametrize(
    ("flag", "value", "said"),
    [
        ("--why", "out", "--why takes one element"),
        ("--why", "out[1:3, 0]", "--why takes one element"),
        ("--why", "result[0]", "no launch had a tensor or pointer `result`; there were x, out"),
        ("--why", "out[16, 0]", "index [16, 0] is out of range"),
        ("--break", "script.py", 'a line is given as "file.py:41"'),
        ("--break", "script.py:3", "script.py:3 has no operation"),
        ("--break", "other.py:3", "no operation in any kernel that was launched"),
        ("--break", f"script.py:{LOAD} if block ==", "is no expression"),
    ],
)
def test_a_bad_flag_gets_one_clear_line(python, flag, value, said):
    result = python(*RUN, flag, value, "script.py", files={"script.py": SCRIPT})
    assert (result.returncode, said in result.stderr, "Traceback" in result.stderr) == (2, True, False), result.stderr


def test_a_condition_with_an_unknown_name_lists_the_names(python):
    result = python(*RUN, "--break", f"script.py:{LOAD} if blok == 1", "script.py", files={"script.py": SCRIPT})
    assert result.returncode == 1 and "name 'blok' is not defined" in result.stderr and "col, band" in result.stderr


@pytest.fixture
def terminal(tmp_path):
    children = []

    def start(script, *flags):
        (tmp_path / "script.py").write_text(script)
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("TILEPIPE", "PYTHONBR"))}
        command = [*RUN, *flags, "script.py"]
        children.append(
            pexpect.spawn(sys.executable, command, cwd=tmp_path, env=variables, encoding="utf-8", timeout=120)
        )
        return children[-1]

    yield start
    for child in children:
        child.close(force=True)


def answer(child, command):
    """What pdb prints before its next prompt."""
    if command is not None:
        child.sendline(command)
    child.expect_exact("(Pdb) ")
    return child.before


def ending(child, command):
    child.sendline(command)
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus, child.before


def test_break_opens_pdb_at_the_line_and_c_goes_to_the_next_hit(terminal):
    child = terminal(SCRIPT, "--break", f"script.py:{STORE} if block == 3")
    opening = answer(child, None)
    assert "stopped in block 3, vector core 0" in opening and f"script.py({STORE})" in opening
    assert "-> pl.store(out, band, [row, col])" in opening
    assert "(0, (4, 64), 1302.0)" in answer(child, "p col, band.shape, float(band[1, 1])")
    assert "finish(band)" in answer(child, "list")
    assert "tilepipe/debugger" not in answer(child, "where")
    assert "is not stepped" in answer(child, "n")
    answer(child, "c")
    assert "(64, (4, 36), True)" in answer(child, "p col, band.shape, isinstance(band, np.ndarray)")
    status, rest = ending(child, "c")
    assert status == 0 and "ended" in rest


WITH_BREAKPOINT = SCRIPT.replace("            finish(", "            breakpoint()\n            finish(")


def test_a_breakpoint_in_the_kernel_opens_pdb_there_and_q_ends_the_program(terminal):
    child = terminal(WITH_BREAKPOINT)
    assert "-> breakpoint()" in answer(child, None)
    assert "101.0" in answer(child, "p float(band[1, 1])")
    status, rest = ending(child, "q")
    assert status == 1 and "Traceback" not in rest and "\nended" not in rest


def test_at_the_end_of_the_input_the_kernel_runs_on(terminal):
    child = terminal(WITH_BREAKPOINT)
    answer(child, None)
    child.sendeof()
    child.expect(pexpect.EOF)
    assert "the device cannot stop at a breakpoint" in child.before and "ended" in child.before


SUITE = f"""
{KERNEL}
import torch
from torch.testing import assert_close

def test_on_the_device():
    result = torch.zeros(16, 100).npu()
    kernel[None, 4](torch.from_numpy(x).npu(), result)
    assert_close(result.cpu(), torch.from_numpy(x) + 1)

def test_of_something_else():
    assert_close(torch.zeros(16, 100), torch.ones(16, 100))
"""


@pytest.mark.parametrize("flags", [[], ["--tilepipe-replay"], ["--tilepipe-replay", "-p", "xdist.plugin", "-n", "1"]])
def test_pytest_adds_a_section_to_a_failing_comparison_of_torch(python, flags):
    output = python(*PYTEST, *flags, files={"test_suite.py": SUITE}).stdout
    assert "2 failed" in output
    assert output.count("all 576 are in the last column tile (64:100), and no right one is") == bool(flags)
    assert output.count(f"test_suite.py:{LOAD}  load   band[0, 0] = 0 <- x[0, 0]") == bool(flags)


@pytest.fixture
def run_cell(tmp_path):
    """Gives what a real Jupyter kernel displays for a cell, by MIME type."""
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"), connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel(cwd=str(tmp_path), env={**os.environ, "IPYTHONDIR": str(tmp_path)})
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)

    def run(code):
        shown = {}
        reply = client.execute_interactive(
            code, timeout=120, output_hook=lambda message: shown.update(message["content"].get("data", {}))
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return shown

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_notebook_shows_results_and_compiles_again_for_a_new_helper(run_cell):
    run_cell(KERNEL + "import tilepipe")
    launch = "with tilepipe.record(timeline=True, replay=True) as run:\n    kernel[None, 4](x, out)\nfloat(out[0, 2])"
    assert run_cell(launch)["text/plain"] == "3.0"
    run_cell("def finish(band):\n    pl.mul(band, band, 1e38)\n    pl.add(band, band, 5.0)")
    assert run_cell(f"with tilepipe.options(nan=True):\n    exec({launch!r})\nfloat(out[0, 0])")["text/plain"] == "5.0"

    explanation = run_cell("run.launches[0].why('out', (0, 0))")
    assert (
        "band[0, 0] = 5 &lt;- band[0, 0], 5" in explanation["text/html"]
        and "out[0, 0] = 5.0" in explanation["text/plain"]
    )
    timeline = run_cell("run.launches[0].timeline")["text/html"]
    assert "<svg" in timeline and "vector 3 MTE2" in timeline and timeline.count("<title>load at") == 8
    finding = run_cell("run.launches[0].findings[0]")["text/html"]
    assert "<b>warning[non-finite]" in finding and "pl.mul(band, band, 1e38)" in finding
    assert "warning[non-finite]" in run_cell("run.launches[0].findings")["text/plain"]


@pytest.mark.parametrize("compare", ["np.testing.assert_allclose", "__import__('tilepipe').assert_close"])
def test_the_page_maps_the_wrong_elements_and_a_click_shows_a_chain(python, tmp_path, browser, compare):
    script = f"{SCRIPT}{compare}(out, x + 1)\n"
    result = python(*RUN, "--report", "report.html", "script.py", files={"script.py": script})
    assert result.returncode == 1 and result.stderr.count("in the last column tile") == 1
    errors = []
    browser.once("pageerror", errors.append)
    browser.goto((tmp_path / "report.html").as_uri())
    assert "576 wrong in out of kernel" in browser.inner_text(".mismatch")

    def pixel(row, col):
        read = """([row, col]) => {
            const canvas = document.querySelector(".wrong-map canvas");
            const [x, y] = [Math.round(col * canvas.width / 100), Math.round(row * canvas.height / 16)];
            return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data].slice(0, 3);
        }"""
        return browser.evaluate(read, [row, col])

    right, wrong, line = [0xF3, 0xF5, 0xF8], [0xD1, 0x24, 0x2F], [0x62, 0x6C, 0x7C]
    assert [pixel(2, 60), pixel(2, 70), pixel(15.5, 99), pixel(2, 64), pixel(8, 30)] == [
        right,
        wrong,
        wrong,
        line,
        line,
    ]
    assert browser.inner_text(".chain").startswith("[0, 64] should be 65")
    browser.locator(".sample").last.click()
    chain = browser.inner_text(".chain")
    assert chain.startswith("[15, 99] should be 1600") and "<- x[15, 35]" in chain
    assert errors == []
