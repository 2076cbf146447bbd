"""Masks of another width and stores across types, each beside the forms that resemble it and are right."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import NUMPY, grades_of
from kit.registers import prepare

vf = pl.Vf
F16, BF16, F32, I8, I16, I32, U32 = (
    getattr(pl, f"DT_{name}") for name in "FP16 BF16 FP32 INT8 INT16 INT32 UINT32".split()
)
PACK, PACK_B32 = pl.StoreDist.PACK, pl.StoreDist.PACK_B32


def grades(body, source, target):
    a = np.ones(2048 // source.bits(), NUMPY[source])
    return grades_of(*prepare(body, a, out=(2048 // target.bits(), NUMPY[target])))


@pytest.mark.parametrize("data", [I8, F16, BF16, F32], ids=str)
@pytest.mark.parametrize("made_for", [I8, F16, F32], ids=str)
@pytest.mark.parametrize("governs", ["store", "add"])
def test_a_mask_for_other_lanes(data, made_for, governs):
    def body(a, b, mask, out):
        lanes, values = vf.update_mask(40, dtype=made_for), vf.load_align(a)
        if governs == "add":
            vf.store_align(out, vf.add(values, values, lanes), mask)
        else:
            vf.store_align(out, values, lanes)

    # A count of bytes is taken to be deliberate.
    misfits = made_for.bits() != data.bits() and made_for.bits() > 8
    assert grades(body, data, data) == [("warning", "vector-mask")] * misfits


def compared_under(made_for):
    def body(a, b, mask, out):
        values = vf.load_align(a)
        large = vf.gt(values, 3.0, vf.create_mask(dtype=made_for))
        vf.store_align(out, vf.select(values, vf.full(0.0, mask, dtype=F16), large), mask)

    return body


def filled_under_the_default_mask(value):
    def body(a, b, mask, out):
        vf.store_align(out, vf.add(vf.load_align(a), vf.full(value, vf.create_mask(), dtype=F16), mask), mask)

    return body


def selected_by_a_wide_count(a, b, mask, out):
    vf.store_align(out, vf.select(vf.load_align(a), vf.full(0.0, dtype=F16), vf.update_mask(40)), mask)


def even_lanes_merged_with_odd_ones(a, b, mask, out):
    vf.store_align(out, vf.select(vf.load_align(a), vf.load_align(b), vf.update_mask(40)), mask)


def unpacked_and_scaled(a, b, mask, out):
    wide, values = vf.create_mask(), vf.load_align(a, 0, dist=pl.LoadDist.UNPK_B16)
    vf.store_align(out, vf.mul(values, vf.full(2.0, wide, dtype=F16), wide), mask)


def largest_of_unpacked(a, b, mask, out):
    wide = vf.create_mask()
    peak = vf.full(-9.0, wide, dtype=F16)
    for i in pl.range(2):
        peak = vf.max(peak, vf.load_align(a, 64 * i, dist=pl.LoadDist.UNPK_B16), wide)
    vf.store_align(out, vf.reduce_max(peak, wide), mask)


def even_and_odd_lanes_stored_apart(a, b, mask, out):
    even, values = vf.create_mask(), vf.load_align(a)
    vf.store_align(out, values, even)
    vf.store_align(out, values, vf.not_(even, vf.create_mask(dtype=F16)))


def second_field_of_records(a, b, mask, out):
    _, indices = vf.load_align(a, 0, dist=pl.LoadDist.DINTLV_B32)
    vf.store_align(out, indices, mask)


def counted_in_halves_on_purpose(a, b, mask, out):
    for i in pl.range(1, 2):
        vf.store_align(out, vf.load_align(a), vf.update_mask(80 * i, dtype=F16))


def every_second_element_summed(a, b, mask, out):
    even, _ = vf.load_align(a, 0, dist=pl.LoadDist.DINTLV_B32)
    vf.store_align(out, vf.reduce_sum(even, vf.update_mask(40, dtype=F16)), mask)


def summed_under_the_default_mask(a, b, mask, out):
    vf.store_align(out, vf.reduce_sum(vf.load_align(a), vf.create_mask()), mask)


def unpacked(a, b, mask, out):
    wide, values = vf.create_mask(), vf.load_align(a, 0, dist=pl.LoadDist.UNPK_B16)
    vf.store_align(out, vf.add(values, values, wide), wide, dist=PACK_B32)


def even_lanes_widened(a, b, mask, out):
    wide, values = vf.create_mask(), vf.load_align(a)
    vf.store_align(out, vf.astype(vf.add(values, values, wide), wide, dtype=F32), wide)


def narrowed(dist):
    def body(a, b, mask, out):
        wide = vf.create_mask()
        vf.store_align(out, vf.astype(vf.load_align(a), wide, dtype=F16), wide, dist=dist)

    return body


def packed_without_a_conversion(a, b, mask, out):
    vf.store_align(out, vf.load_align(a), mask, dist=PACK_B32)


def doubled(a, b, mask, out):
    values = vf.load_align(a)
    vf.store_align(out, vf.add(values, values, mask), mask)


def viewed(a, b, mask, out):
    vf.store_align(out, vf.bit_cast(vf.load_align(a), dtype=I32), mask)


def viewed_and_changed(a, b, mask, out):
    vf.store_align(out, vf.adds(vf.load_align(a, dtype=I32), 1, mask), mask)


def zeroed(a, b, mask, out):
    vf.store_align(out, vf.full(0.0), mask)


def with_the_lane_of_the_maximum(a, b, mask, out):
    vf.store_align(out, vf.reduce_max(vf.load_align(a), mask), mask)


def reduced(reduce):
    def body(a, b, mask, out):
        vf.store_align(out, reduce(vf.load_align(a), mask), mask, dist=pl.StoreDist.FIRST_ELEMENT)

    return body


def position_of_the_maximum(a, b, mask, out):
    peak = vf.reduce_max(vf.load_align(a), mask)
    _, position = vf.de_interleave(peak, peak)
    vf.store_align(out, position, mask, dist=pl.StoreDist.FIRST_ELEMENT)


def narrowed_twice(dist):
    def body(a, b, mask, out):
        halves = vf.astype(vf.load_align(a), mask, dtype=F16)
        vf.store_align(out, vf.astype(vf.muls(halves, 2.0, mask), mask, dtype=I8), mask, dist=dist)

    return body


def governed_by_a_comparison_under(made_for):
    def body(a, b, mask, out):
        values = vf.load_align(a)
        vf.store_align(out, vf.muls(values, 2.0, vf.gt(values, 0.0, vf.create_mask(dtype=made_for))), mask)

    return body


@pytest.mark.parametrize(
    "body, source, target, code",
    [
        (summed_under_the_default_mask, F16, F16, "vector-mask"),
        (compared_under(F32), F16, F16, "vector-mask"),
        (compared_under(F16), F16, F16, None),
        (filled_under_the_default_mask(2.0), F16, F16, "vector-mask"),
        (filled_under_the_default_mask(0.0), F16, F16, None),
        (selected_by_a_wide_count, F16, F16, "vector-mask"),
        (even_lanes_merged_with_odd_ones, F16, F16, None),
        (unpacked_and_scaled, F16, F16, None),
        (largest_of_unpacked, F16, F16, None),
        (even_and_odd_lanes_stored_apart, F16, F16, None),
        (second_field_of_records, F32, U32, None),
        (counted_in_halves_on_purpose, F32, F32, None),
        (every_second_element_summed, F32, F32, None),
        (unpacked, F16, F16, None),
        (even_lanes_widened, F16, F32, None),
        (narrowed(PACK_B32), F32, F16, None),
        (narrowed(PACK), F32, F16, "dtype-mismatch"),
        (narrowed(PACK_B32), F32, BF16, "dtype-mismatch"),
        (packed_without_a_conversion, F32, F16, "dtype-mismatch"),
        (packed_without_a_conversion, I32, I16, None),
        (doubled, F32, I32, "dtype-mismatch"),
        (doubled, I32, F32, "dtype-mismatch"),
        (doubled, F32, F16, "dtype-mismatch"),
        (doubled, I32, I16, "dtype-mismatch"),
        (doubled, I32, U32, None),
        (viewed, F32, I32, None),
        (viewed_and_changed, F32, F32, None),
        (zeroed, F32, I32, None),
        (with_the_lane_of_the_maximum, F32, I32, None),
        (position_of_the_maximum, F32, I32, None),
        (with_the_lane_of_the_maximum, F32, F16, "dtype-mismatch"),
        (reduced(vf.reduce_sum), F32, F32, None),
        (reduced(vf.reduce_sum), F32, F16, "dtype-mismatch"),
        (reduced(vf.reduce_sum), F16, F32, "dtype-mismatch"),
        (reduced(vf.reduce_max), F32, I32, "dtype-mismatch"),
        (narrowed_twice(pl.StoreDist.PACK4_B32), F32, I8, None),
        (narrowed_twice(PACK_B32), F32, I8, "dtype-mismatch"),
        (governed_by_a_comparison_under(F16), F16, F16, None),
        (governed_by_a_comparison_under(F32), F16, F16, "vector-mask"),
    ],
)
def test_lanes_and_types(body, source, target, code):
    assert grades(body, source, target) == [("warning", code)] * bool(code)


def test_two_registers_may_be_the_halves_of_wider_integers():
    def body(a, b, mask, out):
        vf.store_align(out, vf.load_align(a), vf.full(0, dtype=I16), mask, dist=pl.StoreDist.INTLV_B16)

    assert grades_of(*prepare(body, np.ones(128, np.int16), out=(128, np.int32))) == []
