"""matmul_mx, matmul_mx_acc and gemm_mx, and the way of their scales."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import NUMPY, assert_refused, assert_same_values, grades_of, tile
from kit.cube import FP4_VALUES, L0A, L0B, L0C, L1, any_shape, loaded, pack_nibbles

E4M3, E5M2, E2M1, E1M2, E8M0 = pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, pl.DT_FP4E2M1, pl.DT_FP4E1M2, pl.DT_FP8E8M0
SCALE_A, SCALE_B = pl.MemorySpace.ScaleLeft, pl.MemorySpace.ScaleRight
SCALES, F32 = any_shape(E8M0, 3), any_shape(pl.DT_FP32)
K = 128


def cut(values, peak):
    """Toward zero, to the 24 bits that start at the top bit of `peak`."""
    unit = np.ldexp(1.0, np.frexp(peak)[1] - 24)
    return np.trunc(values / unit) * unit


def reference(a, b, a_scales, b_scales, start=0.0):
    total = np.zeros((len(a), b.shape[1])) + start
    for group in range(K // 32):
        products = a[:, 32 * group : 32 * group + 32, None] * b[None, 32 * group : 32 * group + 32]
        term = cut(products, np.abs(products).max(1, keepdims=True)).sum(1)
        term = cut(term, term) * 2.0 ** (a_scales[:, group, None].astype(int) + b_scales[group] - 254)
        peak = np.maximum(np.abs(total), np.abs(term))
        total = cut(total, peak) + cut(term, peak)
        total = np.where(np.abs(total) < 2.0**-126, 0 * total, cut(total, total))
    return total


def values_of(codes, dtype):
    return FP4_VALUES[dtype][codes] if dtype in FP4_VALUES else codes.view(NUMPY[dtype]).astype(np.float64)


def in_l1(source, shape, valid, dtype, addr, layout, offsets, order):
    """For kernels."""
    result = tile(shape, dtype, addr, L1, layout)
    pl.set_validshape(result, valid)
    pl.load(result, source, offsets, order=order)
    pl.system.bar_all()
    return result


def in_l0(source, shape, valid, dtype, space, addr):
    """For kernels."""
    result = tile(shape, dtype, addr, space)
    pl.set_validshape(result, valid)
    pl.move(result, source)
    pl.system.bar_all()
    return result


def mx_kernel(left, right, form="plain", transposed=False, scale_addr=0x40, loaded_rows=None):
    layout, order = (pl.ZN, [1, 0]) if transposed else (pl.NZ, None)
    is_gemm, has_bias, accumulates = form == "gemm", form == "bias", form == "acc"

    @pl.jit()
    def kernel(a: any_shape(left), b: any_shape(right), a_scales: SCALES, b_scales: SCALES, bias: F32, out: F32):
        with pl.section_cube():
            m, n = out.shape
            x = in_l1(a, [64, K], [m, K], left, 0, layout, [0, 0], order)
            y = in_l1(b, [K, 64], [K, n], right, 0x4000, layout, [0, 0], order)
            sx = in_l1(a_scales, [64, 4], [m, 4], E8M0, 0x8000, pl.ZZ, [0, 0, 0], order)
            if loaded_rows is not None:
                in_l1(a_scales, [64, 4], [loaded_rows, 4], E8M0, 0x8000, pl.ZZ, [0, 0, 0], order)
            sy = in_l1(b_scales, [4, 64], [4, n], E8M0, 0x9000, pl.NN, [0, 0, 0], order)
            if is_gemm:
                total = slots([64, 64], pl.DT_FP32, L0C, [0], [8]).next()
                la, lb = slots([64, K], left, L0A, [0x400], [0]), slots([K, 64], right, L0B, [0], [1])
                sa, sb = slots([64, 4], E8M0, SCALE_A, [0x40], [2]), slots([4, 64], E8M0, SCALE_B, [0], [3])
                pl.gemm_mx(total, x, y, sx, sy, l0a=la, l0b=lb, scale_a=sa, scale_b=sb, m=m, n=n)
                pl.store(out, total, [0, 0])
                return
            lhs, rhs = in_l0(x, [64, K], [m, K], left, L0A, 0x400), in_l0(y, [K, 64], [K, n], right, L0B, 0)
            lhs_scales = in_l0(sx, [64, 4], [m, 4], E8M0, SCALE_A, scale_addr)
            rhs_scales = in_l0(sy, [4, 64], [4, n], E8M0, SCALE_B, 0)
            row = loaded(bias, [1, 64], pl.DT_FP32, 0xA000, L1, pl.ND)
            row = in_l0(row, [1, 64], [1, n], pl.DT_FP32, pl.MemorySpace.Bias, 0)
            sums = tile([64, 64], pl.DT_FP32, 0, L0C)
            pl.set_validshape(sums, [m, n])
            pl.matmul_mx(sums, lhs, rhs, lhs_scales, rhs_scales, row if has_bias else None)
            pl.system.bar_all()
            if accumulates:
                pl.matmul_mx_acc(sums, sums, lhs, rhs, lhs_scales, rhs_scales)
                pl.system.bar_all()
            pl.store(out, sums, [0, 0])

    def arguments(a, b, a_scales, b_scales, bias=None):
        out = np.zeros((len(a), b.shape[1]), np.float32)
        arrays = [a, b, a_scales.reshape(-1, 2, 2), b_scales.T.reshape(-1, 2, 2).swapaxes(0, 1)]
        arrays = [np.ascontiguousarray(each.swapaxes(0, 1) if transposed else each) for each in arrays]
        if left in FP4_VALUES:
            arrays[:2] = map(pack_nibbles, arrays[:2])
        return *arrays, out[:1].copy() if bias is None else bias, out

    return kernel, arguments


def slots(shape, dtype, space, addrs, ids):
    """For kernels."""
    return pl.make_tile_group(type=pl.TileType(shape, dtype, space), addrs=addrs, mutex_ids=ids)


def random_codes(rng, shape, dtype):
    codes = rng.integers(0, 16 if dtype in FP4_VALUES else 256, shape, np.uint8)
    return np.where(np.isfinite(values_of(codes, dtype)), codes, 0).astype(np.uint8)


@pytest.mark.parametrize(("m", "n", "transposed"), [(64, 64, False), (38, 22, False), (18, 42, True)])
@pytest.mark.parametrize("form", ["plain", "bias", "acc", "gemm"])
@pytest.mark.parametrize(
    ("left", "right"), [(E4M3, E4M3), (E5M2, E4M3), (E5M2, E5M2), (E2M1, E1M2), (E1M2, E2M1)], ids=str
)
def test_groups_are_summed_scaled_and_added_by_truncation(left, right, form, m, n, transposed):
    rng = np.random.default_rng(0)
    a, b = random_codes(rng, (m, K), left), random_codes(rng, (K, n), right)
    scales = rng.integers(115, 140, (m, 4), np.uint8), rng.integers(115, 140, (4, n), np.uint8)
    bias = (rng.standard_normal((1, n)) * 1000).astype(np.float32)
    kernel, arrange = mx_kernel(left, right, form, transposed)
    arguments = arrange(a, b, *scales, bias)
    kernel(*arguments)
    operands = (values_of(a, left), values_of(b, right), *scales)
    start = reference(*operands) if form == "acc" else bias if form == "bias" else 0.0
    np.testing.assert_array_equal(arguments[-1], reference(*operands, start))


@pytest.mark.parametrize("scale_range", [(120, 135), (40, 90), (60, 170)])
@pytest.mark.parametrize("exponent_bits", [0, 1, 2, 3, 4])
def test_operands_of_any_spread_and_scales_far_from_one(exponent_bits, scale_range):
    """Products of operands that lie close together are never cut, and those of small scales underflow."""
    rng = np.random.default_rng(exponent_bits)
    kept = 0x87 | (2**exponent_bits - 1) << 3
    a, b = (random_codes(rng, shape, E4M3) & np.uint8(kept) for shape in ((64, K), (K, 64)))
    a[rng.random(a.shape) < 0.2] = a[5] = 0
    scales = rng.integers(*scale_range, (64, 4), np.uint8), rng.integers(*scale_range, (4, 64), np.uint8)
    kernel, arrange = mx_kernel(E4M3, E4M3)
    arguments = arrange(a, b, *scales, np.zeros((1, 64), np.float32))
    kernel(*arguments)
    np.testing.assert_array_equal(arguments[-1], reference(values_of(a, E4M3), values_of(b, E4M3), *scales))


@pytest.mark.parametrize("dtype", [E4M3, E5M2], ids=str)
@pytest.mark.parametrize(("rare_in_a", "rare_in_b"), [(0.02, 0), (0, 0.003), (0.05, 0.01), (0.3, 0.02)])
def test_a_few_tiny_values_among_large_ones(dtype, rare_in_a, rare_in_b):
    rng = np.random.default_rng(1)

    def codes(shape, rare):
        large = rng.uniform(-448, 448, shape).round() * (rng.random(shape) < 0.7)
        tiny = rng.standard_normal(shape) * 2.0 ** rng.integers(-12, 0, shape)
        return np.where(rng.random(shape) < rare, tiny, large).astype(NUMPY[dtype]).view(np.uint8)

    a, b = codes((62, K), rare_in_a), codes((K, 64), rare_in_b)
    # The largest values of these two never meet, so tiny ones decide what is cut.
    a[7, ::2], b[1::2, 9], b[1::8, 9] = 0, 0, 1
    scales = rng.integers(120, 135, (62, 4), np.uint8), rng.integers(120, 135, (4, 64), np.uint8)
    kernel, arrange = mx_kernel(dtype, dtype)
    arguments = arrange(a, b, *scales, np.zeros((1, 64), np.float32))
    kernel(*arguments)
    np.testing.assert_array_equal(arguments[-1], reference(values_of(a, dtype), values_of(b, dtype), *scales))


def dot(a, b, a_scales=(127,) * 4, b_scales=(127,) * 4):
    """One result from {k: value} for each side."""
    row, column = np.zeros((1, K), NUMPY[E5M2]), np.zeros((K, 1), NUMPY[E5M2])
    row[0, list(a)], column[list(b), 0] = list(a.values()), list(b.values())
    kernel, arrange = mx_kernel(E5M2, E5M2)
    arguments = arrange(row, column, np.uint8([a_scales]), np.uint8([b_scales]).T)
    kernel(*arguments)
    return arguments[-1][0, 0]


def test_what_boards_are_reported_to_give():
    large, ones = {0: 4096}, dict.fromkeys(range(1, 32), 1)
    assert dot(large | ones, large | ones) == 2**24
    assert dot({0: 2048} | ones, large | ones) == 2**23 + 31
    assert dot({0: 4096, 32: 3}, {0: 4096, 32: 1}) == 2**24 + 2
    assert dot({0: 4}, {0: 2}, (254,) * 4, (0,) * 4) == 8
    assert dot({0: 1}, {0: 1}, (127, 127, 255, 127)).view(np.uint32) == 0x7FFFFFFF
    assert dot({96: -1}, {96: 1}, (0,) * 4).view(np.uint32) == 0x80000000


def test_infinities_and_overflow():
    assert dot({0: -np.inf, 40: 1}, {0: 2, 40: 1}) == -np.inf
    assert np.isnan(dot({0: np.inf, 40: -np.inf}, {0: 1, 40: 1}))
    assert dot({0: 4}, {0: 1}, (254,) * 4) == np.inf


def all_ones(m):
    return (
        np.ones((m, K), NUMPY[E4M3]),
        np.ones((K, 16), NUMPY[E4M3]),
        np.full((m, 4), 127, np.uint8),
        np.full((4, 16), 127, np.uint8),
    )


def test_a_load_of_fewer_rows_clears_the_rest_of_its_last_box():
    kernel, arrange = mx_kernel(E4M3, E4M3, loaded_rows=20)
    arguments = arrange(*all_ones(64))
    kernel(*arguments)
    assert_same_values(arguments[-1][:, 0], np.float32([128] * 20 + [2.0**-120] * 12 + [128] * 32))


def test_scales_are_read_where_their_operand_is():
    kernel, arrange = mx_kernel(E4M3, E4M3, scale_addr=0x400)
    arguments = arrange(*all_ones(16))
    assert ("error", "invalid-argument") in grades_of(kernel, *arguments)
    assert np.isnan(arguments[-1]).all()


@pytest.mark.parametrize(
    ("code", "left", "right", "k", "groups"),
    [
        ("dtype-mismatch", E4M3, E2M1, 64, 2),
        ("dtype-mismatch", pl.DT_FP16, pl.DT_FP16, 64, 2),
        ("shape-mismatch", E4M3, E4M3, 96, 3),
        ("shape-mismatch", E4M3, E4M3, 64, 4),
    ],
    ids=str,
)
def test_operands_that_do_not_fit_are_refused(code, left, right, k, groups):
    @pl.jit()
    def kernel():
        with pl.section_cube():
            sa, sb = tile([32, groups], E8M0, 0, SCALE_A), tile([groups, 32], E8M0, 0, SCALE_B)
            a, b = tile([32, k], left, 0, L0A), tile([k, 32], right, 0, L0B)
            pl.matmul_mx(tile([32, 32], pl.DT_FP32, 0, L0C), a, b, sa, sb)

    assert_refused(code, "pl.matmul_mx", kernel)


@pytest.mark.parametrize(
    ("code", "shape", "order"),
    [("shape-mismatch", [16, 2], None), ("shape-mismatch", [16, 1, 4], None), ("invalid-argument", [16, 1, 2], [0, 2])],
)
def test_scales_come_in_pairs(code, shape, order):
    offsets = [0] * len(shape)

    @pl.jit()
    def kernel(scales: pl.Tensor[shape, E8M0]):
        with pl.section_cube():
            pl.load(tile([16, 2], E8M0, 0, L1, pl.ZZ), scales, offsets, order=order)

    assert_refused(code, "pl.load", kernel, np.zeros(shape, np.uint8))
