"""`quant` and `dequant`, against NumPy."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import assert_same_values, random_bits
from kit.rearranging import run, zeros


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
