"""What the checker says about vector functions. Each faulty one has a repaired twin."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, V, assert_blames, assert_refused, findings_of, grades_of, sync, tile
from vf.kit import prepare, run, untouched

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


@pytest.mark.parametrize(
    ("offset", "grade"),
    [
        (3, ("error", "misaligned")),
        (256, ("warning", "out-of-bounds")),
        (-64, ("warning", "out-of-bounds")),
        (2**16, ("error", "out-of-bounds")),
        (-(2**20), ("error", "out-of-bounds")),
        (2**60, ("error", "out-of-bounds")),
    ],
)
def test_bounds_and_alignment(offset, grade):
    def loading(a, b, mask, out):
        vf.load_align(a, offset)

    def storing(a, b, mask, out):
        vf.store_align(a, vf.full(1.0), mask, offset)

    for body in loading, storing:
        (finding,) = findings_of(*prepare(body, A))
        assert (finding.severity, finding.code) == grade
        assert_blames(finding, "offset)")
        with tilepipe.options(check="off"):
            np.testing.assert_array_equal(run(body, A), untouched(256, np.float32))


def test_wild_indices_count_only_in_active_lanes():
    def body(a, b, mask, out):
        gathered = vf.gather(a, vf.load_align(b), mask)
        vf.scatter(out, gathered, vf.load_align(b), mask)

    indices = np.array([*range(63), 2**32 - 1], np.uint32)
    assert grades_of(*prepare(body, A, indices)) == [("error", "out-of-bounds")] * 2
    assert grades_of(*prepare(body, A, indices, bits=np.arange(256) < 252)) == []


@pytest.mark.parametrize("mask_type", [pl.DT_FP32, pl.DT_FP16])
def test_a_mask_that_is_too_wide_for_the_odd_lanes(mask_type):
    def body(a, b, mask, out):
        odd = vf.astype(vf.load_align(a), vf.create_mask(dtype=mask_type), pl.DT_FP32, pl.CastLayout.ONE)
        vf.store_align(out, odd, mask)
        vf.store_align(
            b, vf.astype(vf.load_align(a), vf.update_mask(1, pl.DT_FP16), pl.DT_FP32, pl.CastLayout.ONE), mask
        )

    a, is_faulty = np.arange(128, dtype=np.float16), mask_type == pl.DT_FP32
    kernel, *arrays = prepare(body, a, out=(64, np.float32))
    assert grades_of(kernel, *arrays) == [("warning", "vector-mask")] * is_faulty
    np.testing.assert_array_equal(arrays[-1][0], 0 if is_faulty else a[1::2])


@pytest.mark.parametrize("flushes", [False, True])
def test_the_end_of_an_unaligned_store_is_lost_without_its_flush(flushes):
    def body(a, b, mask, out):
        stream = vf.unalign_reg_for_store()
        vf.store_unalign(out, vf.load_align(a), stream, 11, post_update=True)
        if flushes:
            vf.store_unalign_post(out, stream, 0, post_update=True)

    kernel, *arrays = prepare(body, A)
    findings = findings_of(kernel, *arrays)
    assert np.sum(arrays[-1] == A) == (11 if flushes else 8)
    assert len(findings) == (0 if flushes else 1)
    for finding in findings:
        assert "12 bytes" in finding.message and "store_unalign_post" in finding.help
        assert_blames(finding, "vf.store_unalign(")


@pytest.mark.parametrize("primes", [False, True])
def test_an_unaligned_load_needs_its_register_prepared(primes):
    def body(a, b, mask, out):
        stream = vf.load_unalign_init()
        if primes:
            vf.load_unalign_pre(stream, a + 1)
        vf.load_unalign(a + 1, stream)

    assert grades_of(*prepare(body, A)) == ([] if primes else [("error", "invalid-operation")])


def tile_operation(a, b, mask, out):
    pl.add(out, a, b)


def flag(a, b, mask, out):
    pl.system.bar_all()


def special_register(a, b, mask, out):
    pl.get_spr()


def element(a, b, mask, out):
    vf.full(a[0, 0])


def no_accumulator(a, b, mask, out):
    total = vf.axpy(vf.load_align(a), 2.0, mask)  # noqa: F841


def mixed_dtypes(a, b, mask, out):
    vf.add(vf.load_align(a), vf.full(1), mask)


def merging(a, b, mask, out):
    vf.exp(vf.load_align(a), mask, mode=pl.MergeMode.MERGING)


def no_such_conversion(a, b, mask, out):
    vf.astype(vf.load_align(a), mask, pl.DT_INT8)


def no_mask(a, b, mask, out):
    vf.store_align(out, vf.load_align(a))


@pytest.mark.parametrize(
    ("body", "code", "blamed"),
    [
        (tile_operation, "type-mismatch", "pl.add"),
        (flag, "invalid-operation", "bar_all"),
        (special_register, "invalid-operation", "get_spr"),
        (element, "invalid-operation", "a[0, 0]"),
        (no_accumulator, "undefined-name", "vf.axpy"),
        (mixed_dtypes, "dtype-mismatch", "vf.add"),
        (merging, "unsupported", "vf.exp"),
        (no_such_conversion, "dtype-mismatch", "vf.astype"),
        (no_mask, "invalid-argument", "vf.store_align"),
    ],
)
def test_refusals_inside_a_function(body, code, blamed):
    assert_refused(code, blamed, *prepare(body, A))


def test_refusals_at_a_call():
    @pl.vector_function
    def one(source):
        return vf.full(1.0)

    @pl.jit()
    def outside():
        vf.create_mask()

    @pl.jit()
    def on_the_cube():
        with pl.section_cube():
            one(0)

    @pl.jit()
    def returning():
        one(0)

    @pl.jit()
    def from_l1():
        one(tile([16, 16], pl.DT_FP16, 0, pl.MemorySpace.Mat))

    assert_refused("invalid-operation", "vf.create_mask", outside)
    assert_refused("wrong-core", "one(0)", on_the_cube)
    assert_refused("invalid-operation", "one(0)", returning)
    assert_refused("memory-space", "one(tile", from_l1)
    with pytest.raises(tilepipe.CompileError, match="simd_tile"):
        pl.vector_function(mode="simd_tile")


def test_stored_bytes_count_as_defined():
    @pl.vector_function
    def fill(target, count):
        vf.store_align(target, vf.full(1.0), vf.update_mask(count))

    @pl.jit()
    def kernel(out: pl.Tensor[[1, 64], pl.DT_FP32], count: pl.DT_INT32):
        values = tile([1, 64], pl.DT_FP32)
        sync(MTE2, V)
        fill(values, count)
        pl.add(values, values, values)
        sync(V, MTE3)
        pl.store(out, values, [0, 0])

    assert grades_of(kernel, np.zeros((1, 64), np.float32), 64) == []
    assert grades_of(kernel, np.zeros((1, 64), np.float32), 63) == [("warning", "undefined-data")]


@pytest.mark.parametrize("writes", [False, True])
def test_a_function_reads_the_callers_array_and_cannot_change_it(writes):
    @pl.vector_function
    def fill(target, values):
        for i in pl.range(2):
            vf.store_align(target, vf.full(values[i] + values[0]), vf.create_mask(), 64 * i)
        if writes:
            values[1] = 0.0

    @pl.jit()
    def kernel(out: pl.Tensor[[1, 128], pl.DT_FP32]):
        target, values = tile([1, 128], pl.DT_FP32), pl.array(2, dtype=pl.DT_FP32)
        values[0], values[1] = 1.0, 4.0
        fill(target, values)
        sync(V, MTE3)
        pl.store(out, target, [0, 0])

    out = np.zeros((1, 128), np.float32)
    if writes:
        assert_refused("invalid-operation", "values[1] = 0.0", kernel, out)
    else:
        kernel(out)
        assert out[0].tolist() == [2] * 64 + [5] * 64


@pytest.mark.parametrize("filled_by", ["nothing", "tile operation", "same register", "barrier"])
def test_an_accumulator_that_was_never_filled(filled_by):
    @pl.vector_function
    def accumulate(totals):
        every = vf.create_mask()
        for i in pl.range(2):
            if filled_by == "same register":
                old = vf.full(0.0)
                vf.store_align(totals, old, every, [i, 0])
            if filled_by == "barrier":
                vf.store_align(totals, vf.full(0.0), every, [i, 0])
                vf.mem_bar()
            old = vf.load_align(totals, [i, 0])
            vf.store_align(totals, vf.exp(vf.adds(old, 1, every), every), every, [i, 0])

    @pl.jit()
    def kernel(out: pl.Tensor[[2, 64], pl.DT_FP32]):
        totals = tile([2, 64], pl.DT_FP32)
        if filled_by == "tile operation":
            pl.expands(totals, 0.0)
        accumulate(totals)
        sync(V, MTE3)
        pl.store(out, totals, [0, 0])

    findings = findings_of(kernel, np.zeros((2, 64), np.float32))
    assert [(each.severity, each.code) for each in findings] == [("warning", "undefined-data")] * (
        filled_by == "nothing"
    )
    for finding in findings:
        assert_blames(finding, "pl.store(", "old = vf.load_align")
