"""Scalar reads and writes of tiles and tensors."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import FLOATS, INTEGERS, MTE2, NUMPY, S, grades_of, random_bits, sync, tile
from kit.memory import F32, I32, I64, OUT_OF_BOUNDS, WILD, Matrix, group, ramp, zeros


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_elements_keep_their_bits_and_tiles_are_locked_on_the_scalar_pipe(dtype):
    @pl.jit()
    def transpose(
        x: pl.Tensor[[32, 32], dtype], tiled: pl.Tensor[[32, 32], dtype], flat: pl.Tensor[[2, 16, 32], dtype]
    ):
        source, target = group([32, 32], dtype).next(), group([32, 32], dtype, 8192, [1]).next()
        pl.load(source, x, [0, 0])
        for i in pl.range(32):
            for j in pl.range(32):
                target[j, i] = source[i, j]
                flat[j // 16, j % 16, i] = pl.getval(x, i * 32 + j)
        pl.setval(target, 33, x[1, 1])
        pl.store(tiled, target, [0, 0])

    x = random_bits((32, 32), dtype)
    tiled, flat = np.zeros_like(x), np.zeros_like(x).reshape(2, 16, 32)
    transpose(x, tiled, flat)
    assert tiled.tobytes() == flat.tobytes() == x.T.tobytes()


def test_a_written_value_is_converted_and_a_read_one_keeps_its_sign():
    @pl.jit()
    def kernel(small: pl.Tensor[[3], pl.DT_INT8], wide: pl.Tensor[[1], I64]):
        small[0] = 300
        small[1] = -2.75
        small[2] += 5
        wide[0] = small[1]

    small, wide = np.ones(3, np.int8), np.zeros(1, np.int64)
    kernel(small, wide)
    assert small.tolist() == [44, -2, 6] and wide[0] == -2


def test_a_scalar_read_of_an_unfinished_load_is_a_race():
    @pl.jit()
    def kernel(x: Matrix, waits: I32):
        bare = tile([1, 8], F32)
        pl.load(bare, x, [0, 0])
        if waits:
            sync(MTE2, S)
        x[1, 0] = bare[0, 3]

    assert grades_of(kernel, ramp(2, 8), 0) == [("error", "race")]
    assert grades_of(kernel, ramp(2, 8), 1) == []


@pytest.mark.parametrize("index", [4, *WILD])
def test_an_index_outside_its_container_touches_nothing(index):
    @pl.jit()
    def kernel(x: Matrix, i: I64, form: I32):
        own = tile([4, 8], F32)
        if form == 0:
            x[i, 0] = 1
        elif form == 1:
            own[i, 0] = 1
        else:
            pl.setval(x, i + 28 if i == 4 else i, 1)

    memory = zeros(6, 8)
    for form in range(3):
        assert grades_of(kernel, memory[1:5], index, form) == OUT_OF_BOUNDS
    assert not memory.any()


def test_dcci_takes_every_form_and_notes_an_offset_outside():
    @pl.jit()
    def kernel(x: Matrix, offset: I64):
        pl.system.dcci(x)
        pl.system.dcci(x, [1, 0], cache_line=pl.CacheLine.SINGLE_CACHE_LINE, dst=pl.DcciDst.CACHELINE_OUT)
        pl.system.dcci(tile([1, 8], F32), 4, dst=pl.DcciDst.CACHELINE_UB)
        pl.system.dcci(x, offset, cache_line=pl.CacheLine.SINGLE_CACHE_LINE)

    assert grades_of(kernel, ramp(2, 8), 15, notes=True) == []
    assert grades_of(kernel, ramp(2, 8), 16, notes=True) == [("note", "out-of-bounds")]


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_UINT8, pl.DT_INT16, pl.DT_UINT16, I32, pl.DT_UINT32], ids=str)
@pytest.mark.parametrize("dialect", ["latest", "2026-08"])
def test_an_integer_element_is_read_as_int64_but_not_in_august(dtype, dialect):
    @pl.jit()
    def kernel(x: pl.Tensor[[1, 32], dtype], out: pl.Tensor[[3], I64]):
        own = group([1, 32], dtype).next()
        pl.load(own, x, [0, 0])
        out[0] = x[0, 0] + x[0, 0]
        out[1] = pl.getval(own, 1) - pl.getval(x, 0)
        out[2] = own[0, 1]

    limits = np.iinfo(NUMPY[dtype])
    x, out = np.resize(np.array([limits.max, limits.min], limits.dtype), (1, 32)), np.zeros(3, np.int64)
    with tilepipe.options(dialect=dialect):
        kernel(x, out)
    exact = np.array([2 * limits.max, limits.min - limits.max, limits.min])
    np.testing.assert_array_equal(out, exact if dialect == "latest" else exact.astype(limits.dtype))


@pytest.mark.parametrize("section", [pl.section_vector, pl.section_cube])
def test_bf16_becomes_fp32_by_a_shift_whatever_its_bits(section):
    @pl.jit()
    def kernel(x: pl.Tensor[[65536], pl.DT_BF16], out: pl.Tensor[[2, 65536], F32]):
        with section():
            for i in pl.range(65536):
                out[0, i] = x[i]
                out[1, i] = pl.astype(x[i], F32)

    bits, out = np.arange(65536, dtype=np.uint16), zeros(2, 65536)
    kernel(bits.view(NUMPY[pl.DT_BF16]), out)
    np.testing.assert_array_equal(out.view(np.uint32), [bits.astype(np.uint32) << 16] * 2)


@pytest.mark.parametrize(
    ("value", "nearest"),
    # FP32 would drop the lowest bit of the last three, and leave a tie that then rounds the other way.
    [(257, 256), (259, 260), (2**30 + 2**22 + 1, 2**30 + 2**23), (-(2**62 + 2**54 + 1), -(2**62 + 2**55)),
     (2**40 + 3 * 2**32 - 1, 2**40 + 2**33)],
)  # fmt: skip
def test_an_integer_is_rounded_to_bf16_once(value, nearest):
    @pl.jit()
    def kernel(out: pl.Tensor[[2], pl.DT_BF16], value: I64):
        out[0] = value
        out[1] = pl.astype(value, pl.DT_BF16)

    out = np.zeros(2, NUMPY[pl.DT_BF16])
    kernel(out, value)
    assert out.astype(float).tolist() == [nearest] * 2
