"""Real kernels, from scripts as their authors run them."""

import json

import pytest

KERNEL = """
import pypto_pro.language as pl

@pl.jit()
def double(x: pl.Tensor[[8, 32], pl.DT_FP32], y: pl.Tensor[[8, 32], pl.DT_FP32]):
    rows = pl.TileType(shape=[8, 32], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
    loaded = pl.make_tile(rows, addr=0)
    doubled = pl.make_tile(rows, addr=1024)
    with pl.section_vector():
        pl.load(loaded, x, [0, 0])
        pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=2)
        pl.system.sync_dst(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=2)
        pl.add(doubled, loaded, loaded)
        pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=3)
        pl.system.sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=3)
        pl.store(y, doubled, [0, 0])
"""
RACY = "\n".join(line for line in KERNEL.splitlines() if "event_id=2" not in line) + "\n"

WITH_NUMPY = """
import sys
sys.modules["torch"] = None
import numpy as np
x = np.arange(256, dtype=np.float32).reshape(8, 32)
y = np.zeros_like(x)
double[None, 1](x, y)
print(np.array_equal(y, 2 * x))
"""

WITH_DEVICE = """
import torch
x = torch.randn(8, 32, device="npu:0")
y = torch.empty_like(x)
double[torch.npu.Stream(), 1](x, y)
torch.npu.synchronize()
print(torch.equal(y.cpu(), 2 * x.cpu()))
"""


@pytest.mark.parametrize("host", [WITH_NUMPY, WITH_DEVICE], ids=["numpy", "npu"])
def test_a_correct_script_runs_in_silence(python, host):
    if host is WITH_DEVICE:
        pytest.importorskip("torch")
    result = python("-m", "tilepipe", "run", "s.py", files={"s.py": KERNEL + host})
    assert (result.stdout, result.stderr, result.returncode) == ("True\n", "", 0)


@pytest.mark.parametrize("check", ["error", "warn"])
def test_its_racy_twin_fails_at_the_load_and_the_add(python, tmp_path, check):
    arguments = ("--check", check, "--json", "out.json", "s.py")
    result = python("-m", "tilepipe", "run", *arguments, files={"s.py": RACY + WITH_NUMPY})
    assert result.returncode == 1 and "error[race]" in result.stderr and "Traceback" not in result.stderr
    assert bool(result.stdout) == (check == "warn")
    (race,) = [each for each in json.loads((tmp_path / "out.json").read_text())["findings"] if each["code"] == "race"]
    assert {location["line"] for location in race["locations"]} == {9, 10}
