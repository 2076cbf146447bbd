"""`launch.why`: the chain from an element back to the inputs, and what it says where there is no plain chain."""

import runpy

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import tile
from kit.subjects import (
    Floats,
    Integers,
    add_one,
    counting,
    line_of,
    looked_up,
    plus_one,
    replayed,
    scaled_squares,
    text_at,
    vf,
)
from tilepipe.debugger import kept
from tools import ROOT

simt = pl.simt


def test_each_step_has_its_line_core_loops_position_and_value():
    x = counting(16, 200)
    explanation = replayed(scaled_squares[None, 2], x, np.zeros_like(x), 0.5, 0).why("out", (13, 131))
    store, scaling, squaring, load = explanation.steps
    assert [step.operation for step in explanation.steps] == ["store", "mul", "mul", "load"]
    assert [step.value for step in explanation.steps] == [2731**2 / 2, 2731**2 / 2, 2731**2, 2731]
    assert (store.target, store.position, load.target, load.position) == ("out", (13, 131), "band", (1, 3))
    assert {(step.block, step.core, step.thread) for step in explanation.steps} == {(1, "vector core 0", None)}
    assert all(step.loops == {"row": 12, "col": 128} for step in explanation.steps)
    assert (text_at(squaring.location), text_at(squaring.location.caller)) == (
        "pl.mul(band, band, band)",
        "square(band)",
    )
    assert scaling.operands == ("band[1, 3]", "factor = 0.5")
    assert explanation.sources == {("x", (13, 131))}
    assert f"called from subjects.py:{squaring.location.caller.line}" in str(explanation)


def test_what_the_host_changes_afterwards_does_not_matter():
    x = counting(4, 64)
    launch = replayed(scaled_squares, x, x, 1.0, 0)
    x[:] = -1
    for _ in range(2):
        explanation = launch.why("out", [-1, np.int64(2)])
        assert (explanation.steps[0].value, explanation.sources) == (194**2, {("x", (3, 2))})
    assert (x == -1).all()


def test_a_matmul_is_one_step_with_ranges_and_its_repeats_are_folded():
    a, b = np.ones((128, 640), np.float16), np.ones((640, 128), np.float16)
    matmul = runpy.run_path(str(ROOT / "examples" / "matmul.py"))["matmul"]
    explanation = replayed(matmul[None, 1], a, b, np.zeros((128, 128), np.float32)).why("out", (5, 7))
    (accumulating,) = (step for step in explanation.steps if step.operation == "matmul_acc")
    assert (accumulating.repeats, accumulating.value, accumulating.position) == (4, 640, (5, 7))
    assert accumulating.operands == ("left[5, 0:128]", "right[0:128, 7]", "sums[5, 7]")
    assert "inputs: a[5, 0:640], b[0:640, 7]" in str(explanation)


def test_attention_is_followed_between_the_cores_and_fits_on_a_screen():
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 300, 128)).astype(np.float16)
    attention = runpy.run_path(str(ROOT / "examples" / "flash_attention.py"))["flash_attention"]
    explanation = replayed(attention[None, 4], q, k, v, np.empty_like(q), False).why("out", (1, 200, 70))
    expected = {("q", (1, 200, dim)) for dim in range(128)} | {("v", (1, key, 70)) for key in range(300)}
    assert explanation.sources == expected | {("k", (1, key, dim)) for key in range(300) for dim in range(128)}
    lines = str(explanation).splitlines()
    assert len(lines) <= 50 and max(map(len, lines)) <= 120
    assert all(f":{step.location.line}" in str(explanation) for step in explanation.steps)


def test_nothing_wrote_it_names_the_nearest_store_and_what_has_limited_that():
    x = counting(4, 100)
    explanation = replayed(scaled_squares, x, np.zeros_like(x), 1.0, 3).why("out", (2, 98))
    assert (explanation.steps, explanation.sources) == ([], {("out", (2, 98))})
    text = str(explanation)
    assert "nothing wrote it" in text
    assert f":{line_of(scaled_squares, 'pl.store')}: the nearest write is this `store` of out[0:4, 64:97]" in text
    assert f":{line_of(scaled_squares, 'width =')}  width = 33" in text


def test_a_store_that_never_ran_is_named_with_the_branch_around_it():
    @pl.jit()
    def kernel(out: Floats, count: pl.DT_INT64):
        if count > 4:
            out[0, 0] = 1.0

    text = str(replayed(kernel, counting(1, 1), 4).why("out", (0, 0)))
    assert f":{line_of(kernel, '= 1.0')}: this `setval` never wrote anything" in text
    assert f":{line_of(kernel, 'if count')}  the condition is false" in text


def test_a_lane_that_a_mask_leaves_out_names_the_store_and_the_mask():
    x = counting(4, 64)
    explanation = replayed(plus_one, x, np.zeros_like(x), 63).why("out", (2, 63))
    assert [step.operation for step in explanation.steps] == ["store", "load"]
    assert "this `store_align` writes to `data`, but leaves data[2, 63] as it is" in str(explanation)
    assert f":{line_of(add_one, 'update_mask')}  some has 63 of 64 lanes" in str(explanation)


@pytest.mark.parametrize("pads", [False, True])
def test_it_is_padding(pads):
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            narrow = pl.make_tile(pl.TileType([1, 64], pl.DT_FP32, valid_shape=[-1, -1]), addr=0)
            padded = pl.make_tile(pl.TileType([1, 64], pl.DT_FP32, pad=pl.TilePad.zero), addr=0x100 if pads else 0)
            pl.set_validshape(narrow, [1, 3])
            pl.load(narrow, x, [0, 0])
            pl.system.bar_all()
            if pads:
                pl.fillpad(padded, narrow)
            pl.system.bar_all()
            pl.store(out, padded[:, 0:8], [0, 0])

    with tilepipe.options(check="off"):
        explanation = replayed(kernel, counting(1, 3) + 1, counting(1, 8)).why("out", (0, 5))
    assert "[0, 5] is padding" in explanation.steps[1].notes[0]
    # Without a pad value, a load repeats the first element of its row.
    assert (explanation.steps[1].value, explanation.sources) == ((0, set()) if pads else (1, {("x", (0, 0))}))


def test_it_was_left_by_an_earlier_iteration():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            band = pl.make_tile_group(type=pl.TileType([1, 64], pl.DT_FP32), addrs=0, mutex_ids=[0]).next()
            for row in pl.range(0, 12, 2):
                if row < 8:
                    pl.load(band, x, [row, 0])
                pl.store(out, band, [row, 0])

    explanation = replayed(kernel, counting(12, 64), counting(12, 64)).why("out", (10, 1))
    assert explanation.steps[1].notes == (
        f"band[0, 1] was left by iteration 3 (row = 6), and line {line_of(kernel, 'pl.store')} reads it at row = 10",
    )
    assert explanation.sources == {("x", (6, 1))}


def test_it_was_written_twice():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            band = tile([2, 64], pl.DT_FP32)
            for i in pl.range(2):
                pl.load(band, x, [2 * i, 0])
                pl.system.bar_all()
                pl.store(out, band, [i, 0])
                pl.system.bar_all()

    launch = replayed(kernel, counting(4, 64), counting(3, 64))
    assert launch.why("out", (1, 0)).sources == {("x", (2, 0))}
    loser = "this `store` of 64 (block 0, vector core 0, i = 0)"
    assert f"it was written twice; this one won: the first step, over {loser}" in " ".join(
        str(launch.why("out", (1, 0))).split()
    )
    assert "twice" not in str(launch.why("out", (0, 0)))


def test_memory_that_nothing_wrote_is_named():
    @pl.jit()
    def kernel(out: Floats):
        with pl.section_vector():
            fresh = tile([1, 8], pl.DT_FP32)
            pl.store(out, fresh, [0, 0])

    with tilepipe.options(check="off"):
        (step,) = replayed(kernel, counting(1, 8)).why("out", (0, 2)).steps
    assert np.isnan(step.value) and "nothing wrote fresh[0, 2]" in step.notes[0]


def test_an_operation_whose_flow_is_coarse_says_so():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            values, records = tile([1, 64], pl.DT_FP32), tile([1, 128], pl.DT_FP32, 0x100)
            numbers = tile([1, 64], pl.DT_UINT32, 0x400)
            pl.load(values, x, [0, 0])
            pl.fill_index(numbers, 0)
            pl.system.bar_all()
            pl.sort32(records, values, numbers)
            pl.system.bar_all()
            pl.store(out, records, [0, 0])

    explanation = replayed(kernel, counting(1, 64), counting(1, 128)).why("out", (0, 64))
    assert explanation.sources == {("x", (0, col)) for col in range(32, 64)}
    assert [step.operation for step in explanation.steps if "coarsely" in str(step.notes)] == ["sort32"]


def test_a_workspace_is_followed_through_a_chain_of_blocks(host_threads):
    @pl.jit()
    def kernel(x: Floats, work: Floats, out: Floats):
        with pl.section_vector():
            band, block = tile([1, 8], pl.DT_FP32), pl.get_block_idx()
            pl.load(band, x, [block, 0])
            for step in pl.range(5):
                pl.system.bar_all()
                pl.store(work, band, [8 * step + block, 0])
                pl.system.bar_all()
                pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
                pl.load(band, work, [8 * step + (block + 1) % 8, 0])
            pl.system.bar_all()
            pl.store(out, band, [block, 0])

    explanation = replayed(kernel[None, 8], counting(8, 8), counting(40, 8), counting(8, 8)).why("out", (1, 3))
    assert explanation.sources == {("x", (6, 3))}
    assert (explanation.steps[0].block, explanation.steps[-1].block) == (1, 6)


def test_scales_are_sources_of_their_row_and_column():
    @pl.jit()
    def kernel(a: pl.Tensor[[16, 64], pl.DT_FP16], factors: pl.Tensor[[1, 16], pl.DT_INT64], out: Floats):
        space = pl.MemorySpace
        with pl.section_cube():
            a_l1, b_l1 = tile([16, 64], pl.DT_FP16, 0, space.Mat), tile([64, 16], pl.DT_FP16, 0x1000, space.Mat, pl.ZN)
            left, right = tile([16, 64], pl.DT_FP16, 0, space.Left), tile([64, 16], pl.DT_FP16, 0, space.Right)
            words, scales = (
                tile([1, 16], pl.DT_INT64, 0x2000, space.Mat, pl.ND),
                tile([1, 16], pl.DT_INT64, 0, space.Scaling),
            )
            sums = tile([16, 16], pl.DT_FP32, 0, space.Acc)
            pl.load(a_l1, a, [0, 0])
            pl.load(b_l1, a, [0, 0], order=[1, 0])
            pl.load(words, factors, [0, 0])
            pl.system.bar_all()
            pl.move(left, a_l1)
            pl.move(right, b_l1)
            pl.move(scales, words)
            pl.system.bar_all()
            pl.matmul(sums, left, right)
            pl.system.bar_all()
            pl.store(out, sums, [0, 0], scale=scales)

    halves = np.full((1, 16), np.float32(0.5).view(np.uint32), np.int64)
    explanation = replayed(kernel, np.ones((16, 64), np.float16), halves, counting(16, 16)).why("out", (2, 9))
    assert [step.value for step in explanation.steps[:2]] == [32, 64]
    assert explanation.sources == {("a", (row, k)) for row in (2, 9) for k in range(64)} | {("factors", (0, 9))}


def test_bytes_are_followed_through_an_unalign_register():
    @pl.vector_function
    def pack(source, target):
        held = vf.unalign_reg_for_store()
        for i in pl.range(3):
            vf.store_unalign(target, vf.load_align(source, i * 64), held, 5, post_update=True)
        vf.store_unalign_post(target, held)

    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            source, target = tile([3, 64], pl.DT_FP32), tile([1, 16], pl.DT_FP32, 0x400)
            pl.load(source, x, [0, 0])
            pl.system.bar_all()
            pack(source, target)
            pl.system.bar_all()
            pl.store(out, target[:, 0:15], [0, 0])

    launch = replayed(kernel, counting(3, 64), counting(1, 15))
    assert [launch.why("out", (0, col)).sources for col in range(15)] == [{("x", divmod(col, 5))} for col in range(15)]


def test_threads_are_followed_through_indices_and_choices():
    table, indices = np.arange(0, 400, 2, dtype=np.int32), np.arange(128, dtype=np.int32)[::-1].copy()
    launch = replayed(looked_up[2, 64], table, indices, np.zeros(128, np.int32))
    explanation = launch.why("out", 70)
    assert (explanation.steps[0].block, explanation.steps[0].thread, explanation.steps[0].value) == (1, 6, 342)
    assert explanation.sources == {("indices", (70,)), ("table", (57,))}
    # The value is the thread's own number, but the table has decided so.
    assert launch.why("out", 126).sources == {("indices", (126,)), ("table", (1,))}


def test_shuffles_and_atomics_are_followed():
    @pl.jit(mode="simt", max_threads=32)
    def kernel(x: Integers, out: Integers):
        lane = simt.thread_idx().x
        pair = x[simt.block_idx().x * 32 + lane]
        pair = pair + simt.tiled_partition(simt.this_thread_block(), 32).shfl_xor(pair, 4)
        if lane < 4:
            simt.atomic_add(out, [lane], pair)

    explanation = replayed(kernel[3, 32], np.arange(96, dtype=np.int32), np.zeros(4, np.int32)).why("out", 1)
    assert explanation.sources == {("x", (each,)) for each in (1, 5, 33, 37, 65, 69)} | {("out", (1,))}
    assert (explanation.steps[0].repeats, explanation.steps[0].value) == (3, 210)


def test_an_index_that_could_have_led_a_store_here_is_a_source():
    @pl.jit(mode="simt", max_threads=8)
    def kernel(x: Integers, places: Integers, out: Integers):
        own = simt.block_idx().x * 8 + simt.thread_idx().x
        out[places[own]] = x[own]

    numbers = np.arange(16, dtype=np.int32)
    explanation = replayed(kernel[2, 8], numbers, numbers[::-1].copy(), numbers.copy()).why("out", 3)
    assert "inputs: x[12], places[12]; and perhaps" in str(explanation)
    assert explanation.sources == {("x", (12,))} | {("places", (each,)) for each in range(16)}


def test_a_pointer_is_indexed_as_the_strided_array_that_was_passed():
    @pl.jit()
    def kernel(source: pl.Ptr[pl.DT_FP32], out: pl.Ptr[pl.DT_FP32]):
        pl.setval(pl.make_tensor(out, [6]), 4, pl.getval(pl.make_tensor(source, [30]), 22))

    assert replayed(kernel, counting(4, 10)[1:, ::2], counting(2, 3)).why("out", (1, 1)).sources == {("source", (2, 1))}


def test_the_gaps_of_a_strided_input_may_belong_to_another_argument():
    @pl.jit()
    def kernel(source: pl.Ptr[pl.DT_FP32], out: pl.Ptr[pl.DT_FP32]):
        flat = pl.make_tensor(source, [12])
        pl.setval(pl.make_tensor(out, [12]), 0, pl.getval(flat, 2) + pl.getval(flat, 5))

    whole = counting(3, 4)
    launch = replayed(kernel, whole[::2], whole)
    assert launch.why("out", (0, 0)).sources == {("source", (0, 2)), ("out", (1, 1))}
    assert launch.why("out", (1, 3)).sources == {("out", (1, 3))}
    assert launch.why("out", (2, 3)).sources == {("source", (1, 3))}


def test_a_launch_that_deadlocks_can_be_asked_about():
    @pl.jit()
    def kernel(x: Floats, out: Floats):
        with pl.section_vector():
            out[0, 0] = x[0, 1]
            pl.system.sync_dst(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.S, event_id=0)
            out[0, 1] = 1.0

    with tilepipe.record(replay=True) as run, pytest.raises(tilepipe.KernelError):
        kernel(counting(1, 2), counting(1, 2))
    assert run.launches[0].why("out", (0, 0)).sources == {("x", (0, 1))}
    assert "never wrote anything" in str(run.launches[0].why("out", (0, 1)))


def test_a_replay_prints_nothing(capsys):
    @pl.jit()
    def kernel(out: Floats):
        pl.printf("once\n")
        out[0, 0] = 1.0

    replayed(kernel, counting(1, 1)).why("out", (0, 0))
    assert capsys.readouterr().out == "once\n"


@pytest.mark.parametrize(
    ("parameter", "index", "kind", "said"),
    [
        ("result", (0, 0), KeyError, "no tensor or pointer parameter `result`"),
        ("factor", (), KeyError, "it has x, out"),
        ("out", (4, 0), IndexError, r"index \[4, 0\] is out of range for `out`, whose shape is \[4, 64\]"),
        ("out", (0, -65), IndexError, "out of range"),
        ("out", 3, IndexError, "out of range"),
        ("out", (0.5, 1), ValueError, "an integer for each dimension"),
        ("out", (slice(None), 1), ValueError, "an integer for each dimension"),
    ],
)
def test_a_bad_question_gets_a_clear_error(parameter, index, kind, said):
    launch = replayed(scaled_squares, counting(4, 64), counting(4, 64), 1.0, 0)
    with pytest.raises(kind, match=said) as caught:
        launch.why(parameter, index)
    assert isinstance(caught.value, tilepipe.Error) and caught.value.findings[0].locations[0].file == __file__


def test_only_a_launch_with_replay_is_kept():
    arguments = counting(4, 64), counting(4, 64), 1.0, 0
    before = kept.shelf.newest_first()
    with tilepipe.record() as run:
        scaled_squares(*arguments)
        assert kept.shelf.newest_first() == before
        with tilepipe.options(replay=True):
            scaled_squares(*arguments)
    with pytest.raises(tilepipe.Error, match="recorded without `replay`"):
        run.launches[0].why("out", (0, 0))
    assert run.launches[1].why("out", (0, 2)).steps[0].value == 4


def test_the_oldest_launches_give_way_at_the_cap(monkeypatch):
    monkeypatch.setattr(kept, "MAX_KEPT_BYTES", 1 << 20)
    sizes = [400, 400, 400, 1100]
    launches = [replayed(scaled_squares, counting(2 * kib, 64), counting(2 * kib, 64), 1.0, 0) for kib in sizes]
    assert [launch.why("out", (0, 3)).steps[0].value for launch in launches[1:3]] == [9, 9]
    for launch, reason in (launches[0], "later launches have taken its place"), (launches[3], "more than the 1 MiB"):
        with pytest.raises(tilepipe.Error, match=reason):
            launch.why("out", (0, 3))


def test_a_launch_that_was_stopped_is_not_run_again():
    @pl.jit()
    def kernel(out: Floats):
        while True:
            out[0, 0] = out[0, 0] + 1.0

    with tilepipe.options(timeout=0.05), tilepipe.record(replay=True) as run, pytest.raises(tilepipe.KernelError):
        kernel(counting(1, 1))
    with pytest.raises(tilepipe.Error, match="it was stopped before its end"):
        run.launches[0].why("out", (0, 0))


def test_a_question_that_needs_too_much_memory_is_refused():
    @pl.jit()
    def kernel(out: Floats):
        total = 0.0
        for i in pl.range(10**7):
            total = total + i
        out[0, 0] = total

    with pytest.raises(tilepipe.Error, match=r"error\[limit\]: following this launch would take more than 768 MiB"):
        replayed(kernel, counting(1, 1)).why("out", (0, 0))


DEVICE = """
import pypto_pro.language as pl, torch, torch_npu, tilepipe

@pl.jit()
def kernel(
    listed: pl.Ptr[pl.DT_FP16], fractal: pl.Tensor[[32, 32], pl.DT_FP16, pl.NZ], out: pl.Tensor[[2], pl.DT_FP16]
):
    out[0] = pl.getval(pl.make_tensor(pl.dynamic_input_ptr(listed, 1), [4]), 3)
    out[1] = pl.getval(fractal, 16 * 32 + 16 * 2 + 5)

tensors = [torch.full((4,), float(each), dtype=torch.float16).npu() for each in (1, 2)]
listed = pl.make_list_tensor_desc([each.data_ptr() for each in tensors]).npu()
fractal = torch_npu.npu_format_cast(torch.arange(1024.0).reshape(32, 32).half().npu(), 29)
with tilepipe.record(replay=True) as run:
    kernel(listed, fractal, torch.empty(2, dtype=torch.float16).npu())
del tensors
first, second = (run.launches[0].why("out", each) for each in (0, 1))
assert first.steps[0].value == 2 and {("listed[1]", (6,)), ("listed[1]", (7,))} <= first.sources, first
assert second.steps[0].value == 2 * 32 + 21 and ("fractal", (2, 21)) in second.sources, second
"""


def test_device_tensors_in_lists_and_in_fractal_order(python):
    result = python("-m", "tilepipe", "run", "--check", "off", "script.py", files={"script.py": DEVICE})
    assert result.returncode == 0, result.stderr
