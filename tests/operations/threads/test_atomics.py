"""The values that the atomics of SIMT threads give and leave."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import NUMPY, assert_same_values, random_bits
from kit.threads import HALVES, kernel_of, run

simt = pl.simt


both_ways = pytest.mark.usefixtures("with_and_without_checks")


WORDS = [pl.DT_INT32, pl.DT_UINT32, pl.DT_INT64, pl.DT_UINT64]
ATOMICS = [
    ("add", [*WORDS, pl.DT_FP32], np.add),
    ("sub", [*WORDS, pl.DT_FP32], np.subtract),
    ("exch", [*WORDS, pl.DT_FP32], lambda old, value: value),
    # A number wins over NaN. On Arm, np.fmax and np.fmin let a signalling NaN win.
    ("max", [*WORDS, pl.DT_FP32], lambda old, value: np.where((value > old) | (old != old), value, old)),
    ("min", [*WORDS, pl.DT_FP32], lambda old, value: np.where((value < old) | (old != old), value, old)),
    ("and", WORDS, np.bitwise_and),
    ("or", WORDS, np.bitwise_or),
    ("xor", WORDS, np.bitwise_xor),
    ("inc", WORDS[1::2], lambda old, limit: np.where(old >= limit, 0, old + 1)),
    ("dec", WORDS[1::2], lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1)),
]


@both_ways
@pytest.mark.parametrize(("name", "dtypes", "reference"), ATOMICS)
def test_atomics_give_the_old_value(name, dtypes, reference):
    atomic = getattr(simt, f"atomic_{name}")

    def in_global_memory(i, x, out, shared):
        x[i] = atomic(out[i], x[i])

    def in_ub(i, x, out, shared):
        shared[0, i] = out[i]
        x[i] = atomic(shared, [0, i], x[i])
        out[i] = shared[0, i]

    for dtype in dtypes:
        for body in (in_global_memory, in_ub):
            old, values = random_bits((64,), dtype), random_bits((64,), dtype, 1)
            old[:3], values[:3] = (0, 5, 9), (5, 5, 5)
            if dtype == pl.DT_FP32:
                old[3:6], values[3:6] = (np.nan, 1, np.inf), (1, np.nan, -np.inf)
            x = values.copy()
            with np.errstate(all="ignore"):
                assert_same_values(run(body, 64, x, old.copy(), dtype), reference(old, values))
            assert_same_values(x, old)


@pytest.mark.parametrize("dtype", HALVES)
def test_atomics_on_halves(dtype):
    def body(i, x, out, shared):
        simt.atomic_add(out[0], x[i])
        simt.atomic_max(out[1], x[i])
        simt.atomic_min(out[2], value=x[i])

    assert run(body, 16, np.arange(-3, 13).astype(NUMPY[dtype]), dtype=dtype)[:3].tolist() == [72, 12, -3]


def test_compare_and_swap_compares_bits():
    def body(i, x, out, shared):
        x[i] = simt.atomic_cas(out[i], x[i], 7.0)

    old, x = np.array([0.0, np.nan, 1, 2], np.float32), np.array([-0.0, np.nan, 1, 3], np.float32)
    assert run(body, 4, x, old.copy(), pl.DT_FP32).tolist() == [0, 7, 7, 2]
    assert_same_values(x, old)


@both_ways
def test_atomics_of_many_blocks_lose_nothing():
    def body(i, x, out, shared):
        for k in pl.range(i, x.shape[0], 256):
            simt.atomic_add(out[x[k]], 1)

    x, out = np.random.default_rng(0).integers(0, 5, 3000), np.zeros(5, np.int64)
    with tilepipe.options(threads=2):
        kernel_of(body, 256)[None, 8](x, out)
    np.testing.assert_array_equal(out, 8 * np.bincount(x))
