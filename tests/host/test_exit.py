"""A process ends with its own status, whatever its other threads are doing in Tilepipe."""

import pytest

COUNT = """
import atexit, threading, time
import numpy as np
import pypto_pro.language as pl
import tilepipe

@pl.jit()
def count(out: pl.Tensor[[64, 64], pl.DT_INT64], trips: pl.DT_INT64):
    with pl.section_vector():
        for i in pl.range(trips):
            out[pl.get_block_idx(), 0] = i + 1

def launch(trips, blocks=1):
    count[None, blocks](out := np.zeros((64, 64), np.int64), trips)
    return out[0, 0]

def explain():
    with tilepipe.record(replay=True, timeline=True) as run:
        launch(20000)
    while True:
        run.launches[0].why("out", (0, 0))

def watch():
    with tilepipe.watch(f"{__file__}:10", lambda state: None):
        launch(1 << 40)

def repeat():
    while True:
        launch(1)
"""


@pytest.mark.parametrize("work", ["launch(1 << 40, 8)", "repeat()", "explain()", "watch()"])
def test_a_daemon_thread_may_be_at_work(python, work):
    ending = f"threading.Thread(target=lambda: {work}, daemon=True).start()\ntime.sleep(0.3)\nraise SystemExit(7)"
    result = python("s.py", files={"s.py": f"{COUNT}launch(1)\n{ending}"}, TILEPIPE_THREADS="4")
    assert (result.returncode, result.stderr) == (7, "")


def test_an_exit_handler_may_launch_and_wait_for_a_thread_that_does(python):
    start = "import atexit\natexit.register(lambda: (is_ending.set(), thread.join(), print(launch(4))))"
    ending = """
is_ending = threading.Event()
thread = threading.Thread(target=lambda: (is_ending.wait(), print(launch(3))), daemon=True)
thread.start()
launch(1)
"""
    result = python("s.py", files={"s.py": start + COUNT + ending})
    assert (result.returncode, result.stdout, result.stderr) == (0, "3\n4\n", "")


def test_a_backward_pass_may_be_the_last_thing(python):
    """A long switch interval keeps the GIL from any thread of autograd's until Python shuts down."""
    source = """
        import atexit, sys, torch
        x = torch.ones(8, device="npu", requires_grad=True)
        (x * x).sum().backward()
        sys.setswitchinterval(100)
        atexit.register(lambda: (x * x).sum().backward())
    """
    result = python("-m", "tilepipe", "run", "s.py", files={"s.py": source})
    assert (result.returncode, result.stderr) == (0, "")
