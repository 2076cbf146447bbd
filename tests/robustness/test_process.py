"""Nothing takes the process down: stopping, threads, fork, and memory over many launches."""

import multiprocessing
import os
import pty
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, V, assert_blames, grades_of, sync, tile

Rows = pl.Tensor[[4, 64], pl.DT_FP32]


@pl.jit()
def scale_rows(x: Rows, out: Rows, factor: pl.DT_FP32, fault: pl.DT_INT32):
    row = tile([1, 64], pl.DT_FP32)
    with pl.section_vector():
        block = pl.get_block_idx()
        pl.load(row, x, [block + (100 if fault == 1 else 0), 0])
        if fault != 2:
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=0)
        pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
        pl.mul(row, row, factor / (1 // (1 - (fault == 3))))
        while fault == 4:
            pl.mul(row, row, 1.0)
        if fault != 5:
            sync(V, MTE3)
        pl.store(out, row, [block, 0])


def assert_correct_launch(factor=3.0):
    x, out = np.arange(256, dtype=np.float32).reshape(4, 64), np.zeros((4, 64), np.float32)
    with tilepipe.options(threads=2):
        scale_rows[None, 4](x, out, factor, 0)
    np.testing.assert_array_equal(out, factor * x)


def arrays():
    return np.ones((2, 4, 64), np.float32)


@pytest.mark.parametrize(
    ("fault", "code"), [(1, "out-of-bounds"), (2, "deadlock"), (3, "division-by-zero"), (4, "stopped"), (5, "race")]
)
def test_the_launch_after_an_error_is_correct(fault, code):
    with tilepipe.options(timeout=0.1 if code == "stopped" else None):
        assert ("error", code) in grades_of(scale_rows[None, 4], *arrays(), 1.0, fault)
    assert_correct_launch()


@pytest.mark.parametrize("check", ["error", "off"])
def test_a_timeout_names_the_line_of_each_core(check):
    @pl.jit()
    def endless(n: pl.DT_INT32):
        with pl.section_cube():
            pl.system.wait_cross_core(pipe=pl.PipeType.S, event_id=0)
        with pl.section_vector():
            # fmt: off
            while n > 0: pass  # noqa: E701
            # fmt: on

    with tilepipe.options(timeout=0.1, check=check), pytest.raises(tilepipe.KernelError, match="timeout") as caught:
        endless(1)
    (finding,) = caught.value.findings
    assert finding.code == "stopped"
    assert_blames(finding, "wait_cross_core", "while n > 0")


def test_ctrl_c_stops_a_launch_and_says_where_it_was(capsys, interruptible):
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with tilepipe.options(threads=2), pytest.raises(KeyboardInterrupt):
        scale_rows[None, 4](*arrays(), 1.0, 4)
    assert "error[stopped]" in (told := capsys.readouterr().err) and "test_process.py" in told
    assert_correct_launch()


def test_a_long_launch_shows_progress_on_a_terminal(tmp_path):
    (tmp_path / "long.py").write_text(
        "import pypto_pro.language as pl\n"
        "@pl.jit()\n"
        "def spin():\n"
        "    with pl.section_vector():\n"
        "        while pl.get_block_idx() == 2:\n"
        "            pass\n"
        "spin[None, 3]()\n"
    )
    ours, theirs = pty.openpty()
    environment = os.environ | {"TILEPIPE_TIMEOUT": "2.3", "TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen([sys.executable, str(tmp_path / "long.py")], stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    while b"error[stopped]" not in shown:
        shown += os.read(ours, 4096)
    assert process.wait() == 1
    os.close(ours)
    assert b"2/3 blocks" in shown


def test_python_threads_launch_at_once():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_correct_launch, map(float, range(200))))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_launches():
    assert_correct_launch()
    child = multiprocessing.get_context("fork").Process(target=assert_correct_launch)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux's count of resident pages")
def test_ten_thousand_launches_leave_memory_flat():
    def resident_after(launches):
        x, out = arrays()
        for _ in range(launches):
            scale_rows[None, 4](x, out, 1.0, 0)
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident_after(500)
    assert resident_after(10_000) - before < 2 << 20


@pytest.mark.parametrize("threads", [1, 2])
def test_the_floating_point_mode_of_the_host_changes_no_result(threads):
    torch = pytest.importorskip("torch")

    @pl.jit()
    def double(x: pl.Tensor[[2, 8], pl.DT_FP32]):
        row = tile([1, 8], pl.DT_FP32)
        pl.load(row, x, [pl.get_block_idx(), 0])
        sync(MTE2, V)
        pl.add(row, row, row)
        sync(V, MTE3)
        pl.store(x, row, [pl.get_block_idx(), 0])

    subnormals = np.arange(1, 17, dtype=np.int32).reshape(2, 8)
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor has no such mode")
    try:
        with tilepipe.options(threads=threads):
            double[None, 2](subnormals.view(np.float32))
        assert not (subnormals.view(np.float32) * np.float32(1)).view(np.int32).any(), "the mode is kept"
    finally:
        torch.set_flush_denormal(False)
    assert subnormals.ravel().tolist() == list(range(2, 34, 2))
