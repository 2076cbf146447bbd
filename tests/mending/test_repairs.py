"""What `tilepipe fix` adds, changes and takes out, and what it leaves alone."""

import itertools

import pytest

from kit.mending import DOUBLING, HEAD, script
from tools import ROOT
from tools.races.kernels import cases
from tools.races.mutations import mutants_of
from tools.rare_faults.__main__ import search
from tools.rare_faults.subjects import SUBJECTS
from tools.repairs import repair, without_sync


def keeps_lines(old, new):
    remaining = iter(new.splitlines())
    return all(line in remaining for line in old.splitlines())


@pytest.mark.parametrize("name", ["add", "matmul", "softmax", "layer_norm"])
def test_an_example_without_sync_comes_back_as_fast_and_right_for_other_shapes(folder, name):
    original = ROOT / "examples" / f"{name}.py"
    bare = without_sync(original.read_text())
    mended = folder.mend(bare)
    assert keeps_lines(bare, mended) and "bar_all" not in mended
    assert folder.predicted_us("script.py") == pytest.approx(folder.predicted_us(original), rel=0.05)
    assert search(SUBJECTS[name], mended, seed=0).failures == []


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("ping_pong", "post(V, MTE2, slot) -> None"),
        ("ping_pong", "post(V, MTE2, i % 2) -> None"),
        ("manual_mutexes", "mutex_unlock(pipe=V, mutex_id=i % 2) -> None"),
        ("aliased_groups", "1 -> 31"),
        ("overwrites", "bar_mte3() -> None"),
        ("scalar_patch", "take(MTE2, S, 0) -> None"),
        ("zero_then_add", "sync_all"),
        ("ring", "MTE2 -> pl.PipeType.MTE3"),
        ("swap_halves", "set_cross_core"),
        ("cube_to_vector_in_ub", "set_cross_core(pipe=MTE3, event_id=1) -> None"),
        ("vector_to_cube_by_barrier", "sync_all"),
        ("flash_attention", "[2, 3] -> None"),
        ("flash_attention", "tiles -> tiles_without_ids"),
    ],
)
def test_the_oracle_finds_a_mutant_mended(name, change):
    result = repair(name, next(text for each, text in mutants_of(cases()[name]) if change in each))
    assert result.outcome == "repaired" and result.time_ratio < 1.05, result.detail


@pytest.mark.parametrize("name", ["ping_pong", "cube_to_vector_in_ub", "flash_attention"])
def test_the_oracle_finds_a_kernel_without_sync_mended(name):
    bare = without_sync(cases()[name].file.read_text()).replace(
        "pl.jit(function)", "pl.jit(function, auto_mutex=False)"
    )
    result = repair(name, bare)
    assert result.outcome == "repaired" and result.time_ratio < 1.05, result.detail


def test_a_phase_that_holds_the_cube_for_ever_goes():
    result = repair("unit_flags", next(text for each, text in mutants_of(cases()["unit_flags"]) if "STPhase" in each))
    assert result.outcome == "repaired", result.detail


def test_a_ring_of_four_is_primed_and_drained_and_as_fast_as_auto_mutex(folder):
    bare = script(DOUBLING, rows=1024).replace("depth=2", "depth=4")
    assert "for i in" in folder.mend(bare).partition("sync_src(set_pipe=pl.PipeType.MTE3")[2]
    (folder.path / "auto.py").write_text(bare.replace("depth=4", "mutex_ids=[0, 1, 2, 3]").replace("=False", "=True"))
    assert folder.predicted_us("script.py") == pytest.approx(folder.predicted_us("auto.py"), rel=0.01)


@pytest.mark.parametrize("jump", ["break", "continue", "return"])
def test_flags_balance_on_paths_that_the_script_does_not_take(folder, jump):
    body = DOUBLING.replace(
        "pl.store_tile", f"if x.shape[0] > 2048 and i == 5:\n            {jump}\n        pl.store_tile"
    )
    mended = folder.mend(script(body, rows=1024).replace("depth=2", "depth=4"))
    (folder.path / "longer.py").write_text(
        mended.replace("1024 * 64", "4096 * 64").replace("= x + x", "= (x + x)[:80]")
    )
    result = folder.python("-m", "tilepipe", "run", "--ignore", "race", "--strict", "longer.py")
    assert result.returncode == 0, result.stderr


def test_a_loop_of_one_turn_gets_the_sync_that_more_would_need(folder):
    mended = folder.mend(script(DOUBLING, rows=16), "--tidy")
    (folder.path / "longer.py").write_text(mended.replace("16 * 64", "160 * 64"))
    folder.predicted_us("longer.py")


def test_with_auto_mutex_a_group_gets_free_ids(folder):
    bare = script("pl.system.mutex_lock(pipe=V, mutex_id=0)\npl.system.mutex_unlock(pipe=V, mutex_id=0)", options="")
    bare = bare.replace("\n\n\nx = ", DOUBLING.replace("\n", "\n    ").rstrip() + "\n\n\nx = ")
    assert folder.mend(bare) == bare.replace("depth=2", "mutex_ids=[1, 2], depth=2")


def test_ids_that_do_nothing_turn_auto_mutex_on(folder):
    bare = script(DOUBLING).replace("depth=2", "mutex_ids=[0, 1]")
    assert folder.mend(bare) == bare.replace("auto_mutex=False", "auto_mutex=True")


@pytest.mark.parametrize(("right", "wrong"), [("event_id=3", "event_id=4"), ("wait_pipe=pl.PipeType.V", "wait_pipe=S")])
def test_one_wrong_argument_is_corrected(folder, right, wrong):
    flag = "(set_pipe=MTE2, wait_pipe=pl.PipeType.V, event_id=3)"
    body = f"""
        pl.load(a, x, [0, 0])
        pl.system.sync_src{flag}
        pl.system.sync_dst{flag.replace(right, wrong)}
        pl.add(a, a, a)
        order(V, MTE3)
        pl.store(out, a, [0, 0])
    """
    faulty = script(body, rows=16, before="S = pl.PipeType.S\n")
    assert folder.mend(faulty) in (faulty.replace(wrong, right), faulty.replace(right, wrong))


def test_a_vector_function_gets_its_barrier(folder):
    function = """
        from pypto_pro.language import Vf as vf

        @pl.vector_function
        def four_times(tile):
            every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
            first = vf.load_align(tile, 0)
            twice = vf.add(first, first, every)
            vf.store_align(tile + 64, twice, every)
            second = vf.load_align(tile, 64)
            last = vf.add(second, second, every)
            vf.store_align(tile + 128, last, every)
    """
    body = "pl.load(a, x, [0, 0])\nfour_times(a)\npl.store(out, a, [0, 0])"
    mended = folder.mend(script(body, "x[:1] * np.array([[1], [2], [4]])", rows=16, before=function))
    assert "    vf.mem_bar(mode=pl.MemBarMode.VST_VLD)\n    second = " in mended


THROUGH_MEMORY = f"""{HEAD}
def tile_in(space, dtype):
    return pl.make_tile(pl.TileType(shape=[16, 16], dtype=dtype, target_memory=space), addr=0)


@pl.jit(auto_mutex=False)
def kernel(
    x: pl.Tensor[[pl.DYNAMIC, 16], pl.DT_FP16],
    work: pl.Tensor[[pl.DYNAMIC, 16], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, 16], pl.DT_FP32],
):
    in_l1, sums = tile_in(pl.MemorySpace.Mat, pl.DT_FP16), tile_in(pl.MemorySpace.Acc, pl.DT_FP32)
    left, right = tile_in(pl.MemorySpace.Left, pl.DT_FP16), tile_in(pl.MemorySpace.Right, pl.DT_FP16)
    half = pl.make_tile(pl.TileType(shape=[8, 16], dtype=pl.DT_FP32), addr=0)
    for i in pl.range(x.shape[0] // 16):
        slot = SLOT
        with pl.section_cube():
            pl.load_tile(in_l1, x, [i, 0])
            pl.move(left, in_l1)
            pl.move(right, in_l1)
            pl.matmul(sums, left, right)
            pl.store_tile(work, sums, [slot, 0])
        with pl.section_vector():
            pl.load_tile(half, work, [2 * slot + pl.get_subblock_idx(), 0])
            pl.store_tile(out, half, [2 * i + pl.get_subblock_idx(), 0])


for count in 1, 40:
    x = np.random.default_rng(0).integers(-3, 4, (count, 16, 16))
    work, out = np.zeros((2, 16 * count, 16), np.float32)
    kernel[None, 1](x.reshape(-1, 16).astype(np.float16), work, out)
    assert (out.reshape(x.shape) == x @ x).all()
"""


@pytest.mark.parametrize("slot", ["i", "i % 3"], ids=["a counter that could overflow", "a workspace that is reused"])
def test_cores_get_events_both_ways(folder, slot):
    mended = folder.mend(THROUGH_MEMORY.replace("SLOT", slot))
    assert "set_cross_core(pipe=pl.PipeType.FIX" in mended and "wait_cross_core(pipe=pl.PipeType.FIX" in mended
    assert "sync_all" not in mended and "bar_all" not in mended


def test_two_blocks_that_own_the_same_rows_are_explained_at_the_users_lines(folder):
    body = "pl.load_tile(a, x, [pl.get_block_idx(), 0])\npl.store(out, a, [0, 0])"
    said = folder.refuse(text := script(body, "x[:0]", blocks=2))
    line = text.splitlines().index("        pl.store(out, a, [0, 0])") + 1
    assert said.count("error[race]") == 1 and f"script.py:{line} " in said and "give each block its own part" in said


def test_an_overrun_is_explained(folder):
    said = folder.refuse(script(DOUBLING.replace("// 16)", "// 16 + 1)")))
    assert "error[out-of-bounds]" in said and "error[race]" not in said and "sync cannot cure" in said


def test_no_patch_is_offered_for_a_script_that_fails_anyway(folder):
    said = folder.refuse(script(DOUBLING, "3 * x"))
    assert "AssertionError" in said and "even with its races ordered" in said


NEEDLESS = """
    for i in pl.range(x.shape[0] // 16):
        pl.load_tile(a, x, [i, 0])
        order(MTE2, V)
        pl.system.bar_all()  # to be safe
        pl.add(a, a, a)
        order(V, MTE2)
        order(V, MTE3)
        if i > 1:
            pl.system.bar_mte3()
        pl.store_tile(out, a, [i, 0])
        order(MTE3, MTE2)
        if i > 100:
            order(MTE3, V)
"""


def test_needless_sync_stays_without_tidy(folder):
    assert folder.mend(script(NEEDLESS)) == script(NEEDLESS)


def test_tidy_removes_what_protects_no_data_and_keeps_what_did_not_run(folder):
    result = folder.fix("--tidy", "script.py", files={"script.py": script(NEEDLESS)})
    assert "other inputs may need the sync that was removed" in result.stderr
    gone = ["order(V, MTE2)", "if i > 1:", "pl.system.bar_mte3()"]
    lines = itertools.filterfalse(lambda line: line.strip() in gone, NEEDLESS.splitlines())
    assert folder.mend(script(NEEDLESS), "--tidy") == script("\n".join(lines).replace("pl.system.bar_all()  ", ""))
