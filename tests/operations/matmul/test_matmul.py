"""matmul, matmul_acc and gemm, and the loads and moves that feed them."""

import runpy

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import NUMPY, assert_refused, assert_same_values, grades_of, small_integers, tile, to_nz
from kit.cube import L0A, L0B, L0C, L1, any_shape, decode_hf8, encode_hf8, loaded, multiplied, staged
from tools import ROOT

F16, F32 = any_shape(pl.DT_FP16), any_shape(pl.DT_FP32)
E4M3, E5M2 = pl.DT_FP8E4M3FN, pl.DT_FP8E5M2
BIAS = pl.MemorySpace.Bias


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def halves(*shapes):
    return [small_integers(shape, pl.DT_FP16, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 300, 17), (129, 1, 127), (47, 257, 130), (256, 128, 384), (15, 33, 7)]
)
def test_the_example_on_awkward_shapes(shape):
    kernel = runpy.run_path(str(ROOT / "examples" / "matmul.py"))["matmul"]
    m, k, n = shape
    a, b = halves((m, k), (k, n))
    out = np.full((m, n), np.nan, np.float32)
    kernel[None, 3](a, b, out)
    np.testing.assert_array_equal(out, exact(a, b))


@pytest.mark.parametrize("shape", [(96, 96, 96), (1, 1, 1), (37, 45, 83), (16, 65, 64)], ids=str)
@pytest.mark.parametrize(
    ("left", "right"),
    [(each, each) for each in (pl.DT_FP16, pl.DT_BF16, pl.DT_FP32, pl.DT_INT8, pl.DT_HF8, E4M3, E5M2)]
    + [(E4M3, E5M2), (E5M2, E4M3)],
    ids=str,
)
def test_every_pair_of_dtypes(left, right, shape):
    total = pl.DT_INT32 if left == pl.DT_INT8 else pl.DT_FP32

    @pl.jit()
    def kernel(a: any_shape(left), b: any_shape(right), out: any_shape(total)):
        with pl.section_cube():
            sums = tile([96, 96], total, 0, L0C, compact=1)
            pl.set_validshape(sums, [out.shape[0], out.shape[1]])
            x, y = staged(a, [96, 96], left, L0A), staged(b, [96, 96], right, L0B)
            pl.system.set_mm_layout_transform(enabled=True)
            pl.matmul(sums, x, y, phase=pl.AccPhase.Partial)
            pl.system.bar_m()
            pl.matmul_acc(sums, sums, x, y, phase=pl.AccPhase.Final)
            pl.store(out, sums, [0, 0], phase=pl.STPhase.Final)

    m, k, n = shape
    a, b = halves((m, k), (k, n))
    out = np.zeros((m, n), NUMPY[total])
    kernel(*(encode_hf8(x) if left == pl.DT_HF8 else x.astype(NUMPY[t]) for x, t in ((a, left), (b, right))), out)
    np.testing.assert_array_equal(out, 2 * exact(a, b))


def product_of(a, b, dtype, prepare=None, k=64):
    total = pl.DT_INT32 if dtype == pl.DT_INT8 else pl.DT_FP32

    @pl.jit()
    def kernel(a: any_shape(dtype), b: any_shape(dtype), out: any_shape(total)):
        with pl.section_cube():
            if prepare is not None:
                prepare()
            pl.store(out, multiplied(a, b, dtype, 16 if k > 64 else 256, k, 32), [0, 0])

    out = np.zeros((len(a), b.shape[1]), NUMPY[total])
    kernel(a, b, out)
    return out


def test_int8_sums_stay_exact_beyond_24_bits():
    rng = np.random.default_rng(0)
    a, b = rng.integers(120, 128, (16, 2048), np.int8), rng.integers(-128, -120, (2048, 19), np.int8)
    np.testing.assert_array_equal(product_of(a, b, pl.DT_INT8, k=2048), exact(a, b))


def in_hf8():
    pl.set_ctrl_spr(45, 45, 1)


@pytest.mark.parametrize(("dtype", "prepare"), [(E4M3, None), (E5M2, None), (pl.DT_HF8, None), (E4M3, in_hf8)])
def test_every_code_of_the_8_bit_floats(dtype, prepare):
    codes = np.arange(256, dtype=np.uint8)[:, None]
    values = decode_hf8(codes) if dtype == pl.DT_HF8 else codes.view(NUMPY[dtype]).astype(np.float32)
    one = encode_hf8([[1]]) if dtype == pl.DT_HF8 else np.ones((1, 1), NUMPY[dtype]).view(np.uint8)
    expected = values if prepare is None else decode_hf8(encode_hf8(values))
    np.testing.assert_array_equal(product_of(codes, one, dtype, prepare), expected)


def hf32_even():
    pl.system.enable_hf32()


def hf32_away():
    pl.system.enable_hf32()
    pl.system.set_hf32_round_mode(pl.HF32RoundMode.NEAREST_AWAY)
    pl.system.disable_hf32()
    pl.system.enable_hf32()


def hf32_off():
    pl.system.enable_hf32()
    pl.system.disable_hf32()


@pytest.mark.parametrize("prepare", [None, hf32_off, hf32_even, hf32_away])
def test_hf32_rounds_both_operands(prepare):
    steps = np.arange(1024, 1056, 0.25)[:, None] * [[1, -1]]
    rounded = {hf32_even: np.rint, hf32_away: lambda x: np.trunc(x + np.copysign(0.5, x))}.get(prepare, np.asarray)
    b = np.eye(2) * 1024.5
    out = product_of(steps.astype(np.float32), b.astype(np.float32), pl.DT_FP32, prepare)
    assert_same_values(out, (rounded(steps) @ rounded(b)).astype(np.float32))


@pytest.mark.parametrize("given", [pl.DT_FP16, pl.DT_BF16, pl.DT_FP32, pl.DT_INT32], ids=str)
def test_a_bias_is_widened_and_added_to_each_row(given):
    dtype, total = (pl.DT_INT8, pl.DT_INT32) if given == pl.DT_INT32 else (pl.DT_FP16, pl.DT_FP32)

    @pl.jit()
    def kernel(a: any_shape(dtype), b: any_shape(dtype), bias: any_shape(given), out: any_shape(total)):
        with pl.section_cube():
            row, sums = tile([1, 64], total, 0, BIAS), tile([64, 64], total, 0, L0C)
            pl.set_validshape(row, [1, 43])
            pl.set_validshape(sums, [20, 43])
            pl.move(row, loaded(bias, [1, 64], given, 0, L1, pl.ND))
            pl.matmul(sums, staged(a, [64, 64], dtype, L0A), staged(b, [64, 64], dtype, L0B), row)
            pl.system.bar_all()
            pl.store(out, sums, [0, 0])

    a, b, bias = small_integers((20, 50), dtype), small_integers((50, 43), dtype), small_integers((1, 43), given, 1)
    out = np.zeros((20, 43), NUMPY[total])
    kernel(a, b, bias, out)
    np.testing.assert_array_equal(out, exact(a, b) + bias.astype(np.float64))


def through_l0a(in_l1, offset, b, out, dtype):
    """For kernels: multiplies the part of a tile at `offset`, as large as `out` and `b` say."""
    left, sums = tile([64, 64], dtype, 0, L0A), tile([64, 64], pl.DT_FP32, 0, L0C)
    pl.set_validshape(left, [out.shape[0], b.shape[0]])
    pl.set_validshape(sums, [out.shape[0], out.shape[1]])
    pl.system.bar_all()
    pl.move(left, in_l1, offset)
    pl.matmul(sums, left, staged(b, [64, 64], dtype, L0B))
    pl.system.bar_all()
    pl.store(out, sums, [0, 0])


@pytest.mark.parametrize("dtype", [E4M3, pl.DT_FP16, pl.DT_FP32], ids=str)
@pytest.mark.parametrize("route", ["plain", "transposed", "NZ"])
def test_routes_into_l1_and_a_move_at_an_offset(dtype, route):
    layout, order = (pl.ZN, [1, 0]) if route == "transposed" else (pl.NZ, None)

    @pl.jit()
    def kernel(a: any_shape(dtype, 2, pl.NZ if route == "NZ" else pl.ND), b: any_shape(dtype), out: F32):
        with pl.section_cube():
            in_l1 = tile([96, 96], dtype, 0, L1, layout)
            pl.load(in_l1, a, [32, 32], order=order)
            through_l0a(in_l1, [32, 64], b, out, dtype)

    a, b = small_integers((128, 128), dtype), small_integers((29, 18), dtype, seed=1)
    out = np.zeros((50, 18), np.float32)
    kernel({"plain": a, "transposed": a.T.copy(), "NZ": to_nz(a, 32 // a.itemsize)}[route], b, out)
    np.testing.assert_array_equal(out, exact(a[64:114, 96:125], b))


@pytest.mark.parametrize(("layout", "order"), [(pl.NZ, None), (pl.ZN, [1, 0])], ids=str)
def test_a_load_completes_the_last_fractal_with_zeros(layout, order):
    valid = [16, 21] if order is None else [21, 16]

    @pl.jit()
    def kernel(before: F16, a: F16, b: F16, out: F32):
        with pl.section_cube():
            in_l1 = loaded(before, [48, 48], pl.DT_FP16, 0, L1, layout)
            pl.set_validshape(in_l1, valid)
            pl.load(in_l1, a, [0, 0], order=order)
            through_l0a(in_l1, None, b, out, pl.DT_FP16)

    (a,), out = halves((16, 21)), np.zeros((48, 48), np.float32)
    expected = np.full((48, 48), 9.0)
    expected[:16, :32] = np.pad(a, [(0, 0), (0, 11)])
    kernel(np.full((48, 48), 9, np.float16), a, np.eye(48, dtype=np.float16), out)
    np.testing.assert_array_equal(out, expected if order is None else expected.T)


@pytest.mark.parametrize("rows", [12, 10, 2])
@pytest.mark.parametrize("transposes", [False, True])
def test_an_order_of_three_merges_two_axes(rows, transposes):
    layout, order, valid = (pl.ZN, [3, 2, 0], [20, rows]) if transposes else (pl.NZ, [0, 2, 3], [rows, 20])

    @pl.jit()
    def kernel(a: any_shape(pl.DT_FP16, 4), b: F16, out: F32, first: pl.DT_INT64):
        with pl.section_cube():
            in_l1 = tile([32, 32], pl.DT_FP16, 0, L1, layout)
            pl.set_validshape(in_l1, valid)
            pl.load(in_l1, a, [first, 1, 0, 4], order=order)
            through_l0a(in_l1, None, b, out, pl.DT_FP16)

    (a,), out = halves((6, 2, 3, 24)), np.zeros(valid, np.float32)
    identity = np.eye(valid[1], dtype=np.float16)
    kernel(a, identity, out, 2)
    np.testing.assert_array_equal(out.T if transposes else out, a[2:, 1, :, 4:].reshape(-1, 20)[:rows])
    assert ("error", "out-of-bounds") in grades_of(kernel, a, identity, out, 7 - (rows + 2) // 3)


@pytest.mark.parametrize(
    ("code", "order", "offsets"),
    [
        ("layout-mismatch", [2, 1, 0], [0, 0, 0]),
        ("layout-mismatch", [1, 0, 2], [0, 0, 0]),
        ("invalid-argument", [0, 1, 2], [0, 1, 0]),
    ],
)
def test_an_order_of_three_has_its_rules(code, order, offsets):
    @pl.jit()
    def kernel(a: any_shape(pl.DT_FP16, 3)):
        with pl.section_cube():
            pl.load(tile([16, 16], pl.DT_FP16, 0, L1), a, offsets, order=order)

    assert_refused(code, "pl.load", kernel, np.zeros((4, 4, 16), np.float16))


def group(shape, dtype, space, addr, ids):
    """For kernels."""
    return pl.make_tile_group(type=pl.TileType(shape, dtype, space), addrs=addr, mutex_ids=ids)


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
def test_gemm_stages_its_operands_and_accumulates(trans_a, trans_b):
    @pl.jit()
    def kernel(a: F16, b: F16, out: F32):
        with pl.section_cube():
            l1a, l1b = loaded(a, [64, 64], pl.DT_FP16, 0, L1), loaded(b, [64, 64], pl.DT_FP16, 0x8000, L1)
            left, right = group([64, 64], pl.DT_FP16, L0A, 0, [0, 1]), group([64, 64], pl.DT_FP16, L0B, 0, [2, 3])
            sums = group([64, 64], pl.DT_FP32, L0C, 0, [4]).next()
            for step in pl.range(3):
                pl.gemm(
                    sums,
                    l1a,
                    l1b,
                    l0a=left,
                    l0b=right,
                    m=45,
                    k=33,
                    n=59,
                    init=step < 2,
                    trans_a=trans_a,
                    trans_b=trans_b,
                )
            pl.gemm(sums, l1a, l1b, l0a=left, l0b=right, m=45, k=7, n=59, init=False, trans_a=trans_a, trans_b=trans_b)
            pl.store(out, sums, [0, 0])

    a, b = halves((45, 33), (33, 59))
    out = np.zeros((45, 59), np.float32)
    kernel(a.T.copy() if trans_a else a, b.T.copy() if trans_b else b, out)
    np.testing.assert_array_equal(out, 2 * exact(a, b) + exact(a[:, :7], b[:7]))


def gemm_kernel(init=True):
    @pl.jit()
    def kernel(a: F16, b: F16, bias: F32, out: F32):
        with pl.section_cube():
            x, y = loaded(a, [32, 32], pl.DT_FP16, 0, L1), loaded(b, [32, 32], pl.DT_FP16, 0x8000, L1)
            row = group([1, 32], pl.DT_FP32, BIAS, 0, [3]).next()
            pl.move(row, loaded(bias, [1, 32], pl.DT_FP32, 0x10000, L1, pl.ND))
            left, right = group([32, 32], pl.DT_FP16, L0A, 0, [0]), group([32, 32], pl.DT_FP16, L0B, 0, [1]).next()
            sums = group([32, 32], pl.DT_FP32, L0C, 0, [2]).next()
            pl.gemm(sums, x, y, l0a=left, l0b=right, m=9, n=20, bias=row, init=init)
            pl.store(out, sums, [0, 0])

    return kernel, *halves((32, 32), (32, 32)), small_integers((1, 32), pl.DT_FP32), np.zeros((9, 20), np.float32)


def test_gemm_with_a_bias_and_its_refusals():
    kernel, a, b, bias, out = gemm_kernel()
    kernel(a, b, bias, out)
    np.testing.assert_array_equal(out, (exact(a, b) + bias)[:9, :20])
    assert_refused("invalid-argument", "pl.gemm", *gemm_kernel(init=False))


@pytest.mark.parametrize(
    ("code", "left", "right", "sums"),
    [
        ("dtype-mismatch", ([32, 32], pl.DT_BF16, L0A), None, None),
        ("dtype-mismatch", None, None, ([32, 32], pl.DT_INT32, L0C)),
        ("memory-space", ([32, 32], pl.DT_FP16, L1), None, None),
        ("shape-mismatch", None, ([48, 32], pl.DT_FP16, L0B), None),
        ("shape-mismatch", None, ([16, 32], pl.DT_FP16, L0B), None),
        ("shape-mismatch", None, None, ([16, 32], pl.DT_FP32, L0C)),
    ],
    ids=str,
)
def test_operands_that_do_not_fit_are_refused(code, left, right, sums):
    a = left or ([32, 32], pl.DT_FP16, L0A)
    b = right or ([32, 32], pl.DT_FP16, L0B)
    c = sums or ([32, 32], pl.DT_FP32, L0C)

    @pl.jit()
    def kernel():
        with pl.section_cube():
            pl.matmul(tile(c[0], c[1], 0, c[2]), tile(a[0], a[1], 0, a[2]), tile(b[0], b[1], 0, b[2]))

    assert_refused(code, "pl.matmul", kernel)


def test_a_bias_is_passed_by_position():
    @pl.jit()
    def kernel():
        with pl.section_cube():
            left, right = tile([16, 16], pl.DT_FP16, 0, L0A), tile([16, 16], pl.DT_FP16, 0, L0B)
            pl.matmul(tile([16, 16], pl.DT_FP32, 0, L0C), left, right, bias_tile=tile([1, 16], pl.DT_FP32, 0, BIAS))

    assert_refused("invalid-argument", "pl.matmul", kernel)


@pytest.mark.parametrize(("dialect", "grades"), [("2026-08", []), ("latest", [("error", "invalid-argument")])])
def test_only_the_older_dialect_accumulates_into_another_tile(dialect, grades):
    @pl.jit()
    def kernel(a: F16, b: F16, out: F32):
        with pl.section_cube():
            old, new = multiplied(a, b, pl.DT_FP16), tile([64, 64], pl.DT_FP32, 0x8000, L0C)
            pl.matmul_acc(new, old, staged(b, [64, 64], pl.DT_FP16, L0A), staged(a, [64, 64], pl.DT_FP16, L0B))
            pl.system.bar_all()
            pl.store(out, new, [0, 0])

    a, b = halves((64, 64), (64, 64))
    out = np.zeros((64, 64), np.float32)
    with tilepipe.options(dialect=dialect):
        assert grades_of(kernel, a, b, out) == grades
    np.testing.assert_array_equal(out, exact(a, b) + exact(b, a))
