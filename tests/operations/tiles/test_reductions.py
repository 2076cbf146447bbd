"""Reductions and broadcasts against NumPy."""

import functools

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import NUMPY, assert_refused, assert_same_values, tile
from kit.tiles import (
    ALL,
    SHAPE,
    VALID,
    Operand,
    cases,
    divide,
    hard_values,
    inside,
    maximum,
    minimum,
    prepare,
    run,
    tails,
    with_inside,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHORT = [dtype for dtype in ALL if dtype.bits() < 64]
COMMON = [pl.DT_FP16, pl.DT_FP32, pl.DT_INT16, pl.DT_INT32]
NOT_BF16 = [dtype for dtype in SHORT if dtype != pl.DT_BF16]


REDUCTIONS = {
    "row_sum": ([*COMMON, pl.DT_INT64, pl.DT_UINT64], "sum", np.add, -0.0),
    "col_sum": (ALL, "sum", np.add, None),
    "row_prod": (COMMON, "prod", np.multiply, 1),
    "col_prod": ([dtype for dtype in SHORT if dtype.bits() > 8], "prod", np.multiply, None),
    "row_max": (NOT_BF16, "maximum", maximum, None),
    "col_max": (ALL, "maximum", maximum, None),
    "row_min": (NOT_BF16, "minimum", minimum, None),
    "col_min": (ALL, "minimum", minimum, None),
}


def in_documented_order(combine, identity, x):
    """Each row of floats: 64 partial results in FP32, then halves."""
    padded = with_inside(np.full((len(x), 192), identity, np.float32), x)
    partial = functools.reduce(combine, np.split(padded, 3, axis=1))
    while partial.shape[1] > 1:
        partial = combine(*np.split(partial, 2, axis=1))
    return partial.astype(x.dtype)


def line_for(dim, dtype, seed=0):
    """A tile with one value for each row or each column."""
    shape, valid = ((32, 1), (VALID[0], 1)) if dim == 0 else ((1, SHAPE[1]), (1, VALID[1]))
    return Operand(hard_values(dtype, seed, shape), valid)


def reducible_values(dtype):
    """Some lines have NaN and infinities, and the others do not."""
    x = hard_values(dtype, 1)
    if dtype.is_float():
        x[1:] = np.random.default_rng(0).normal(0, 2, x[1:].shape)
    return x


@pytest.mark.parametrize(("name", "dtype"), cases(REDUCTIONS), ids=str)
def test_reduction_in_both_spellings(name, dtype):
    _, general_name, combine, identity = REDUCTIONS[name]
    named, general, dim = getattr(pl, name), getattr(pl, general_name), int(name.startswith("col"))

    def body(first, second, src, tmp, e):
        named(first, src, tmp)
        general(second, src, tmp, dim=dim)

    x, out = reducible_values(dtype), line_for(dim, dtype)
    if dim == 1:
        expected = functools.reduce(combine, inside(x))[None]
    elif dtype.is_float() and identity is not None:
        expected = in_documented_order(combine, identity, inside(x))
    else:
        expected = functools.reduce(combine, inside(x).T)[:, None]
    for actual in run(body, out, out, *tails(x))[:2]:
        assert_same_values(actual, with_inside(out.array, expected))


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize(
    ("dim", "dtype"), [(0, pl.DT_FP16), (0, pl.DT_FP32), *((1, dtype) for dtype in SHORT)], ids=str
)
def test_search_finds_the_first_winner(name, dim, dtype):
    general, named = getattr(pl, name), getattr(pl, ("row_", "col_")[dim] + name)

    def body(first, second, src, tmp, e):
        general(first, src, dim=dim)
        named(second, src, tmp)

    x = reducible_values(dtype)
    x[x == 0] = 0
    x[4], x[:, 100:] = x[2], x[:, :60]
    expected = getattr(np, name)(inside(x).astype(np.float64), axis=1 - dim, keepdims=True)
    outs = line_for(dim, pl.DT_INT32), line_for(dim, pl.DT_UINT32)
    for actual, old in zip(run(body, *outs, *tails(x)), outs, strict=False):
        assert_same_values(actual, with_inside(old.array, expected))


BROADCASTS = {
    "expand_add": (SHORT, np.add),
    "expand_sub": (SHORT, np.subtract),
    "expand_mul": (SHORT, np.multiply),
    "expand_div": (SHORT, divide),
    "expand_max": (SHORT, maximum),
    "expand_min": (SHORT, minimum),
}


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize(("name", "dtype"), cases(BROADCASTS), ids=str)
def test_broadcast_in_both_spellings(name, dtype, dim):
    general, named = getattr(pl, name), getattr(pl, ("row_", "col_")[dim] + name)

    def body(out, src, line, d, e):
        general(out, src, line, dim=dim)
        named(src, src, line)

    old, x, line = hard_values(dtype, 1), hard_values(dtype, 2), line_for(dim, dtype)
    if dtype.is_int():
        line.array[line.array == 0] = 3
    expected = BROADCASTS[name][1](inside(x), inside(line.array, line.valid))
    out, src, _ = run(body, *tails(old, x), line)
    assert_same_values(out, with_inside(old, expected))
    assert_same_values(src, with_inside(x, expected))


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_FP32], ids=str)
@pytest.mark.parametrize("names_the_axis", [False, True])
def test_expand_expdif_is_exp_of_the_rounded_difference(dtype, dim, names_the_axis):
    named = (pl.row_expand_expdif, pl.col_expand_expdif)[dim]

    def body(src, line, c, d, e):
        if names_the_axis:
            named(src, src, line)
        else:
            pl.expand_expdif(src, src, line, dim=dim)

    x, line = reducible_values(dtype), line_for(dim, dtype)
    expected = np.exp((inside(x) - inside(line.array, line.valid)).astype(np.float64)).astype(x.dtype)
    limits = np.finfo(x.dtype)
    np.testing.assert_allclose(inside(run(body, *tails(x), line)[0]), expected, rtol=limits.eps, atol=limits.tiny)


@pytest.mark.parametrize(("name", "dim"), [("row_expand", 0), ("col_expand", 1)])
@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_plain_broadcast(dtype, name, dim):
    operation = getattr(pl, name)

    def body(out, line, c, d, e):
        operation(out, line)

    old, line = hard_values(dtype, 1), line_for(dim, dtype)
    expected = np.broadcast_to(inside(line.array, line.valid), VALID)
    assert_same_values(run(body, *tails(old), line)[0], with_inside(old, expected))


def test_a_broadcast_that_lies_in_the_result_is_read_first():
    def body(x, b, c, d, e):
        pl.expand_sub(x, x, tile([8, 1], pl.DT_FP32, layout=pl.DN))
        pl.expand_mul(x, x, tile([1, 8], pl.DT_FP32), dim=1)

    x = np.arange(1, 65, dtype=np.float32).reshape(8, 8) ** 2
    centred = x - x[0][:, None]
    assert_same_values(run(body, x)[0], centred * centred[0])


@pytest.mark.parametrize(
    ("name", "shapes", "dtype", "dim", "code"),
    [
        ("sum", [(1, 16), (16, 16), (16, 16)], pl.DT_FP32, 0, "shape-mismatch"),
        ("maximum", [(16, 1), (16, 16), (16, 16)], pl.DT_FP32, 1, "shape-mismatch"),
        ("sum", [(16, 1), (16, 16), (16, 16)], pl.DT_BF16, 0, "dtype-mismatch"),
        ("sum", [(16, 1), (16, 16), (16, 16)], pl.DT_FP32, -1, "invalid-argument"),
        ("argmax", [(16, 1), (16, 16), (16, 16)], pl.DT_FP32, 0, "dtype-mismatch"),
        ("expand_sub", [(16, 16), (16, 16), (1, 16)], pl.DT_FP32, 0, "shape-mismatch"),
        ("expand_sub", [(16, 16), (16, 16), (16, 1)], pl.DT_FP32, 1, "shape-mismatch"),
    ],
)
def test_what_the_manual_forbids_is_refused(name, shapes, dtype, dim, code):
    operation = getattr(pl, name)

    def body(out, src, third, d, e):
        operation(out, src, third, dim=dim)

    assert_refused(code, "operation(out", *prepare(body, *(np.zeros(shape, NUMPY[dtype]) for shape in shapes))[:2])
