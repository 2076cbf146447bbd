import itertools
import math
import operator

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import FLOATS, INTEGERS, NUMPY, assert_refused, assert_same_values, grades_of, random_bits


def mapped(expression, load, a, b, result):
    """The expression for each pair of `x` from a and `y` from b. Its own dtype must be `result`."""
    names = {np.dtype(host): f"pl.DT_{dtype.name}" for dtype, host in NUMPY.items()} | {np.dtype(bool): "pl.DT_BOOL"}
    out = np.zeros(len(a), result)
    a_type, b_type, out_type = (f"pl.Tensor[[{len(a)}], {names[each.dtype]}]" for each in (a, b, out))
    kernel = load(f"""
        import pypto_pro.language as pl
        @pl.jit
        def kernel(a: {a_type}, b: {b_type}, out: {out_type}):
            for i in pl.range({len(a)}):
                x, y = pl.astype(a[i], a.dtype), pl.astype(b[i], b.dtype)
                value = {expression}
                if value.dtype != out.dtype:
                    wrong_dtype()
                out[i] = value
    """).kernel
    kernel(a, b, out)
    return out


def integer_pairs(dtype):
    info = np.iinfo(NUMPY[dtype])
    edges = {info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 7, info.max - 1, info.max}
    pairs = itertools.product(sorted(each for each in edges if each >= info.min), repeat=2)
    return np.array(list(pairs), NUMPY[dtype]).T.copy()


def float_pairs(dtype):
    edges = [0.0, -0.0, 0.5, -0.5, 1.5, -2.5, 7.0, 1e-7, 60000.0, np.inf, -np.inf, np.nan]
    pairs = np.array(list(itertools.product(edges, repeat=2))).T.astype(NUMPY[dtype])
    return np.concatenate([pairs, random_bits((2, 200), dtype)], axis=1).copy()


def wrapped(function, a, b):
    exact = [function(int(x), int(y)) % 2**64 for x, y in zip(a, b, strict=True)]
    return np.array(exact, np.uint64).astype(a.dtype)


def truncated(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_wrap(load, dtype):
    a, b = integer_pairs(dtype)
    for text in ("x + y", "x - y", "x * y", "x & y", "x | y", "x ^ y", "-x", "~x", "min(x, y)", "max(x, y)", "abs(x)"):
        assert_same_values(mapped(text, load, a, b, a.dtype), wrapped(eval(f"lambda x, y: {text}"), a, b))
    counts = (np.arange(len(a)) % dtype.bits()).astype(a.dtype)
    assert_same_values(mapped("x << y", load, a, counts, a.dtype), wrapped(operator.lshift, a, counts))
    assert_same_values(mapped("x >> y", load, a, counts, a.dtype), wrapped(operator.rshift, a, counts))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize(("dialect", "quotient"), [("latest", operator.floordiv), ("2026-08", truncated)])
def test_integer_division_follows_the_dialect(load, dtype, dialect, quotient):
    a, b = integer_pairs(dtype)
    a, b = a[b != 0], b[b != 0]
    references = {
        "x // y": quotient,
        "x % y": lambda x, y: x - quotient(x, y) * y,
        "pl.ceildiv(x, y)": lambda x, y: -(-x // y),
    }
    with tilepipe.options(dialect=dialect):
        for text, reference in references.items():
            assert_same_values(mapped(text, load, a, b, a.dtype), wrapped(reference, a, b))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_round_as_numpy_does(load, dtype):
    a, b = float_pairs(dtype)
    references = {
        "x + y": operator.add,
        "x - y": operator.sub,
        "x * y": operator.mul,
        "x / y": operator.truediv,
        "x // y": lambda x, y: np.floor(x / y),
        "pl.ceildiv(x, y)": lambda x, y: np.ceil(x / y),
        "-x": lambda x, y: -x,
        "abs(x)": lambda x, y: np.abs(x),
        "pl.ceil(x)": lambda x, y: np.ceil(x),
        "pl.floor(x)": lambda x, y: np.floor(x),
    }
    for text, reference in references.items():
        with np.errstate(all="ignore"):
            expected = reference(a.astype(np.float32), b.astype(np.float32)).astype(a.dtype)
        assert_same_values(mapped(text, load, a, b, a.dtype), expected)


@pytest.mark.parametrize(("dialect", "reference"), [("latest", np.mod), ("2026-08", np.fmod)])
def test_the_remainder_of_floats_follows_the_dialect(load, dialect, reference):
    a, b = np.array(list(itertools.product([7.5, -7.5, 0.25, 6.0], [2.0, -2.0, 0.75])), np.float32).T.copy()
    with tilepipe.options(dialect=dialect):
        np.testing.assert_array_equal(mapped("x % y", load, a, b, np.float32), reference(a, b))


def test_min_and_max_of_floats_pass_nan_on_and_order_zeros(load):
    a, b = np.array([[np.nan, 1, 0.0, -0.0, 2], [1, np.nan, -0.0, 0.0, -3]], np.float32)
    assert_same_values(mapped("min(x, y)", load, a, b, a.dtype), np.float32([np.nan, np.nan, -0.0, -0.0, -3]))
    assert_same_values(mapped("max(x, y)", load, a, b, a.dtype), np.float32([np.nan, np.nan, 0.0, 0.0, 2]))


@pytest.mark.parametrize("pairs", [integer_pairs(pl.DT_INT64), integer_pairs(pl.DT_UINT64), float_pairs(pl.DT_FP16)])
def test_comparisons(load, pairs):
    for symbol in ("==", "!=", "<", "<=", ">", ">="):
        with np.errstate(invalid="ignore"):
            expected = eval(f"lambda x, y: x {symbol} y")(*pairs)
        np.testing.assert_array_equal(mapped(f"x {symbol} y", load, *pairs, bool), expected)


@pytest.mark.parametrize(
    ("left", "right", "text", "result", "value"),
    [
        (np.int8, np.int32, "x * y", np.int32, 300),
        (np.int8, np.int8, "x * y", np.int8, 44),
        (np.uint32, np.int32, "-x + y", np.uint32, 2**32 - 97),
        (np.int32, np.uint32, "-x + y", np.int32, -97),
        (np.int8, np.int8, "x * 3", np.int64, 300),
        (np.int32, np.int32, "x / y", np.float32, 100 / 3),
        (np.float16, np.float32, "x / y", np.float32, 100 / 3),
        (np.int64, np.float32, "x + y", np.float32, 103),
        (np.float16, np.float16, "x + 0.001", np.float32, 100.001),
        (np.int16, np.int64, "x if y > 0 else y", np.int64, 100),
        (np.int32, np.float32, "x if y > 0 else y", np.float32, 100),
        (np.int8, np.int8, "pl.ceil(x > y)", np.int64, 1),
        (np.int16, np.int8, "pl.floor(x)", np.int16, 100),
    ],
)
def test_promotion(load, left, right, text, result, value):
    assert mapped(text, load, np.array([100], left), np.array([3], right), result)[0] == result(value)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS], ids=str)
def test_astype_converts_as_c_does(load, dtype):
    reals = np.array([0.0, 0.9, 1.5, 2.5, 100.99, math.pi, -0.9] + [-2.5, -100.7] * (not dtype.is_unsigned()), "f4")
    whole = np.array([0, 1, -1, 255, 2049, 2051, -40000, 2**24 + 1] + [2**40 + 3] * dtype.is_int(), np.int64)
    for source in (reals, whole):
        with np.errstate(over="ignore"):
            expected = source.astype(NUMPY[dtype])
        assert_same_values(mapped(f"pl.astype(x, pl.DT_{dtype.name})", load, source, source, NUMPY[dtype]), expected)


def test_constants_fold_to_what_a_run_gives(kernel_of):
    out = np.zeros(8, np.int64)
    kernel_of("""
        out[0] = pl.const(100, pl.DT_INT8) + pl.const(100, pl.DT_INT8)
        out[1], out[2] = pl.ceildiv(-7, 2), pl.ceildiv(7, 2)
        out[3], out[4], out[5] = pl.ceil(-1.5), pl.floor(-1.5), pl.scalar_abs(-4)
        out[6] = (10, 20, 30)[pl.constexpr(pl.ceildiv(3, 2))]
    """)(out)
    assert out.tolist() == [-56, -3, 4, -1, -2, 4, 30, 0]


def test_an_annotation_fixes_the_dtype_of_a_name(kernel_of):
    out = np.zeros(8, np.int64)
    kernel_of("x: pl.DT_UINT8 = 250\nfor i in pl.range(n):\n x += 4\n out[i] = x")(out)
    assert out[:3].tolist() == [254, 2, 6]


def test_the_cycle_counter_rises_and_says_that_it_is_no_clock(kernel_of):
    out = np.zeros(8, np.int64)
    kernel = kernel_of("""
        start = pl.get_cycle()
        pl.system.nop(5000)
        out[0] = pl.get_cycle() - start
        while pl.get_cycle() - start < 1000000: out[1] = 1
    """)
    assert grades_of(kernel, out, notes=True) == [("note", "unsupported")]
    assert out[0] >= 5000 and out[1] == 1


def test_hints_change_no_result(kernel_of):
    out = np.zeros(8, np.int64)
    kernel_of("""
        pl.system.wait_pre_task_end()
        pl.system.icache_preload(7)
        out[0] = n
        pl.system.dsb(scope=pl.MemDsb.DDR)
        pl.mark_stamp(pl.PipeType.V, 4095)
        pl.system.set_next_task_start(force=False)
    """)(out)
    assert out[0] == 3


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("invalid-argument", "pl.system.nop(-1)"),
        ("invalid-argument", "pl.system.nop(n)"),
        ("invalid-argument", "pl.system.icache_preload(8)"),
        ("invalid-argument", "pl.mark_stamp(pl.PipeType.V, 4096)"),
        ("wrong-core", "pl.mark_stamp(pl.PipeType.M, 1)"),
        ("dtype-mismatch", "pl.astype(n, pl.DT_FP8E5M2)"),
    ],
)
def test_bad_scalar_operands_are_refused(kernel_of, code, body):
    assert_refused(code, body, kernel_of(body), np.zeros(8, np.int64))
