"""move and insert within UB and out of L0C."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import FIX, MTE1, MTE3, assert_refused, assert_same_values, grades_of, random_bits, small_integers, tile, to_nz
from kit.cube import (
    L0A,
    L0B,
    L0C,
    L1,
    RELU,
    UB,
    any_shape,
    factors,
    hand_over,
    loaded,
    multiplied,
    narrowed,
    pack_nibbles,
    scale_tile,
    scale_words,
    staged,
    take_over,
    ten_bits,
)

F16, F32 = any_shape(pl.DT_FP16), any_shape(pl.DT_FP32)
Mode = pl.AccToVecMode


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_FP16, pl.DT_FP32, pl.DT_INT64], ids=str)
def test_within_ub_a_move_extracts_inserts_and_makes_fractals(dtype):
    @pl.jit()
    def kernel(x: any_shape(dtype), out: any_shape(dtype, 2, pl.NZ)):
        with pl.section_vector():
            whole, part = loaded(x, [32, 96], dtype), tile([5, 32], dtype, 0x8000)
            fractals = tile([32, 96], dtype, 0x10000, UB, pl.NZ)
            pl.move(part, whole, [3, 7])
            pl.move(whole, part, [20, 64])
            pl.insert(whole, part, [10, 1])
            pl.move(fractals, whole)
            pl.system.bar_all()
            pl.store(out, fractals, [0, 0])

    x = random_bits((32, 96), dtype)
    out, expected = np.zeros_like(x), x.copy()
    expected[20:25, 64:] = expected[10:15, 1:33] = x[3:8, 7:39]
    kernel(x, out)
    assert_same_values(out, to_nz(expected, 32 // x.itemsize))


@pytest.mark.parametrize(("rows", "cols"), [(64, 64), (33, 17), (1, 1), (10, 63)])
@pytest.mark.parametrize("layout", [pl.ND, pl.DN], ids=str)
def test_4_bit_elements_keep_their_neighbours(rows, cols, layout):
    nibbles = pl.Tensor[[64, 64], pl.DT_FP4E2M1]

    @pl.jit()
    def kernel(x: nibbles, out: nibbles):
        with pl.section_vector():
            source, whole = loaded(x, [64, 64], pl.DT_FP4E2M1), loaded(out, [64, 64], pl.DT_FP4E2M1, 0x8000)
            pl.set_validshape(source, [rows, cols])
            pl.move(tile([64, 64], pl.DT_FP4E2M1, 0x8000, UB, layout), source)
            pl.system.bar_all()
            pl.store(out, whole, [0, 0])

    x, expected = np.random.default_rng(0).integers(0, 16, (2, 64, 64))
    out = pack_nibbles(expected)
    (expected if layout == pl.ND else expected.T)[:rows, :cols] = x[:rows, :cols]
    kernel(pack_nibbles(x), out)
    assert_same_values(out, pack_nibbles(expected))


def to_ub_kernel(mode, shape=(64, 64)):
    @pl.jit()
    def kernel(a: F32, b: F32, out: any_shape(pl.DT_FP32, 3)):
        with pl.section_cube():
            take_over(FIX)
            pl.move(tile(shape, pl.DT_FP32), multiplied(a, b, pl.DT_FP32), acc_to_vec_mode=mode)
            hand_over(FIX)
        with pl.section_vector():
            whole = tile([64, 64], pl.DT_FP32)
            pl.load(whole, out, [pl.get_subblock_idx(), 0, 0])
            pl.system.bar_all()
            hand_over(MTE3)
            take_over(MTE3)
            pl.store(out, whole, [pl.get_subblock_idx(), 0, 0])

    return kernel


@pytest.mark.parametrize("shape", [(64, 64), (37, 43), (1, 9)], ids=str)
@pytest.mark.parametrize("mode", [None, *Mode], ids=str)
def test_which_vector_core_gets_what(mode, shape):
    _, a, b, sums = factors(pl.DT_FP32, *shape)
    rows, cols = (shape[0] + 1) // 2, (shape[1] + 31) // 32 * 16
    parts = {
        Mode.SingleModeVec1: (sums[:0], sums),
        Mode.DualModeSplitM: (sums[:rows], sums[rows:]),
        Mode.DualModeSplitN: (sums[:, :cols], sums[:, cols:]),
    }.get(mode, (sums, sums[:0]))
    out, expected = np.ones((2, 64, 64), np.float32), np.ones((2, 64, 64), np.float32)
    for core, part in enumerate(parts):
        expected[core, : part.shape[0], : part.shape[1]] = part
    to_ub_kernel(mode)(a, b, out)
    assert_same_values(out, expected)


@pytest.mark.parametrize(("mode", "grades"), [(Mode.DualModeSplitM, []), (None, [("error", "out-of-bounds")])], ids=str)
def test_the_target_does_not_cut_what_leaves_l0c(mode, grades):
    _, a, b, _ = factors(pl.DT_FP32)
    assert grades_of(to_ub_kernel(mode, (32, 64)), a, b, np.ones((2, 64, 64), np.float32)) == grades


@pytest.mark.parametrize("layout", [pl.ND, pl.DN, pl.NZ], ids=str)
@pytest.mark.parametrize("offset", [(0, 0), (16, 32), (3, 5)], ids=str)
def test_a_part_of_l0c_with_relu_and_a_scale_for_each_column(layout, offset):
    dtype, a, b, sums = factors(pl.DT_INT32)

    @pl.jit()
    def kernel(
        a: any_shape(dtype), b: any_shape(dtype), words: any_shape(pl.DT_INT64), out: any_shape(pl.DT_FP16, 2, layout)
    ):
        part = tile([16, 32], pl.DT_FP16, 0, UB, layout)
        with pl.section_cube():
            pl.move(part, multiplied(a, b, dtype), offset, relu_pre_mode=RELU, scale=scale_tile(words, 32))
            hand_over(FIX)
        with pl.section_vector():
            take_over(MTE3)
            if pl.get_subblock_idx() == 0:
                pl.store(out, part, [0, 0])

    scales, out = np.linspace(0.1, 2, 32), np.zeros((16, 32), np.float16)
    kernel(a, b, scale_words(scales), out)
    part = np.maximum(sums[offset[0] :, offset[1] :][:16, :32], 0).astype(np.float32)
    expected = narrowed(part * ten_bits(scales), pl.DT_FP16)
    assert_same_values(out, {pl.ND: expected, pl.DN: expected.T.reshape(16, 32), pl.NZ: to_nz(expected, 16)}[layout])


def times_identity(in_l1, identity, out):
    """For kernels: stores a 64 x 64 tile of L1."""
    left, sums = tile([64, 64], pl.DT_FP16, 0, L0A), tile([64, 64], pl.DT_FP32, 0x8000, L0C)
    pl.system.bar_all()
    pl.move(left, in_l1)
    pl.matmul(sums, left, staged(identity, [64, 64], pl.DT_FP16, L0B))
    pl.system.bar_all()
    pl.store(out, sums, [0, 0])


@pytest.mark.parametrize("inserts", [False, True])
def test_from_l0c_to_l1(inserts):
    final = pl.STPhase.Final

    @pl.jit()
    def kernel(a: F16, b: F16, identity: F16, out: F32):
        with pl.section_cube():
            whole = loaded(identity, [64, 64], pl.DT_FP16, 0, L1)
            sums = multiplied(a, b, pl.DT_FP16, 32, 32, 32, pl.AccPhase.Final)
            if inserts:
                pl.insert(whole, sums, [32, 16], relu_pre_mode=RELU, scale=0.5, phase=final)
            else:
                pl.move(whole, sums, [32, 16], relu_pre_mode=RELU, scale=0.5, phase=final)
            times_identity(whole, identity, out)

    a, b = small_integers((20, 32), pl.DT_FP16), small_integers((32, 32), pl.DT_FP16, seed=1)
    out, expected = np.zeros((64, 64), np.float32), np.eye(64)
    expected[32:52, 16:48] = np.maximum(a.astype(np.float32) @ b, 0) / 2
    kernel(a, b, np.eye(64, dtype=np.float16), out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("source", "target"), [(pl.NZ, pl.NZ), (pl.NZ, pl.ZN), (pl.ND, pl.NZ)], ids=str)
def test_from_ub_to_l1_the_bytes_stay_as_they_are(source, target):
    @pl.jit()
    def kernel(x: any_shape(pl.DT_FP16, 2, source), identity: F16, out: F32):
        whole = tile([64, 64], pl.DT_FP16, 0, L1, target)
        with pl.section_vector():
            if pl.get_subblock_idx() == 0:
                pl.move(whole, loaded(x, [64, 64], pl.DT_FP16, layout=source))
            hand_over(MTE3)
        with pl.section_cube():
            take_over(MTE1)
            times_identity(whole, identity, out)

    x, out = small_integers((64, 64), pl.DT_FP16), np.zeros((64, 64), np.float32)
    grades = grades_of(kernel, to_nz(x, 16), np.eye(64, dtype=np.float16), out)
    assert grades == ([("warning", "layout-mismatch")] if source == pl.ND else [])
    np.testing.assert_array_equal(out, x.T if target == pl.ZN else x)


@pytest.mark.parametrize(
    ("code", "source", "target", "offset", "mode"),
    [
        ("memory-space", L1, UB, None, None),
        ("memory-space", L1, L1, None, None),
        ("memory-space", L0A, L0B, None, None),
        ("memory-space", L1, L0C, None, None),
        ("wrong-core", UB, UB, None, None),
        ("out-of-bounds", L1, L0A, [16, 0], None),
        ("invalid-argument", L0C, L1, None, Mode.DualModeSplitM),
        ("shape-mismatch", L1, pl.MemorySpace.Bias, None, None),
        ("dtype-mismatch", L1, pl.MemorySpace.ScaleLeft, None, None),
    ],
    ids=str,
)
def test_moves_that_the_hardware_lacks_are_refused(code, source, target, offset, mode):
    @pl.jit()
    def kernel():
        with pl.section_cube():
            dst, src = tile([16, 16], pl.DT_FP32, 0, target), tile([16, 16], pl.DT_FP32, 0, source)
            pl.move(dst, src, offset, acc_to_vec_mode=mode)

    assert_refused(code, "pl.move", kernel)


@pytest.mark.parametrize(("compact", "moved", "is_whole"), [(0, 16, True), (1, 20, True), (1, 16, False)])
def test_how_much_a_move_brings_into_l0(compact, moved, is_whole):
    @pl.jit()
    def kernel(x: F16, identity: F16, out: F32):
        with pl.section_cube():
            left, sums = tile([32, 32], pl.DT_FP16, 0, L0A, compact=compact), tile([32, 32], pl.DT_FP32, 0, L0C)
            source = loaded(x, [32, 64], pl.DT_FP16, 0, L1)
            pl.set_validshape(source, [32, 32])
            pl.set_validshape(left, [32, moved])
            pl.move(left, source, [0, 32])
            pl.set_validshape(left, [32, 32])
            pl.matmul(sums, left, staged(identity, [32, 32], pl.DT_FP16, L0B))
            pl.system.bar_all()
            pl.store(out, sums, [0, 0])

    x, out = small_integers((32, 64), pl.DT_FP16), np.zeros((32, 32), np.float32)
    grades = grades_of(kernel, x, np.eye(32, dtype=np.float16), out)
    assert grades == ([] if is_whole else [("warning", "undefined-data")])
    assert np.array_equal(out, x[:, 32:]) == is_whole
