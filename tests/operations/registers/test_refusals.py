"""What a vector function may not hold or change, and how it may not be called."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE3, V, assert_refused, sync, tile
from kit.registers import prepare

vf = pl.Vf
A = np.arange(256, dtype=np.float32)


def tile_operation(a, b, mask, out):
    pl.add(out, a, b)


def flag(a, b, mask, out):
    pl.system.bar_all()


def special_register(a, b, mask, out):
    pl.get_spr()


def element(a, b, mask, out):
    vf.full(a[0, 0])


def no_accumulator(a, b, mask, out):
    total = vf.axpy(vf.load_align(a), 2.0, mask)  # noqa: F841


def mixed_dtypes(a, b, mask, out):
    vf.add(vf.load_align(a), vf.full(1), mask)


def merging(a, b, mask, out):
    vf.exp(vf.load_align(a), mask, mode=pl.MergeMode.MERGING)


def no_such_conversion(a, b, mask, out):
    vf.astype(vf.load_align(a), mask, pl.DT_INT8)


def no_mask(a, b, mask, out):
    vf.store_align(out, vf.load_align(a))


@pytest.mark.parametrize(
    ("body", "code", "blamed"),
    [
        (tile_operation, "type-mismatch", "pl.add"),
        (flag, "invalid-operation", "bar_all"),
        (special_register, "invalid-operation", "get_spr"),
        (element, "invalid-operation", "a[0, 0]"),
        (no_accumulator, "undefined-name", "vf.axpy"),
        (mixed_dtypes, "dtype-mismatch", "vf.add"),
        (merging, "unsupported", "vf.exp"),
        (no_such_conversion, "dtype-mismatch", "vf.astype"),
        (no_mask, "invalid-argument", "vf.store_align"),
    ],
)
def test_refusals_inside_a_function(body, code, blamed):
    assert_refused(code, blamed, *prepare(body, A))


def test_refusals_at_a_call():
    @pl.vector_function
    def one(source):
        return vf.full(1.0)

    @pl.jit()
    def outside():
        vf.create_mask()

    @pl.jit()
    def on_the_cube():
        with pl.section_cube():
            one(0)

    @pl.jit()
    def returning():
        one(0)

    @pl.jit()
    def from_l1():
        one(tile([16, 16], pl.DT_FP16, 0, pl.MemorySpace.Mat))

    assert_refused("invalid-operation", "vf.create_mask", outside)
    assert_refused("wrong-core", "one(0)", on_the_cube)
    assert_refused("invalid-operation", "one(0)", returning)
    assert_refused("memory-space", "one(tile", from_l1)
    with pytest.raises(tilepipe.CompileError, match="simd_tile"):
        pl.vector_function(mode="tiles")


@pytest.mark.parametrize("writes", [False, True])
def test_a_function_reads_the_callers_array_and_cannot_change_it(writes):
    @pl.vector_function
    def fill(target, values):
        for i in pl.range(2):
            vf.store_align(target, vf.full(values[i] + values[0]), vf.create_mask(), 64 * i)
        if writes:
            values[1] = 0.0

    @pl.jit()
    def kernel(out: pl.Tensor[[1, 128], pl.DT_FP32]):
        target, values = tile([1, 128], pl.DT_FP32), pl.array(2, dtype=pl.DT_FP32)
        values[0], values[1] = 1.0, 4.0
        fill(target, values)
        sync(V, MTE3)
        pl.store(out, target, [0, 0])

    out = np.zeros((1, 128), np.float32)
    if writes:
        assert_refused("invalid-operation", "values[1] = 0.0", kernel, out)
    else:
        kernel(out)
        assert out[0].tolist() == [2] * 64 + [5] * 64
