"""The inverse error functions and the Bessel functions of `pl.simt`, and calls of its functions by keyword."""

import functools
import math
import statistics

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import NUMPY, assert_refused, assert_same_values
from kit.threads import helper_giving, kernel_of, run

simt = pl.simt
INF, NAN = math.inf, math.nan


def apply(name, values, *orders):
    function = getattr(simt, name)

    def body(i, x, out, shared):
        out[i] = function(*orders, x[i])

    return run(body, len(values), np.array(values, np.float32), dtype=pl.DT_FP32)


def integral(function, start, stop):
    """Gauss's rule on many short pieces."""
    nodes, weights = gauss()
    half = (stop - start) / 200
    centres = start + half * np.arange(1, 200, 2)
    return half * (function(centres[:, None] + half * nodes) * weights).sum()


@functools.cache
def gauss():
    return np.polynomial.legendre.leggauss(20)


def first_kind(n, x):
    if abs(x) < max(n / 2, 2):
        # The integral cancels to nothing where the function is tiny.
        return sum((-1) ** k * (x / 2) ** (2 * k + n) / math.factorial(k) / math.factorial(k + n) for k in range(40))
    return integral(lambda t: np.cos(n * t - x * np.sin(t)), 0, math.pi) / math.pi


def second_kind(n, x):
    def decaying(t):
        return np.exp(n * t - x * np.sinh(t)) + (-1) ** n * np.exp(-n * t - x * np.sinh(t))

    waving = integral(lambda t: np.sin(x * np.sin(t) - n * t), 0, math.pi)
    return (waving - integral(decaying, 0, math.asinh(300 / x))) / math.pi


def modified(n, x):
    return integral(lambda t: np.exp(x * np.cos(t)) * np.cos(n * t), 0, math.pi) / math.pi


def scaled_erfc(x):
    if x < 1:
        return math.exp(x * x) * math.erfc(x)
    return 2 / math.sqrt(math.pi) * integral(lambda t: np.exp(-t * t - 2 * x * t), 0, 20 / x)


def inverse_erf(y):
    return y * math.sqrt(math.pi) / 2 if abs(y) < 1e-5 else quantile((y + 1) / 2) / math.sqrt(2)


def both_signs(values):
    return np.concatenate([values, -values])


quantile = statistics.NormalDist().inv_cdf
POSITIVE = np.geomspace(1e-3, 200, 40)
#: From the subnormals to the last number below 1.
UNIT = np.concatenate([np.geomspace(1e-44, 0.1, 30), np.linspace(0.1, 0.9, 33), 1 - 2.0 ** -np.arange(4, 25)])
FUNCTIONS = {
    "erfcx": (scaled_erfc, np.concatenate([np.linspace(-9, 30, 79), np.geomspace(30, 3e38, 20)])),
    "erfinv": (inverse_erf, both_signs(UNIT)),
    "erfcinv": (lambda y: -quantile(y / 2) / math.sqrt(2), np.concatenate([UNIT, 2 * UNIT])),
    "normcdfinv": (quantile, UNIT),
    "j0": (functools.partial(first_kind, 0), both_signs(POSITIVE)),
    "j1": (functools.partial(first_kind, 1), both_signs(np.append(POSITIVE, 1e-40))),
    "y0": (functools.partial(second_kind, 0), POSITIVE),
    "y1": (functools.partial(second_kind, 1), POSITIVE),
    "cyl_bessel_i0": (functools.partial(modified, 0), both_signs(np.geomspace(1e-3, 91, 40))),
    "cyl_bessel_i1": (functools.partial(modified, 1), both_signs(np.geomspace(1e-3, 91, 40))),
}


def assert_close(actual, reference, values):
    expected = [reference(value) for value in np.float32(values).tolist()]
    np.testing.assert_allclose(actual, expected, rtol=2e-7, atol=2.0**-149)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values(name):
    reference, values = FUNCTIONS[name]
    assert_close(apply(name, values), reference, values)


@pytest.mark.parametrize("order", [0, 1, 2, 7, 20])
def test_values_of_any_order(order):
    assert_close(apply("jn", both_signs(POSITIVE), order), functools.partial(first_kind, order), both_signs(POSITIVE))
    finite = POSITIVE[order / 50 < POSITIVE]
    assert_close(apply("yn", finite, order), functools.partial(second_kind, order), finite)


SECOND_KIND = [(0.0, -INF), (-0.0, -INF), (INF, 0.0), (-1e-40, NAN), (-1, NAN), (-INF, NAN)]
EDGES = {
    ("erfcx",): [(0, 1), (INF, 0), (-INF, INF), (-10, INF), (-3e38, INF)],
    ("erfinv",): [(0.0, 0.0), (-0.0, -0.0), (1, INF), (-1, -INF), (1.0000001, NAN), (-2, NAN), (INF, NAN)],
    ("erfcinv",): [(0.0, INF), (-0.0, INF), (1, 0), (2, -INF), (-1e-40, NAN), (2.000001, NAN), (INF, NAN)],
    ("normcdfinv",): [(0, -INF), (0.5, 0), (1, INF), (-1e-40, NAN), (1.0000001, NAN), (-INF, NAN)],
    ("j0",): [(0, 1), (INF, 0), (-INF, 0)],
    ("j1",): [(0.0, 0.0), (-0.0, -0.0), (INF, 0.0), (-INF, -0.0)],
    ("jn", 2): [(0, 0), (INF, 0), (-INF, 0)],
    ("jn", 2**31 - 1): [(0, 0), (1000, 0), (INF, 0)],
    ("jn", -1): [(0, NAN), (1, NAN), (INF, NAN)],
    ("y0",): SECOND_KIND,
    ("y1",): [*SECOND_KIND, (1e-44, -INF)],
    ("yn", 3): [*SECOND_KIND, (1e-20, -INF)],
    ("yn", 2**31 - 1): [*SECOND_KIND, (1000, -INF)],
    ("yn", -2): [(0, NAN), (1, NAN), (INF, NAN)],
    ("cyl_bessel_i0",): [(0, 1), (93, INF), (-3e38, INF), (INF, INF), (-INF, INF)],
    ("cyl_bessel_i1",): [(0.0, 0.0), (-0.0, -0.0), (-93, -INF), (INF, INF), (-INF, -INF)],
}


@pytest.mark.parametrize("call", EDGES, ids=str)
def test_edges(call):
    values, expected = np.float32([*EDGES[call], (NAN, NAN)]).T.copy()
    assert_same_values(apply(call[0], values, *call[1:]), expected)


@pytest.mark.usefixtures("strict")
def test_each_thread_has_its_own_order():
    @pl.jit(mode="simt", max_threads=8)
    def kernel(orders: pl.Tensor[[8], pl.DT_INT32], out: pl.Tensor[[8], pl.DT_FP32], x: pl.DT_FP32):
        i = pl.simt.linear_thread_idx()
        out[i] = pl.simt.jn(orders[i], x)

    out = np.zeros(8, np.float32)
    kernel[1, 8](np.arange(-1, 7, dtype=np.int32), out, 2.5)
    np.testing.assert_allclose(out, [NAN, *(first_kind(n, 2.5) for n in range(7))], rtol=2e-7)


@pytest.mark.parametrize(
    ("code", "call"),
    [
        ("dtype-mismatch", "simt.erfinv(simt.cast(value, pl.DT_INT32))"),
        ("type-mismatch", "simt.jn(value, value)"),
        ("invalid-argument", "simt.yn(2)"),
        ("invalid-argument", "simt.atan2(lhs=value, rhs=value)"),
        ("invalid-argument", "simt.hypot(value, lhs=value)"),
        ("invalid-argument", "simt.sqrt(x=value, value=value)"),
    ],
)
def test_refusals(code, call):
    helper = helper_giving(call, "value", globals())

    def body(i, x, out, shared):
        out[i] = helper(x[i])

    x = np.ones(1, np.float32)
    assert_refused(code, call, kernel_of(body, 1, pl.DT_FP32), x, x.copy())


#: The keywords stand in the wrong order, so that only their names can place them. Here a, b and c are 2, 3 and 6.
FLOAT_CALLS = [
    ("simt.sqrt(value=a)", math.sqrt(2)),
    ("simt.sqrt(x=a)", math.sqrt(2)),
    ("simt.pow(rhs=b, lhs=a)", 8),
    ("simt.pow(y=b, x=a)", 8),
    ("simt.atan2(x=b, y=a)", math.atan2(2, 3)),
    ("simt.copysign(sign=-b, magnitude=a)", -2),
    ("simt.copysign(y=-b, x=a)", -2),
    ("simt.nextafter(direction=b, value=a)", 2 + 2**-22),
    ("simt.ldexp(exponent=4, value=b)", 48),
    ("simt.scalbn(exponent=4, value=b)", 48),
    ("simt.jn(value=b, order=2)", first_kind(2, 3)),
    ("simt.yn(value=b, order=2)", second_kind(2, 3)),
    ("simt.fma(addend=a, rhs=b, lhs=c)", 20),
    ("simt.fma(z=a, y=b, x=c)", 20),
    ("simt.norm3d(z=a, y=b, x=c)", 7),
    ("simt.rnorm4d(w=a, z=a, y=a, x=a)", 0.25),
]
INTEGER_CALLS = [
    ("simt.popcount(value=b)", 2),
    ("simt.hadd(rhs=a, lhs=c)", 4),
    ("simt.sad(addend=b, rhs=c, lhs=a)", 7),
    ("simt.sad(z=b, y=c, x=a)", 7),
    ("simt.byte_perm(selector=0x1104, rhs=b, lhs=a)", 0x203),
    ("simt.byte_perm(z=0x1104, y=b, x=a)", 0x203),
]


# The last digit of a computed value differs between machines, so it stays out of the test's name.
@pytest.mark.parametrize(("call", "expected"), FLOAT_CALLS + INTEGER_CALLS, ids=dict(FLOAT_CALLS + INTEGER_CALLS))
def test_keywords(call, expected):
    helper = helper_giving(call, "a, b, c", globals())

    def body(i, x, out, shared):
        out[0] = helper(x[0], x[1], x[2])

    dtype = pl.DT_FP32 if (call, expected) in FLOAT_CALLS else pl.DT_UINT32
    x = np.array([2, 3, 6], NUMPY[dtype])
    assert run(body, 1, x, dtype=dtype)[0] == x.dtype.type(expected)


@pytest.mark.usefixtures("strict")
def test_keywords_of_atomics():
    @pl.jit(mode="simt", max_threads=1)
    def kernel(t: pl.Tensor[[2, 3], pl.DT_UINT32]):
        pl.simt.atomic_add(value=1, offset=[0, 0], target=t)
        pl.simt.atomic_sub(t, [0, 1], value=1)
        pl.simt.atomic_inc(t, offset=[0, 2], limit=5)
        pl.simt.atomic_dec(target=t, offset=[1, 0], limit=3)
        t[1, 2] = 2 * pl.simt.atomic_cas(value=9, compare=5, offset=[1, 1], target=t)

    t = np.full((2, 3), 5, np.uint32)
    kernel[1, 1](t)
    assert t.tolist() == [[6, 4, 0], [3, 9, 10]]
