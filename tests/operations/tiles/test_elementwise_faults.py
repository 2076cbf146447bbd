"""What element-wise operations say of bad or undefined operands."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE3, V, assert_refused, grades_of, sync, tile
from kit.tiles import Operand, prepare

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("count", [-1, 32])
def test_a_shift_out_of_range_warns_and_shifts_every_bit_out(count):
    def body(left, right, counts, d, e):
        pl.shl(left, left, counts)
        pl.shr(right, right, counts)

    x, counts = np.full((3, 8), -6, np.int32), np.ones((3, 8), np.int32)
    counts[2, 5] = count
    kernel, image, (left, right, _) = prepare(body, x, x, counts)
    assert grades_of(kernel, image) == [("warning", "invalid-argument")] * 2
    assert (left[2, 4:6].tolist(), right[2, 4:6].tolist()) == ([-12, 0], [-3, -1])


def undefined_data_findings(body, stored_cols):
    """`body` gets a result, a mask, a defined tile and one whose last 16 of 32 columns are not."""

    @pl.jit()
    def kernel(out: pl.Tensor[[2, 32], pl.DT_FP32]):
        result, whole, half = tile([2, 32], pl.DT_FP32), tile([2, 32], pl.DT_FP32, 256), tile([2, 32], pl.DT_FP32, 512)
        with pl.section_vector():
            pl.expands(whole, 1)
            pl.set_validshape(half, [2, 16])
            pl.expands(half, 2)
            pl.set_validshape(half, [2, 32])
            body(result, tile([2, 32], pl.DT_UINT8, 768), whole, half)
            pl.add(result, result, 1)
            sync(V, MTE3)
            pl.set_validshape(result, [2, stored_cols])
            pl.store(out, result, [0, 0])

    return grades_of(kernel, np.zeros((2, 32), np.float32))


def test_undefined_data_passes_only_where_it_is_used():
    def picks_it(result, mask, whole, half):
        pl.gt(mask, whole, 0)
        pl.select(result, mask, half, whole, whole)

    def leaves_it(result, mask, whole, half):
        pl.lt(mask, whole, 0)
        pl.select(result, mask, half, whole, whole)

    def adds_a_part(result, mask, whole, half):
        pl.set_validshape(half, [1, 24])
        pl.partadd(result, whole, half)

    for body in picks_it, adds_a_part:
        assert undefined_data_findings(body, 32) == [("warning", "undefined-data")]
        assert undefined_data_findings(body, 16) == []
    assert undefined_data_findings(leaves_it, 32) == []


def test_findings_while_running():
    def divides(out, lhs, rhs, d, e):
        pl.div(out, lhs, rhs)

    def adds_parts(out, lhs, rhs, d, e):
        pl.partadd(out, lhs, rhs)

    def xors_over_its_source(out, lhs, rhs, d, e):
        pl.xor(out, lhs, rhs, rhs)

    def grades(body, *operands):
        return grades_of(*prepare(body, *operands)[:2], notes=True)

    ones = np.ones((4, 8), np.int32)
    small = Operand(ones, (2, 8))
    assert grades(divides, ones, ones, ones) == []
    assert grades(divides, ones, ones, ones * 0) == [("warning", "division-by-zero")]
    assert grades(divides, ones, ones, ones[:2]) == [("error", "out-of-bounds")]
    assert grades(divides, ones, ones, small) == [("note", "shape-mismatch")]
    assert grades(adds_parts, ones, small, small) == [("error", "shape-mismatch")]
    assert grades(xors_over_its_source, ones, ones, ones) == [("error", "invalid-argument")]


@pytest.mark.parametrize(
    ("name", "dtypes", "scalar", "code"),
    [
        ("mul", (np.int8, np.int8), 2, "dtype-mismatch"),
        ("add", (np.float32, np.float16), 2, "dtype-mismatch"),
        ("add", (np.int32, np.int32), 0.5, "dtype-mismatch"),
        ("and_", (np.float32, np.float32), 1, "dtype-mismatch"),
        ("and_", (np.int32, np.int32), 1.0, "type-mismatch"),
        ("div", (np.int32, np.int32), 0, "division-by-zero"),
        ("shl", (np.int16, np.int16), 16, "invalid-argument"),
        ("axpy", (np.float16, np.float32), 2.0, "dtype-mismatch"),
        ("gt", (np.float32, np.float32), 0.0, "dtype-mismatch"),
        ("add_relu", (np.float32, np.float32), 1.0, "type-mismatch"),
    ],
)
def test_what_the_manual_forbids_is_refused(name, dtypes, scalar, code):
    operation = getattr(pl, name)

    def body(out, lhs, c, d, e):
        operation(out, lhs, scalar)

    assert_refused(code, "operation(out", *prepare(body, *(np.zeros((2, 32), dtype) for dtype in dtypes))[:2])


def test_a_column_major_tile_is_refused():
    def body(out, b, c, d, e):
        pl.exp(out, tile([8, 8], pl.DT_FP32, layout=pl.DN))

    assert_refused("layout-mismatch", "pl.exp", *prepare(body, np.zeros((8, 8), np.float32))[:2])
