"""Arithmetic and comparisons on registers, against NumPy."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import FLOATS, INTEGERS, NUMPY, assert_same_values
from kit.registers import BY_WIDTH, MASKS, SIGNED, active, lanewise, mask_bits, numbers, register, run, wide, zeroed

vf = pl.Vf
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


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


def test_a_multiply_add_of_halves_is_not_rounded_to_fp32_first():
    def body(a, b, mask, out):
        x, y, total = vf.load_align(a), vf.load_align(b), vf.load_align(b, 128)
        total = vf.mul_add_dst(x, y, mask)
        vf.store_align(out, total, mask)

    # The product is 1 + 2**-15, so each sum lies just above the middle between two FP16 values.
    x, y, old = np.full(128, 1 + 2**-5), np.full(128, 1 - 2**-5 + 2**-10), 2048.0 + 2 * np.arange(128)
    expected = np.float16(old + x * y)
    assert (np.float16(np.float32(old + x * y)) != expected).any()
    assert_same_values(run(body, np.float16(x), np.float16([*y, *old])), expected)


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


@pytest.mark.parametrize("dtype, bits", [(pl.DT_FP16, 11), (pl.DT_BF16, 8)], ids=str)
def test_a_multiply_add_of_halves_is_not_rounded_through_fp32(dtype, bits):
    def body(a, b, mask, out):
        total = vf.load_align(b)
        total = vf.mul_add_dst(vf.load_align(a), vf.load_align(a, 128), mask)
        vf.store_align(out, total, mask)

    # The product lies halfway between two values, and the addend, too small for FP32 to keep, decides the side.
    unit, host = 2.0 ** (1 - bits), NUMPY[dtype]
    factors = np.repeat([1 + unit, 1.5 * 2**8], 128).astype(host)
    tiny = np.resize([2.0**-24, -(2.0**-24)], 128).astype(host)
    below, above = (1.5 + unit) * 2**8, (1.5 + 2 * unit) * 2**8
    assert run(body, factors, tiny, out=(128, host)).astype(np.float64).tolist() == [above, below] * 64
