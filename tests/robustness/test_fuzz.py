"""A short run of the fuzzer, and proof that it notices each kind of fault."""

import re
import subprocess
import sys

import pytest

from tools import ROOT

SABOTAGE = """
import ctypes, os, time
import tilepipe
from tilepipe.findings import Finding
from tilepipe.runtime.kernel import Kernel
from tools.fuzz import trial, workers

def launch(self, stream, blocks, constants, x, *others):
    {}

def run_seed(seed, tally, honest=Kernel._launch):
    Kernel._launch = launch if seed == 1 else honest
    trial.run_seed(seed, tally)

trial.Mutant, workers.run_seed, workers._SECONDS_TO_HANG = trial.Generated, run_seed, {}
for seed, _, fault in workers.outcomes(range(3)):
    print(seed, repr(fault))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=False)


def test_a_short_run_finds_no_fault_and_reaches_the_machine():
    run = python("-m", "tools.fuzz", "--kernels", "600")
    assert run.returncode == 0, run.stdout + run.stderr
    counts = {name: int(count) for name, count in re.findall(r"^([a-z ]+): (\d+)", run.stdout, re.MULTILINE)}
    assert counts["kernels that ran"] > 250
    assert counts["operations in kernels that ended"] > 180


def test_a_seed_gives_the_same_kernel_again():
    first, second = (python("-m", "tools.fuzz", "--replay", "5").stdout.partition("launch:")[0] for _ in range(2))
    assert "def kernel(" in first and first == second


@pytest.mark.parametrize(
    ("sabotage", "words"),
    [
        ("os.kill(os.getpid(), 9)", "crashed"),
        ("time.sleep(60)", "hung"),
        ("raise IndexError", "IndexError"),
        ("ctypes.memset(x.ctypes.data - 1, 0, 1)", "outside the arguments"),
        ("raise tilepipe.CompileError([Finding('syntax', 'error', 'somewhere')])", "names no line"),
        ("os.write(2, b'runtime error: overflow')", "overflow"),
    ],
)
def test_a_fault_names_its_seed_and_the_run_goes_on(sabotage, words):
    script = SABOTAGE.format(sabotage, 2 if words == "hung" else 30)
    run = python("-c", script)
    before, faulty, after = run.stdout.splitlines()
    assert (before, after) == ("0 ''", "2 ''")
    assert faulty.startswith("1 ") and words in faulty
