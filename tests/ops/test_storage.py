"""Element access, pointers, views of tensors and tiles, fills and automatic mutex ids."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import (
    FLOATS,
    INTEGERS,
    MTE2,
    MTE3,
    NUMPY,
    S,
    assert_blames,
    assert_refused,
    findings_of,
    grades_of,
    random_bits,
    sync,
    tile,
    to_nz,
)

F32, I32, I64 = pl.DT_FP32, pl.DT_INT32, pl.DT_INT64
Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], F32]
OUT_OF_BOUNDS = [("error", "out-of-bounds")]
WILD = [-1, -(2**63), 2**47, 2**62, 2**63 - 1]


def group(shape, dtype=F32, addrs=0, ids=(0,), depth=None):
    return pl.make_tile_group(type=pl.TileType(shape, dtype), addrs=addrs, mutex_ids=ids, depth=depth)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def zeros(*shape):
    return np.zeros(shape, np.float32)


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


def test_pointers_count_elements_and_views_follow_their_strides():
    @pl.jit()
    def kernel(raw: pl.Ptr[pl.DT_UINT8], out: Matrix, skip: I64, pitch: I64):
        start = pl.addptr(pl.make_ptr(pl.addptr(raw, 8), F32), skip) + 1
        view = pl.make_tensor(start, [4, 12], [pitch, 1])
        part = group([2, 8]).next()
        pl.load(part, view, [1, 2])
        pl.store(out, part, [0, 0])
        pl.load(part, pl.tensor_view(view, [2, 1], [2, 9]), [0, 1])
        pl.store(pl.tensor_view(out, 16, [2, 8]), part, [0, 0])

    x, out = ramp(100), zeros(4, 8)
    kernel(x, out, 5, 20)
    view = x[8:88].reshape(4, 20)
    np.testing.assert_array_equal(out, np.vstack([view[1:3, 2:10], view[2:4, 2:10]]))


def test_set_stride_spaces_the_rows_of_a_transfer_but_not_its_offsets():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix, step: I64):
        pair = group([2, 8]).next()
        pl.set_stride(x, [step, 1])
        pl.load(pair, x, [1, 0])
        pl.store(out, pair, [0, 0])

    x, out = ramp(6, 8), zeros(2, 8)
    kernel(x, out, 24)
    np.testing.assert_array_equal(out, x[[1, 4]])
    for step in [40, *WILD]:
        assert grades_of(kernel, x, out, step)[:1] == OUT_OF_BOUNDS


@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize("place", range(5))
def test_wild_offsets_extents_and_strides_are_findings(place, wild):
    @pl.jit()
    def kernel(x: pl.Ptr[F32], offset: I64, rows: I64, pitch: I64, step: I64, corner: I64):
        view = pl.make_tensor(pl.addptr(x, offset), [rows, 8], [pitch, step])
        part = group([4, 8]).next()
        pl.load(part, pl.tensor_view(view, [corner, 0], [rows, 8]), [0, 0])

    arguments = [0, 4, 8, 1, 0]
    assert grades_of(kernel, ramp(32), *arguments) == []
    arguments[place] = wild
    assert set(grades_of(kernel, ramp(32), *arguments)) == set(OUT_OF_BOUNDS)


def test_a_pointer_past_the_end_is_harmless_until_it_is_used():
    @pl.jit()
    def kernel(x: pl.Ptr[F32], uses: I32):
        beyond = pl.make_tensor(pl.addptr(x, 8), [8])
        if uses:
            beyond[0] = 1

    memory = zeros(16)
    assert grades_of(kernel, memory[:8], 0) == []
    assert grades_of(kernel, memory[:8], 1) == OUT_OF_BOUNDS
    assert not memory.any()


def test_scalar_access_ignores_strides_and_says_so():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        out[0, 0] = pl.make_tensor(x, [2, 4], [8, 1])[1, 2]

    out = zeros(1, 1)
    assert grades_of(kernel, ramp(2, 8), out) == [("warning", "layout-mismatch")]
    assert out[0, 0] == 6


def test_a_scalar_at_an_odd_address_is_misaligned():
    @pl.jit()
    def kernel(x: pl.Ptr[pl.DT_UINT8]):
        pl.make_tensor(pl.addptr(x, 2), [1], dtype=F32)[0] = 1

    assert grades_of(kernel, zeros(4)) == [("error", "misaligned")]


@pl.jit()
def slicing(x: Matrix, out: Matrix, first: I64, end: I64):
    whole = group([8, 32]).next()
    pl.set_validshape(whole, [6, 28])
    pl.load(whole, x, [0, 0])
    part = whole[first:end, 8:][:, 8:]
    pl.store(out, part, [0, 0])


@pytest.mark.parametrize(("first", "end"), [(0, 8), (2, 5), (5, 99), (3, 3), (7, 8)])
def test_a_slice_is_cut_to_the_valid_shape(first, end):
    x, out, expected = ramp(8, 32), zeros(8, 32), zeros(8, 32)
    slicing(x, out, first, end)
    part = x[:6, :28][first:end, 16:]
    expected[: len(part), :12] = part
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("first", "end"), [(-1, 3), (4, 3), (9, 10), (2**62, 2**63 - 1)])
def test_a_slice_outside_its_tile_is_a_finding(first, end):
    (finding,) = findings_of(slicing, ramp(8, 32), zeros(8, 32), first, end)
    assert finding.code == "out-of-bounds"
    assert_blames(finding, "whole[first:end")


def test_an_index_counts_from_the_corner_of_a_slice():
    @pl.jit()
    def kernel(x: Matrix, col: I64):
        whole = group([4, 16]).next()
        pl.load(whole, x, [0, 0])
        x[0, 0] = whole[1:, 8:][1, col]

    x = ramp(4, 16)
    kernel(x, 7)
    assert x[0, 0] == 47
    assert grades_of(kernel, x, 8) == OUT_OF_BOUNDS


def test_a_slice_that_a_loop_keeps_is_not_moved_by_the_next():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        whole = group([4, 8]).next()
        pl.load(whole, x, [0, 0])
        last = whole[0:1, :]
        for i in pl.range(1, 4):
            row = whole[i : i + 1, :]
            out[i, 0] = last[0, 2]
            last = row

    out = zeros(4, 1)
    kernel(ramp(4, 8), out)
    assert out.ravel().tolist() == [0, 2, 10, 18]


def test_a_reinterpreted_group_shares_bytes_cursor_and_mutexes():
    @pl.jit()
    def kernel(x: Matrix, out: pl.Tensor[[12, 32], pl.DT_UINT8]):
        floats = group([2, 16], ids=[0, 1])
        raw = pl.reinterpret(floats, dtype=pl.DT_UINT8, shape=[4, 32])
        for i in pl.range(3):
            pl.load(floats.next(), x, [2 * i, 0])
            pl.store(out, raw.current(), [4 * i, 0])

    x, out = ramp(6, 16), np.zeros((12, 32), np.uint8)
    kernel(x, out)
    assert out.tobytes() == x.tobytes()


def test_reinterpret_changes_the_layout_and_starts_at_a_slice():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        whole = group([32, 16]).next()
        pl.load(whole, x, [0, 0])
        blocks = pl.reinterpret(whole[16:, :], shape=[16, 16], layout=pl.NZ)
        pl.store(out, pl.reinterpret(blocks[:, 8:], shape=[16, 8], layout=pl.ND), [0, 0])

    matrix, out = ramp(16, 16), zeros(16, 8)
    kernel(np.vstack([zeros(16, 16), to_nz(matrix, 8)]), out)
    np.testing.assert_array_equal(out, matrix[:, 8:])


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_BF16, F32, I64], ids=str)
def test_init_output_fills_a_run(dtype):
    @pl.jit()
    def kernel(x: pl.Tensor[[10, 10], dtype], first: I64, size: I64):
        pl.init_output(x, offset=first, size=size, value=-3)

    x, expected = np.ones((10, 10), NUMPY[dtype]), np.ones(100, NUMPY[dtype])
    kernel(x, 7, 77)
    expected[7:84] = -3
    for first, size in [(50, 51), (-1, 2), (0, -1), (1, 2**63 - 1)]:
        assert grades_of(kernel, x, first, size) == OUT_OF_BOUNDS
    np.testing.assert_array_equal(x.ravel(), expected)


def test_a_load_must_wait_for_init_output():
    @pl.jit()
    def kernel(x: Matrix, waits: I32):
        pl.init_output(x, size=8)
        if waits:
            sync(MTE3, MTE2)
        pl.load(group([1, 8]).next(), x, [0, 0])

    assert grades_of(kernel, ramp(1, 8), 0) == [("error", "race")]
    assert grades_of(kernel, ramp(1, 8), 1) == []


def test_automatic_mutex_ids_order_a_tile_with_those_inside_it():
    @pl.jit()
    def kernel(x: Matrix, out: Matrix):
        both = group([2, 8], ids="auto", depth=1)
        rows = group([1, 8], ids="auto", depth=2)
        for i in pl.range(0, 6, 2):
            pl.load(rows.next(), x, [i + 1, 0])
            pl.load(rows.next(), x, [i, 0])
            pl.store(out, both.next(), [i, 0])

    x, out = ramp(6, 8), zeros(6, 8)
    kernel(x, out)
    np.testing.assert_array_equal(out, x[[1, 0, 3, 2, 5, 4]])


def test_dcci_takes_every_form_and_notes_an_offset_outside():
    @pl.jit()
    def kernel(x: Matrix, offset: I64):
        pl.system.dcci(x)
        pl.system.dcci(x, [1, 0], cache_line=pl.CacheLine.SINGLE_CACHE_LINE, dst=pl.DcciDst.CACHELINE_OUT)
        pl.system.dcci(tile([1, 8], F32), 4, dst=pl.DcciDst.CACHELINE_UB)
        pl.system.dcci(x, offset, cache_line=pl.CacheLine.SINGLE_CACHE_LINE)

    assert grades_of(kernel, ramp(2, 8), 15, notes=True) == []
    assert grades_of(kernel, ramp(2, 8), 16, notes=True) == [("note", "out-of-bounds")]


@pytest.mark.parametrize(
    ("case", "code", "blamed"),
    [
        (0, "shape-mismatch", "x[1]"),
        (1, "type-mismatch", "x[0.5, 0]"),
        (2, "unsupported", "x[0:1, :]"),
        (3, "unsupported", "own[::2, :]"),
        (4, "out-of-bounds", "own[-1:, :]"),
        (5, "invalid-argument", "own[0, 1:]"),
        (6, "unsupported", "own[:, :] = 0"),
        (7, "memory-space", "MemorySpace.Mat"),
        (8, "dtype-mismatch", "DT_HF8"),
        (9, "dtype-mismatch", "DT_INT4"),
        (10, "out-of-bounds", "[-1, 8]"),
        (11, "invalid-argument", "[2, 8], [1]"),
        (12, "invalid-argument", "pl.reinterpret(own)"),
        (13, "invalid-argument", "own, dtype=I32"),
        (14, "out-of-bounds", "shape=[8, 8]"),
        (15, "invalid-argument", "make_tile_group"),
        (16, "invalid-argument", "make_tile_group"),
        (17, "limit", "make_tile_group"),
        (18, "invalid-argument", "dcci(own"),
    ],
)
def test_refusals(case, code, blamed):
    @pl.jit()
    def kernel(x: Matrix):
        own = tile([4, 8], F32)
        if case == 0:
            x[1]
        elif case == 1:
            x[0.5, 0]
        elif case == 2:
            x[0:1, :]
        elif case == 3:
            own[::2, :]
        elif case == 4:
            own[-1:, :]
        elif case == 5:
            own[0, 1:]
        elif case == 6:
            own[:, :] = 0
        elif case == 7:
            pl.getval(tile([16, 16], F32, space=pl.MemorySpace.Mat), 0)
        elif case == 8:
            pl.getval(tile([1, 32], pl.DT_HF8), 0)
        elif case == 9:
            pl.addptr(pl.make_ptr(x, pl.DT_INT4), 1)
        elif case == 10:
            pl.make_tensor(x, [-1, 8])
        elif case == 11:
            pl.make_tensor(x, [2, 8], [1])
        elif case == 12:
            pl.reinterpret(own)
        elif case == 13:
            pl.reinterpret(own, dtype=I32)
        elif case == 14:
            pl.reinterpret(own, shape=[8, 8])
        elif case == 15:
            group([1, 8], ids="auto")
        elif case == 16:
            group([2, 8])
            group([2, 8], addrs=32, ids="auto", depth=1)
        elif case == 17:
            group([1, 8], ids="auto", depth=33)
        else:
            pl.system.dcci(own, [0, 0])

    assert_refused(code, blamed, kernel, ramp(2, 8))
