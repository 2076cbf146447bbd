"""`tilepipe.watch` and `breakpoint()` show a line's names as they are when its operation runs."""

import runpy
import sys

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import findings_of, tile
from kit.subjects import (
    Floats,
    add_one,
    counting,
    line_of,
    looked_up,
    place_of,
    plus_one,
    scaled_squares,
    square,
)
from tilepipe.debugger.watches import Watch, process_watches
from tools import ROOT


def states_at(place, launch, *arguments):
    states = []
    with tilepipe.watch(place, states.append):
        launch(*arguments)
    return states


def test_tiles_and_scalars_before_each_execution():
    x = counting(8, 100)
    states = states_at(place_of(scaled_squares, "factor)"), scaled_squares[None, 2], x, np.zeros_like(x), 0.5, 0)
    assert [(each.block, each["row"], each["col"]) for each in states] == [(0, 0, 0), (0, 0, 64), (1, 4, 0), (1, 4, 64)]
    for state in states:
        row, col = state["row"], state["col"]
        np.testing.assert_array_equal(state["band"], x[row : row + 4, col : col + 64] ** 2)
    last = states[-1]
    assert (last.core, last.thread, last["factor"], last["width"], len(last["bands"])) == (
        "vector core 0",
        None,
        0.5,
        36,
        2,
    )
    np.testing.assert_array_equal(last["x"], x)


def test_a_helper_has_its_own_names_and_a_file_goes_by_the_end_of_its_path():
    place = f"kit/subjects.py:{line_of(square, 'pl.mul')}"
    (state,) = states_at(place, scaled_squares, counting(4, 64), counting(4, 64), 1.0, 0)
    assert list(state) == ["band"] and "x" not in state
    with pytest.raises(KeyError, match="there is no name `x`(.|\n)*there are band"):
        state["x"]


def test_registers_and_masks():
    x = counting(4, 64)
    states = states_at(place_of(add_one, "store_align"), plus_one, x, np.zeros_like(x), 10)
    on = np.arange(64) < 10
    for row, state in zip(range(4), states, strict=True):
        assert state["i"] == row
        np.testing.assert_array_equal(state["some"], on)
        np.testing.assert_array_equal(state["before"], x[row])
        np.testing.assert_array_equal(state["after"], (x[row] + 1) * on)
        np.testing.assert_array_equal(state["data"], x + (np.arange(4) < row)[:, None] * on)


def test_each_thread_has_its_own_scalars():
    table, indices = np.arange(0, 400, 2, dtype=np.int32), np.arange(128, dtype=np.int32)
    states = states_at(place_of(looked_up, "out[own]"), looked_up[2, 64], table, indices, indices.copy())
    assert sorted((each.block, each.thread, each["found"]) for each in states) == [
        (*divmod(i, 64), 2 * i) for i in range(128)
    ]


def test_fractal_tiles_are_in_their_logical_layout():
    a, b = np.random.default_rng(0).standard_normal((2, 40, 40)).astype(np.float16)
    matmul = runpy.run_path(str(ROOT / "examples" / "matmul.py"))["matmul"]
    (state,) = states_at(place_of(matmul, "pl.store"), matmul[None, 1], a, b, np.zeros((40, 40), np.float32))
    assert state.core == "cube core" and state["left"].dtype == np.float16
    np.testing.assert_array_equal(state["left"], a)
    np.testing.assert_array_equal(state["right"], b)
    np.testing.assert_allclose(state["sums"], a.astype("f8") @ b, atol=1e-4)


def test_an_operation_that_waits_sees_the_tile_after_its_wait_and_the_scalars_of_its_issue():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            band, count = tile([1, 64], pl.DT_FP32), x.shape[0]
            pl.system.sync_dst(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.MTE3, event_id=0)
            pl.store(out, band, [0, 0])
            count = count + 5
            pl.load(band, x, [0, 0])
            pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.MTE3, event_id=0)

    with tilepipe.options(check="off"):
        (state,) = states_at(place_of(kernel, "pl.store"), kernel, counting(1, 64), np.zeros((1, 64), np.float32))
    assert state["count"] == 1
    np.testing.assert_array_equal(state["band"], counting(1, 64))


def test_names_where_paths_meet_and_other_kinds_of_value():
    @pl.jit()
    def kernel(out: Floats, count: pl.DT_INT64):
        with pl.section_vector():
            narrow = tile([1, 32], pl.DT_BF16)
            pl.expands(narrow, 1.5)
            total, pair, cells = 0, pl.make_tuple(first=count, second="text"), pl.struct("Cells", one=count, two=2.5)
            for i in pl.range(count):
                total = total + i
            if count > 1:
                unread, mixed = 7, narrow
            else:
                unread, mixed = 8, count  # noqa: F841
            out[0, 0] = pair.first + cells.one

    (state,) = states_at(place_of(kernel, "out[0, 0]"), kernel, counting(1, 1), 4)
    assert (state["total"], state["unread"], state["mixed"]) == (6, 7, None)
    assert (vars(state["pair"]), vars(state["cells"])) == ({"first": 4, "second": "text"}, {"one": 4, "two": 2.5})
    assert state["narrow"].dtype == ml_dtypes.bfloat16 and (state["narrow"] == 1.5).all()


@pytest.mark.parametrize("example", ["softmax_registers", "flash_attention", "first_kernel_racy"])
def test_watching_every_line_changes_no_value_finding_or_prediction(example, monkeypatch, capsys):
    path = ROOT / "examples" / f"{example}.py"

    def outcome():
        with tilepipe.options(check="error"), tilepipe.record(timeline=True) as run:
            try:
                runpy.run_path(str(path), run_name="__main__")
            except tilepipe.KernelError as error:
                print(error)
        return capsys.readouterr().out, [(each.findings, each.timeline.duration_us) for each in run.launches]

    plain, seen = outcome(), {}
    monkeypatch.setattr(Watch, "_refuse_empty_line", lambda self: None)
    lines = range(1, len(path.read_text().splitlines()))

    def look(state):
        if state.location.line not in seen:
            seen[state.location.line] = dict(state)

    try:
        process_watches.extend(Watch(f"{path}:{line}", look) for line in lines)
        assert outcome() == plain
    finally:
        process_watches.clear()
    assert len(seen) > len(lines) // 5


def test_writing_to_what_is_shown_changes_nothing():
    x, out = counting(4, 64), np.zeros((4, 64), np.float32)
    with tilepipe.watch(place_of(scaled_squares, "pl.store"), lambda state: state["band"].fill(0)):
        scaled_squares(x, out, 1.0, 0)
    np.testing.assert_array_equal(out, x**2)


def test_an_exception_in_the_callback_leaves_the_arguments_alone():
    x, out = counting(4, 64), np.zeros((4, 64), np.float32)
    with pytest.raises(ZeroDivisionError), tilepipe.watch(place_of(add_one, "store_align"), lambda state: 1 / 0):
        plus_one(x, out, 64)
    assert not out.any()
    plus_one(x, out, 64)
    np.testing.assert_array_equal(out, x + 1)


def test_a_callback_cannot_launch():
    x = counting(4, 64)
    with (
        pytest.raises(tilepipe.Error, match="a kernel is stopped on this thread"),
        tilepipe.watch(place_of(add_one, "store_align"), lambda state: plus_one(x, x, 64)),
    ):
        plus_one(x, x, 64)


def test_a_kernel_that_never_ends_can_be_watched():
    @pl.jit()
    def kernel(out: Floats):
        turn = 0
        while True:
            turn = turn + 1
            out[0, 0] = turn

    def look(state):
        if state["turn"] == 3:
            raise StopAsyncIteration

    with pytest.raises(StopAsyncIteration), tilepipe.watch(place_of(kernel, "= turn + 1"), look):
        kernel(counting(1, 1))


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ("subjects.py", 'given as "file.py:41"'),
        ("subjects.py:0", 'given as "file.py:41"'),
        (place_of(scaled_squares, "In tiles of"), "has no operation"),
        (place_of(scaled_squares, "def "), "has no operation"),
        ("subjects.py:100000", "has no operation"),
        (place_of(counting, "return"), "no operation in any kernel that was launched"),
        ("elsewhere.py:3", "no operation in any kernel that was launched"),
    ],
)
def test_a_line_without_an_operation_is_an_error(place, said):
    with pytest.raises(tilepipe.Error, match=said) as caught:
        states_at(place, scaled_squares, counting(4, 64), counting(4, 64), 1.0, 0)
    assert caught.value.findings[0].locations[0].file == __file__


@pl.jit()
def stopping(x: Floats, out: Floats):
    with pl.section_vector():
        band = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0]).next()
        for row in pl.range(2):
            pl.load(band, x, [row, 0])
            breakpoint()
            pl.store(out, band, [row, 0])


def test_a_breakpoint_goes_to_the_hook_that_python_has(monkeypatch):
    frames = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: frames.append(sys._getframe(1)))
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    stopping(counting(2, 64), counting(2, 64))
    assert [(each.f_locals["row"], each.f_locals["band"][0, 0]) for each in frames] == [(0, 0), (1, 64)]
    assert {(each.f_code.co_filename, each.f_lineno) for each in frames} == {
        (__file__, line_of(stopping, "breakpoint"))
    }


def test_a_breakpoint_is_not_portable(monkeypatch):
    monkeypatch.delenv("TILEPIPE_IGNORE")
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    found = [each for each in findings_of(stopping, counting(2, 64), counting(2, 64)) if "breakpoint" in each.message]
    assert [(each.code, each.locations[0].line) for each in found] == [
        ("not-portable", line_of(stopping, "breakpoint"))
    ]
