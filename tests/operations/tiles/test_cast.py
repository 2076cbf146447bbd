"""`cast` against NumPy and ml_dtypes: on every value of a source of up to 16 bits, and hard values of wider ones."""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import NUMPY, assert_refused, assert_same_values
from kit.tiles import Operand, hard_values, inside, prepare, run, tails, with_inside

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TARGETS = {
    "FP32": "FP32 FP16 BF16 INT16 INT32 INT64 FP8E4M3FN FP8E5M2",
    "FP16": "FP32 INT32 INT16 INT8 UINT8",
    "BF16": "FP32 INT32 FP16",
    "INT8": "FP16 INT16 INT32",
    "UINT8": "FP16 UINT16",
    "INT16": "UINT8 FP16 FP32 UINT32 INT32",
    "INT32": "FP32 INT16 UINT16 INT64 UINT8",
    "UINT32": "UINT8 UINT16 INT16",
    "INT64": "FP32 INT32",
    "FP8E4M3FN": "FP32",
    "FP8E5M2": "FP32",
}
PAIRS = [(pl.DataType[source], pl.DataType[to]) for source, targets in TARGETS.items() for to in targets.split()]
TO_WHOLE = {
    "CAST_RINT": np.rint,
    "CAST_ROUND": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "CAST_FLOOR": np.floor,
    "CAST_CEIL": np.ceil,
    "CAST_TRUNC": np.trunc,
}


def inputs_of(dtype):
    if dtype.bits() <= 16:
        return np.arange(2 ** dtype.bits(), dtype=f"u{dtype.bits() // 8}").view(NUMPY[dtype])
    values = hard_values(dtype, 0, (2, 2048))
    # Clearing low bits makes ties.
    bits = values.view(f"u{values.itemsize}")
    bits[1] &= ~np.array(0, bits.dtype) << np.random.default_rng(0).integers(0, 23, 2048).astype(bits.dtype)
    if dtype == pl.DT_INT64:
        # The reference computes in double precision.
        values >>= 12
    return values.ravel()


def cast(values, to, mode, host=None, source=None):
    """In as many launches as UB needs."""
    chunks = values.reshape(-1, 1, min(values.size, 16384))
    count = chunks[0].nbytes * 8 // source.bits() if source else chunks[0].size
    blank = np.zeros((1, count * to.bits() // 8), np.uint8).view(host or NUMPY[to])

    def body(out, src, c, d, e):
        pl.cast(out, src, mode=mode)

    kernel, image, (out, src) = prepare(body, Operand(blank, dtype=to), Operand(chunks[0], dtype=source))
    results = []
    for chunk in chunks:
        src[...] = chunk
        kernel(image)
        results.append(out[0].copy())
    return np.concatenate(results)


def to_float(exact, host, mode):
    limits = ml_dtypes.finfo(host)
    unit = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 1, limits.minexp) - limits.nmant)
    rounded = TO_WHOLE[mode](exact / unit) * unit
    inward = np.isfinite(exact) & {"CAST_TRUNC": True, "CAST_FLOOR": exact > 0, "CAST_CEIL": exact < 0}.get(mode, False)
    return np.where(inward, rounded.clip(-float(limits.max), float(limits.max)), rounded).astype(host)


def to_integer(exact, host, mode):
    whole, limits = TO_WHOLE[mode](np.where(np.isnan(exact), 0, exact)), np.iinfo(host)
    return np.where(whole >= limits.max, host(limits.max), np.maximum(whole, limits.min).astype(host))


@pytest.mark.parametrize(("source", "to"), PAIRS, ids=str)
def test_each_pair_in_each_mode(source, to):
    values = inputs_of(source)
    exact = values.astype(np.float64)
    for mode, to_whole in TO_WHOLE.items():
        if source == to:
            expected = to_whole(exact).astype(values.dtype)
        else:
            expected = (to_integer if to.is_int() else to_float)(exact, NUMPY[to], mode)
        assert_same_values(cast(values, to, pl.RoundMode[mode]), expected)


def test_rounding_to_odd():
    values = inputs_of(pl.DT_FP32)
    cut = to_float(values.astype(np.float64), np.float16, "CAST_TRUNC")
    expected = (cut.view(np.uint16) | (cut != values)).view(np.float16)
    assert_same_values(cast(values, pl.DT_FP16, pl.RoundMode.CAST_ODD), expected)


def test_fp4_both_ways():
    values = inputs_of(pl.DT_BF16)
    values = np.where(np.isnan(values), values[0], values)
    codes = values.astype(np.float32).astype(ml_dtypes.float4_e2m1fn)
    packed = codes.view(np.uint8)[::2] | codes.view(np.uint8)[1::2] << 4
    assert_same_values(cast(values, pl.DT_FP4E2M1, pl.RoundMode.CAST_RINT, np.uint8), packed)
    widened = cast(packed, pl.DT_BF16, pl.RoundMode.CAST_NONE, source=pl.DT_FP4E2M1)
    assert_same_values(widened, codes.astype(np.float32).astype(ml_dtypes.bfloat16))


def test_hf8_agrees_with_the_host_side():
    torch = pytest.importorskip("torch")
    from tilepipe.npu import hifloat8

    values = inputs_of(pl.DT_FP16)
    codes = cast(values, pl.DT_HF8, pl.RoundMode.CAST_ROUND, np.uint8)
    assert_same_values(codes, hifloat8.encode(torch.from_numpy(values)).numpy())
    every = np.arange(256, dtype=np.uint8)
    widened = cast(every, pl.DT_FP32, pl.RoundMode.CAST_NONE, source=pl.DT_HF8)
    assert_same_values(widened, hifloat8.decode(torch.from_numpy(every)).numpy())


def plain_cast(out, src, c, d, e):
    pl.cast(out, src)


def test_only_the_valid_shape_is_converted():
    old, x = hard_values(pl.DT_FP16, 0), hard_values(pl.DT_FP32, 1)
    expected = to_float(inside(x).astype(np.float64), np.float16, "CAST_ROUND")
    assert_same_values(run(plain_cast, *tails(old, x))[0], with_inside(old, expected))


@pytest.mark.parametrize(("dialect", "expected"), [("2026-08", 18), ("latest", 16)])
def test_the_default_mode_for_fp8_depends_on_the_dialect(dialect, expected):
    with tilepipe.options(dialect=dialect):
        out, _ = run(plain_cast, np.zeros((1, 32), ml_dtypes.float8_e4m3fn), np.full((1, 32), 17, np.float32))
    assert np.all(out.astype(np.float32) == expected)


def test_the_control_register_decides_overflow():
    def body(halves, shorts, src, d, e):
        pl.set_ctrl_spr(48, 48, 0)
        pl.set_ctrl_spr(59, 59, 1)
        pl.cast(halves, src)
        pl.cast(shorts, src)

    src = np.tile(np.float32([65536 + 5, -65536 - 7, np.nan, 3]), (1, 4))
    halves, shorts, _ = run(body, np.zeros((1, 16), np.float16), np.zeros((1, 16), np.int16), src)
    assert halves[0, :4].tolist() == [65504, -65504, 0, 3]
    assert shorts[0, :4].tolist() == [5, -7, 0, 3]


@pytest.mark.parametrize(
    ("source", "to", "mode", "code"),
    [
        (np.int32, np.float16, "CAST_RINT", "dtype-mismatch"),
        (np.float32, np.int8, "CAST_RINT", "dtype-mismatch"),
        (np.float32, np.int32, "CAST_ODD", "invalid-argument"),
    ],
)
def test_what_the_device_lacks_is_refused(source, to, mode, code):
    chosen = pl.RoundMode[mode]

    def body(out, src, c, d, e):
        pl.cast(out, src, mode=chosen)

    assert_refused(code, "pl.cast", *prepare(body, np.zeros((1, 32), to), np.zeros((1, 32), source))[:2])
