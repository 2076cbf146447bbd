"""Automatic pipelines: the order of stages, their events, and buffers that are too shallow."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_blames, assert_refused, findings_of
from kit.pipelines import cube_with, operands, project, project_again, ring

F16, F32, I64 = pl.DT_FP16, pl.DT_FP32, pl.DT_INT64
Space, Config = pl.MemorySpace, pl.pipeline.PipelineConfig
Log = pl.Tensor[[3, 256], I64]


def note(log, entry):
    """Each core has a row, which starts with its length."""
    log[pl.atomic_add(log, 0, 1) + 1] = entry


@pl.pipeline.stage
def first(log, task):
    note(log, 100 + task)


@pl.pipeline.stage
def second(log, task):
    note(log, 200 + task)


@pl.pipeline.stage
def third(log, task):
    note(log, 300 + task)


@pl.pipeline.stage
def fourth(log, state):
    note(log, 400 + state.task)


def rows_of(logs):
    row = 0
    with pl.section_vector():
        row = 1 + pl.get_subblock_idx()
    return pl.tensor_view(pl.make_tensor(logs, [768]), 256 * row, [256])


def logged(kernel, *args):
    logs = np.zeros((3, 256), np.int64)
    kernel(logs, *args)
    np.testing.assert_array_equal(logs[1], logs[2])
    return [row[1 : row[0] + 1].tolist() for row in logs[:2]]


def schedule(tasks, delays):
    """For the cube core and a vector core: by iteration, then by stage."""
    runs = sorted((n + delay, stage, task) for n, task in enumerate(tasks) for stage, delay in enumerate(delays))
    return [[100 * (stage + 1) + task for _, stage, task in runs if stage % 2 == core] for core in (0, 1)]


@pytest.mark.parametrize(("outer", "inner"), [(0, 3), (1, 1), (1, 2), (3, 4)])
@pytest.mark.parametrize(
    ("config", "delays"),
    [
        (None, [0, 0, 0, 0]),
        (Config(preload=0), [0, 0, 0, 0]),
        (Config(preload=2, sync_only=True), [0, 0, 0, 0]),
        (Config(preload=1), [0, 1, 1, 2]),
        (Config(preload=[3]), [0, 1, 3, 4]),
    ],
)
def test_stages_run_late_with_the_values_of_their_own_task(config, delays, outer, inner):
    @pl.jit(pipeline=config)
    def kernel(logs: Log, outer: I64, inner: I64):
        log, state = rows_of(logs), pl.struct("State", task=0)
        for i in pl.range(outer):
            for j in pl.range(inner):
                if j == 2:
                    continue
                state.task = task = 10 * i + j
                with pl.section_cube():
                    first(log, task)
                with pl.section_vector():
                    second(log, 10 * i + j)
                with pl.section_cube():
                    third(log, task)
                with pl.section_vector():
                    fourth(log, state)

    tasks = [10 * i + j for i in range(outer) for j in range(inner) if j != 2]
    assert logged(kernel, outer, inner) == schedule(tasks, delays)


@pl.pipeline.stage
def remembers(state, task):
    state.task = task


def test_a_field_that_one_stage_sets_reaches_a_later_stage_of_the_same_task():
    @pl.jit(pipeline=Config(preload=2))
    def kernel(logs: Log):
        log, state = rows_of(logs), pl.struct("State", task=0)
        for task in pl.range(5):
            with pl.section_cube():
                first(log, task)
            with pl.section_vector():
                remembers(state, task)
            with pl.section_cube():
                third(log, task)
            with pl.section_vector():
                fourth(log, state)

    assert logged(kernel)[1] == [400, 401, 402, 403, 404]


def three_stages(log, start):
    for task in pl.range(start, start + 4):
        with pl.section_cube():
            first(log, task)
        with pl.section_vector():
            second(log, task)
        with pl.section_cube():
            third(log, task)


def test_each_loop_has_its_own_preload_and_drains_before_the_next():
    @pl.jit(pipeline=Config(preload=[2, 0]))
    def kernel(logs: Log):
        log = rows_of(logs)
        for i in pl.range(0, 40, 20):
            three_stages(log, i)
            three_stages(log, i + 10)

    parts = [schedule(range(start, start + 4), [0, 0, 0] if start % 20 else [0, 1, 2]) for start in range(0, 40, 10)]
    assert logged(kernel) == [[entry for part in parts for entry in part[core]] for core in (0, 1)]


@pl.pipeline.stage
def narrow(products, kept, halves, handed):
    product = products.next()
    pl.add(kept, product, product)
    pl.cast(halves.next(), product)
    # One fractal is the same in ND and NZ.
    pl.insert(handed.next(), pl.reinterpret(halves.current(), layout=pl.NZ), [16 * pl.get_subblock_idx(), 0])


@pl.pipeline.stage
def finish(task, out, results, kept, sums):
    pl.add(sums.next(), results.next(), kept)
    pl.store(out, sums.current(), [32 * task + 16 * pl.get_subblock_idx(), 0])


def two_products(config, kept_slots=4, handed_slots=4, handed_bwd=None, products_fwd=(0, 1)):
    """out = x @ w @ w + 2 * x @ w"""
    handed_fwd = list(range(8, 8 + handed_slots))

    @pl.jit(pipeline=config)
    def kernel(x: pl.Tensor[[pl.DYNAMIC, 16], F16], w: pl.Tensor[[16, 16], F16], out: pl.Tensor[[pl.DYNAMIC, 16], F32]):
        products = ring([16, 16], F32, Space.Vec, 0, 2, products_fwd, [2, 3])
        results = ring([16, 16], F32, Space.Vec, 0x1000, 2, [4, 5], [6, 7])
        handed = ring([32, 16], F16, Space.Mat, 0, handed_slots, handed_fwd, handed_bwd)
        with pl.section_cube():
            cube = cube_with(w)
        with pl.section_vector():
            kept = ring([16, 16], F32, Space.Vec, 0x2000, kept_slots)
            halves = ring([16, 16], F16, Space.Vec, 0x4000, 2)
            sums = ring([16, 16], F32, Space.Vec, 0x5000, 2)
        for task in pl.range(x.shape[0] // 32):
            with pl.section_vector():
                slot = kept[task % kept_slots]
            with pl.section_cube():
                project(task, x, cube, products)
            with pl.section_vector():
                narrow(products, slot, halves, handed)
            with pl.section_cube():
                project_again(cube, handed, results)
            with pl.section_vector():
                finish(task, out, results, slot, sums)

    return kernel


@pytest.mark.parametrize("tasks", [1, 2, 9])
@pytest.mark.parametrize("preload", [0, 1, 2, 3])
@pytest.mark.parametrize("handed_bwd", [False, True])
def test_events_pass_buffers_between_the_cores_and_none_is_left_over(tasks, preload, handed_bwd):
    slots = preload + 1
    handed = (max(preload, 1), list(range(12, 12 + max(preload, 1)))) if handed_bwd else (slots, None)
    x, w, out = operands(tasks)
    assert findings_of(two_products(Config(preload=preload), slots, *handed), x, w, out, notes=True) == []
    product = x.astype("f4") @ w
    np.testing.assert_array_equal(out, product @ w + 2 * product)


@pytest.mark.parametrize("preload", [1, 2, 3])
def test_a_buffer_within_one_core_that_is_a_slot_short(preload):
    (finding,) = findings_of(two_products(Config(preload=preload), kept_slots=preload), *operands())
    assert (finding.severity, finding.code) == ("error", "race")
    assert f"task 0 after task {preload} " in finding.message and f"needs {preload + 1} slots" in finding.help
    assert_blames(finding, "pl.add(kept", "pl.add(sums.next()")
    assert "task = 0" in str(finding) and f"task = {preload}" in str(finding)


@pytest.mark.parametrize("preload", [1, 2, 3])
def test_a_buffer_between_the_cores_that_is_a_slot_short(preload):
    finding = findings_of(two_products(Config(preload=preload), handed_slots=preload), *operands())[0]
    assert finding.code == "race" and f"needs {preload + 1} slots" in finding.help
    assert f"`narrow` of task {preload} " in str(finding) and "`project_again` of task 0 " in str(finding)
    assert_blames(finding, "pl.insert", "pl.move(cube.left")


def test_event_ids_do_nothing_without_a_pipeline():
    races = [finding for finding in findings_of(two_products(None), *operands()) if finding.code == "race"]
    assert races and all("do nothing without `pipeline=`" in str(finding) for finding in races)


def test_a_missing_forward_event_is_a_race_at_the_lines_of_the_stages():
    findings = findings_of(two_products(Config(preload=1), products_fwd=None), *operands())
    assert_blames(next(each for each in findings if each.code == "race"), "pl.move(target", "product")


def test_a_group_needs_one_event_id_or_one_for_each_tile():
    assert_refused(
        "invalid-argument", "make_tile_group", two_products(Config(preload=1), products_fwd=[0, 1, 9, 10]), *operands()
    )


@pl.pipeline.stage
def gives(task):
    return task


@pl.pipeline.stage
def clears(tiles):
    tiles.next()[0, 0] = 0


@pytest.mark.parametrize(
    ("case", "code", "blamed"),
    [
        (0, "invalid-operation", "first(log, -1)"),
        (1, "invalid-operation", "second(log, 1)"),
        (2, "invalid-operation", "third(log, 2)"),
        (3, "invalid-operation", "gives(i)"),
        (4, "unsupported", "break"),
        (5, "unsupported", "return"),
        (6, "unsupported", "second(log, i)"),
        (7, "invalid-operation", "make_tile_group"),
        (8, "invalid-argument", "first(log, i)"),
    ],
)
def test_refusals(case, code, blamed):
    @pl.jit(pipeline=Config(preload=[1, 1] if case == 8 else 1))
    def kernel(logs: Log, n: I64):
        log, lonely = rows_of(logs), ring([1, 8], F32, Space.Vec, 0, 1, [0])
        with pl.section_cube():
            if case == 0:
                first(log, -1)
        for i in pl.range(n):
            if case == 5 and i == 3:
                return
            with pl.section_cube():
                first(log, i)
            if case == 2:
                with pl.section_cube():
                    third(log, 2)
            if case == 4 and i == 3:
                break
            with pl.section_vector():
                late = i + 1
                if case == 1:
                    if i > 0:
                        second(log, 1)
                elif case == 3:
                    gives(i)
                elif case == 7:
                    clears(lonely)
                else:
                    second(log, i)
            with pl.section_vector():
                if case == 6:
                    note(log, late)

    assert_refused(code, blamed, kernel, np.zeros((3, 256), np.int64), 4)


@pytest.mark.parametrize("preload", [-1, 1.5, True, [], [1, "2"]])
def test_preload_is_a_count(preload):
    with pytest.raises(tilepipe.CompileError, match="preload"):
        Config(preload=preload)
