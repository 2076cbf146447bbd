"""store, store_tile, load and load_tile between UB and global memory."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import (
    FLOATS,
    INTEGERS,
    NUMPY,
    assert_blames,
    assert_refused,
    assert_same_values,
    findings_of,
    grades_of,
    random_bits,
    small_integers,
    tile,
    to_nz,
)
from kit.cube import ADD, FP4_VALUES, L0A, L1, RELU, UB, Guarded, any_shape, host_dtype, loaded

EVERY_DTYPE = [*NUMPY, pl.DT_HF8, *FP4_VALUES]
F32 = any_shape(pl.DT_FP32)


def as_stored(matrix, layout):
    if layout == pl.NZ:
        return to_nz(matrix, 32 // matrix.itemsize)
    return np.ascontiguousarray(matrix.T).reshape(matrix.shape) if layout == pl.DN else matrix


@pytest.mark.parametrize("layout", [pl.ND, pl.DN, pl.NZ], ids=str)
@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
@pytest.mark.parametrize("in_tiles", [False, True])
def test_every_dtype_and_layout_keeps_its_bits(dtype, layout, in_tiles):
    @pl.jit()
    def kernel(x: pl.Tensor[[128, 192], dtype, layout], out: pl.Tensor[[192, 128], dtype, layout]):
        with pl.section_vector():
            part = tile([64, 64], dtype, layout=layout)
            if in_tiles:
                pl.load_tile(part, x, [1, 2])
                pl.system.bar_all()
                pl.store_tile(out, part, [2, 1])
            else:
                pl.load(part, x, [64, 128])
                pl.system.bar_all()
                pl.store(out, part, [128, 64])

    def stored(matrix):
        if dtype not in FP4_VALUES:
            return as_stored(matrix, layout)
        codes = to_nz(matrix, 64) if layout == pl.NZ else as_stored(matrix, layout)
        return codes[:, 0::2] & 15 | codes[:, 1::2] << 4

    x = random_bits((128, 192), dtype)
    expected = np.zeros((192, 128 * x.itemsize), np.uint8).view(x.dtype)
    out = stored(expected).copy()
    expected[128:, 64:] = x[64:, 128:]
    kernel(stored(x), out)
    assert out.tobytes() == stored(expected).tobytes()


@pytest.mark.parametrize("order", [None, [0, 1], [0, 3], [1, 2], [1, 3], [2, 3]], ids=str)
def test_order_picks_the_axes_that_count_in_tiles(order):
    @pl.jit()
    def kernel(x: any_shape(pl.DT_INT32, 4), out: any_shape(pl.DT_INT32, 4), index: pl.DT_INT32):
        with pl.section_vector():
            part = tile([3, 8], pl.DT_INT32)
            pl.load_tile(part, x, [1, index, 1, index], order=order)
            pl.system.bar_all()
            pl.store_tile(out, part, [index, 1, index, 1], order=order, l2_cache_mode=pl.TStoreL2Hint.NotAllocClean)

    x = random_bits((7, 17, 18, 19), pl.DT_INT32)
    out, expected = np.zeros_like(x), np.zeros_like(x)
    window = [1] * 4
    window[(order or [2, 3])[0]], window[(order or [2, 3])[1]] = slice(3, 6), slice(8, 16)
    expected[tuple(window)] = x[tuple(window)]
    kernel(x, out, 1)
    assert_same_values(out, expected)


def test_leading_offsets_pick_the_batch_of_an_nz_tensor():
    @pl.jit()
    def kernel(x: any_shape(pl.DT_FP16, 3, pl.NZ), out: any_shape(pl.DT_FP16, 3, pl.NZ)):
        with pl.section_vector():
            part = tile([16, 32], pl.DT_FP16, layout=pl.NZ)
            pl.load_tile(part, x, [2, 1, 0], l2_cache_mode=pl.TLoadL2Hint.NotAllocDrop)
            pl.system.bar_all()
            pl.store_tile(out, part, [1, 2, 1])

    x = random_bits((3, 48, 64), pl.DT_FP16)
    out, expected = np.zeros_like(x), np.zeros_like(x)
    expected[1, 32:, 32:] = x[2, 16:32, :32]
    kernel(to_nz(x, 16), out)
    assert_same_values(out, to_nz(expected, 16))


def test_a_tail_counts_its_offset_in_whole_tiles_and_dtypes_need_only_one_width():
    @pl.jit()
    def kernel(x: F32, out: any_shape(pl.DT_INT32)):
        with pl.section_vector():
            pl.store_tile(out, loaded(x, [8, 16], pl.DT_UINT32), [1, 1])

    x, out = random_bits((3, 5), pl.DT_FP32), Guarded((11, 21), np.int32)
    kernel(x, out.array)
    assert_same_values(out.array, np.pad(x.view(np.int32), [(8, 0), (16, 0)]))
    assert out.is_intact()


@pytest.mark.parametrize("misalignment", [0, 32])
@pytest.mark.parametrize(("second", "grade"), [(4, "note"), (5, "error")])
def test_stores_to_a_huge_tensor_keep_their_values_and_are_compared_by_them(misalignment, second, grade):
    @pl.jit()
    def kernel(x: F32, out: F32):
        block = pl.get_block_idx()
        with pl.section_vector():
            part = pl.make_tile_group(type=pl.TileType([8, 64], pl.DT_FP32), addrs=0, mutex_ids=[0])[0]
            pl.set_validshape(part, [8, 48])
            pl.load(part, x, [block * second, 0])
            pl.store(out, part, [block * 4, 16])

    room = np.zeros(2**23 + 32, np.float32)
    first = (-room.ctypes.data % 64 + misalignment) // 4
    x, out = np.arange(1024, dtype=np.float32).reshape(16, 64), room[first : first + 2**23].reshape(-1, 1024)
    assert grades_of(kernel[None, 2], x, out, notes=True) == [(grade, "race")]
    if grade == "note":
        assert_same_values(out[:13], np.pad(x[:12, :48], [(0, 1), (16, 960)]))


@pytest.mark.parametrize(("batch", "rows"), [(0, 8), (1, 8), (3, 3)])
def test_rows_past_their_dimension_run_on_into_the_next_batch_if_there_is_one(batch, rows):
    @pl.jit()
    def kernel(x: any_shape(pl.DT_FP32, 3), out: F32, first: pl.DT_INT64):
        with pl.section_vector():
            part = pl.make_tile_group(type=pl.TileType([8, 8], pl.DT_FP32), addrs=0, mutex_ids=[0])[0]
            pl.load(part, x, [first, 0, 0])
            pl.store(out, part, [0, 0])

    x, out = np.arange(96, dtype=np.float32).reshape(4, 3, 8), np.zeros((8, 8), np.float32)
    assert grades_of(kernel, x, out, batch) == [("error", "out-of-bounds")]
    assert_same_values(out[:rows], x[batch:].reshape(-1, 8)[:rows])


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_FP16, pl.DT_FP32, pl.DT_INT64], ids=str)
@pytest.mark.parametrize("pad", ["null", "zero", "max", "min"])
def test_a_load_completes_the_last_block_of_each_row(dtype, pad):
    block = 32 // np.dtype(NUMPY[dtype]).itemsize
    mode = pl.TilePad[pad]

    @pl.jit()
    def kernel(before: any_shape(dtype), x: any_shape(dtype), out: any_shape(dtype)):
        with pl.section_vector():
            whole = loaded(before, [3, 3 * block], dtype)
            part = pl.make_tile(pl.TileType([3, 3 * block], dtype, valid_shape=[2, block + 3], pad=mode), addr=0)
            pl.load(part, x, [0, 0])
            pl.system.bar_all()
            pl.store(out, whole, [0, 0])

    before, x = np.full((3, 3 * block), 99, NUMPY[dtype]), small_integers((2, block + 3), dtype, seed=3)
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if dtype.is_int() else (-np.inf, np.inf)
    expected, out = before.copy(), np.zeros_like(before)
    expected[:2, : 2 * block] = {"null": x[:, :1], "zero": 0, "max": high, "min": low}[pad]
    expected[:2, : block + 3] = x
    kernel(before, x, out)
    assert_same_values(out, expected)


@pytest.mark.parametrize(("pad", "grades"), [("null", [("warning", "undefined-data")]), ("zero", [])])
def test_without_a_pad_value_the_rest_of_the_block_is_undefined(pad, grades):
    mode = pl.TilePad[pad]

    @pl.jit()
    def kernel(x: F32, out: F32):
        with pl.section_vector():
            whole = loaded(out, [2, 8], pl.DT_FP32)
            pl.load(pl.make_tile(pl.TileType([2, 8], pl.DT_FP32, valid_shape=[2, 3], pad=mode), addr=0), x, [0, 0])
            pl.system.bar_all()
            pl.add(whole, whole, whole)
            pl.system.bar_all()
            pl.store(out, whole, [0, 0])

    assert grades_of(kernel, np.ones((2, 3), np.float32), np.zeros((2, 8), np.float32)) == grades


def test_set_stride_changes_the_steps_of_the_tile_but_not_the_offsets():
    @pl.jit()
    def kernel(x: pl.Tensor[[4, 3, 40], pl.DT_FP32], out: F32, step: pl.DT_INT64):
        with pl.section_vector():
            part = tile([5, 8], pl.DT_FP32)
            pl.set_stride(x, [step, 2])
            pl.load(part, x, [1, 2, 3])
            pl.system.bar_all()
            pl.store(out, part, [0, 0])

    x, out = np.arange(480, dtype=np.float32).reshape(4, 3, 40), np.zeros((5, 8), np.float32)
    kernel(x, out, 50)
    np.testing.assert_array_equal(out, x[1, 2, 3] + 50 * np.arange(5)[:, None] + 2 * np.arange(8))
    for step in (70, 2**46, -1):
        assert ("error", "out-of-bounds") in grades_of(kernel, x, out, step)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
@pytest.mark.parametrize("layout", [pl.ND, pl.DN, pl.NZ], ids=str)
def test_atomic_adds_from_many_blocks_lose_nothing(dtype, layout):
    @pl.jit()
    def kernel(x: any_shape(dtype, 2, layout), out: any_shape(dtype, 2, layout)):
        with pl.section_vector():
            part = loaded(x, [32, 64], dtype, layout=layout)
            for _ in pl.range(2):
                pl.store_tile(out, part, [0, 0], atomic=ADD)

    x, out = small_integers((32, 64), dtype), small_integers((32, 64), dtype, seed=1)
    wide = np.int64 if dtype.is_int() else np.float64
    expected = (out.astype(wide) + 48 * x.astype(wide)).astype(out.dtype)
    with tilepipe.options(threads=2):
        kernel[None, 24](x, out)
    np.testing.assert_array_equal(out, expected)


def test_a_store_overwrites_unless_it_is_atomic():
    @pl.jit()
    def kernel(x: F32, out: F32):
        with pl.section_vector():
            pl.store_tile(out, loaded(x, [4, 8], pl.DT_FP32), [0, 0], atomic=pl.AtomicType.AtomicNone)

    x, out = small_integers((4, 8), pl.DT_FP32), np.ones((4, 8), np.float32)
    kernel(x, out)
    assert_same_values(out, x)


@pytest.mark.parametrize(
    ("row", "col"), [(2, 0), (0, 2), (1, 1), (-1, 0), (0, -1), (2**62, 0), (0, 2**61), (-(2**63), 0)]
)
@pytest.mark.parametrize("stores", [False, True])
def test_a_window_outside_the_tensor_is_an_error_and_stays_inside(row, col, stores):
    @pl.jit()
    def kernel(x: F32, out: F32, i: pl.DT_INT64, j: pl.DT_INT64):
        with pl.section_vector():
            part = loaded(x, [8, 8], pl.DT_FP32)
            if stores:
                pl.store_tile(out, part, [i, j])
            else:
                pl.load_tile(part, out, [i, j])

    out = Guarded((12, 12), np.float32)
    (finding,) = findings_of(kernel, np.ones((8, 8), np.float32), out.array, row, col)
    assert (finding.severity, finding.code) == ("error", "out-of-bounds")
    assert_blames(finding, "_tile(")
    with tilepipe.options(check="off"):
        kernel(np.ones((8, 8), np.float32), out.array, row, col)
    assert out.is_intact()


@pytest.mark.parametrize(("row", "col", "fine"), [(16, 8, True), (8, 8, False), (16, 4, False)])
def test_an_nz_window_starts_on_a_fractal(row, col, fine):
    @pl.jit()
    def while_running(x: any_shape(pl.DT_FP32, 2, pl.NZ), i: pl.DT_INT64, j: pl.DT_INT64):
        with pl.section_vector():
            pl.store(x, loaded(x, [64, 64], pl.DT_FP32, layout=pl.NZ)[:16, :8], [i, j])

    @pl.jit()
    def known(x: any_shape(pl.DT_FP32, 2, pl.NZ)):
        with pl.section_vector():
            pl.load(tile([16, 8], pl.DT_FP32, layout=pl.NZ), x, [row, col])

    x = np.ones((64, 64), np.float32)
    assert grades_of(while_running, x, row, col) == ([] if fine else [("error", "misaligned")])
    known(x) if fine else assert_refused("misaligned", "pl.load", known, x)


@pytest.mark.parametrize(("first", "grades"), [(8, []), (4, [("error", "misaligned")])])
def test_a_slice_must_start_on_32_bytes(first, grades):
    @pl.jit()
    def kernel(x: F32, at: pl.DT_INT64):
        with pl.section_vector():
            pl.store_tile(x, loaded(x, [8, 16], pl.DT_FP32)[:, at : at + 8], [0, 0])

    assert grades_of(kernel, np.ones((8, 16), np.float32), first) == grades


REFUSED = {
    "past the end": ("out-of-bounds", {"offsets": [0, 2, 0]}),
    "no such batch": ("out-of-bounds", {"offsets": [2, 0, 0]}),
    "negative": ("out-of-bounds", {"offsets": [0, -1, 0]}),
    "too few offsets": ("invalid-argument", {"offsets": [0, 0]}),
    "float offset": ("type-mismatch", {"offsets": [0, 0.5, 0]}),
    "falling order": ("invalid-argument", {"order": [2, 1]}),
    "repeated axis": ("invalid-argument", {"order": [1, 1]}),
    "no such axis": ("invalid-argument", {"order": [1, 3]}),
    "negative axis": ("invalid-argument", {"order": [-2, -1]}),
    "three axes": ("invalid-argument", {"order": [0, 1, 2]}),
    "other width": ("dtype-mismatch", {"dtype": pl.DT_FP32}),
    "not in the table": ("dtype-mismatch", {"dtype": pl.DT_INT4}),
    "other layout": ("layout-mismatch", {"layout": pl.NZ}),
    "ND to NZ": ("layout-mismatch", {"tensor_layout": pl.NZ}),
    "ND to DN": ("layout-mismatch", {"tensor_layout": pl.DN}),
    "batch axis of NZ": ("layout-mismatch", {"tensor_layout": pl.NZ, "layout": pl.NZ, "order": [0, 2]}),
    "rows of 24 bytes": ("misaligned", {"shape": [16, 12]}),
    "from L1": ("memory-space", {"space": L1}),
    "from L0A": ("memory-space", {"space": L0A}),
    "relu": ("invalid-argument", {"relu": RELU}),
    "scale": ("invalid-argument", {"scale": 2.0}),
    "phase": ("invalid-argument", {"phase": pl.STPhase.Final}),
    "atomic of another enum": ("type-mismatch", {"atomic": RELU}),
    "atomic FP8": (
        "dtype-mismatch",
        {"atomic": ADD, "dtype": pl.DT_FP8E5M2, "stored": pl.DT_FP8E5M2, "shape": [16, 32]},
    ),
}


def storing_kernel(
    offsets=(0, 0, 0),
    shape=(16, 16),
    dtype=pl.DT_FP16,
    stored=pl.DT_FP16,
    space=UB,
    layout=None,
    tensor_layout=pl.ND,
    order=None,
    relu=None,
    scale=None,
    phase=None,
    atomic=None,
):
    @pl.jit()
    def kernel(out: pl.Tensor[[2, 32, 32], stored, tensor_layout]):
        with pl.section_vector():
            part = tile(shape, dtype, 0, space, layout)
            pl.store_tile(out, part, offsets, relu_pre_mode=relu, scale=scale, order=order, atomic=atomic, phase=phase)

    return kernel, np.zeros((2, 32, 32), host_dtype(stored))


@pytest.mark.parametrize("case", REFUSED)
def test_what_the_page_forbids_is_refused(case):
    code, changes = REFUSED[case]
    assert_refused(code, "pl.store_tile", *storing_kernel(**changes))


def test_the_kernel_that_those_cases_change_is_accepted():
    assert "error" not in dict(grades_of(*storing_kernel()))


@pytest.mark.parametrize("compact", [None, 0])
@pytest.mark.parametrize(("pitch", "column", "valid"), [(1, 0, 16), (1, 0, 5), (48, 8, 16), (12, 8, 11)])
def test_a_tile_of_one_column_moves_adjacent_elements(pitch, column, valid, compact):
    @pl.jit()
    def kernel(x: pl.Tensor[[32, pitch], pl.DT_FP32], out: pl.Tensor[[32, pitch], pl.DT_FP32]):
        values = tile([16, 1], pl.DT_FP32, compact=compact)
        pl.set_validshape(values, [valid, 1])
        pl.load(values, x, [3, column])
        pl.system.bar_all()
        pl.store(out, values, [5, 0])

    x = np.arange(32 * pitch, dtype=np.float32).reshape(32, pitch)
    out, expected = np.zeros_like(x), np.zeros_like(x)
    expected.flat[5 * pitch : 5 * pitch + valid] = x.flat[3 * pitch + column : 3 * pitch + column + valid]
    assert set(grades_of(kernel, x, out, notes=True)) == ({("note", "layout-mismatch")} if pitch > 1 else set())
    np.testing.assert_array_equal(out, expected)
