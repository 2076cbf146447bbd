"""The kernels behind the published figures are portable."""

import importlib
import sys

import numpy as np
import pytest

from tools import ROOT

pytestmark = pytest.mark.usefixtures("strict")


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


def test_the_workloads_are_portable_and_give_the_results_of_pytorch(benchmark_named):
    pytest.importorskip("torch")
    workloads = benchmark_named("workloads")
    for row in workloads.ROWS:
        row.make(row.size // 4).verify()
    workloads.large_tiles.multiplying_across_a_barrier(128).verify()


def test_the_workloads_that_grow_are_portable_and_give_the_results_of_pytorch(benchmark_named):
    pytest.importorskip("torch")
    for make, size in benchmark_named("growth").WORKLOADS.values():
        make(size // 8).verify()
