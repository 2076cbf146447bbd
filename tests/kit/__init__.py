"""What all tests share: dtypes, small pieces of kernels, and ways to look at findings. Each module serves one topic."""

import contextlib
import linecache
import warnings

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe

S, V, M, MTE1, MTE2, MTE3, FIX = (pl.PipeType[name] for name in ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"))

#: The host dtype of each dtype that has one with whole bytes.
NUMPY = {
    pl.DT_INT8: np.int8,
    pl.DT_INT16: np.int16,
    pl.DT_INT32: np.int32,
    pl.DT_INT64: np.int64,
    pl.DT_UINT8: np.uint8,
    pl.DT_UINT16: np.uint16,
    pl.DT_UINT32: np.uint32,
    pl.DT_UINT64: np.uint64,
    pl.DT_FP16: np.float16,
    pl.DT_BF16: ml_dtypes.bfloat16,
    pl.DT_FP32: np.float32,
    pl.DT_FP8E4M3FN: ml_dtypes.float8_e4m3fn,
    pl.DT_FP8E5M2: ml_dtypes.float8_e5m2,
    pl.DT_FP8E8M0: ml_dtypes.float8_e8m0fnu,
}
DTYPES = {np.dtype(host): dtype for dtype, host in NUMPY.items()}
INTEGERS = [dtype for dtype in NUMPY if dtype.is_int()]
FLOATS = [pl.DT_FP16, pl.DT_BF16, pl.DT_FP32]


def random_bits(shape, dtype, seed=0):
    """Any bit patterns, NaN and infinities among them."""
    host = np.dtype(NUMPY.get(dtype, np.uint8))
    return np.random.default_rng(seed).integers(0, 256, (*shape[:-1], shape[-1] * host.itemsize), np.uint8).view(host)


def small_integers(shape, dtype, seed=0):
    """Values whose sums and products are exact in every dtype that a matmul takes."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(NUMPY[dtype])


def assert_same_values(actual, expected):
    """Bit for bit, except that any NaN equals any other."""
    assert actual.dtype == expected.dtype and actual.shape == expected.shape
    bits = f"u{actual.dtype.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    np.testing.assert_array_equal(np.where(both_nan, 0, actual.view(bits)), np.where(both_nan, 0, expected.view(bits)))


def to_nz(matrix, width):
    """The matrix's elements in NZ order, in its own shape: blocks of `width` columns, each row by row."""
    *batch, rows, cols = matrix.shape
    return np.ascontiguousarray(matrix.reshape(*batch, rows, cols // width, width).swapaxes(-3, -2)).reshape(
        matrix.shape
    )


def tile(shape, dtype, addr=0, space=pl.MemorySpace.Vec, layout=None, compact=None):
    """For kernels."""
    return pl.make_tile(pl.TileType(shape, dtype, space, layout=layout, compact=compact), addr=addr)


def sync(source, target, event_id=0):
    """For kernels: later work on `target` follows earlier work on `source`."""
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event_id)
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event_id)


def findings_of(kernel, *args, notes=False):
    """Launches, and gives the findings in place of raising or warning. Compile errors still raise."""
    with tilepipe.record() as run, warnings.catch_warnings(), contextlib.suppress(tilepipe.KernelError):
        warnings.simplefilter("ignore", tilepipe.KernelWarning)
        kernel(*args)
    return [finding for finding in run.launches[0].findings if notes or finding.severity != "note"]


def grades_of(kernel, *args, notes=False):
    return [(finding.severity, finding.code) for finding in findings_of(kernel, *args, notes=notes)]


def lines_of(finding):
    """The source text at each of its locations."""
    return [linecache.getline(location.file, location.line).strip() for location in finding.locations]


def assert_blames(finding, *texts):
    for text in texts:
        assert any(text in line for line in lines_of(finding)), (text, lines_of(finding))


def assert_refused(code, blamed, kernel, *args):
    """The kernel must fail to compile, with `code`, at a line that contains `blamed`. Gives the finding."""
    with pytest.raises(tilepipe.CompileError) as caught:
        kernel(*args)
    (finding,) = caught.value.findings
    assert finding.code == code, str(finding)
    assert_blames(finding, blamed)
    return finding
