"""`tilepipe.explore`."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from tools.rare_faults.__main__ import is_smallest, search, share_of
from tools.rare_faults.faults import FAULTS
from tools.rare_faults.subjects import SUBJECTS

Floats = pl.Tensor[[pl.DYNAMIC, 8], pl.DT_FP32]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_rare_fault_is_found_once_and_shrunk(fault):
    assert share_of(fault, 20_000) < 0.01
    failures, calls = search(SUBJECTS[fault.subject], fault.text, seed=7)
    assert all(fault.fails(**arguments) == failed for arguments, failed in calls)
    assert len(failures) == 1 and is_smallest(fault, failures[0])


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_correct_kernel_has_no_failure_and_small_runs_are_preferred(name):
    failures, calls = search(SUBJECTS[name], SUBJECTS[name].text, seed=7)
    assert failures == [] and len({tuple(each.values()) for each, _ in calls}) == len(calls) == 200
    first, values = next(iter(SUBJECTS[name].choices.items()))
    assert np.median([each[first] for each, _ in calls]) < np.median(values)


@pl.jit()
def copy(x: Floats, out: Floats, mode: pl.DT_INT64):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[100, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        row = 0
        while row < x.shape[0]:
            tile, height = tiles.next(), min(100, x.shape[0] - row)
            pl.set_validshape(tile, [height, 8])
            pl.load(tile, x, [row, 0])
            if mode == 1 and row == 200 and height == 99:
                pl.system.sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=0)
            if mode != 1 or row < 400 or height > 1:
                pl.store(out, tile, [row, 0])
            row += 100


def copying(rows, mode=1):
    x, out = np.ones((rows, 8), np.float32), np.zeros((rows, 8), np.float32)
    copy(x, out, mode)
    np.testing.assert_array_equal(out, x)


ROWS = {"rows": range(1, 5000)}


def summary(result):
    return (
        result.runs,
        result.unreached,
        [(each.arguments, each.findings, type(each.exception)) for each in result.failures],
    )


def test_each_failure_comes_once_with_a_line_to_paste(capsys):
    result = tilepipe.explore(copying, ROWS)
    hang, wrong = result.failures
    assert (result.runs, hang.arguments, wrong.arguments) == (200, {"rows": 299}, {"rows": 401})
    assert [each.code for each in hang.findings] == ["deadlock"] and isinstance(hang.exception, tilepipe.KernelError)
    assert wrong.findings == () and isinstance(wrong.exception, AssertionError)
    with pytest.raises(AssertionError, match=r"(?s)2 failures in 200 runs.*copying\(rows=299\)\n  error\[deadlock\]"):
        result.check()
    with pytest.raises(AssertionError, match="Mismatched elements: 8 /"):
        eval(str(wrong).splitlines()[0])
    assert "100/200 runs" in capsys.readouterr().err


@pl.jit()
def copy_of_most_tails(x: Floats, out: Floats):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[480, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for row in pl.range(0, x.shape[0], 480):
            tile, height = tiles.next(), min(480, x.shape[0] - row)
            pl.set_validshape(tile, [height, 8])
            pl.load(tile, x, [row, 0])
            if height % 48 != 47:
                pl.store(out, tile, [row, 0])


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_that_recurs_within_a_tile_is_shrunk_to_its_first_case(seed):
    def case(rows):
        x, out = np.ones((rows, 8), np.float32), np.zeros((rows, 8), np.float32)
        copy_of_most_tails(x, out)
        assert out.all()

    (failure,) = tilepipe.explore(case, ROWS, runs=24, seed=seed).failures
    assert failure.arguments == {"rows": 47}


def test_it_says_what_was_never_reached():
    result = tilepipe.explore(copying, {"rows": range(10, 201, 10), "mode": [0]})
    result.check()
    assert result.runs == 20
    assert {each.partition(": ")[2] for each in result.unreached} >= {
        "the condition was never true",
        "the loop's turns were never 0, 3, an odd number above 3 or an even number above 3",
        "the valid rows were never 0, 1 or 99",
    }
    assert all(each.startswith("test_explore.py:") for each in result.unreached)


def test_a_finding_counts_although_the_case_does_not_raise():
    def careless(rows):
        with pytest.raises(tilepipe.KernelError) if rows == 299 else tilepipe.options():
            copying(rows)

    (failure,) = tilepipe.explore(careless, {"rows": [100, 299, 300]}).failures
    assert (failure.arguments, failure.exception, failure.findings[0].code) == ({"rows": 299}, None, "deadlock")


def test_a_seed_repeats_the_search():
    def calls(seed):
        seen = []
        tilepipe.explore(lambda rows: seen.append(rows) or copying(rows, 0), ROWS, runs=40, seed=seed)
        return seen

    assert calls(1) == calls(1) != calls(2)


def test_ctrl_c_keeps_what_was_found():
    calls = []

    def interrupted(rows):
        if calls.count("failed") == 2:
            raise KeyboardInterrupt
        calls.append("failed")
        copying(rows)
        calls[-1] = "passed"

    result = tilepipe.explore(interrupted, ROWS)
    assert result.interrupted and result.runs == len(calls) < 200 and result.failures and "interrupted" in str(result)


def dask_executor():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        yield client.get_executor()


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield from dask_executor()
        return
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(2) if request.param == "threads" else ProcessPoolExecutor(2, spawn) as pool:
        yield pool


def awkward(rows):
    raise RuntimeError(threading.Lock())


def test_an_executor_gives_the_same_result_and_gets_the_options(executor):
    assert summary(tilepipe.explore(copying, ROWS, executor=executor)) == summary(tilepipe.explore(copying, ROWS))
    with tilepipe.options(dialect="2026-08"):
        assert tilepipe.explore(dialect_is_august, {"rows": [1]}, executor=executor).failures == []
    (failure,) = tilepipe.explore(awkward, ROWS, runs=3, executor=executor).failures
    assert failure.arguments == {"rows": 1} and "lock" in str(failure.exception)


@pl.jit()
def divide(out: pl.Tensor[[1], pl.DT_INT64], number: pl.DT_INT64):
    out[0] = number // 2


def dialect_is_august(rows):
    divide(out := np.zeros(1, np.int64), -3)
    assert out[0] == -1


def test_any_values_can_be_chosen():
    seen = []
    choices = {"dtype": [np.float16, "text", None], "shape": [[1, 2], [3]], "huge": range(2**60, -5, -3)}
    result = tilepipe.explore(lambda **given: seen.append(given), choices, runs=30)
    assert len(seen) == 30 and all(value in choices[name] for each in seen for name, value in each.items())
    assert result.unreached == ["no kernel was launched on the thread that called the case"]
    assert tilepipe.explore(lambda: 1 / 0, {}).failures[0].arguments == {}


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        ((None, ROWS), TypeError, "must be a function"),
        ((copying, [1]), TypeError, "must map"),
        ((copying, {"rows": 5}), TypeError, "must map"),
        ((copying, {"rows": range(0)}), ValueError, "no value"),
        ((copying, {"rows": range(2**70)}), ValueError, "too many"),
        ((copying, {"row": [1]}), TypeError, "do not fit the case"),
        ((copying, ROWS, 0), ValueError, "at least 1"),
        ((copying, ROWS, 2.5), TypeError, "runs must be an integer"),
        ((copying, ROWS, 5, None), TypeError, "seed must be an integer"),
        ((copying, ROWS, 5, 0, 4), TypeError, "executor"),
    ],
)
def test_bad_input(arguments, error, said):
    with pytest.raises(error, match=said):
        tilepipe.explore(*arguments)
