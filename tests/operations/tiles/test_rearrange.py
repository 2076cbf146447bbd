"""Padding, transposition, gathers and scatters, against NumPy."""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, NUMPY, assert_refused, assert_same_values, random_bits, sync
from kit import tile as make
from kit.rearranging import program, run, zeros

WIDE = [pl.DT_INT64, pl.DT_UINT64]
FLOAT8 = [pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, pl.DT_FP8E8M0]
NARROW = [dtype for dtype in NUMPY if dtype not in WIDE + FLOAT8]


def limit(host, pad):
    if pad == "zero":
        return 0
    if np.issubdtype(host, np.integer):
        return getattr(np.iinfo(host), pad)
    if host == ml_dtypes.float8_e4m3fn:
        return getattr(ml_dtypes.finfo(host), pad)
    return np.inf if pad == "max" else -np.inf


@pytest.mark.parametrize("dtype", NARROW + FLOAT8[:2])
@pytest.mark.parametrize("pad", ["zero", "max", "min"])
@pytest.mark.parametrize("mode", ["NORMAL", "EXPAND", "INPLACE"])
def test_fillpad(dtype, pad, mode):
    src = random_bits((8, 32), dtype)
    out = src.copy() if mode == "INPLACE" else random_bits((10, 64) if mode == "EXPAND" else (8, 32), dtype, 1)
    expected = np.full(out.shape, limit(NUMPY[dtype], pad), out.dtype)
    expected[:5, :19] = src[:5, :19]
    how, address = pl.FillPadMode[mode], 0 if mode == "INPLACE" else 0x8000

    def body(a, b, c, d, e):
        source = make([8, 32], dtype, address)
        pl.set_validshape(source, [5, 19])
        pl.fillpad(a, source, mode=how)

    run(body, out, src, pad=pl.TilePad[pad])
    assert_same_values(out, expected)


def test_fillpad_in_l1_clears_what_a_matmul_would_read():
    square = pl.Tensor[[32, 32], pl.DT_FP16]

    @pl.jit
    def kernel(x: square, y: square, z: pl.Tensor[[32, 32], pl.DT_FP32]):
        with pl.section_cube():
            a = make([32, 32], pl.DT_FP16, 0, pl.MemorySpace.Mat, compact=0)
            b = make([32, 32], pl.DT_FP16, 2048, pl.MemorySpace.Mat)
            left = make([32, 32], pl.DT_FP16, 0, pl.MemorySpace.Left)
            right = make([32, 32], pl.DT_FP16, 0, pl.MemorySpace.Right)
            acc = make([32, 32], pl.DT_FP32, 0, pl.MemorySpace.Acc)
            pl.load(a, x, [0, 0])
            pl.load(b, y, [0, 0])
            pl.system.bar_all()
            pl.set_validshape(a, [9, 21])
            pl.fillpad(a, a)
            pl.set_validshape(a, [32, 32])
            sync(MTE2, pl.PipeType.MTE1)
            pl.move(left, a)
            pl.move(right, b)
            pl.system.bar_all()
            pl.matmul(acc, left, right)
            pl.system.bar_all()
            pl.store(z, acc, [0, 0])

    z, expected = zeros((32, 32)), zeros((32, 32))
    expected[:9, :21] = 1
    kernel(np.ones((32, 32), np.float16), np.eye(32, dtype=np.float16), z)
    assert_same_values(z, expected)


@pytest.mark.parametrize("host", [np.int16, np.uint16, np.int32, np.uint32])
def test_fill_index_wraps_and_keeps_to_the_valid_part(host):
    start = int(np.iinfo(host).max) - 5

    def body(a, b, c, d, e):
        pl.set_validshape(a, [1, 21])
        pl.fill_index(a, start)

    out = zeros((1, 32), host)
    run(body, out)
    np.testing.assert_array_equal(out[0], np.pad((start + np.arange(21)).astype(host), (0, 11)))


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("valid", [(32, 64), (17, 35), (1, 1)])
def test_transpose(dtype, valid):
    def body(a, b, c, d, e):
        pl.set_validshape(b, valid)
        pl.transpose(a, b)

    out, src = random_bits((64, 32), dtype), random_bits((32, 64), dtype, 1)
    expected = out.copy()
    expected[: valid[1], : valid[0]] = src[: valid[0], : valid[1]].T
    run(body, out, src)
    assert_same_values(out, expected)


@pytest.mark.parametrize("dtype", NUMPY)
@pytest.mark.parametrize("index_type", [np.int16, np.uint16, np.int32, np.uint32])
def test_gather_by_index(dtype, index_type):
    def body(a, b, c, d, e):
        pl.set_validshape(a, [3, 29])
        pl.gather(a, b, c, d, offset=2)

    out, src = random_bits((4, 32), dtype), random_bits((6, 64), dtype, 1)
    index = np.random.default_rng(0).integers(0, src.size - 2, out.shape).astype(index_type)
    index[3] = 30000
    if dtype in WIDE and index.itemsize == 2:
        assert_refused("dtype-mismatch", "pl.gather", *program(body, out, src, index))
        return
    expected = out.copy()
    expected[:3, :29] = src.ravel()[index[:3, :29] + 2]
    run(body, out, src, index, index.copy())
    assert_same_values(out, expected)


def test_gather_may_permute_a_tile_in_place_without_scratch():
    def body(a, b, c, d, e):
        pl.gather(a, a, b)

    data = np.arange(64, dtype=np.float32).reshape(2, 32)
    run(body, data, np.arange(64, dtype=np.int32)[::-1].reshape(2, 32).copy())
    np.testing.assert_array_equal(data.ravel(), np.arange(64)[::-1])


@pytest.mark.parametrize("host", [np.int16, np.uint16, np.int32, np.uint32, np.float16, np.float32])
@pytest.mark.parametrize(("mode", "compare"), [(0, np.equal), (4, np.greater)])
def test_gather_by_comparison(host, mode, compare):
    def body(a, b, c, d, e):
        pl.gather(a, b, c, d, e, cmp_mode=mode, offset=100)

    src = np.random.default_rng(0).integers(-3, 4, (3, 48)).astype(host)
    if src.dtype.kind == "f":
        src[:, :3] = np.nan, np.inf, -np.inf
    thresholds = (np.arange(16) - 1).astype(host)[None]
    out, counts = zeros((3, 48), np.uint32), zeros((1, 8), np.uint32)
    run(body, out, src, thresholds.view(f"u{src.itemsize}"), counts)
    for r in range(3):
        matches = np.flatnonzero(compare(src[r], thresholds[0, r])) + 100 + 48 * r
        assert counts[0, r] == 4 * len(matches)
        np.testing.assert_array_equal(out[r], np.pad(matches, (0, 48 - len(matches))))


@pytest.mark.parametrize("dtype", NARROW + FLOAT8)
def test_gatherb(dtype):
    def body(a, b, c, d, e):
        pl.set_validshape(a, [3, cols - 3])
        pl.gatherb(a, b, c)

    cols = 256 // np.dtype(NUMPY[dtype]).itemsize
    out, src = random_bits((4, cols), dtype), random_bits((5, cols), dtype, 1)
    blocks = np.random.default_rng(0).integers(0, 40, (4, 8))
    expected = out.copy()
    expected[:3, :-3] = src.reshape(40, -1)[blocks].reshape(out.shape)[:3, :-3]
    run(body, out, src, (32 * blocks).astype(np.uint32))
    assert_same_values(out, expected)


@pytest.mark.parametrize("dtype", NUMPY)
@pytest.mark.parametrize("pattern", range(1, 8))
def test_gathermask(dtype, pattern):
    def body(a, b, c, d, e):
        pl.gathermask(a, b, pattern_mode=pattern)

    src = random_bits((3, 128), dtype)
    expected = [src[:, 0::2], src[:, 1::2], *(src[:, k::4] for k in range(4)), src][pattern - 1].copy()
    out = random_bits(expected.shape, dtype, 1)
    run(body, out, src)
    assert_same_values(out, expected)


@pytest.mark.parametrize("dtype", NARROW + WIDE)
def test_scatter_clears_what_no_index_names(dtype):
    def body(a, b, c, d, e):
        pl.set_validshape(c, [3, 20])
        pl.scatter(a, b, c)

    out, src = random_bits((4, 32), dtype), random_bits((4, 32), dtype, 1)
    index = np.random.default_rng(0).permutation(128).reshape(4, 32).astype(np.int16 if src.itemsize < 4 else np.uint32)
    expected = np.zeros_like(out)
    expected.ravel()[index[:3, :20]] = src[:3, :20]
    run(body, out, src, index)
    assert_same_values(out, expected)
