"""Races within a vector function, and between one and other pipes. Each faulty one has a repaired twin."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import assert_blames, findings_of, tile
from kit.registers import prepare

vf = pl.Vf
A = np.arange(256, dtype=np.float32)
MODES = [None, *(pl.MemBarMode[name] for name in ("VST_VLD", "VLD_VST", "VST_VST", "VV_ALL", "VST_LD"))]


@pl.vector_function
def barrier(mode):
    if mode is not None:
        vf.mem_bar(mode)


def judge(body, mode, needed, severity, *lines):
    findings = findings_of(*prepare(body, A))
    if mode is not None and mode.name in (needed, "VV_ALL"):
        assert findings == []
        return
    (finding,) = findings
    assert (finding.code, finding.severity) == ("race", severity)
    assert f"MemBarMode.{needed}" in finding.help
    assert_blames(finding, *lines)


@pytest.mark.parametrize("mode", MODES)
def test_a_load_of_stored_bytes_needs_its_barrier(mode):
    def body(a, b, mask, out):
        for i in pl.range(4):
            vf.store_align(b, vf.full(-1.0), mask, 64 * i)
        barrier(mode)
        vf.store_align(out, vf.load_align(b, 131, pl.LoadDist.BRC), mask)

    judge(body, mode, "VST_VLD", "error", "vf.full(-1.0)", "LoadDist.BRC")


@pytest.mark.parametrize("mode", MODES)
def test_two_stores_of_the_same_bytes_need_their_barrier(mode):
    def body(a, b, mask, out):
        vf.store_align(out, vf.full(1.0), mask, 4, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY)
        barrier(mode)
        vf.store_align(out, vf.full(2.0), vf.update_mask(3), 64)

    judge(body, mode, "VST_VST", "error", "vf.full(1.0)", "vf.full(2.0)")


@pytest.mark.parametrize("mode", MODES)
def test_a_store_over_loaded_bytes_is_a_warning(mode):
    def body(a, b, mask, out):
        loaded = vf.load_align(a)
        barrier(mode)
        vf.store_align(a, vf.full(2.0), mask)
        vf.store_align(out, loaded, mask)

    judge(body, mode, "VLD_VST", "warning", "vf.load_align(a)", "vf.full(2.0)")


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_load_of_what_the_last_iteration_stored(mode):
    def body(a, b, mask, out):
        for i in pl.range(3):
            previous = vf.load_align(a, 64 * i)
            vf.store_align(a, vf.adds(previous, 1, mask), mask, 64 * i + 64)
            barrier(mode)

    judge(body, mode, "VST_VLD", "error", "previous = ", "vf.adds")


def same_register(a, b, mask, out):
    value = vf.full(1.0)
    vf.store_align(out, value, mask)
    value = vf.load_align(out)
    vf.store_align(out, vf.adds(value, 1, mask), mask)


def in_place(a, b, mask, out):
    ahead = vf.load_align(a)
    for i in pl.range(3):
        current, ahead = ahead, vf.load_align(a, 64 * i + 64)
        vf.store_align(a, vf.exp(current, mask), mask, 64 * i)


def through_memory(a, b, mask, out):
    for i in pl.range(4):
        vf.store_align(b, vf.neg(vf.load_align(a, 64 * i), mask), mask, 64 * i)
        vf.mem_bar()
        result = vf.muls(vf.load_align(b, 64 * i), 2, mask)
        vf.store_align(a, result, mask, 64 * i)
        vf.store_align(b, result, mask, 64 * i)


def neighbouring_bytes(a, b, mask, out):
    for i in pl.range(2):
        vf.store_align(out + 8 * i, vf.full(1.0), mask, 4, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY)
        vf.store_align(out + 8 * i + 16, vf.full(2.0), mask, 4, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY)
    vf.store_align(b, vf.full(-3.0), vf.create_mask(pl.MaskPattern.M4))
    vf.store_align(a, vf.load_align(b, 5, pl.LoadDist.BRC), mask)


def equal_values(a, b, mask, out):
    vf.store_align(out, vf.full(1.0), mask)
    vf.store_align(out, vf.full(1.0), mask)


def tail_past_the_tile(a, b, mask, out):
    vf.store_align(out, vf.load_align(a, 248), vf.update_mask(8), 248)


@pytest.mark.parametrize(
    "body", [same_register, in_place, through_memory, neighbouring_bytes, equal_values, tail_past_the_tile]
)
def test_correct_functions_are_silent(body):
    assert findings_of(*prepare(body, A)) == []


@pytest.mark.parametrize(
    ("row", "writes", "races"), [(0, False, False), (1, False, True), (0, True, False), (1, True, True)]
)
def test_other_pipes_race_with_exactly_the_bytes_and_the_line_of_an_access(row, writes, races):
    @pl.vector_function
    def touch(whole):
        for i in pl.range(2):
            if writes:
                vf.store_align(whole, vf.full(-1.0), vf.create_mask(), [2 * i + row, 0])
            else:
                vf.load_align(whole, [2 * i + row, 0])

    @pl.jit()
    def kernel(a: pl.Tensor[[4, 64], pl.DT_FP32]):
        pl.load(tile([1, 64], pl.DT_FP32, 256), a, [0, 0])
        touch(tile([4, 64], pl.DT_FP32))

    findings = findings_of(kernel, A.reshape(4, 64))
    assert [(each.code, each.severity) for each in findings] == [("race", "error")] * races
    for finding in findings:
        assert_blames(finding, "pl.load(", "vf.store_align" if writes else "vf.load_align")


def test_auto_mutex_locks_the_tiles_of_a_call():
    @pl.vector_function
    def double(tiles):
        vf.store_align(tiles[1], vf.muls(vf.load_align(tiles[0]), 2, vf.create_mask()), vf.create_mask())

    def kernel(a: pl.Tensor[[4, 64], pl.DT_FP32]):
        sources = pl.make_tile_group(type=pl.TileType([1, 64], pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
        results = pl.make_tile_group(type=pl.TileType([1, 64], pl.DT_FP32), addrs=512, mutex_ids=[2, 3])
        for row in pl.range(4):
            pl.load(sources.next(), a, [row, 0])
            double((sources.current() + 0, results.next()))
            pl.store(a, results.current(), [row, 0])

    a = A.reshape(4, 64).copy()
    pl.jit()(kernel)(a)
    np.testing.assert_array_equal(a.ravel(), 2 * A)


@pytest.mark.parametrize("shape", ["branch", "loop"])
@pytest.mark.parametrize("count", [0, 1])
def test_only_a_barrier_that_runs_orders(shape, count):
    @pl.vector_function
    def fill(row, count):
        every = vf.create_mask()
        zeros, ones = vf.full(0.0), vf.full(1.0)
        vf.store_align(row, zeros, every)
        if shape == "loop":
            for _ in pl.range(count):
                vf.mem_bar(pl.MemBarMode.VST_VST)
        elif count > 0:
            vf.mem_bar(pl.MemBarMode.VST_VST)
        vf.store_align(row, ones, every)

    @pl.jit()
    def kernel(count: pl.DT_INT32):
        with pl.section_vector():
            fill(tile([1, 64], pl.DT_FP32), count)

    assert [each.code for each in findings_of(kernel, count)] == ["race"] * (1 - count)
