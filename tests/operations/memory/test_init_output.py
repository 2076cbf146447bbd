"""`init_output` fills a run of a tensor, on MTE3."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, NUMPY, grades_of, sync
from kit.memory import F32, I32, I64, OUT_OF_BOUNDS, Matrix, group, ramp


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_BF16, F32, I64], ids=str)
def test_init_output_fills_a_run(dtype):
    @pl.jit()
    def kernel(x: pl.Tensor[[10, 10], dtype], first: I64, size: I64):
        pl.init_output(x, offset=first, size=size, value=-3)

    x, expected = np.ones((10, 10), NUMPY[dtype]), np.ones(100, NUMPY[dtype])
    kernel(x, 7, 77)
    expected[7:84] = -3
    for first, size in [(50, 51), (-1, 2), (0, -1), (1, 2**63 - 1)]:
        assert grades_of(kernel, x, first, size) == OUT_OF_BOUNDS
    np.testing.assert_array_equal(x.ravel(), expected)


def test_a_load_must_wait_for_init_output():
    @pl.jit()
    def kernel(x: Matrix, waits: I32):
        pl.init_output(x, size=8)
        if waits:
            sync(MTE3, MTE2)
        pl.load(group([1, 8], addrs=0x2000, ids=[1]).next(), x, [0, 0])

    assert grades_of(kernel, ramp(1, 8), 0) == [("error", "race")]
    assert grades_of(kernel, ramp(1, 8), 1) == []
