"""Reductions and histograms of registers, against NumPy."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import FLOATS, assert_same_values
from kit.registers import MASKS, active, lanes_of, lanewise, numbers, register, run, zeroed

vf = pl.Vf
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def reduced(name, a, bits=None, datablock=False):
    operation = getattr(vf, name)

    def body(a, b, mask, out):
        result = operation(vf.load_align(a), mask, datablock=datablock)
        vf.store_align(out, result, vf.create_mask(dtype=pl.DT_UINT8))

    return run(body, a, bits=bits)


def tree_sum(rows):
    while rows.shape[1] > 1:
        rows = rows[:, ::2] + rows[:, 1::2]
    return rows[:, 0]


@pytest.mark.parametrize("dtype", [*FLOATS, pl.DT_INT16, pl.DT_UINT16, pl.DT_INT32, pl.DT_UINT32])
@pytest.mark.parametrize("groups", [1, 8])
def test_reductions(dtype, groups):
    a, bits = np.resize(numbers(dtype)[6:], lanes_of(dtype)), MASKS[1].copy()
    bits[64:96] = False
    on = active(bits, a)
    expected = np.zeros_like(a)
    expected[:groups] = tree_sum(
        zeroed(bits, a).astype(np.float32 if dtype.is_float() else a.dtype).reshape(groups, -1)
    )
    assert_same_values(reduced("reduce_sum", a, bits, groups > 1), expected)
    low, high = (-np.inf, np.inf) if dtype.is_float() else (np.iinfo(a.dtype).min, np.iinfo(a.dtype).max)
    for name, reference, neutral in ("reduce_max", np.max, low), ("reduce_min", np.min, high):
        expected[:groups] = reference(np.where(on, a, a.dtype.type(neutral)).reshape(groups, -1), axis=1)
        if groups == 1:
            expected.view(f"u{a.itemsize}")[1] = np.flatnonzero(on & (a == expected[0]))[0]
        assert_same_values(reduced(name, a, bits, groups > 1), expected)


@pytest.mark.parametrize(("host", "nan"), [(np.float32, 0x7FFFFFFF), (np.float16, 0x7FFF)])
def test_extremes_of_nan_zeros_and_nothing(host, nan):
    a = np.zeros(256 // np.dtype(host).itemsize, host)
    words = f"u{a.itemsize}"
    a[:3] = -0.0
    assert reduced("reduce_max", a).view(words)[:2].tolist() == [0, 3]
    assert reduced("reduce_min", -a).view(words)[:2].tolist() == [nan + 1, 3]
    assert reduced("reduce_max", a, np.zeros(256, bool))[:2].tolist() == [-np.inf, 0]
    a[[9, 40]] = np.nan
    assert reduced("reduce_min", a).view(words)[:2].tolist() == [nan, 9]


def test_sums_of_blocks_and_of_pairs():
    a = np.arange(1, 65, dtype=np.float32)
    assert reduced("reduce_sum", a, datablock=True).tolist() == [36, 100, 164, 228, 292, 356, 420, 484] + [0] * 56
    kept = zeroed(MASKS[1], a)
    assert lanewise("pair_reduce_sum", a, bits=MASKS[1]).tolist() == [*(kept[::2] + kept[1::2]), *[0] * 32]


@pytest.mark.parametrize("kind", pl.HistType)
@pytest.mark.parametrize("half", pl.BinType)
def test_histograms_add_to_their_bins_and_wrap(half, kind):
    def body(a, b, mask, out):
        bins = vf.full(65500, dtype=pl.DT_UINT16)
        bins = vf.histograms(vf.load_align(a), mask, bin_type=half, hist_type=kind)
        bins = vf.histogram_acc(bins, vf.load_align(a), mask, bin_type=half, hist_type=kind)
        vf.store_align(out, bins, vf.create_mask(dtype=pl.DT_UINT16))

    a = register(pl.DT_UINT8)
    counts = np.bincount(a[MASKS[1]], minlength=256)
    counts = (counts if kind.name == "FREQUENCY" else counts.cumsum()).reshape(2, 128)[half.value]
    np.testing.assert_array_equal(run(body, a, bits=MASKS[1], out=(128, np.uint16)), (65500 + 2 * counts) % 65536)
