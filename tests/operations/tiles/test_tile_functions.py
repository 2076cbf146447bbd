"""Vector functions with `mode="simd_tile"`, whose bodies hold tile operations."""

import numpy as np
import pypto_pro.language as pl
import pytest
from pypto_pro.language import Vf as vf

import tilepipe
from kit import MTE2, MTE3, NUMPY, V, assert_blames, assert_refused, findings_of, grades_of, sync, tile
from kit.tiles import Operand, run, with_inside

X = np.linspace(-3, 3, 4 * 64, dtype=np.float32).reshape(4, 64)


@pl.vector_function(mode="simd_tile")
def logistic(dst, src):
    pl.neg(dst, src)
    pl.exp(dst, dst)
    pl.add(dst, dst, 1.0)
    pl.recip(dst, dst)


@pl.vector_function(mode="simd_tile")
def gated(dst, src, times):
    logistic(dst, src)
    for _ in pl.range(times):
        pl.mul(dst, dst, src)


@pytest.mark.usefixtures("strict", "with_and_without_checks")
@pytest.mark.parametrize(("dtype", "tolerance"), [(pl.DT_FP32, 1e-6), (pl.DT_FP16, 4e-3)])
def test_auto_mutex_covers_the_arguments(dtype, tolerance):
    @pl.jit
    def kernel(x: pl.Tensor[[16, 64], dtype], out: pl.Tensor[[16, 64], dtype], times: pl.DT_INT32):
        kind = pl.TileType(shape=[4, 64], dtype=dtype)
        sources = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
        results = pl.make_tile_group(type=kind, addrs=0x1000, mutex_ids=[2, 3])
        with pl.section_vector():
            for i in pl.range(4):
                src = sources.next()
                dst = results.next()
                pl.load(src, x, [i * 4, 0])
                gated(dst, src, times)
                pl.store(out, dst, [i * 4, 0])

    x = np.linspace(-3, 3, 16 * 64).reshape(16, 64).astype(NUMPY[dtype])
    out, exact = np.zeros_like(x), x.astype(float)
    with tilepipe.record(timeline=True):
        kernel(x, out, 2)
    np.testing.assert_allclose(out, exact**2 / (1 + np.exp(-exact)), rtol=tolerance, atol=1e-7)


def test_valid_shapes_bound_the_writes_whatever_the_pitches():
    def body(a, b, *_):
        logistic(a, b)

    wide = np.full((4, 96), 9, np.float32)
    result, _ = run(body, Operand(wide, (3, 41)), Operand(X, (3, 41)))
    np.testing.assert_allclose(result, with_inside(wide, 1 / (1 + np.exp(-X[:3, :41]))), rtol=1e-6)


def test_control_flow_aliases_and_a_tuple_with_a_run_time_index():
    @pl.vector_function(mode="simd_tile")
    def alternate(first, second):
        pair = (first, second)
        step = 0
        while step < first.valid_shape[0] + 1:
            target = pair[step % 2]
            if step == 2:
                result = pl.add(target, target, second)  # noqa: F841
            else:
                pl.sub(target, target, step * 2 + 1)
            step += 1

    def body(a, b, *_):
        alternate(a, b)

    first, second = run(body, X, X)
    np.testing.assert_array_equal(first, (X - 1) + (X - 3) - 9)
    np.testing.assert_array_equal(second, X - 3 - 7)


@pytest.mark.parametrize("dtype", [pl.DT_FP32, pl.DT_FP16])
@pytest.mark.parametrize("kind", [pl.DT_BOOL, pl.DT_INT8, pl.DT_UINT32, pl.DT_UINT64, pl.DT_FP32])
def test_a_scalar_takes_the_dtype_of_the_tile(kind, dtype):
    @pl.vector_function(mode="simd_tile")
    def less(data, amount):
        pl.sub(data, data, amount)

    @pl.jit
    def kernel(x: pl.Tensor[[1, 64], dtype], amount: kind):
        tiles = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=dtype), addrs=0, mutex_ids=[0])
        with pl.section_vector():
            data = tiles.current()
            pl.load(data, x, [0, 0])
            less(data, amount)
            pl.store(x, data, [0, 0])

    x = np.full((1, 64), 4, NUMPY[dtype])
    kernel(x, True if kind == pl.DT_BOOL else 1)
    assert x.tolist() == [[3] * 64]


@pl.jit
def by_flags(x: pl.Tensor[[4, 64], pl.DT_FP32], rows: pl.DT_INT32, waits: pl.DT_BOOL):
    with pl.section_vector():
        src, dst = tile([4, 64], pl.DT_FP32), tile([4, 64], pl.DT_FP32, 0x1000)
        pl.set_validshape(src, [rows, 64])
        pl.load(src, x, [0, 0])
        pl.set_validshape(src, [4, 64])
        sync(MTE2, V)
        logistic(dst, src)
        if waits:
            sync(V, MTE3)
        pl.store(x, dst, [0, 0])


def test_it_runs_on_the_vector_pipe():
    assert grades_of(by_flags, X.copy(), 4, True) == []
    race = findings_of(by_flags, X.copy(), 4, False)[0]
    assert race.code == "race"
    assert_blames(race, "pl.recip", "pl.store")


def test_undefined_data_passes_through():
    assert [each.code for each in findings_of(by_flags, X.copy(), 3, True)] == ["undefined-data"]


@pl.vector_function(mode="simd_tile")
def returns(data):
    return 1


@pl.vector_function(mode="simd_tile")
def recurs(data):
    recurs(data)


@pl.vector_function(mode="simd_tile")
def uses_registers(data):
    vf.load_align(data, 0)


@pl.vector_function(mode="simd_tile")
def calls_a_helper(data):
    sync(V, MTE3)


@pl.vector_function
def on_registers(data):
    vf.load_align(data, 0)


@pl.vector_function(mode="simd_tile")
def calls_registers(data):
    on_registers(data)


@pl.vector_function
def called_from_registers(data):
    logistic(data, data)


@pytest.mark.parametrize(
    ("blamed", "function"),
    [
        ("function(", returns),
        ("recurs(data)", recurs),
        ("vf.load_align", uses_registers),
        ("sync(V, MTE3)", calls_a_helper),
        ("on_registers(data)", calls_registers),
        ("logistic(data, data)", called_from_registers),
    ],
)
def test_refused_bodies(blamed, function):
    @pl.jit
    def kernel(n: pl.DT_INT32):
        with pl.section_vector():
            function(tile([4, 64], pl.DT_FP32))

    assert_refused("invalid-operation", blamed, kernel, 0)


def with_a_tensor(x, data):
    with pl.section_vector():
        logistic(data, x)


def with_a_tile_of_l1(x, data):
    with pl.section_vector():
        logistic(data, tile([16, 64], pl.DT_FP32, space=pl.MemorySpace.Mat))


def on_the_cube_core(x, data):
    with pl.section_cube():
        logistic(data, data)


@pytest.mark.parametrize(
    ("code", "body"),
    [("type-mismatch", with_a_tensor), ("memory-space", with_a_tile_of_l1), ("wrong-core", on_the_cube_core)],
)
def test_refused_calls(code, body):
    @pl.jit
    def kernel(x: pl.Tensor[[4, 64], pl.DT_FP32]):
        body(x, tile([4, 64], pl.DT_FP32))

    assert_refused(code, "logistic(data", kernel, X)
