"""Element-wise, fused, compare and select operations against NumPy."""

import operator
from fractions import Fraction

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import FIX, FLOATS, INTEGERS, MTE1, MTE2, NUMPY, M, assert_same_values, sync, tile
from kit.tiles import (
    ALL,
    SHAPE,
    VALID,
    Operand,
    cases,
    divide,
    flushed,
    hard_values,
    inside,
    maximum,
    minimum,
    run,
    tails,
    with_inside,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NO_BYTES = [dtype for dtype in ALL if dtype.bits() > 8]
SHORT_INTEGERS = [dtype for dtype in INTEGERS if dtype.bits() < 64]
WORDS = [dtype for dtype in NO_BYTES if dtype.bits() < 64]
DIVISIBLE = [dtype for dtype in NO_BYTES if dtype != pl.DT_BF16]
HALF_AND_FLOAT = [pl.DT_FP16, pl.DT_FP32]


def relu(x):
    return maximum(x, np.zeros_like(x))


def remainder(a, b):
    return a - divide(a, b) * b if a.dtype.kind in "iu" else np.where(np.fmod(a, b) == 0, np.fmod(a, b), np.mod(a, b))


UNARY = {
    "neg": (NO_BYTES, np.negative),
    "abs": ([*HALF_AND_FLOAT, pl.DT_INT8, pl.DT_INT16, pl.DT_INT32], np.abs),
    "relu": ([*HALF_AND_FLOAT, pl.DT_INT32], relu),
    "not_": (SHORT_INTEGERS, np.invert),
    "sqrt": (HALF_AND_FLOAT, lambda x: np.sqrt(flushed(x))),
    "recip": (HALF_AND_FLOAT, lambda x: divide(np.ones_like(x), x)),
}
BINARY = {
    "add": (ALL, np.add, "adds"),
    "sub": (ALL, np.subtract, "subs"),
    "mul": (NO_BYTES, np.multiply, "muls"),
    "div": (DIVISIBLE, divide, "divs"),
    "rem": (DIVISIBLE, remainder, "rems"),
    "maximum": (ALL, maximum, "maxs"),
    "minimum": (ALL, minimum, "mins"),
    "and_": (SHORT_INTEGERS, np.bitwise_and, "ands"),
    "or_": (SHORT_INTEGERS, np.bitwise_or, "ors"),
    "xor": (SHORT_INTEGERS, np.bitwise_xor, "xors"),
    "shl": (INTEGERS, np.left_shift, "shls"),
    "shr": (INTEGERS, np.right_shift, "shrs"),
}


@pytest.mark.parametrize(("name", "dtype"), cases(UNARY), ids=str)
def test_unary(name, dtype):
    operation = getattr(pl, name)

    def body(out, src, c, d, e):
        operation(out, src)

    old, x = hard_values(dtype, 0), hard_values(dtype, 1)
    assert_same_values(run(body, *tails(old, x))[0], with_inside(old, UNARY[name][1](inside(x))))


@pytest.mark.parametrize("dtype", HALF_AND_FLOAT, ids=str)
@pytest.mark.parametrize(
    ("name", "reference", "ulps"), [("exp", np.exp, 1), ("log", np.log, 1), ("rsqrt", lambda x: 1 / np.sqrt(x), 1.5)]
)
def test_elementary_functions_are_close(name, reference, ulps, dtype):
    operation = getattr(pl, name)

    def body(x, b, c, d, e):
        operation(x, x)

    x = flushed(hard_values(dtype, 0, (64, 512)))
    x[0] = np.linspace(-90, 90, 512)
    exact = reference(x.astype(np.float64))
    rounded = flushed(exact.astype(x.dtype))
    (out,) = run(body, x)
    special = ~np.isfinite(rounded) | (rounded == 0)
    assert_same_values(out[special], rounded[special])
    assert np.all((np.abs(out - exact) <= ulps * np.spacing(np.abs(rounded)).astype(np.float64))[~special])


@pytest.mark.parametrize(("name", "expected"), [("log", -np.inf), ("rsqrt", np.inf), ("sqrt", 0), ("recip", np.inf)])
def test_a_subnormal_input_counts_as_zero(name, expected):
    operation = getattr(pl, name)

    def body(x, b, c, d, e):
        operation(x, x)

    assert np.all(run(body, np.full((1, 8), 1e-38, np.float32))[0] == expected)


@pytest.mark.parametrize(("name", "dtype"), cases(BINARY), ids=str)
def test_binary_with_a_tile_and_with_a_scalar(name, dtype):
    _, reference, scalar_name = BINARY[name]
    operation, with_scalar = getattr(pl, name), getattr(pl, scalar_name)
    needs_tmp = name == "xor"

    def body(out, lhs, rhs, other, tmp):
        if needs_tmp:
            operation(out, lhs, rhs, tmp)
            operation(other, lhs, 3, tmp)
            with_scalar(lhs, lhs, 5, tmp)
        else:
            operation(out, lhs, rhs)
            operation(other, lhs, 3)
            with_scalar(lhs, lhs, 5)

    old, a, b = (hard_values(dtype, seed) for seed in range(3))
    if name in ("div", "rem") and dtype.is_int():
        b[b == 0] = 7
    if name in ("shl", "shr"):
        b %= dtype.bits()
    out, lhs, _, other = run(body, *tails(old, a, b, old))
    assert_same_values(out, with_inside(old, inside(reference(a, b))))
    assert_same_values(other, with_inside(old, inside(reference(a, np.full_like(a, 3)))))
    assert_same_values(lhs, with_inside(a, inside(reference(a, np.full_like(a, 5)))))


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_expands_fills_the_valid_shape(dtype):
    def body(out, b, c, d, e):
        pl.expands(out, pl.get_block_num() + 6)

    old = hard_values(dtype, 0)
    assert_same_values(run(body, *tails(old))[0], with_inside(old, np.full(VALID, 7, old.dtype)))


def fused(a, b, c):
    """a * b + c, rounded once."""
    if a.dtype.kind in "iu":
        return a * b + c
    wide = a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)
    for index in map(tuple, np.argwhere(np.isfinite(wide) & (wide != 0))):
        exact = Fraction(float(a[index])) * Fraction(float(b[index])) + Fraction(float(c[index]))
        unit = Fraction(2) ** max(int(np.frexp(wide[index])[1]) - PRECISION[a.dtype][0], PRECISION[a.dtype][1])
        wide[index] = np.copysign(float(round(exact / unit) * unit), wide[index])
    return wide.astype(a.dtype)


#: Significant bits, and the exponent of the smallest value.
PRECISION = {
    np.dtype(NUMPY[dtype]): entry for dtype, entry in zip(FLOATS, [(11, -24), (8, -133), (24, -149)], strict=True)
}

# What `out` and `lhs` hold afterwards.
FUSED = {
    "add_relu": ([*HALF_AND_FLOAT, pl.DT_INT32], lambda out, a, b: (relu(a + b), a + b)),
    "sub_relu": (HALF_AND_FLOAT, lambda out, a, b: (relu(a - b), a - b)),
    "mul_add_dst": (NO_BYTES, lambda out, a, b: (a * b + out, a)),
    "fused_mul_add": (WORDS, lambda out, a, b: (fused(out, a, b), a)),
    "fused_mul_add_relu": (WORDS, lambda out, a, b: (relu(fused(out, a, b)), a)),
}


@pytest.mark.parametrize(("name", "dtype"), cases(FUSED), ids=str)
def test_fused(name, dtype):
    operation = getattr(pl, name)

    def body(out, lhs, rhs, d, e):
        operation(out, lhs, rhs)

    before = [hard_values(dtype, seed) for seed in range(3)]
    after = run(body, *tails(*before))
    for actual, old, new in zip(after, before, FUSED[name][1](*map(inside, before)), strict=False):
        assert_same_values(actual, with_inside(old, new))


@pytest.mark.parametrize("dtype", WORDS, ids=str)
def test_addc_in_place_of_its_last_operand(dtype):
    def body(a, b, c, d, e):
        pl.addc(c, a, b, c)

    a, b, c = (hard_values(dtype, seed) for seed in range(3))
    assert_same_values(run(body, *tails(a, b, c))[2], with_inside(c, inside(a + b + c)))


@pytest.mark.parametrize("dtypes", [(pl.DT_FP32,) * 2, (pl.DT_FP16,) * 2, (pl.DT_FP32, pl.DT_FP16)], ids=str)
def test_axpy(dtypes):
    def body(out, src, c, d, e):
        pl.axpy(out, src, 0.3)

    old, x = hard_values(dtypes[0], 0), hard_values(dtypes[1], 1)
    expected = fused(x.astype(old.dtype), np.full_like(x, 0.3).astype(old.dtype), old)
    assert_same_values(run(body, *tails(old, x))[0], with_inside(old, inside(expected)))


@pytest.mark.parametrize("target", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("add_relu_cast", lambda a, b: relu(a + b)),
        ("sub_relu_cast", lambda a, b: relu(a - b)),
        ("mul_cast", np.multiply),
    ],
)
def test_fused_with_a_cast(name, reference, target):
    operation = getattr(pl, name)

    def body(out, lhs, rhs, d, e):
        operation(out, lhs, rhs, target_type=target, mode=pl.RoundMode.CAST_RINT)

    old, a, b = hard_values(target, 0), hard_values(pl.DT_FP32, 1), hard_values(pl.DT_FP32, 2)
    out, lhs, _ = run(body, *tails(old, a, b))
    assert_same_values(out, with_inside(old, inside(reference(a, b)).astype(old.dtype)))
    assert_same_values(lhs, with_inside(a, inside(reference(a, b))))


PARTIAL = {
    "partadd": (ALL, np.add),
    "partmul": (SHORT_INTEGERS + FLOATS, np.multiply),
    "partmax": (ALL, maximum),
    "partmin": (ALL, minimum),
}


@pytest.mark.parametrize(("name", "dtype"), cases(PARTIAL), ids=str)
def test_partial_with_either_source_smaller(name, dtype):
    operation = getattr(pl, name)

    def body(out, whole, part, d, e):
        operation(out, whole, part)
        operation(whole, part, whole)

    old, a, b = (hard_values(dtype, seed) for seed in range(3))
    out, whole, _ = run(body, *tails(old, a), Operand(b, (3, 70)))
    expected = with_inside(a, inside(PARTIAL[name][1](a, b), (3, 70)))
    assert_same_values(whole, expected)
    assert_same_values(out, with_inside(old, inside(expected)))


@pytest.mark.parametrize("dtype", ALL, ids=str)
@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_compare_then_select(name, dtype):
    compare, reference = getattr(pl, name), getattr(operator, name)
    takes_scalar = dtype != pl.DT_BF16

    def body(out, mask, lhs, rhs, tmp):
        compare(mask, lhs, rhs)
        pl.select(out, mask, lhs, rhs, tmp)
        compare(mask, lhs, 1)
        if takes_scalar:
            pl.select(rhs, mask, rhs, 9, tmp)

    old, a, b = (hard_values(dtype, seed) for seed in range(3))
    blank = np.full(SHAPE, 0xAA, np.uint8)
    out, mask, _, rhs = run(body, *tails(old, blank, a, b))
    holds = reference(a, np.ones_like(a))
    assert_same_values(out, with_inside(old, inside(np.where(reference(a, b), a, b))))
    assert_same_values(mask, with_inside(blank, np.packbits(inside(holds), axis=1, bitorder="little")))
    if takes_scalar:
        assert_same_values(rhs, with_inside(b, inside(np.where(holds, b, np.full_like(b, 9)))))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_saturate_when_the_control_register_says_so(dtype):
    def body(total, difference, a, b, e):
        pl.set_ctrl_spr(53, 53, 1)
        pl.add(total, a, b)
        pl.sub(difference, a, b)

    a, b = hard_values(dtype, 0), hard_values(dtype, 1)
    limits = np.iinfo(a.dtype)
    for actual, exact in zip(run(body, a, a, a, b), (operator.add, operator.sub), strict=False):
        assert_same_values(
            actual, exact(a.astype(object), b.astype(object)).clip(limits.min, limits.max).astype(a.dtype)
        )


def test_expands_fills_l1_on_the_cube_core():
    spaces = pl.MemorySpace

    @pl.jit()
    def square(out: pl.Tensor[[16, 16], pl.DT_FP32]):
        threes = tile([16, 16], pl.DT_FP16, space=spaces.Mat)
        left, right = tile([16, 16], pl.DT_FP16, space=spaces.Left), tile([16, 16], pl.DT_FP16, space=spaces.Right)
        product = tile([16, 16], pl.DT_FP32, space=spaces.Acc)
        with pl.section_cube():
            pl.expands(threes, 3)
            sync(MTE2, MTE1)
            pl.move(left, threes)
            pl.move(right, threes)
            sync(MTE1, M)
            pl.matmul(product, left, right)
            sync(M, FIX)
            pl.store(out, product, [0, 0])

    out = np.zeros((16, 16), np.float32)
    square(out)
    assert np.all(out == 16 * 9)


def test_a_source_that_overlaps_the_result_is_read_first():
    def body(whole, b, c, d, e):
        pl.neg(tile([1, 256], pl.DT_FP32, 32), tile([1, 256], pl.DT_FP32, 0))

    x = np.arange(264, dtype=np.float32)[None]
    assert_same_values(run(body, x)[0][:, 8:], -x[:, :256])


def test_each_operand_keeps_its_own_pitch():
    def body(out, wide, c, d, e):
        pl.add(out, wide, wide)

    wide = np.arange(4 * 24, dtype=np.int32).reshape(4, 24)
    assert_same_values(run(body, np.zeros((3, 8), np.int32), wide)[0], 2 * wide[:3, :8])
