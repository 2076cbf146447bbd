"""store and store_tile from L0C: conversion, ReLU, scales, atomics and phases."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_refused, assert_same_values, grades_of, small_integers, tile, to_nz
from kit.cube import (
    ADD,
    L0C,
    RELU,
    UB,
    Guarded,
    any_shape,
    factors,
    host_dtype,
    multiplied,
    narrowed,
    scale_tile,
    scale_words,
    ten_bits,
)

PLAIN = [(source, target) for source in (pl.DT_FP32, pl.DT_INT32) for target in (source, pl.DT_FP16, pl.DT_BF16)]
SCALED = [
    *((source, target) for source, _ in PLAIN[::3] for target in (pl.DT_INT8, pl.DT_UINT8, pl.DT_FP16, pl.DT_BF16)),
    *((pl.DT_FP32, target) for target in (pl.DT_HF8, pl.DT_FP8E4M3FN, pl.DT_FP32)),
]
F32 = any_shape(pl.DT_FP32)
SCALING = pl.MemorySpace.Scaling


def assert_stored(kernel, arguments, result, layout):
    """The kernel must put `result` in the last tile of a tensor of 2 x 2 tiles, and nothing anywhere else."""
    shape = (128, 128) if layout == pl.NZ else (64 + result.shape[0], 64 + result.shape[1])
    out, expected = Guarded(shape, result.dtype), np.zeros(shape, result.dtype)
    expected[64:, 64:] = result
    kernel(*arguments, out.array)
    assert_same_values(out.array, to_nz(expected, 32 // result.itemsize) if layout == pl.NZ else expected)
    assert out.is_intact()


def operands_for(source, layout):
    return factors(source, 64, 64) if layout == pl.NZ else factors(source, 37, 43)


@pytest.mark.parametrize("relu", [None, RELU], ids=str)
@pytest.mark.parametrize("layout", [pl.ND, pl.NZ], ids=str)
@pytest.mark.parametrize(("source", "target"), PLAIN, ids=str)
def test_without_a_scale(source, target, layout, relu):
    dtype, a, b, sums = operands_for(source, layout)

    @pl.jit()
    def kernel(a: any_shape(dtype), b: any_shape(dtype), out: any_shape(target, 2, layout)):
        with pl.section_cube():
            pl.store_tile(out, multiplied(a, b, dtype), [1, 1], relu_pre_mode=relu)

    assert_stored(kernel, (a, b), narrowed(sums if relu is None else np.maximum(sums, 0), target), layout)


@pytest.mark.parametrize("relu", [None, RELU], ids=str)
@pytest.mark.parametrize("layout", [pl.ND, pl.NZ], ids=str)
@pytest.mark.parametrize("form", ["literal", "FP32", "INT32", "INT64", "tile"])
@pytest.mark.parametrize(("source", "target"), SCALED, ids=str)
def test_with_a_scale(source, target, form, layout, relu):
    dtype, a, b, sums = operands_for(source, layout)
    scale = 0.0377 if source == pl.DT_INT32 else 1.0
    scalar_dtype = getattr(pl, f"DT_{form}", pl.DT_FP32)
    is_literal, is_tile = form == "literal", form == "tile"

    @pl.jit()
    def kernel(
        a: any_shape(dtype),
        b: any_shape(dtype),
        words: any_shape(pl.DT_INT64),
        given: scalar_dtype,
        out: any_shape(target, 2, layout),
    ):
        with pl.section_cube():
            sums = multiplied(a, b, dtype)
            if is_tile:
                pl.store_tile(out, sums, [1, 1], scale=scale_tile(words, 64), relu_pre_mode=relu)
            elif is_literal:
                pl.store(out, sums, [64, 64], scale=scale, relu_pre_mode=relu)
            else:
                pl.store_tile(out, sums, [1, 1], scale=given, relu_pre_mode=relu)

    columns = np.linspace(0.3, 1.7, 64, dtype=np.float32) * np.float32(scale)
    used = np.float32(scale) if is_literal else columns[: sums.shape[1]] if is_tile else columns[5]
    given = int(columns[5].view(np.uint32)) if scalar_dtype.is_int() else float(columns[5])
    values = (sums if relu is None else np.maximum(sums, 0)).astype(np.float32) * ten_bits(used)
    assert_stored(kernel, (a, b, scale_words(columns), given), narrowed(values, target), layout)


def test_a_scale_word_can_hold_an_offset():
    dtype, a, b, sums = factors(pl.DT_FP32)

    @pl.jit()
    def kernel(a: F32, b: F32, words: any_shape(pl.DT_INT64), out: any_shape(pl.DT_INT8)):
        with pl.section_cube():
            pl.store(out, multiplied(a, b, dtype), [64, 64], scale=scale_tile(words, 64))

    offsets = np.arange(64) * 3 - 101
    words = scale_words(np.ones(64), offsets)
    assert_stored(kernel, (a, b, words), narrowed(np.rint(sums) + offsets, pl.DT_INT8), pl.ND)


def test_order_on_a_tensor_of_higher_rank():
    dtype, a, b, sums = factors(pl.DT_FP32, 20, 24)

    @pl.jit()
    def kernel(a: F32, b: F32, out: any_shape(pl.DT_FP16, 4)):
        with pl.section_cube():
            sums = multiplied(a, b, dtype, 32, 32, 32)
            pl.store_tile(out, sums, [1, 1, 2, 1], order=[1, 3])
            pl.store(out, sums, [0, 0, 0, 0], order=[1, 2])

    out = np.zeros((2, 52, 24, 56), np.float16)
    expected = out.copy()
    expected[1, 32:, 2, 32:] = expected[0, :20, :, 0] = narrowed(sums, pl.DT_FP16)
    kernel(a, b, out)
    assert_same_values(out, expected)


@pytest.mark.parametrize("layout", [pl.ND, pl.NZ], ids=str)
@pytest.mark.parametrize(
    ("dtype", "target", "scale"),
    [(pl.DT_FP16, pl.DT_FP32, None), (pl.DT_FP16, pl.DT_FP16, 0.5), (pl.DT_INT8, pl.DT_INT32, None)],
    ids=str,
)
def test_atomic_adds_from_many_blocks(dtype, target, scale, layout):
    @pl.jit()
    def kernel(a: any_shape(dtype), b: any_shape(dtype), out: any_shape(target, 2, layout)):
        with pl.section_cube():
            pl.store_tile(out, multiplied(a, b, dtype), [0, 0], scale=scale, atomic=ADD)

    a, b = small_integers((32, 2), dtype), small_integers((2, 48), dtype, seed=1)
    out = np.ones((32, 48), host_dtype(target))
    with tilepipe.options(threads=2):
        kernel[None, 32](a, b, out)
    expected = (1 + 32 * (scale or 1) * (a.astype(np.float64) @ b)).astype(out.dtype)
    np.testing.assert_array_equal(out, to_nz(expected, 32 // out.itemsize) if layout == pl.NZ else expected)


@pytest.mark.parametrize(
    ("closes", "first", "last", "grades"),
    [
        ("Final", pl.STPhase.Partial, pl.STPhase.Final, []),
        ("Partial", pl.STPhase.Partial, pl.STPhase.Final, [("error", "deadlock")]),
        ("Final", pl.STPhase.Final, pl.STPhase.Final, [("error", "deadlock")]),
        ("Final", pl.STPhase.Partial, pl.STPhase.Partial, [("warning", "sync-protocol")]),
        ("Final", None, pl.STPhase.Final, [("error", "race")]),
    ],
    ids=str,
)
def test_phases_order_a_store_after_its_matmul(closes, first, last, grades):
    dtype, a, b, sums = factors(pl.DT_FP32)
    phase = pl.AccPhase[closes]

    @pl.jit()
    def kernel(a: F32, b: F32, out: F32):
        with pl.section_cube():
            sums = multiplied(a, b, dtype, phase=phase)
            pl.store_tile(out, sums, [0, 0], phase=first)
            pl.store_tile(out, sums, [1, 0], phase=last, scale=2.0)

    out = np.zeros((128, 64), np.float32)
    assert grades_of(kernel, a, b, out) == grades
    if not grades:
        assert_same_values(out, np.vstack([sums, 2 * sums]))


@pytest.mark.parametrize("row", [1, 2, -1, 2**60])
def test_a_window_outside_the_tensor_is_an_error_and_stays_inside(row):
    dtype, a, b, _ = factors(pl.DT_FP32)

    @pl.jit()
    def kernel(a: F32, b: F32, out: any_shape(pl.DT_INT8), i: pl.DT_INT64):
        with pl.section_cube():
            pl.store_tile(out, multiplied(a, b, dtype), [i, 0], scale=1.0, atomic=ADD)

    out = Guarded((100, 64), np.int8)
    assert grades_of(kernel, a, b, out.array, row) == [("error", "out-of-bounds")]
    assert out.is_intact()


def storing_kernel(source=pl.DT_FP32, target=pl.DT_FP16, layout=pl.ND, scale=None, table=None, phase=None, addr=0):
    @pl.jit()
    def kernel(out: any_shape(target, 2, layout), half: pl.DT_FP16):
        with pl.section_cube():
            sums = tile([16, 16], source, addr, L0C)
            if table is not None:
                pl.store_tile(out, sums, [0, 0], scale=tile(table[0], table[1], 0, table[2]), phase=phase)
            elif scale == "half":
                pl.store_tile(out, sums, [0, 0], scale=half)
            elif scale == "tensor":
                pl.store_tile(out, sums, [0, 0], scale=out)
            else:
                pl.store_tile(out, sums, [0, 0], scale=scale)

    return kernel, np.zeros((32, 32), host_dtype(target)), 1.0


@pytest.mark.parametrize("source", [pl.DT_FP32, pl.DT_INT32], ids=str)
@pytest.mark.parametrize(("scale", "allowed"), [(None, PLAIN), (1.0, SCALED)], ids=["plain", "scaled"])
def test_pairs_of_dtypes_outside_the_table_are_refused(source, scale, allowed):
    targets = {target for _, target in PLAIN + SCALED} | {pl.DT_INT16, pl.DT_INT64, pl.DT_UINT32, pl.DT_FP8E5M2}
    for target in targets - {target for each, target in allowed if each == source}:
        assert_refused("dtype-mismatch", "pl.store_tile", *storing_kernel(source, target, scale=scale))


REFUSED = {
    "FP16 in L0C": ("dtype-mismatch", {"source": pl.DT_FP16}),
    "DN": ("layout-mismatch", {"layout": pl.DN}),
    "FP16 scalar": ("dtype-mismatch", {"scale": "half"}),
    "tensor": ("type-mismatch", {"scale": "tensor"}),
    "FP32 table": ("dtype-mismatch", {"table": ([1, 16], pl.DT_FP32, SCALING)}),
    "table in UB": ("memory-space", {"table": ([1, 16], pl.DT_INT64, UB)}),
    "table by rows": ("shape-mismatch", {"table": ([16, 1], pl.DT_INT64, SCALING)}),
    "table of 24": ("shape-mismatch", {"table": ([1, 24], pl.DT_INT64, SCALING)}),
    "table and phase": ("invalid-argument", {"table": ([1, 16], pl.DT_INT64, SCALING), "phase": pl.STPhase.Final}),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_the_page_forbids_is_refused(case):
    code, changes = REFUSED[case]
    assert_refused(code, "pl.store_tile", *storing_kernel(**changes))


def test_limits_of_the_source_address_and_of_the_table():
    assert "error" not in dict(grades_of(*storing_kernel(addr=64, table=([1, 512], pl.DT_INT64, SCALING))))
    assert_refused("misaligned", "make_tile", *storing_kernel(addr=32))
    assert_refused("out-of-bounds", "make_tile", *storing_kernel(table=([1, 528], pl.DT_INT64, SCALING)))
