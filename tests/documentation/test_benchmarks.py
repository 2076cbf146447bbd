"""The kernels behind the published figures are portable."""

import importlib
import re
import sys

import numpy as np
import pytest

from tilepipe.report import accuracy
from tools import ROOT

pytestmark = pytest.mark.usefixtures("strict")


@pytest.fixture
def benchmark_named(monkeypatch):
    # The copy undoes what the benchmarks add to the path themselves.
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    return importlib.import_module


@pytest.mark.parametrize(
    "call",
    [
        "streaming.add(2, 3072, buffers=2, side=128)",
        "streaming.read(64, 64, passes=2, parts=2, height=1024, width=1024)",
        "softmax.by_tiles()",
        "softmax.in_registers(rows=4, chains='rows', merged=True)",
        "rms_norm.by_tiles(cores=2, height=16)",
        "rms_norm.in_registers(buffers=2, rows=4, tree=True, cores=2, height=16)",
        "histogram.by_scalars(size=5000)",
        "histogram.by_threads(blocks=2, threads=512, neighbours=4, size=8192)",
        "moe_routing.route(buffers=2)",
        "matmul.with_relu(through='UB', cores=1, width=256, height=256, depth=512)",
        "mx_matmul.step(5, m=512, k=1024, n=512)",
        "flash_attention.all_through_gm(keys=512, blocks=1)",
        "flash_attention.rolling(keys=1024, blocks=1)",
        "delta_attention.state_in_turn(chunks=4, blocks=4)",
        "delta_attention.four_chains(chunks=4, direct=True, blocks=1)",
        "delta_chunks.prepare(steps=4, direct=True, blocks=1)",
    ],
)
def test_the_kernels_of_the_calibration_are_portable_and_check_their_results(benchmark_named, call):
    benchmark_named("published.cases").launch(call)


def test_the_fit_finds_a_latency_and_is_blind_to_the_family_that_it_leaves_out(benchmark_named):
    calibrate, cases = benchmark_named("calibrate"), benchmark_named("published.cases")
    calls = {"short": "streaming.add(1, 512, side=128)", "long": "streaming.add(1, 4096, side=256)"}
    model = calibrate.Model(
        [cases.Case(name, "", "", call, "950-32", "cold", 1, 1, ()) for name, call in calls.items()]
    )
    slow = np.log(list((calibrate.STARTS | {"l2_latency": 600}).values()))
    times, fits = [model.predict(index, slow)[None] for index in (0, 1)], []
    for other in (times[1], 3 * times[1]):
        model.targets = [(0, None, times[0]), (1, None, other)]
        fits.append(model.fit("long", model.slopes()))
    np.testing.assert_allclose(*fits, atol=1e-9)
    assert model.predict(0, fits[0])[None] == pytest.approx(times[0], rel=0.03)


def test_the_range_beside_a_prediction_is_that_of_the_published_table(benchmark_named):
    row = re.search(r"\| \*\*All\*\* .*", (ROOT / "docs" / "calibration.md").read_text())[0]
    count, median, high = re.findall(r"[\d.]+", row)[:3]
    assert int(count) == len(benchmark_named("published.cases").read_cases())
    assert (float(median) / 100, float(high) / 100) == pytest.approx((accuracy.MEDIAN_ERROR, accuracy.HIGH_ERROR))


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
    for row in workloads.SLOW_ROWS:
        row.make(row.size // 32).verify()
    workloads.large_tiles.multiplying_across_a_barrier(128).verify()


def test_the_workloads_that_grow_are_portable_and_give_the_results_of_pytorch(benchmark_named):
    pytest.importorskip("torch")
    for make, size in benchmark_named("growth").WORKLOADS.values():
        make(size // 8).verify()
