"""Conversions and rounding on registers, against NumPy."""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import NUMPY, assert_same_values
from kit.registers import MASKS, active, converted, lanes_of, lanewise, numbers, run, wide

vf = pl.Vf
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


PAIRS = """INT8:INT16,FP16,INT32 UINT8:UINT16,FP16,UINT32 FP8E5M2:FP32 FP8E4M3FN:FP32 INT16:UINT8,FP16,INT32,UINT32,FP32
UINT16:UINT8,UINT32 FP16:INT8,UINT8,INT16,BF16,INT32,FP32 BF16:FP16,INT32,FP32 INT32:UINT8,INT16,UINT16,FP32,INT64
UINT32:UINT8,INT16,UINT16 FP32:FP8E5M2,FP8E4M3FN,INT16,FP16,BF16,INT32,INT64 INT64:INT32,FP32"""


@pytest.mark.parametrize("pairs", PAIRS.split())
def test_conversions_follow_their_layout_and_the_mask_of_the_source(pairs):
    source, targets = pairs.split(":")
    source = pl.DataType[source]
    a, bits = numbers(source), MASKS[1]
    for to in (pl.DataType[name] for name in targets.split(",")):
        host, values = NUMPY[to], wide(a)
        if to.is_int():
            limits = np.iinfo(host)
            whole = np.clip(np.rint(np.nan_to_num(values)), -1e30, 1e30) if source.is_float() else values
            values = np.array([min(max(int(x), limits.min), limits.max) for x in whole.tolist()], host)
        values = np.where(active(bits, a), values.astype(host), np.zeros(1, host))
        count = max(source.bits() // to.bits(), to.bits() // source.bits())
        for layout in range(count):
            expected = np.zeros(lanes_of(to), host)
            if to.bits() > source.bits():
                expected[:] = values[layout::count]
            else:
                expected[layout::count] = values
            assert_same_values(converted(a, to, bits=bits, layout=layout), expected)


ROUNDINGS = {
    "CAST_RINT": np.rint,
    "CAST_ROUND": lambda a: np.copysign(np.floor(abs(a) + 0.5), a),
    "CAST_FLOOR": np.floor,
    "CAST_CEIL": np.ceil,
    "CAST_TRUNC": np.trunc,
}


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding_modes(name):
    mode, quarters = pl.VFRoundMode[name], np.arange(-32, 32, dtype=np.float32) / 4

    def body(a, b, mask, out):
        vf.store_align(out, vf.truncate(vf.load_align(a), mask, round_mode=mode), mask)

    assert_same_values(run(body, quarters), ROUNDINGS[name](quarters))
    np.testing.assert_array_equal(converted(quarters, pl.DT_INT32, rounding=name), ROUNDINGS[name](quarters))
    # From 1024 to 2048 the FP16 numbers are the integers.
    large = quarters + np.copysign(np.float32(1500), quarters)
    np.testing.assert_array_equal(converted(large, pl.DT_FP16, rounding=name)[::2], ROUNDINGS[name](large))


@pytest.mark.parametrize(("dialect", "reference"), [("latest", np.rint), ("2026-08", np.trunc)])
def test_the_default_rounding_of_truncate_depends_on_the_dialect(dialect, reference):
    with tilepipe.options(dialect=dialect):
        assert_same_values(lanewise("truncate", numbers(pl.DT_FP32)), reference(numbers(pl.DT_FP32)))


def test_saturate_decides_only_once_the_control_register_lets_it():
    def before():
        pl.set_ctrl_spr(60, 60, 0)

    a = np.full(64, 70000, np.float32)
    assert converted(a, pl.DT_FP16, saturate="ON")[0] == np.inf
    assert converted(a, pl.DT_FP16, saturate="ON", before=before)[0] == 65504
    assert converted(a, pl.DT_INT16)[0] == 32767
    assert converted(a, pl.DT_INT16, before=before)[0] == 70000 - 65536


@pytest.mark.parametrize("layout", range(4))
def test_four_bit_elements_convert_in_pairs_with_the_first_in_the_low_half(layout):
    a = np.random.default_rng(0).uniform(-6, 6, 128).astype(ml_dtypes.bfloat16)
    codes = a.astype(np.float32).astype(ml_dtypes.float4_e2m1fn)
    expected = np.zeros(256, np.uint8)
    expected[layout::4] = codes.view(np.uint8)[::2] | codes.view(np.uint8)[1::2] << 4
    assert_same_values(converted(a, pl.DT_FP4E2M1, layout=layout), expected)
    assert_same_values(
        converted(expected, pl.DT_BF16, layout=layout, view=pl.DT_FP4E2M1), np.float32(codes).astype(a.dtype)
    )


def test_muls_cast_rounds_the_exact_product_away_from_zero():
    def body(a, b, mask, out):
        result = vf.muls_cast(vf.load_align(a), 1 - 2**-23, mask, dtype=pl.DT_FP16, layout=pl.CastLayout.ONE)
        vf.store_align(out, result, vf.create_mask(dtype=pl.DT_FP16))
        vf.store_align(out, vf.muls_cast(vf.load_align(a, 64), 0.5, mask), vf.create_mask(dtype=pl.DT_FP16), 128)

    # In FP32 the first product would round up to the tie 1024.5.
    result = run(body, np.float32([1024.5 + 2**-13] * 64 + [2049] * 64), out=(256, np.float16))
    assert result.tolist() == [0, 1024] * 64 + [1025, 0] * 64
