"""insert from UB into L1."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE1, MTE2, MTE3, assert_refused, findings_of, grades_of, random_bits, small_integers, tile, to_nz
from kit.cube import L0A, L0B, L0C, L1, UB, any_shape, hand_over, loaded, staged, take_over

WIDTHS = [pl.DT_INT8, pl.DT_FP8E4M3FN, pl.DT_FP16, pl.DT_BF16, pl.DT_FP32, pl.DT_INT32, pl.DT_INT64, pl.DT_UINT64]


def in_nz(source, shape, dtype):
    """For kernels."""
    result = tile(shape, dtype, 0x8000, UB, pl.NZ)
    pl.set_validshape(result, [source.shape[0], source.shape[1]])
    pl.move(result, loaded(source, shape, dtype))
    pl.system.bar_all()
    return result


def dump_l1(identity, out, blocks):
    """For kernels: L1 has no path out but a matmul, so its bytes go through one as INT8."""
    left, sums = tile([64, 32], pl.DT_INT8, 0, L0A), tile([64, 32], pl.DT_INT32, 0, L0C)
    right = staged(identity, [32, 32], pl.DT_INT8, L0B)
    for block in pl.range(blocks):
        pl.move(left, tile([64, 32 * blocks], pl.DT_INT8, 0, L1), [0, 32 * block])
        pl.system.bar_all()
        pl.matmul(sums, left, right)
        pl.system.bar_all()
        pl.store_tile(out, sums, [block, 0])
        pl.system.bar_all()


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("row", "col", "rows", "cols"), [(0, 0, 32, 32), (32, 64, 32, 32), (5, 32, 21, 32), (16, 3, 7, 9)]
)
def test_the_source_lands_at_the_offset_and_nothing_else_changes(dtype, is_constant, row, col, rows, cols):
    before, x = random_bits((64, 96), dtype), random_bits((rows, cols), dtype, seed=1)
    blocks = 3 * x.itemsize

    @pl.jit()
    def kernel(
        before: any_shape(dtype),
        x: any_shape(dtype),
        identity: any_shape(pl.DT_INT8),
        out: any_shape(pl.DT_INT32),
        i: pl.DT_INT32,
        j: pl.DT_INT64,
    ):
        with pl.section_cube():
            loaded(before, [64, 96], dtype, 0, L1)
            hand_over(MTE2)
            take_over(MTE1)
            dump_l1(identity, out, blocks)
        with pl.section_vector():
            take_over(MTE3)
            if pl.get_subblock_idx() == 1:
                if is_constant:
                    pl.insert(tile([64, 96], dtype, 0, L1), in_nz(x, [32, 32], dtype), [row, col])
                else:
                    pl.insert(tile([64, 96], dtype, 0, L1), in_nz(x, [32, 32], dtype), [i, j + 1])
            hand_over(MTE3)

    out, expected = np.zeros((64 * blocks, 32), np.int32), before.copy()
    expected[row : row + rows, col : col + cols] = x
    kernel(before, x, np.eye(32, dtype=np.int8), out, row, col - 1)
    assert out.astype(np.int8).tobytes() == to_nz(expected, 32 // x.itemsize).tobytes()


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("compact", [0, 1, 2])
def test_two_vector_cores_build_one_operand(waits, compact):
    halves = any_shape(pl.DT_FP16)

    @pl.jit()
    def kernel(a: halves, b: halves, out: any_shape(pl.DT_FP32)):
        whole = tile([64, 64], pl.DT_FP16, 0, L1)
        with pl.section_vector():
            first = 32 * pl.get_subblock_idx()
            rows, half = tile([32, 64], pl.DT_FP16), tile([33, 64], pl.DT_FP16, 0x8000, UB, pl.NZ, compact)
            pl.set_validshape(half, [32, 64])
            pl.load(rows, a, [first, 0])
            pl.system.bar_all()
            pl.move(half, rows)
            pl.system.bar_all()
            pl.insert(whole, half, [first, 0])
            hand_over(MTE3)
        with pl.section_cube():
            left, sums = tile([64, 64], pl.DT_FP16, 0, L0A), tile([64, 64], pl.DT_FP32, 0, L0C)
            if waits:
                take_over(MTE1)
            pl.move(left, whole)
            pl.matmul(sums, left, staged(b, [64, 64], pl.DT_FP16, L0B))
            pl.system.bar_all()
            pl.store(out, sums, [0, 0])

    a, b = small_integers((64, 64), pl.DT_FP16), small_integers((64, 64), pl.DT_FP16, seed=1)
    out = np.zeros((64, 64), np.float32)
    findings = findings_of(kernel, a, b, out)
    if waits:
        assert not findings
        np.testing.assert_array_equal(out, a.astype(np.float32) @ b)
    else:
        assert findings[0].code == "race" and "MTE3" in str(findings[0])


@pytest.mark.parametrize(("row", "col"), [(33, 0), (0, 48), (-1, 0), (0, -16), (2**63 - 1, 0), (0, -(2**63))])
def test_an_offset_outside_the_target_is_an_error(row, col):
    @pl.jit()
    def while_running(x: any_shape(pl.DT_FP16), i: pl.DT_INT64, j: pl.DT_INT64):
        with pl.section_vector():
            pl.insert(tile([64, 64], pl.DT_FP16, 0, L1), in_nz(x, [32, 32], pl.DT_FP16), [i, j])

    x = np.ones((32, 32), np.float16)
    assert grades_of(while_running, x, row, col) == [("error", "out-of-bounds")]
    assert_refused("out-of-bounds", "pl.insert", inserting_kernel(offset=[row, col]))


def inserting_kernel(offset=(0, 0), source=UB, target=L1, layout=pl.NZ, dtype=pl.DT_FP16, addr=0, scale=None):
    @pl.jit()
    def kernel():
        with pl.section_vector():
            whole, part = tile([64, 64], pl.DT_FP16, addr, target), tile([32, 32], dtype, 0, source, layout)
            pl.insert(whole, part, offset, scale=scale)

    return kernel


@pytest.mark.parametrize(
    ("code", "blamed", "changes"),
    [
        ("invalid-argument", "pl.insert", {"offset": [0]}),
        ("invalid-argument", "pl.insert", {"offset": [0, 0, 0]}),
        ("type-mismatch", "pl.insert", {"offset": [0, 1.0]}),
        ("memory-space", "pl.insert", {"source": L1}),
        ("memory-space", "pl.insert", {"target": L0A}),
        ("layout-mismatch", "pl.insert", {"layout": pl.ND}),
        ("dtype-mismatch", "pl.insert", {"dtype": pl.DT_FP32}),
        ("invalid-argument", "pl.insert", {"scale": 2.0}),
        ("wrong-core", "pl.insert", {"source": L0C, "dtype": pl.DT_FP32}),
        ("misaligned", "make_tile", {"addr": 16}),
    ],
    ids=str,
)
def test_what_the_page_forbids_is_refused(code, blamed, changes):
    assert_refused(code, blamed, inserting_kernel(**changes))
