"""Arithmetic, comparisons, conversions and reductions on registers, against NumPy."""

import hashlib
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import FLOATS, INTEGERS, NUMPY, assert_same_values
from vf.kit import BY_WIDTH, SIGNED, active, lanes_of, mask_bits, numbers, random_mask, register, run, zeroed

vf = pl.Vf
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
MASKS = [np.ones(256, bool), random_mask()]


def lanewise(name, *arrays, scalar=None, bits=None):
    """Gives every lane of the result, so that inactive ones show."""
    operation, count = getattr(vf, name), len(arrays)

    def body(a, b, mask, out):
        sources = (vf.load_align(a), vf.load_align(b) if scalar is None else scalar)
        result = operation(*sources[: count if scalar is None else 2], mask)
        vf.store_align(out, result, vf.create_mask(dtype=pl.DT_UINT8))

    return run(body, *arrays, bits=bits)


def wide(array):
    return array if array.dtype.kind in "iu" else array.astype(np.float64)


def larger(a, b):
    return np.where((a == b) & (a == 0), a + b, np.maximum(a, b))


def smaller(a, b):
    return np.where((a == b) & (a == 0), -(-a - b), np.minimum(a, b))


def quotient(a, b):
    if a.dtype.kind == "f":
        return a / b
    exact = [
        -1 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
        for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ]
    return np.array([x % 2**64 for x in exact], np.uint64).astype(a.dtype)


EVERY = INTEGERS + FLOATS
EXACT = {
    "abs": (np.abs, SIGNED + FLOATS),
    "neg": (np.negative, SIGNED + FLOATS),
    "relu": (lambda a: larger(a, np.zeros_like(a)), SIGNED + FLOATS),
    "sqrt": (np.sqrt, FLOATS),
    "not_": (np.invert, INTEGERS),
    "add": (np.add, EVERY),
    "sub": (np.subtract, EVERY),
    "mul": (np.multiply, EVERY),
    "div": (quotient, EVERY),
    "max": (larger, EVERY),
    "min": (smaller, EVERY),
    "abs_sub": (lambda a, b: abs(a - b), FLOATS),
    "prelu": (lambda a, b: np.where(a >= 0, a, a * b), FLOATS),
    "and_": (np.bitwise_and, BY_WIDTH),
    "or_": (np.bitwise_or, BY_WIDTH),
    "xor": (np.bitwise_xor, BY_WIDTH),
}
UNARY = {"abs", "neg", "relu", "sqrt", "not_"}


@pytest.mark.parametrize("name", EXACT)
def test_lanewise_operations_are_exact_and_clear_inactive_lanes(name):
    reference, dtypes = EXACT[name]
    for dtype in dtypes:
        arrays = [numbers(dtype, seed) for seed in range(1 if name in UNARY else 2)]
        expected = reference(*map(wide, arrays)).astype(arrays[0].dtype)
        for bits in MASKS:
            assert_same_values(lanewise(name, *arrays, bits=bits), zeroed(bits, expected))


@pytest.mark.parametrize(
    ("name", "like"),
    [("adds", "add"), ("subs", "sub"), ("muls", "mul"), ("maxs", "max"), ("mins", "min"), ("leaky_relu", "prelu")],
)
def test_a_scalar_operand_acts_in_every_lane(name, like):
    reference, dtypes = EXACT[like]
    for dtype in dtypes:
        a, scalar = numbers(dtype), 3 if dtype.is_int() else 0.3
        expected = reference(wide(a), wide(np.full_like(a, scalar))).astype(a.dtype)
        assert_same_values(lanewise(name, a, scalar=scalar, bits=MASKS[1]), zeroed(MASKS[1], expected))


@pytest.mark.parametrize(("dtype", "tolerance"), [(pl.DT_FP32, 3e-7), (pl.DT_FP16, 1e-3), (pl.DT_BF16, 8e-3)])
def test_exponentials_and_logarithms(dtype, tolerance):
    a = numbers(dtype)
    for name, reference in {"exp": np.exp, "ln": np.log, "log": np.log, "log2": np.log2, "log10": np.log10}.items():
        expected = zeroed(MASKS[1], reference(wide(a)).astype(a.dtype))
        np.testing.assert_allclose(wide(lanewise(name, a, bits=MASKS[1])), wide(expected), rtol=tolerance)


def test_exp_has_no_subnormal_results():
    assert not lanewise("exp", np.linspace(-88, -104, 64, dtype=np.float32)).any()


@pytest.mark.parametrize("layout", [pl.CastLayout.ZERO, pl.CastLayout.ONE])
@pytest.mark.parametrize("dtype", [pl.DT_FP32, pl.DT_FP16])
def test_exp_sub_reads_the_lanes_and_mask_bits_of_its_layout(dtype, layout):
    def body(a, b, mask, out):
        vf.store_align(out, vf.exp_sub(vf.load_align(a), vf.load_align(b), mask, layout=layout), vf.create_mask())

    a, b = numbers(dtype), numbers(dtype, 1)
    picked = slice(None) if dtype == pl.DT_FP32 else slice(layout.value, None, 2)
    expected = np.where(active(MASKS[1], a), np.exp(wide(a.astype(np.float32) - b.astype(np.float32))), 0)[picked]
    np.testing.assert_allclose(run(body, a, b, bits=MASKS[1], out=(64, np.float32)), expected, rtol=2e-7)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts_beyond_the_width_leave_only_the_sign(dtype):
    a, width = numbers(dtype), dtype.bits()
    counts = (np.arange(a.size) * 3 % (width + 9)).astype(a.dtype)
    for name, shift in ("shift_left", int.__lshift__), ("shift_right", int.__rshift__):
        for by, actual in (counts, lanewise(name, a, counts)), (np.full(a.size, 256), lanewise(name, a, scalar=256)):
            exact = [shift(x, n) % 2**width for x, n in zip(a.tolist(), by.tolist(), strict=True)]
            assert_same_values(actual, np.array(exact, np.uint64).astype(a.dtype))


def test_integer_arithmetic_saturates_when_the_control_register_says_so():
    def before():
        pl.set_ctrl_spr(53, 53, 1)

    def body(a, b, mask, out):
        vf.store_align(out, vf.add(vf.load_align(a), vf.load_align(b), mask), mask)

    a, b = numbers(pl.DT_INT16), numbers(pl.DT_INT16, 1)
    np.testing.assert_array_equal(run(body, a, b, before=before), np.clip(a.astype(int) + b, -32768, 32767))


def test_multiply_adds_round_once_and_read_their_target():
    def body(a, b, mask, out):
        x, y, every = vf.load_align(a), vf.load_align(b), vf.create_mask()
        first = second = third = vf.load_align(b, 64)
        vf.store_align(out, vf.axpy_acc(first, x, 1 + 2**-12, mask), every, 192)
        vf.store_align(out, vf.mul_add_dst_acc(first, x, y, mask), every, 256)
        vf.store_align(out, vf.mul_dst_add_acc(first, x, y, mask), every, 320)
        first = vf.axpy(x, 1 + 2**-12, mask)
        second = vf.mul_add_dst(x, y, mask)
        third = vf.mul_dst_add(x, y, mask)
        vf.store_align(out, first, every, 0)
        vf.store_align(out, second, every, 64)
        vf.store_align(out, third, every, 128)

    x, y, old = (1 + np.random.default_rng(0).integers(1, 2**20, (3, 64)) * 2.0**-20) * [[1], [1], [-1]]
    exact = [old + x * (1 + 2**-12), old + x * y, old * x + y] * 2
    actual = run(body, np.float32(x), np.float32([*y, *old]), bits=MASKS[1], out=(384, np.float32))
    assert_same_values(actual, np.concatenate([zeroed(MASKS[1], np.float32(each)) for each in exact]))
    assert (np.float32(exact[1]) != np.float32(old) + np.float32(x * y)).any()


@pytest.mark.parametrize("dtype", [pl.DT_INT32, pl.DT_UINT32])
def test_long_multiplication(dtype):
    def body(a, b, mask, out):
        low, high = vf.mull(vf.load_align(a), vf.load_align(b), mask)
        vf.store_align(out, low, high, mask, dist=pl.StoreDist.INTLV)

    a, b = numbers(dtype), numbers(dtype, 1)
    np.testing.assert_array_equal(run(body, a, b, out=(64, np.int64)), a.astype(np.int64) * b)


@pytest.mark.parametrize(("name", "reference", "start"), [("addc", np.add, "ALLF"), ("subc", np.subtract, "ALL")])
def test_carries_chain_into_64_bit_arithmetic(name, reference, start):
    operation, pattern = getattr(vf, name), pl.MaskPattern[start]

    def body(a, b, mask, out):
        a_low, a_high = vf.load_align(a, dist=pl.LoadDist.DINTLV_B32, dtype=pl.DT_UINT32)
        b_low, b_high = vf.load_align(b, dist=pl.LoadDist.DINTLV_B32, dtype=pl.DT_UINT32)
        carry, low = operation(a_low, b_low, vf.create_mask(pattern), mask)
        carry, high = operation(a_high, b_high, carry, mask)
        vf.store_align(out, low, high, mask, dist=pl.StoreDist.INTLV_B32)

    a, b = register(pl.DT_UINT64, 0, 2), register(pl.DT_UINT64, 1, 2)
    np.testing.assert_array_equal(run(body, a, b), reference(a, b))


@pytest.mark.parametrize("name", ["add", "max", "min"])
def test_merging_keeps_the_inactive_lanes_of_the_target(name):
    operation = getattr(vf, name)

    def body(a, b, mask, out):
        kept = vf.full(7.0)
        kept = operation(vf.load_align(a), vf.load_align(b), mask, mode=pl.MergeMode.MERGING)
        vf.store_align(out, kept, vf.create_mask())

    a, b = numbers(pl.DT_FP32), numbers(pl.DT_FP32, 1)
    assert_same_values(run(body, a, b, bits=MASKS[1]), np.where(active(MASKS[1], a), EXACT[name][0](a, b), 7))


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparisons_set_the_first_bit_of_each_active_lane(name):
    operation, reference = getattr(vf, name), getattr(np.ndarray, f"__{name}__")

    def body(a, b, mask, out):
        vf.store_align(out, operation(vf.load_align(a), vf.load_align(b), mask))
        vf.store_align(out + 32, operation(vf.load_align(a), 1, mask))

    for dtype in EVERY:
        a, b = numbers(dtype), numbers(dtype, 1)
        b[8::3] = a[8::3]
        expected = np.zeros((2, 256), bool)
        expected[:, :: a.itemsize] = [reference(wide(a), wide(b)), reference(wide(a), 1)] & active(MASKS[1], a)
        np.testing.assert_array_equal(mask_bits(run(body, a, b, bits=MASKS[1], out=(64, np.uint8))), expected.ravel())


def converted(source, to, *, bits=None, layout=0, rounding=None, view=None, saturate="OFF", **options):
    place, mode, clamp = list(pl.CastLayout)[layout], rounding and pl.VFRoundMode[rounding], pl.SaturateMode[saturate]

    def body(a, b, mask, out):
        result = vf.astype(vf.load_align(a, dtype=view), mask, to, place, mode, clamp)
        vf.store_align(out, result, vf.create_mask(dtype=pl.DT_UINT8), dist=pl.StoreDist.NORM_B8)

    host = np.dtype(NUMPY.get(to, np.uint8))
    return run(body, source, bits=bits, out=(256 // host.itemsize, host), **options)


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


@pytest.mark.parametrize("dtype", [pl.DT_FP32, pl.DT_FP16, pl.DT_INT16, pl.DT_UINT16, pl.DT_INT32, pl.DT_UINT32])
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


def digest():
    """Of the operations whose bits NumPy does not fix, on any bit patterns."""
    results = []
    for dtype in FLOATS:
        for a, b in (register(dtype), register(dtype, 1)), (numbers(dtype), numbers(dtype, 1)):
            results += [lanewise(name, a) for name in ("exp", "ln", "log2", "log10", "sqrt", "relu", "abs", "neg")]
            results += [lanewise(name, a, b) for name in ("add", "mul", "div", "max", "min", "prelu")]
            others = FLOATS[:2] if dtype == pl.DT_FP32 else [pl.DT_FP32]
            results += [converted(a, to, rounding=mode) for to in others for mode in ("CAST_RINT", "CAST_ROUND")]
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()


@pytest.mark.parametrize("target", ["baseline", "avx2"])
def test_every_simd_target_gives_the_same_bits(target):
    """The other process also runs the tests that reach the remaining handlers that are built for each target."""
    environment = {**os.environ, "TILEPIPE_SIMD": target, "PYTHONPATH": os.pathsep.join(sys.path)}
    script = """
import warnings; warnings.simplefilter("ignore", RuntimeWarning)
from vf import test_vf_compute as compute, test_vf_lanes as lanes, test_vf_memory as memory
from vf.kit import BY_WIDTH, pl
for name in "eq", "ne", "lt", "ge": compute.test_comparisons_set_the_first_bit_of_each_active_lane(name)
for name in "add", "xor": compute.test_lanewise_operations_are_exact_and_clear_inactive_lanes(name)
for pairs in "FP32:FP16,BF16", "FP16:FP32":
    compute.test_conversions_follow_their_layout_and_the_mask_of_the_source(pairs)
compute.test_reductions(pl.DT_FP32, 1)
compute.test_multiply_adds_round_once_and_read_their_target()
for dtype in BY_WIDTH: lanes.test_select_and_moves(dtype), lanes.test_interleaving_registers_and_masks(dtype)
for name in memory.LOADS: memory.test_load_distributions(name)
memory.test_masks_are_loaded_and_stored_as_bits()
print(compute.digest())
"""
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False)
    assert done.stdout.strip() == digest(), done.stderr
