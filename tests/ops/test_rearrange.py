"""Padding, transposition, gathers, sorts, histograms and quantisation, against NumPy."""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, NUMPY, V, assert_blames, assert_refused, assert_same_values, findings_of, random_bits, sync
from kit import tile as make

DTYPE = {np.dtype(host): dtype for dtype, host in NUMPY.items()}
WIDE = [pl.DT_INT64, pl.DT_UINT64]
FLOAT8 = [pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, pl.DT_FP8E8M0]
NARROW = [dtype for dtype in NUMPY if dtype not in WIDE + FLOAT8]
SPARE = np.zeros((1, 8), np.float32)


def program(body, *arrays, pad=None):
    """A kernel and its arguments: loads up to five arrays into tiles, calls `body` on them and stores them all."""
    arrays = [*arrays, *(SPARE.copy() for _ in range(5 - len(arrays)))]
    shapes = tuple(array.shape for array in arrays)
    dtypes = tuple(DTYPE[array.dtype] for array in arrays)
    ta, tb, tc, td, te = (pl.Tensor[list(shape), dtype] for shape, dtype in zip(shapes, dtypes, strict=True))

    def loaded(tensor, n):
        result = pl.make_tile(pl.TileType(shape=shapes[n], dtype=dtypes[n], pad=pad), addr=n * 0x8000)
        pl.load(result, tensor, [0, 0])
        return result

    def stored(tensor, n):
        pl.store(tensor, make(shapes[n], dtypes[n], n * 0x8000), [0, 0])

    @pl.jit
    def kernel(a: ta, b: tb, c: tc, d: td, e: te):
        with pl.section_vector():
            first, second, third, fourth, fifth = loaded(a, 0), loaded(b, 1), loaded(c, 2), loaded(d, 3), loaded(e, 4)
            sync(MTE2, V)
            body(first, second, third, fourth, fifth)
            sync(V, MTE3)
            stored(a, 0)
            stored(b, 1)
            stored(c, 2)
            stored(d, 3)
            stored(e, 4)

    return kernel, *arrays


def run(body, *arrays, pad=None):
    kernel, *arguments = program(body, *arrays, pad=pad)
    kernel(*arguments)


def assert_finds(severity, code, blamed, body, *arrays):
    (finding,) = findings_of(*program(body, *arrays, pad=pl.TilePad.zero))
    assert (finding.severity, finding.code) == (severity, code), str(finding)
    assert_blames(finding, blamed)


def zeros(shape, host=np.float32):
    return np.zeros(shape, host)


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


@pytest.mark.parametrize(("highest", "races"), [(31, False), (32, True)])
def test_gather_races_only_on_the_elements_that_it_takes(highest, races):
    @pl.jit
    def kernel(x: pl.Tensor[[1, 32], pl.DT_FP32], index: pl.Tensor[[1, 8], pl.DT_INT32]):
        with pl.section_vector():
            low, high = make([1, 32], pl.DT_FP32, 0), make([1, 32], pl.DT_FP32, 128)
            places = make([1, 8], pl.DT_INT32, 512)
            pl.load(low, x, [0, 0])
            pl.load(places, index, [0, 0])
            sync(MTE2, V)
            pl.load(high, x, [0, 0])
            pl.gather(make([1, 8], pl.DT_FP32, 1024), make([2, 32], pl.DT_FP32, 0), places)

    findings = findings_of(kernel, zeros((1, 32)), np.array([[0, 2, 4, 9, 9, 10, 20, highest]], np.int32))
    assert [finding.code for finding in findings] == ["race"] * races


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


def records(values, indices):
    """One row of 8-byte records, in the dtype of the values."""
    words = np.stack([values.view(f"u{values.itemsize}").astype(np.uint32), indices.astype(np.uint32)], -1)
    return words.reshape(1, -1).view(values.dtype)


def descending(values, indices):
    order = np.lexsort((indices, -values, ~np.isnan(values)))
    return records(values[order], indices[order])


@pytest.mark.parametrize("host", [np.float16, np.float32])
@pytest.mark.parametrize("index_rows", [1, 3])
@pytest.mark.parametrize("width", [64, 45])
def test_sort32(host, index_rows, width):
    def body(a, b, c, d, e):
        pl.set_validshape(b, [2, width])
        pl.sort32(a, b, c, d)

    src = np.random.default_rng(0).integers(-9, 9, (3, 64)).astype(host)
    src[:, 3:8] = np.nan, np.inf, -np.inf, -0.0, 0.0
    index = np.random.default_rng(1).permutation(index_rows * 64).reshape(-1, 64).astype(np.uint32) * 70001
    out = zeros((3, 512 // src.itemsize), host)
    expected = out.copy()
    for r in range(2):
        groups = [descending(src[r, part], index[r % index_rows, part]) for part in (slice(32), slice(32, width))]
        expected[r, : width * 8 // src.itemsize] = np.hstack(groups)
    run(body, out, src, index, zeros((1, 64), host))
    assert out.tobytes() == expected.tobytes()


def sorted_runs(host, lengths):
    values = np.random.default_rng(0).integers(-50, 50, sum(lengths)).astype(host)
    values[[1, -1]] = np.inf, -np.inf
    indices = np.arange(len(values))
    return values, indices, [descending(values[part], part) for part in np.split(indices, np.cumsum(lengths)[:-1])]


@pytest.mark.parametrize("host", [np.float16, np.float32])
def test_mrgsort_merges_each_four_runs_in_place(host):
    def body(a, b, c, d, e):
        pl.mrgsort(a, a, block_len=length)

    values, indices, runs = sorted_runs(host, [32] * 8)
    data, length = np.hstack(runs), runs[0].size
    run(body, data)
    assert data.tobytes() == b"".join(descending(values[part], part).tobytes() for part in np.split(indices, 2))


@pytest.mark.parametrize("host", [np.float16, np.float32])
def test_mrgsort2_takes_the_order_of_the_device(host):
    def body(a, b, c, d, e):
        pl.mrgsort2(a, b, c, d, e)

    values, indices, runs = sorted_runs(host, [16, 24, 8])
    expected = descending(values, indices)
    out, tmp = zeros((1, 32), host), np.zeros_like(expected)
    run(body, out, runs[0], tmp, runs[1], runs[2])
    assert tmp.tobytes() == expected.tobytes()
    assert out.tobytes() == expected[:, :32].tobytes()


def test_mrgsort2_can_stop_when_a_source_runs_out():
    def body(a, b, c, d, e):
        pl.mrgsort2(a, b, c, d, exhausted=True)

    first, second = (records(np.array(v, np.float32), np.zeros(4)) for v in ([9, 7, 6, 5], [8, 3, 2, 1]))
    out = zeros((1, 16))
    run(body, out, first, zeros((1, 16)), second)
    assert out[0, ::2].tolist() == [9, 8, 7, 6, 5, 0, 0, 0]


@pytest.mark.parametrize("host", [np.uint16, np.uint32])
@pytest.mark.parametrize("is_msb", [True, False])
def test_histogram_is_cumulative(host, is_msb):
    def body(a, b, c, d, e):
        pl.set_validshape(b, [30, 101])
        pl.histogram(a, b, c, is_msb=is_msb)

    src = np.random.default_rng(0).integers(0, np.iinfo(host).max, (32, 128), host)
    if host == np.uint16:
        prefixes = np.arange(32)[:, None] * 7
        index = prefixes.astype(np.uint8)
    else:
        prefixes = np.full((32, 1), 0xABCDEF)
        index = np.repeat(np.array([[0xAB], [0xCD], [0xEF]], np.uint8), 128, 1)
    src[:, ::2] = src[:, ::2] % 256 + prefixes * 256
    out = zeros((32, 256), np.uint32)
    run(body, out, src, index)
    for r, row in enumerate(src[:30, :101]):
        digits = row >> (8 * row.itemsize - 8) if is_msb else row[row // 256 == prefixes[r]] % 256
        np.testing.assert_array_equal(out[r], np.bincount(digits, minlength=256).cumsum())
    assert not out[30:].any()


@pytest.mark.parametrize(("mode", "host"), [("SYM", np.int8), ("ASYM", np.uint8)])
def test_quant(mode, host):
    how = pl.QuantMode[mode]

    def body(a, b, c, d, e):
        pl.set_validshape(a, [7, 61])
        pl.quant(a, b, c, mode=how, offset=d)

    src = np.random.default_rng(0).integers(-400, 400, (8, 64)).astype(np.float32)
    src[:, :4] = np.nan, np.inf, -np.inf, 3e38
    scale, offset = np.arange(1, 9, dtype=np.float32)[:, None] / 4, np.arange(8, dtype=np.float32)[:, None] * 31
    out, expected = zeros((8, 64), host), zeros((8, 64), host)
    with np.errstate(over="ignore"):
        exact = np.rint(src * scale) + (offset if mode == "ASYM" else 0)
    expected[:7, :61] = np.nan_to_num(exact).clip(np.iinfo(host).min, np.iinfo(host).max)[:7, :61]
    run(body, out, src, scale, offset)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_INT16])
def test_dequant(dtype):
    def body(a, b, c, d, e):
        pl.dequant(a, b, c, d)

    out, src = zeros((8, 64)), random_bits((8, 64), dtype)
    scale = np.array([0.1, -3, 0, np.inf, np.nan, 3e38, 1e-40, 1], np.float32)[:, None]
    offset = np.linspace(-7.3, 9, 8, dtype=np.float32)[:, None]
    run(body, out, src, scale, offset)
    with np.errstate(all="ignore"):
        assert_same_values(out, (src.astype(np.float32) - offset) * scale)


def gather(a, b, c, d, e):
    pl.gather(a, b, c)


def gatherb(a, b, c, d, e):
    pl.gatherb(a, b, c)


def scatter(a, b, c, d, e):
    pl.scatter(a, b, c)


def gather_equal(a, b, c, d, e):
    pl.gather(a, b, c, d, e)


def gathermask(a, b, c, d, e):
    pl.gathermask(a, b, pattern_mode=1)


def sort32(a, b, c, d, e):
    pl.sort32(a, b, c)


def mrgsort(a, b, c, d, e):
    pl.mrgsort(a, b, block_len=64)


def mrgsort2(a, b, c, d, e):
    pl.mrgsort2(a, b, c, d)


def transpose(a, b, c, d, e):
    pl.transpose(a, b)


def transpose_in_place(a, b, c, d, e):
    pl.transpose(a, a)


def fillpad(a, b, c, d, e):
    pl.fillpad(a, b)


def fillpad_apart(a, b, c, d, e):
    pl.fillpad(a, b, mode=pl.FillPadMode.INPLACE)


def fill_index(a, b, c, d, e):
    pl.fill_index(a, 0)


def histogram(a, b, c, d, e):
    pl.histogram(a, b, c, is_msb=True)


def quant_asymmetric(a, b, c, d, e):
    pl.quant(a, b, c, mode=pl.QuantMode.ASYM)


@pytest.mark.parametrize("body", [gather, gatherb, scatter])
@pytest.mark.parametrize("wild", [256, 2**31, 2**32 - 1])
def test_a_wild_index_is_a_finding_and_changes_nothing(body, wild):
    out, index = np.ones((1, 64), np.float32), zeros((1, 64), np.uint32)
    index[0, 5] = wild
    assert_finds("error", "out-of-bounds", f"pl.{body.__name__}", body, out, zeros((1, 64)), index)
    assert out.all()


@pytest.mark.parametrize("body", [gather, gatherb, scatter, sort32])
@pytest.mark.parametrize("written", [8, 32])
def test_undefined_data_follows_the_elements(body, written):
    """All but the sort take the first 8 elements to the end, and keep them apart from the rest."""

    @pl.jit
    def kernel(x: pl.Tensor[[1, 32], pl.DT_FP32], index: pl.Tensor[[1, 32], pl.DT_UINT32], first: pl.DT_INT64):
        with pl.section_vector():
            out, src = make([1, 64 if body is sort32 else 32], pl.DT_FP32, 0), make([1, 32], pl.DT_FP32, 256)
            places = make([1, 32], pl.DT_UINT32, 512)
            pl.load(make([1, written], pl.DT_FP32, 256), x, [0, 0])
            pl.load(places, index, [0, 0])
            sync(MTE2, V)
            body(out, src, places, None, None)
            pl.add(out, out, 1.0)
            sync(V, MTE3)
            pl.store(x, out[:, first : first + 8], [0, 0])

    index = np.arange(32, dtype=np.uint32)[None]
    index = (3 - index % 4) * 32 if body is gatherb else index[:, ::-1].copy()
    for first in (0, 24):
        is_undefined = written == 8 and (first == 0 or body is sort32)
        assert [each.code for each in findings_of(kernel, row(32), index, first)] == ["undefined-data"] * is_undefined


def row(cols, host=np.float32, value=0):
    return np.full((1, cols), value, host)


RAMP = np.arange(256, dtype=np.float32)[None]


@pytest.mark.parametrize(
    ("severity", "code", "body", "arrays"),
    [
        ("error", "misaligned", gatherb, [row(64), row(64), row(8, np.uint32, 4)]),
        ("error", "shape-mismatch", gather, [row(64), row(64), row(8, np.uint32)]),
        ("error", "out-of-bounds", gather_equal, [row(8, np.uint32), row(64), row(8), row(8, np.uint32)]),
        ("error", "pitch-mismatch", gathermask, [zeros((2, 64)), zeros((2, 64))]),
        ("warning", "undefined-data", scatter, [row(256), RAMP, row(256, np.int32)]),
        ("error", "shape-mismatch", sort32, [row(80), row(40), row(40, np.uint32)]),
        ("error", "out-of-bounds", sort32, [row(32), row(32), row(32, np.uint32)]),
        ("error", "shape-mismatch", mrgsort, [row(320), row(320)]),
        ("warning", "invalid-argument", mrgsort, [row(256), RAMP]),
        ("error", "out-of-bounds", mrgsort2, [row(64), row(64), row(64), row(64)]),
        ("error", "out-of-bounds", transpose, [zeros((8, 16)), zeros((8, 16))]),
        ("error", "invalid-argument", transpose_in_place, [zeros((8, 8))]),
        ("error", "invalid-argument", fillpad_apart, [row(8), row(8)]),
    ],
)
def test_faults_found_while_running(severity, code, body, arrays):
    assert_finds(severity, code, "pl.", body, *arrays)


@pytest.mark.parametrize(
    ("code", "body", "arrays"),
    [
        ("invalid-argument", fillpad, [row(8), row(8)]),
        ("dtype-mismatch", fillpad, [row(16), row(16, np.float16)]),
        ("dtype-mismatch", transpose, [zeros((8, 8), np.int64)] * 2),
        ("shape-mismatch", fill_index, [zeros((2, 8), np.int32)]),
        ("dtype-mismatch", fill_index, [row(8)]),
        ("dtype-mismatch", scatter, [row(16), row(16), row(16, np.int16)]),
        ("dtype-mismatch", sort32, [row(64), row(32), row(32, np.int32)]),
        ("shape-mismatch", mrgsort, [zeros((2, 256))] * 2),
        ("shape-mismatch", mrgsort2, [row(64), row(32), row(32), row(32)]),
        ("shape-mismatch", histogram, [row(128, np.uint32), row(32, np.uint32), row(32, np.uint8)]),
        ("invalid-argument", quant_asymmetric, [row(32, np.uint8), row(32), row(8)]),
    ],
)
def test_what_the_manual_forbids_is_refused(code, body, arrays):
    assert_refused(code, "pl.", *program(body, *arrays))
