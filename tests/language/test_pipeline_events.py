"""Automatic pipelines: one event id for all slots, several loops, and groups that take turns on the same bytes."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import assert_refused, findings_of
from kit.pipelines import F16, F32, Space, cube_with, operands, project, project_again, ring

Config = pl.pipeline.PipelineConfig
Halves, Weights, Floats = pl.Tensor[[pl.DYNAMIC, 16], F16], pl.Tensor[[16, 16], F16], pl.Tensor[[pl.DYNAMIC, 16], F32]


def own_rows(task):
    return [32 * task + 16 * pl.get_subblock_idx(), 0]


def narrowed(products, halves):
    pl.cast(halves.next(), products.next())
    return halves.current()


@pl.pipeline.stage
def hand_back(products, halves, handed):
    # One fractal is the same in ND and NZ.
    fractal = pl.reinterpret(narrowed(products, halves), layout=pl.NZ)
    pl.insert(handed.next(), fractal, [16 * pl.get_subblock_idx(), 0])


@pl.pipeline.stage
def keep(task, out, results):
    pl.store(out, results.next(), own_rows(task))


@pl.pipeline.stage
def keep_halves(task, out, products, halves):
    pl.store(out, narrowed(products, halves), own_rows(task))


def twice(preload, ids, slots=2, results_at=0x2000, results_slots=None, mutexes="auto"):
    """out = x @ w @ w. `ids` are the forward and backward ids of its three groups."""

    @pl.jit(pipeline=Config(preload=preload))
    def kernel(x: Halves, w: Weights, out: Floats):
        products = ring([16, 16], F32, Space.Vec, 0, slots, ids[0], ids[1], mutexes)
        results = ring([16, 16], F32, Space.Vec, results_at, results_slots or slots, ids[2], ids[3], mutexes)
        handed = ring([32, 16], F16, Space.Mat, 0, 4, ids[4], ids[5])
        with pl.section_cube():
            cube = cube_with(w)
        with pl.section_vector():
            halves = ring([16, 16], F16, Space.Vec, 0x4000, 2)
        for task in pl.range(x.shape[0] // 32):
            with pl.section_cube():
                project(task, x, cube, products)
            with pl.section_vector():
                hand_back(products, halves, handed)
            with pl.section_cube():
                project_again(cube, handed, results)
            with pl.section_vector():
                keep(task, out, results)

    return kernel


def numbered(*counts):
    ids = iter(range(16))
    return [[next(ids) for _ in range(count)] for count in counts]


def assert_multiplies_twice(kernel):
    for tasks in (1, 2, 3, 11):
        x, w, out = operands(tasks)
        assert findings_of(kernel, x, w, out, notes=True) == []
        np.testing.assert_array_equal(out, x.astype("f4") @ w @ w)


@pytest.mark.parametrize("preload", [0, 1, 3])
@pytest.mark.parametrize("counts", [(1, 1, 1, 1, 1, 1), (1, 2, 2, 1, 4, 1), (2, 1, 1, 2, 1, 4)], ids=str)
def test_either_list_may_hold_one_id_for_all_slots(counts, preload):
    assert_multiplies_twice(twice(preload, numbered(*counts)))


@pytest.mark.parametrize(("preload", "slots"), [(0, 1), (0, 2), (1, 2), (1, 4), (2, 3), (2, 4), (3, 4)])
def test_the_second_product_may_take_the_bytes_of_the_first(preload, slots):
    assert_multiplies_twice(twice(preload, numbered(1, 1, 1, 1, 1, 1), slots, results_at=0))


def test_the_event_of_a_reuse_takes_one_id_if_only_one_is_left():
    assert_multiplies_twice(twice(1, numbered(4, 4, 4, 1, 1, 1), 4, results_at=0))


def test_a_reuse_is_refused_if_no_id_is_left():
    assert_refused("limit", "make_tile_group", twice(1, numbered(2, 2, 2, 2, 4, 4), results_at=0), *operands())


@pytest.mark.parametrize(
    ("preload", "results_slots", "code", "advice"),
    [(2, 2, "invalid-operation", "lower `preload`"), (1, 3, "invalid-argument", "same slots")],
)
def test_refused_reuse(preload, results_slots, code, advice):
    kernel = twice(preload, numbered(1, 1, 1, 1, 1, 1), 2, 0, results_slots)
    assert advice in assert_refused(code, "make_tile_group", kernel, *operands()).help


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("preload", [0, 2, [1, 0]], ids=str)
def test_a_later_loop_reads_what_any_block_wrote_in_an_earlier_one(preload, blocks):
    @pl.jit(pipeline=Config(preload=preload))
    def kernel(x: Halves, w: Weights, out: Floats, between: Halves):
        products = ring([16, 16], F32, Space.Vec, 0, 2, [0, 1], [2])
        tasks = x.shape[0] // 32
        with pl.section_cube():
            cube, block = cube_with(w), pl.get_block_idx()
        with pl.section_vector():
            halves, block = ring([16, 16], F16, Space.Vec, 0x4000, 2), pl.get_block_idx() // 2
        for task in pl.range(block, tasks, blocks):
            with pl.section_cube():
                project(task, x, cube, products)
            with pl.section_vector():
                keep_halves(task, between, products, halves)
        for task in pl.range((block + 1) % blocks, tasks, blocks):
            with pl.section_cube():
                project(task, between, cube, products)
            with pl.section_vector():
                keep(task, out, products)

    x, w, out = operands(7)
    assert findings_of(kernel[None, blocks], x, w, out, np.zeros_like(x), notes=True) == []
    np.testing.assert_array_equal(out, x.astype("f4") @ w @ w)


@pl.pipeline.stage
def keep_both(task, out, narrow, products, halves):
    pl.store(narrow, narrowed(products, halves), own_rows(task))
    pl.store(out, products.current(), own_rows(task))


@pytest.mark.parametrize(("ids", "is_enough"), [(([0], [1]), False), (([0, 1], [2, 3]), True)], ids=str)
def test_a_consumer_with_two_pipes_needs_an_id_for_each_slot(ids, is_enough):
    @pl.jit(pipeline=Config(preload=1))
    def kernel(x: Halves, w: Weights, out: Floats, narrow: Halves):
        products = ring([16, 16], F32, Space.Vec, 0, 2, ids[0], ids[1])
        with pl.section_cube():
            cube = cube_with(w)
        with pl.section_vector():
            halves = ring([16, 16], F16, Space.Vec, 0x4000, 2)
        for task in pl.range(x.shape[0] // 32):
            with pl.section_cube():
                project(task, x, cube, products)
            with pl.section_vector():
                keep_both(task, out, narrow, products, halves)

    x, w, out = operands()
    findings = findings_of(kernel, x, w, out, np.zeros_like(x), notes=True)
    assert [(each.code, "an id for each slot" in each.help) for each in findings] == [("race", True)] * (not is_enough)


@pl.pipeline.stage
def narrow(products, halves):
    narrowed(products, halves)


@pl.pipeline.stage
def keep_narrowed(rows, out, halves):
    pl.store(out, halves.current(), rows)


@pytest.mark.parametrize("preload", [0, 1, 2])
def test_two_stages_in_one_section_run_as_one(preload):
    @pl.jit(pipeline=Config(preload=preload))
    def kernel(x: Halves, w: Weights, out: Halves):
        products = ring([16, 16], F32, Space.Vec, 0, 2, [0, 1], [2, 3])
        with pl.section_cube():
            cube = cube_with(w)
        with pl.section_vector():
            halves = ring([16, 16], F16, Space.Vec, 0x4000, 2)
        for task in pl.range(x.shape[0] // 32):
            with pl.section_cube():
                project(task, x, cube, products)
            with pl.section_vector():
                narrow(products, halves)
                keep_narrowed(own_rows(task), out, halves)

    x, w, _ = operands()
    out = np.zeros_like(x)
    assert findings_of(kernel, x, w, out, notes=True) == []
    np.testing.assert_array_equal(out, x @ w)


@pytest.mark.parametrize("is_shifted", [False, True])
def test_groups_on_the_same_bytes_with_shifted_slots(is_shifted):
    addresses = [0x400, 0] if is_shifted else [0, 0x400]
    kernel = twice(1, numbered(2, 2, 2, 2, 1, 1), results_at=addresses, mutexes=[30, 31])
    findings = findings_of(kernel, *operands())
    assert bool(findings) == any("the same list of `addrs`" in each.help for each in findings) == is_shifted
