"""Each scalar function of `pl.simt`, against NumPy in double precision or Python's exact integers."""

import math
from fractions import Fraction

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import DTYPES, FLOATS, INTEGERS, NUMPY, assert_refused, assert_same_values, random_bits

WORDS = [pl.DT_INT32, pl.DT_UINT32]
LONG_WORDS = [*WORDS, pl.DT_INT64, pl.DT_UINT64]
COUNT = 256


def program(function, result, *columns):
    """A kernel in which thread i stores `function` of element i of each column, and its arguments."""
    arity = len(columns)
    columns = [*columns, *[columns[0]] * (4 - arity)]
    count = len(columns[0])
    tx, ty, tz, tw = (pl.Tensor[[count], DTYPES[column.dtype]] for column in columns)

    @pl.simt.function(max_threads=count)
    def each(out, x, y, z, w):
        i = pl.simt.linear_thread_idx()
        out[i] = function(*(x[i], y[i], z[i], w[i])[:arity])

    @pl.jit
    def kernel(out: pl.Tensor[[count], result], x: tx, y: ty, z: tz, w: tw):
        with pl.section_vector():
            each[count](out, x, y, z, w)

    return kernel, np.zeros(count, NUMPY[result]), *columns


def evaluate(function, result, *columns):
    kernel, out, *columns = program(function, result, *columns)
    kernel(out, *columns)
    return out


def reals(dtype, seed):
    special = [0, -0.0, 1, -1, 0.5, -2.5, np.inf, -np.inf, np.nan, 60000, 1e-4]
    generator = np.random.default_rng(seed)
    values = generator.normal(size=COUNT) * generator.choice([0.3, 3, 30], COUNT)
    values[:121] = np.repeat(special, 11) if seed % 2 else np.tile(special, 11)
    return values.astype(NUMPY[dtype])


def from_math(function, at_poles):
    def total(x):
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return at_poles(x)

    return np.vectorize(total, otypes=[float])


def norm(*parts):
    return np.where(np.isinf(parts).any(0), np.inf, np.sqrt(np.square(parts).sum(0)))


def sinpi(x):
    return np.where(np.isfinite(x) & (x == np.rint(x)), 0, np.sin(np.pi * np.fmod(x, 2)))


def cospi(x):
    return np.where(np.abs(np.fmod(x, 1)) == 0.5, 0, np.cos(np.pi * np.fmod(x, 2)))


def binary_exponent(x):
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x)))


SAME_IN_NUMPY = [
    "sqrt",
    "cbrt",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
]
UNARY = {name: getattr(np, name) for name in SAME_IN_NUMPY} | {
    **{f"a{name}": getattr(np, f"arc{name}") for name in SAME_IN_NUMPY[-6:]},
    "abs": np.abs,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcp": np.reciprocal,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10**x,
    "logb": binary_exponent,
    "sinpi": sinpi,
    "cospi": cospi,
    "tanpi": lambda x: sinpi(x) / cospi(x),
    "erf": from_math(math.erf, None),
    "erfc": from_math(math.erfc, None),
    "normcdf": lambda x: from_math(math.erfc, None)(-x / 2**0.5) / 2,
    "lgamma": from_math(math.lgamma, lambda x: math.inf),
    "tgamma": from_math(math.gamma, lambda x: math.copysign(math.inf, x) if x == 0 else math.nan),
    "saturate": lambda x: np.nan_to_num(x).clip(0, 1),
}
BINARY = {
    "min": np.fmin,
    "max": np.fmax,
    "min_nan": np.minimum,
    "max_nan": np.maximum,
    "pow": np.power,
    "atan2": np.arctan2,
    "hypot": norm,
    "rhypot": lambda *parts: 1 / norm(*parts),
    "fmod": np.fmod,
    "remainder": lambda x, y: np.where(np.isinf(y) & np.isfinite(x), x, x - y * np.rint(x / y)),
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "copysign": np.copysign,
}
REAL = [
    *((name, 1, reference) for name, reference in UNARY.items()),
    *((name, 2, reference) for name, reference in BINARY.items()),
    ("fma", 3, lambda x, y, z: x * y + z),
    ("fma_relu", 3, lambda x, y, z: np.maximum(x * y + z, 0)),
    *((f"norm{arity}d", arity, norm) for arity in (3, 4)),
    *((f"rnorm{arity}d", arity, BINARY["rhypot"]) for arity in (3, 4)),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "arity", "reference"), REAL)
def test_real_functions(dtype, name, arity, reference):
    columns = [reals(dtype, seed) for seed in range(arity)]
    actual = evaluate(getattr(pl.simt, name), dtype, *columns)
    with np.errstate(all="ignore"):
        expected = reference(*(column.astype(float) for column in columns)).astype(actual.dtype)
    np.testing.assert_array_equal(actual.astype(float), expected.astype(float))


PREDICATES = {
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "signbit": np.signbit,
    "ilogb": lambda x: np.nan_to_num(binary_exponent(x), nan=-np.inf).clip(-(2**31), 2**31 - 1),
    "equ": np.equal,
    "geu": np.greater_equal,
    "gtu": np.greater,
    "leu": np.less_equal,
    "ltu": np.less,
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", PREDICATES)
def test_predicates(dtype, name):
    columns = [reals(dtype, seed) for seed in range(2 if name.endswith("u") else 1)]
    wide = [column.astype(float) for column in columns]
    with np.errstate(all="ignore"):
        expected = PREDICATES[name](*wide)
    if len(columns) == 2:
        expected |= np.isnan(wide).any(0)
    np.testing.assert_array_equal(evaluate(getattr(pl.simt, name), pl.DT_INT32, *columns), expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nextafter_and_scaling(dtype):
    x, y = reals(dtype, 0), reals(dtype, 1)
    powers = np.arange(-128, 128, dtype=np.int32) * 2
    with np.errstate(all="ignore"):
        neighbours, scaled = np.nextafter(x, y), np.ldexp(x.astype(float), powers).astype(x.dtype)
    np.testing.assert_array_equal(evaluate(pl.simt.nextafter, dtype, x, y).astype(float), neighbours.astype(float))
    for function in (pl.simt.ldexp, pl.simt.scalbn):
        assert_same_values(evaluate(function, dtype, x, powers), scaled)


def test_fma_rounds_once():
    # The product is halfway between two FP32 values, and the addend is too small for a double to keep.
    x, z = np.full(2, 1 + 2**-12, np.float32), np.array([2**-80, -(2**-80)], np.float32)
    assert evaluate(pl.simt.fma, pl.DT_FP32, x, x, z).tolist() == [1 + 2**-11 + 2**-23, 1 + 2**-11]


def test_values_reported_from_boards():
    x = np.array([2**-149, -(2**-149), 2**-126, -np.nan], np.float32)
    bits = evaluate(pl.simt.rsqrt, pl.DT_FP32, x).view(np.uint32)
    assert bits.tolist() == [0x7F800000, 0x7FFFFFFF, 0x5F000000, 0x7FFFFFFF]


ROUNDINGS = {
    "rint": np.rint,
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding_gives_only_positive_zeros(dtype, name):
    x, function, mode = reals(dtype, 0), getattr(pl.simt, name), pl.RoundMode[f"CAST_{name.upper()}"]
    whole = ROUNDINGS[name](x.astype(float)) + 0.0
    assert_same_values(evaluate(function, dtype, x), whole.astype(x.dtype))

    def by_cast(value):
        return pl.simt.cast(value, pl.DT_INT16, mode=mode)

    def by_keyword(value):
        return function(value, dtype=pl.DT_INT16)

    for convert in [by_cast, by_keyword] if name in ("rint", "round") else [by_cast]:
        np.testing.assert_array_equal(evaluate(convert, pl.DT_INT32, x), np.nan_to_num(whole).clip(-32768, 32767))


def test_cast_and_bitcast():
    def narrow(value):
        return pl.simt.cast(value, pl.DT_FP16)

    def as_integer(value):
        return pl.simt.bitcast(value, pl.DT_INT32)

    x = reals(pl.DT_FP32, 0) * 3
    with np.errstate(over="ignore"):
        assert_same_values(evaluate(narrow, pl.DT_FP32, x), x.astype(np.float16).astype(np.float32))
    np.testing.assert_array_equal(evaluate(as_integer, pl.DT_INT64, x), x.view(np.int32))
    assert_refused("dtype-mismatch", "bitcast", *program(as_integer, pl.DT_INT32, reals(pl.DT_FP16, 0)))


def digits(x, width):
    return format(x % 2**width, f"0{width}b")


def low_24(x, signed):
    return int.from_bytes((x % 2**24).to_bytes(3, "little"), "little", signed=signed)


def byte_perm(x, y, z):
    pool = (x % 2**32).to_bytes(4, "little") + (y % 2**32).to_bytes(4, "little")
    return int.from_bytes(bytes(pool[z // 16**i % 8] for i in range(4)), "little")


#: Each reference takes the width, whether the dtype is signed, and the operands.
INTEGRAL = [
    ("abs", INTEGERS, None, lambda w, s, x: abs(x)),
    ("min", INTEGERS, None, lambda w, s, x, y: min(x, y)),
    ("max", INTEGERS, None, lambda w, s, x, y: max(x, y)),
    ("popcount", LONG_WORDS, None, lambda w, s, x: digits(x, w).count("1")),
    ("clz", LONG_WORDS, None, lambda w, s, x: (digits(x, w) + "1").index("1")),
    ("ffs", LONG_WORDS, None, lambda w, s, x: digits(x, w)[::-1].find("1") + 1),
    ("brev", LONG_WORDS, None, lambda w, s, x: int(digits(x, w)[::-1], 2)),
    ("mul_hi", LONG_WORDS, None, lambda w, s, x, y: x * y // 2**w),
    ("mul24", WORDS, None, lambda w, s, x, y: low_24(x, s) * low_24(y, s)),
    ("mul_i32_to_i64", WORDS, pl.DT_INT64, lambda w, s, x, y: x * y),
    ("hadd", WORDS, None, lambda w, s, x, y: math.floor(Fraction(x + y, 2))),
    ("rhadd", WORDS, None, lambda w, s, x, y: math.ceil(Fraction(x + y, 2))),
    ("sad", WORDS, None, lambda w, s, x, y, z: abs(x - y) + z),
    ("byte_perm", WORDS, None, lambda w, s, x, y, z: byte_perm(x, y, z)),
]


@pytest.mark.parametrize(("name", "dtypes", "result", "reference"), INTEGRAL)
def test_integer_functions(name, dtypes, result, reference):
    for dtype in dtypes:
        limits = np.iinfo(NUMPY[dtype])
        columns = [random_bits((64,), dtype, seed) for seed in range(reference.__code__.co_argcount - 2)]
        for column in columns:
            column[:4] = 0, 1, limits.min, limits.max
        actual = evaluate(getattr(pl.simt, name), result or dtype, *columns)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        expected = [reference(limits.bits, limits.min < 0, *row) % 256**actual.itemsize for row in rows]
        assert actual.view(f"u{actual.itemsize}").tolist() == expected


def test_a_literal_takes_the_dtype_of_the_other_operand():
    def above_a_tenth(value):
        return pl.simt.max(value, 0.1)

    assert evaluate(above_a_tenth, pl.DT_FP32, np.zeros(1, np.float16))[0] == np.float32(np.float16(0.1))


@pytest.mark.parametrize(
    ("code", "name", "host"),
    [
        ("dtype-mismatch", "exp", np.int32),
        ("dtype-mismatch", "clz", np.float32),
    ],
)
def test_refusals(code, name, host):
    finding = assert_refused(code, "function(", *program(getattr(pl.simt, name), pl.DT_FP32, np.zeros(4, host)))
    assert name in finding.message
