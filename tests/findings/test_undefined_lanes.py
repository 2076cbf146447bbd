"""Undefined data is followed through each lane of a register. The test says which lanes depend on it."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, V, assert_blames, findings_of, sync, tile

vf = pl.Vf
F32 = pl.DT_FP32
Row = pl.Tensor[[1, 64], F32]
LANES = np.arange(64)
LOADED = 24
UNLOADED = LANES >= LOADED


def kernel_for(compute):
    """Loads 24 of 64 lanes, and stores the lanes of `compute(values, every)` from `first` to `first + 8`."""

    @pl.vector_function
    def body(dst, src):
        every = vf.create_mask()
        result = compute(vf.load_align(src), every)
        vf.store_align(dst, vf.adds(result, 1.0, every), every)

    @pl.jit()
    def kernel(x: Row, out: Row, first: pl.DT_INT64):
        src, dst = tile([1, 64], F32), tile([1, 64], F32, 256)
        pl.set_validshape(src, [1, LOADED])
        pl.load(src, x, [0, 0])
        sync(MTE2, V)
        body(dst, src)
        sync(V, MTE3)
        pl.store(out, dst[0:1, first : first + 8], [0, 0])

    return kernel


def arithmetic(values, every):
    return vf.exp(vf.mul(values, values, every), every)


def masked_off(values, every):
    return vf.add(values, values, vf.update_mask(LOADED))


def one_lane_too_many(values, every):
    return vf.add(values, values, vf.update_mask(LOADED + 1))


def replaced(values, every):
    return vf.select(values, vf.full(0.0), vf.update_mask(LOADED))


def chosen_by_a_comparison(values, every):
    return vf.select(vf.full(1.0), vf.full(2.0), vf.eq(values, 7.0, every))


def summed(values, every):
    return vf.reduce_sum(values, every)


def summed_under_a_mask(values, every):
    return vf.full(vf.reduce_sum(values, vf.update_mask(LOADED)))


def largest_in_every_lane(values, every):
    return vf.full(vf.reduce_max(values, every))


def interleaved(values, every):
    low, _ = vf.interleave(values, vf.full(0.0))
    return low


def reversed_lanes(values, every):
    return vf.gather(values, vf.arange(0, index_order=pl.IndexOrder.DECREASE_ORDER, dtype=pl.DT_INT32))


def there_and_back(values, every):
    return vf.astype(vf.astype(values, every, dtype=pl.DT_FP16), every, dtype=F32)


def cancelled(values, every):
    bits = vf.bit_cast(values, dtype=pl.DT_INT32)
    return vf.bit_cast(vf.xor(bits, bits, every), dtype=F32)


def carried_by_a_loop(values, every):
    total = vf.full(0.0)
    for _ in pl.range(3):
        total = vf.add(total, values, every)
    return total


def moved_to_a_new_name(values, every):
    kept = vf.move(values, vf.update_mask(8))
    return kept  # noqa: RET504


def moved_over_a_value(values, every):
    kept = vf.full(0.0)
    kept = vf.move(values, vf.update_mask(8))
    return kept  # noqa: RET504


SPOILED = {
    arithmetic: UNLOADED,
    masked_off: LANES < 0,
    one_lane_too_many: LANES == LOADED,
    replaced: LANES < 0,
    chosen_by_a_comparison: UNLOADED,
    summed: LANES == 0,
    summed_under_a_mask: LANES < 0,
    largest_in_every_lane: LANES >= 0,
    interleaved: LANES >= 2 * LOADED,
    reversed_lanes: UNLOADED[::-1],
    there_and_back: UNLOADED,
    cancelled: LANES < 0,
    carried_by_a_loop: UNLOADED,
    moved_to_a_new_name: LANES >= 8,
    moved_over_a_value: LANES < 0,
}


@pytest.mark.parametrize("compute", SPOILED, ids=lambda compute: compute.__name__)
def test_exactly_the_lanes_that_depend_on_it_are_reported(compute):
    kernel, x = kernel_for(pl.vector_function(compute)), np.ones((1, 64), np.float32)
    for first in range(0, 64, 8):
        codes = [finding.code for finding in findings_of(kernel, x, np.zeros_like(x), first, notes=True)]
        assert codes == ["undefined-data"] * int(SPOILED[compute][first : first + 8].any()), first


def test_the_finding_names_the_load_that_met_it():
    x = np.ones((1, 64), np.float32)
    (finding,) = findings_of(kernel_for(pl.vector_function(summed)), x, np.zeros_like(x), 0)
    assert_blames(finding, "pl.store(out", "vf.load_align(src)")
    assert "`src`" in finding.notes[0] and f"byte {4 * LOADED}" in finding.notes[0]


def stores_in(body, count):
    @pl.jit()
    def kernel(x: Row, out: Row):
        src, dst = tile([1, 64], F32), tile([1, 128], F32, 256)
        pl.set_validshape(src, [1, LOADED])
        pl.load(src, x, [0, 0])
        pl.expands(dst, 0.0)
        sync(MTE2, V)
        body(dst, src, count)
        sync(V, MTE3)
        pl.store(out, dst[0:1, 0:64], [0, 0])

    x = np.arange(64, dtype=np.float32).reshape(1, 64)
    return findings_of(kernel, x, np.zeros_like(x))


@pl.vector_function
def gather_by_loaded_indices(dst, src, count):
    lanes = vf.update_mask(count)
    indices = vf.mins(vf.load_align(src, dtype=pl.DT_UINT32), 7, lanes)
    vf.store_align(dst, vf.gather(src, indices, lanes), lanes)


@pl.vector_function
def store_under_a_comparison(dst, src, count):
    vf.store_align(dst, vf.full(1.0), vf.gt(vf.load_align(src), 3.0, vf.update_mask(count)))


@pl.vector_function
def store_under_a_comparison_that_fails(dst, src, count):
    vf.store_align(dst, vf.full(1.0), vf.gt(vf.load_align(src), 100.0, vf.update_mask(count)))


@pl.vector_function
def store_what_a_move_has_left(dst, src, count):
    kept = vf.move(vf.load_align(src), vf.update_mask(LOADED))
    vf.store_align(dst, kept, vf.update_mask(count))


@pl.vector_function
def interleave_beyond_the_mask(dst, src, count):
    values = vf.full(1.0, vf.update_mask(count - LOADED + 8))
    vf.store_align(dst, values, values, vf.update_mask(8), dist=pl.StoreDist.INTLV_B32)


@pl.vector_function
def squeeze_by_a_comparison(dst, src, count):
    vf.clear_spr()
    stream = vf.unalign_reg_for_store()
    kept = vf.squeeze(vf.full(1.0), vf.gt(vf.load_align(src), 3.0, vf.update_mask(count)))
    vf.squeeze_store_unalign(dst, kept, stream)
    vf.squeeze_store_unalign_post(dst, stream)


@pl.vector_function
def scatter_to_eight_places(dst, src, count):
    lanes = vf.update_mask(count - LOADED + 8)
    indices = vf.and_(vf.arange(0, dtype=pl.DT_UINT32), vf.full(7, dtype=pl.DT_UINT32), lanes)
    vf.scatter(dst, vf.load_align(src), indices, lanes)


@pytest.mark.parametrize(
    "body",
    [
        gather_by_loaded_indices,
        store_under_a_comparison,
        store_under_a_comparison_that_fails,
        store_what_a_move_has_left,
        interleave_beyond_the_mask,
        squeeze_by_a_comparison,
        scatter_to_eight_places,
    ],
)
def test_one_lane_too_many_spoils_an_index_a_mask_or_a_count(body):
    assert stores_in(body, LOADED) == []
    assert {(each.severity, each.code) for each in stores_in(body, LOADED + 1)} == {("warning", "undefined-data")}


@pl.vector_function(mode="simt", max_threads=64)
def choose_in_threads(dst, src):
    i = pl.simt.linear_thread_idx()
    value = 1.0
    if src[0, i] > 0.0:
        value = 2.0
    dst[0, i] = value if i < 32 else (3.0 if src[0, i] != 5.0 else 4.0)


def test_a_thread_that_only_chooses_a_value_passes_it_on():
    @pl.jit()
    def kernel(x: Row, out: Row, first: pl.DT_INT64):
        src, dst = tile([1, 64], F32), tile([1, 64], F32, 256)
        pl.set_validshape(src, [1, LOADED])
        pl.load(src, x, [0, 0])
        pl.set_validshape(src, [1, 64])
        sync(MTE2, V)
        choose_in_threads[64](dst, src)
        sync(V, MTE3)
        pl.store(out, dst[0:1, first : first + 8], [0, 0])

    x = np.ones((1, 64), np.float32)
    for first in range(0, 64, 8):
        messages = [finding.message for finding in findings_of(kernel, x, np.zeros_like(x), first)]
        assert messages == ["`out` gets values that were computed from undefined data"] * (first >= LOADED), first
