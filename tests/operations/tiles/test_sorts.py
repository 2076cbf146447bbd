"""Sorts, merges and histograms, against NumPy."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit.rearranging import run, zeros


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
