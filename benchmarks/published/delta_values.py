"""The sizes, inputs and tolerance of the kernels of gated delta attention."""

import ml_dtypes
import numpy as np

from .common import small_integers

DIM, CHUNK, HALF = 128, 32, 16


def small(rows, columns, seed, dtype=ml_dtypes.bfloat16):
    """Values that are small enough for the state to stay bounded."""
    return np.resize((small_integers(100_003, np.float32, seed) / 16).astype(dtype), (rows, columns))


def wide(array):
    return array.astype(np.float32)


def rounded(array):
    return wide(array.astype(ml_dtypes.bfloat16))


def assert_close(actual, expected):
    np.testing.assert_allclose(wide(actual), expected, atol=np.abs(expected).max() / 64)
