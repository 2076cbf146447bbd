"""`tilepipe.tune`."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe

Floats = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]
X = np.random.default_rng(0).standard_normal((2048, 64), np.float32)


def negate(rows, depth, fault=None):
    mutex_ids = list(range(depth))

    @pl.jit(auto_mutex=fault != "race")
    def kernel(x: Floats, out: Floats):
        parts = pl.make_tile_group(type=pl.TileType([rows, 64], pl.DT_FP32), addrs=0, mutex_ids=mutex_ids)
        with pl.section_vector():
            for row in pl.range(0, x.shape[0], rows):
                part = parts.next()
                pl.load(part, x, [row, 0])
                pl.mul(part, part, 1.0 if fault == "values" else -1.0)
                pl.store(out, part, [row, 0])

    out = np.zeros_like(X)
    if fault != "no launch":
        kernel(X, out)
        np.testing.assert_array_equal(out, -X)
    if fault == "odd exception":
        raise RuntimeError(threading.Lock())


CHOICES = {"rows": [32, 128, 512], "depth": [1, 3]}


def time_alone(**arguments):
    with tilepipe.record(timeline=True) as run:
        negate(**arguments)
    return run.launches[0].timeline.duration_us


def outcome(tuning):
    return [(each.arguments, each.duration_us, each.reason) for each in tuning.ranking + tuning.rejected]


def test_variants_are_ranked_by_the_time_that_each_has_alone(capsys):
    with tilepipe.record(timeline=True):
        negate(32, 1)
        tuning = tilepipe.tune(negate, CHOICES)
    assert [each.duration_us for each in tuning.ranking] == sorted(
        time_alone(**each.arguments) for each in tuning.ranking
    )
    assert tuning.ranking[-1].arguments == {"rows": 32, "depth": 1}
    (no_room,) = tuning.rejected
    assert no_room.arguments == {"rows": 512, "depth": 3} and isinstance(no_room.exception, tilepipe.CompileError)
    progress = capsys.readouterr().err.splitlines()
    assert [line.split(":")[0] for line in progress] == [f"tilepipe.tune {number}/6" for number in range(1, 7)]
    assert sorted(str(tuning).splitlines()) == sorted(line.split(": ", 1)[1] for line in progress)


@pytest.mark.parametrize(
    ("fault", "reason"), [("race", "error[race]"), ("values", "AssertionError"), ("no launch", "no kernel")]
)
def test_a_faulty_variant_is_rejected(fault, reason):
    tuning = tilepipe.tune(negate, {"rows": [128], "depth": [2], "fault": [fault, None]})
    (rejected,), (passed,) = tuning.rejected, tuning.ranking
    assert reason in rejected.reason and rejected.duration_us is None
    assert passed.arguments["fault"] is None


def test_a_race_that_only_warns_is_rejected_too():
    with tilepipe.options(check="warn"), pytest.warns(tilepipe.KernelWarning):
        tuning = tilepipe.tune(negate, {"rows": [128], "depth": [2], "fault": ["race"]})
    assert tuning.ranking == [] and "race" in tuning.rejected[0].reason


@pytest.mark.filterwarnings("ignore::tilepipe.KernelWarning")
def test_a_warning_rejects_unless_all_variants_have_it():
    # Two tiles of 512 rows reach the part of UB that the compiler keeps for itself.
    (warned,) = tilepipe.tune(negate, {"rows": [512], "depth": [1, 2]}).rejected
    assert warned.arguments["depth"] == 2 and warned.reason.startswith("warning[out-of-bounds]")
    assert len(tilepipe.tune(negate, {"rows": [512], "depth": [2]}).ranking) == 1


def spawned_processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("make_executor", [ThreadPoolExecutor, spawned_processes])
def test_an_executor_changes_no_result_and_gets_the_options(make_executor):
    choices = CHOICES | {"fault": [None, "race"]}
    with tilepipe.options(l2="warm"), make_executor(2) as executor:
        elsewhere, here = tilepipe.tune(negate, choices, executor), tilepipe.tune(negate, choices)
        (odd,) = tilepipe.tune(negate, {"rows": [128], "depth": [2], "fault": ["odd exception"]}, executor).rejected
    assert outcome(elsewhere) == outcome(here)
    assert here.ranking[0].duration_us < time_alone(**here.ranking[0].arguments)
    assert odd.reason.startswith("RuntimeError")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((3, CHOICES), TypeError),
        ((negate, [1, 2]), TypeError),
        ((negate, {"rows": 32}), TypeError),
        ((negate, {"rows": "32"}), TypeError),
        ((negate, {"rows": []}), ValueError),
        ((negate, CHOICES, 2), TypeError),
    ],
)
def test_bad_arguments_are_refused(arguments, error):
    with pytest.raises(error):
        tilepipe.tune(*arguments)
