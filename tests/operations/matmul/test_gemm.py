"""gemm in steps along K or N, and the extents that it takes when none are given."""

import itertools

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import FIX, MTE1, MTE2, NUMPY, M, assert_blames, assert_refused, findings_of, grades_of, small_integers, sync
from kit.cube import L0A, L0B, L0C, L1, any_shape

ROWS, DEPTH, COLS = 64, 160, 96
F16, F32 = any_shape(pl.DT_FP16), any_shape(pl.DT_FP32)
D, RUN_TIME = pl.DYNAMIC, "run time"


def group(shape, dtype, space, ids, addr=0, compact=1):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, compact=compact)
    return pl.make_tile_group(type=tile_type, addrs=addr, mutex_ids=ids)


def gemm_kernel(
    dtype=pl.DT_FP16,
    *,
    splitk=None,
    splitn=None,
    m=None,
    n=None,
    k=None,
    trans_a=False,
    trans_b=False,
    biased=False,
    init=True,
    rotates=True,
    shapes=None,
    loose=None,
):
    """Calls gemm `rounds` times. `shapes` replaces some declared shapes, and the tile `loose` has compact=0."""
    sums_dtype = pl.DT_INT32 if dtype == pl.DT_INT8 else pl.DT_FP32
    a_shape, b_shape, left_shape, right_shape, sums_shape = (
        {
            "l1a": [DEPTH, ROWS] if trans_a else [ROWS, DEPTH],
            "l1b": [COLS, DEPTH] if trans_b else [DEPTH, COLS],
            "l0a": [ROWS, splitk or DEPTH],
            "l0b": [splitk or DEPTH, splitn or COLS],
            "acc": [ROWS, COLS],
        }
        | (shapes or {})
    ).values()
    left_mode, right_mode, sums_mode = (int(name != loose) for name in ("l0a", "l0b", "acc"))
    late_m, late_n, late_k, late_init = (value == RUN_TIME for value in (m, n, k, init))
    left_ids, right_ids = [2, 3] if splitk else [2], [4, 5] if splitk or splitn else [4]

    @pl.jit()
    def kernel(
        a: pl.Tensor[[D, D], dtype],
        b: pl.Tensor[[D, D], dtype],
        bias: pl.Tensor[[D, D], sums_dtype],
        out: pl.Tensor[[D, D], sums_dtype],
        extents: pl.Tensor[[4], pl.DT_INT64],
    ):
        with pl.section_cube():
            x = group(a_shape, dtype, L1, [0]).current()
            y = group(b_shape, dtype, L1, [1], 0x20000).current()
            lefts = group(left_shape, dtype, L0A, left_ids, 0, left_mode)
            rights = group(right_shape, dtype, L0B, right_ids, 0, right_mode)
            sums = group(sums_shape, sums_dtype, L0C, [6], 0, sums_mode).current()
            pl.load(x, a, [0, 0])
            pl.load(y, b, [0, 0])
            row = None
            if biased:
                row_type = pl.TileType(shape=[1, COLS], dtype=sums_dtype, target_memory=L1, layout=pl.ND)
                row_in_l1 = pl.make_tile_group(type=row_type, addrs=0x40000, mutex_ids=[7]).current()
                row = group([1, COLS], sums_dtype, pl.MemorySpace.Bias, [8]).current()
                pl.load(row_in_l1, bias, [0, 0])
                pl.move(row, row_in_l1)
            for turn in pl.range(extents[3]):
                pl.gemm(
                    sums,
                    x,
                    y,
                    l0a=lefts if rotates else lefts[0],
                    l0b=rights if rotates else rights[0],
                    m=extents[0] if late_m else m,
                    n=extents[1] if late_n else n,
                    k=extents[2] if late_k else k,
                    splitk=splitk,
                    splitn=splitn,
                    trans_a=trans_a,
                    trans_b=trans_b,
                    bias=row,
                    init=turn < 2 if late_init else init,
                )
            pl.store(out, sums, [0, 0])

    return kernel


def prepare(dtype=pl.DT_FP16, late=(45, 70, 100), **options):
    """The kernel with its arguments, and what it should store. `late` has the values of extents given as RUN_TIME."""
    host = np.int32 if dtype == pl.DT_INT8 else np.float32
    a, b = small_integers((ROWS, DEPTH), dtype), small_integers((DEPTH, COLS), dtype, seed=1)
    bias, out = np.arange(COLS, dtype=host)[None], np.full((ROWS, COLS), 7777, host)
    m, n, k = (
        value if options.get(name) == RUN_TIME else options.get(name) for name, value in zip("mnk", late, strict=True)
    )
    # Of three rounds, the second starts afresh and the third adds.
    rounds, times = (3, 2) if options.get("init") == RUN_TIME else (1, 1)
    expected = out.copy()
    expected[:m, :n] = times * (a.astype(host)[:m, :k] @ b.astype(host)[:k, :n])
    if options.get("biased"):
        expected[:m, :n] += bias[:, :n]
    a, b = a.T.copy() if options.get("trans_a") else a, b.T.copy() if options.get("trans_b") else b
    return (gemm_kernel(dtype, **options), a, b, bias, out, np.array([*late, rounds], np.int64)), expected


def assert_multiplies(dtype=pl.DT_FP16, **options):
    call, expected = prepare(dtype, **options)
    assert findings_of(*call) == []
    np.testing.assert_array_equal(call[4], expected)


SPLITS = pytest.mark.parametrize("split", [{"splitk": 64}, {"splitn": 64}], ids=str)


@SPLITS
@pytest.mark.parametrize("dtype", [pl.DT_FP16, pl.DT_BF16, pl.DT_FP32, pl.DT_INT8, pl.DT_FP8E4M3FN], ids=str)
def test_each_dtype_with_each_transposition(dtype, split):
    step = dict.fromkeys(split, 32) if np.dtype(NUMPY[dtype]).itemsize == 4 else split
    for trans_a, trans_b in itertools.product([False, True], repeat=2):
        assert_multiplies(dtype, trans_a=trans_a, trans_b=trans_b, **step)


@pytest.mark.usefixtures("with_and_without_checks")
@pytest.mark.parametrize(
    "options",
    [
        {"splitk": 32, "k": 70},
        {"splitk": 64, "k": 9},
        {"splitk": 48, "m": 50, "n": 81, "biased": True},
        {"splitk": 32, "m": RUN_TIME, "n": RUN_TIME, "biased": True},
        {"splitk": 64, "init": RUN_TIME},
        {"splitk": 64, "rotates": False},
        {"splitn": 48, "n": 55},
        {"splitn": 32, "n": 32, "k": 17},
        {"splitn": 64, "k": RUN_TIME},
        {"splitn": 48, "init": RUN_TIME},
        {"splitn": 64, "rotates": False},
        {"m": RUN_TIME, "n": RUN_TIME, "k": RUN_TIME, "init": RUN_TIME},
    ],
    ids=str,
)
def test_tails_biases_and_values_known_only_while_running(options):
    assert_multiplies(**options)


@pytest.mark.usefixtures("strict")
def test_both_splits_are_portable():
    @pl.jit()
    def kernel(a: pl.Tensor[[64, 64], pl.DT_FP16], out: pl.Tensor[[64, 64], pl.DT_FP32]):
        with pl.section_cube():
            x = group([64, 64], pl.DT_FP16, L1, [0], 0, 1).current()
            sums = group([64, 64], pl.DT_FP32, L0C, [1], 0, 1).current()
            columns, rows = (
                group([64, 48], pl.DT_FP16, L0A, [2, 3], 0, 1),
                group([48, 64], pl.DT_FP16, L0B, [4, 5], 0, 1),
            )
            whole = group([64, 64], pl.DT_FP16, L0A, [6], 0x8000, 1)
            strips = group([64, 48], pl.DT_FP16, L0B, [7, 8], 0x8000, 1)
            pl.load(x, a, [0, 0])
            pl.gemm(sums, x, x, l0a=columns, l0b=rows, splitk=48)
            pl.system.bar_m()
            pl.gemm(sums, x, x, l0a=whole, l0b=strips, splitn=48, init=False)
            pl.store(out, sums, [0, 0])

    a, out = small_integers((64, 64), pl.DT_FP16), np.zeros((64, 64), np.float32)
    kernel(a, out)
    np.testing.assert_array_equal(out, 2 * a.astype(np.float32) @ a)


@SPLITS
def test_the_older_dialect_gives_the_same_values(split):
    with tilepipe.options(dialect="2026-08"):
        assert_multiplies(**split)


def test_a_tile_that_no_step_narrows_may_have_compact_0():
    assert_multiplies(splitk=32, loose="l0a")
    assert_multiplies(splitn=48, loose="l0b")


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("invalid-argument", {"splitk": 32, "splitn": 32}),
        ("invalid-argument", {"splitk": 0}),
        ("invalid-argument", {"splitk": 32, "k": RUN_TIME}),
        ("invalid-argument", {"splitk": 32, "biased": True, "init": False}),
        ("invalid-argument", {"splitn": 32, "n": RUN_TIME}),
        ("invalid-argument", {"splitn": 32, "m": ROWS}),
        ("invalid-argument", {"splitn": 32, "biased": True}),
        ("invalid-argument", {"splitn": 24, "shapes": {"l0b": [DEPTH, 32]}}),
        ("invalid-argument", {"splitn": 32, "n": 20}),
        ("shape-mismatch", {"splitk": 64, "shapes": {"l0a": [ROWS, 32]}}),
        ("shape-mismatch", {"splitn": 64, "shapes": {"l0b": [DEPTH, 32]}}),
        ("shape-mismatch", {"splitn": 32, "shapes": {"acc": [ROWS, 32]}}),
        ("invalid-argument", {"splitk": 64, "loose": "l0a"}),
        ("invalid-argument", {"splitn": 64, "loose": "l0b"}),
        ("out-of-bounds", {"splitk": 32, "k": DEPTH + 1}),
        ("out-of-bounds", {"splitn": 32, "n": COLS + 16}),
    ],
    ids=str,
)
def test_a_split_that_is_refused(code, options):
    assert_refused(code, "pl.gemm", *prepare(**options)[0])


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("out-of-bounds", {"m": 0}),
        ("shape-mismatch", {"shapes": {"l1b": [DEPTH + 16, COLS]}}),
        ("shape-mismatch", {"shapes": {"acc": [ROWS, COLS + 16]}}),
        ("invalid-argument", {"m": 50, "loose": "acc"}),
    ],
    ids=str,
)
def test_what_is_an_error_with_a_split_is_only_not_portable_without(code, options):
    assert_refused(code, "pl.gemm", *prepare(splitk=32, **options)[0])
    findings = findings_of(*prepare(**options)[0])
    (finding,) = [each for each in findings if "rule gemm-tiles-match" in str(each)]
    assert finding.code == "not-portable"


@pytest.mark.parametrize("options", [{"splitk": 32, "m": RUN_TIME}, {"splitn": 32, "k": RUN_TIME}], ids=str)
def test_a_run_time_extent_past_the_tiles(options):
    kernel, a, b, bias, out, extents = prepare(late=(ROWS + 1, COLS, DEPTH + 1), **options)[0]
    finding = findings_of(kernel, a, b, bias, out, extents)[0]
    assert (finding.severity, finding.code) == ("error", "out-of-bounds")
    assert_blames(finding, "pl.gemm")


@SPLITS
def test_adding_to_a_fresh_accumulator_is_undefined(split):
    assert [code for _, code in grades_of(*prepare(init=False, **split)[0])] == ["undefined-data"]


def square_kernel(splitk=None, splitn=None):
    """A narrowed call and then a full one, on L1 tiles whose valid shapes are narrower than what was loaded."""

    @pl.jit()
    def kernel(a: F16, b: F16, out: F32, loaded_depth: pl.DT_INT64):
        with pl.section_cube():
            x, y = group([64, 64], pl.DT_FP16, L1, [0]).current(), group([64, 64], pl.DT_FP16, L1, [1], 8192).current()
            lefts = group([64, splitk or 64], pl.DT_FP16, L0A, [2, 3])
            rights = group([splitk or 64, splitn or 64], pl.DT_FP16, L0B, [4, 5])
            sums = group([64, 64], pl.DT_FP32, L0C, [6]).current()
            pl.set_validshape(y, [loaded_depth, 64])
            pl.load(x, a, [0, 0])
            pl.load(y, b, [0, 0])
            pl.set_validshape(x, [16, 16])
            pl.set_validshape(y, [16, 16])
            pl.gemm(sums, x, y, l0a=lefts, l0b=rights, n=48, k=16, splitk=splitk, splitn=splitn)
            pl.system.bar_m()
            pl.gemm(sums, x, y, l0a=lefts, l0b=rights, splitk=splitk, splitn=splitn)
            pl.store(out, sums, [0, 0])

    a, b = small_integers((64, 64), pl.DT_FP16), small_integers((64, 64), pl.DT_FP16, seed=1)
    return kernel, a, b, np.zeros((64, 64), np.float32)


@pytest.mark.parametrize("split", [{}, {"splitk": 32}, {"splitn": 48}], ids=str)
def test_an_omitted_extent_is_the_declared_one(split):
    kernel, a, b, out = square_kernel(**split)
    assert findings_of(kernel, a, b, out, 64) == []
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b)
    assert [code for _, code in grades_of(kernel, a, b, out, 48)] == ["undefined-data"]


@pytest.mark.parametrize(("splitk", "splitn", "turns"), [(16, None, (4, 4)), (None, 32, (1, 2))])
def test_staging_groups_turn_once_for_each_move(splitk, splitn, turns):
    left_shape, right_shape = [64, splitk or 64], [splitk or 64, splitn or 64]
    last_left, last_right = (count - 1 for count in turns)

    @pl.jit()
    def kernel(a: F16, out: F32):
        with pl.section_cube():
            x = group([64, 64], pl.DT_FP16, L1, [0]).current()
            lefts = group(left_shape, pl.DT_FP16, L0A, [1, 2, 3, 4, 5])
            rights = group(right_shape, pl.DT_FP16, L0B, [6, 7, 8, 9, 10])
            sums = group([64, 64], pl.DT_FP32, L0C, [11]).current()
            again = group([64, splitn or 64], pl.DT_FP32, L0C, [12], 0x8000).current()
            pl.load(x, a, [0, 0])
            pl.gemm(sums, x, x, l0a=lefts, l0b=rights, splitk=splitk, splitn=splitn)
            pl.matmul(again, lefts[last_left], rights[last_right])
            pl.store(out, again, [0, 0])

    a, out = small_integers((64, 64), pl.DT_FP16), np.zeros((64, splitn or 64), np.float32)
    assert findings_of(kernel, a, out) == []
    depth, cols = right_shape
    np.testing.assert_array_equal(out, a[:, -depth:].astype(np.float32) @ a[-depth:, -cols:])


@pytest.mark.parametrize(("splitk", "splitn"), [(32, None), (None, 32)])
def test_without_auto_mutex_the_steps_race(splitk, splitn):
    @pl.jit(auto_mutex=False)
    def kernel(a: F16, out: F32):
        with pl.section_cube():
            x = group([64, 64], pl.DT_FP16, L1, [0]).current()
            lefts = group([64, splitk or 64], pl.DT_FP16, L0A, [1, 2])
            rights = group([splitk or 64, splitn or 64], pl.DT_FP16, L0B, [3, 4])
            sums = group([64, 64], pl.DT_FP32, L0C, [5]).current()
            pl.load(x, a, [0, 0])
            sync(MTE2, MTE1)
            pl.gemm(sums, x, x, l0a=lefts, l0b=rights, splitk=splitk, splitn=splitn)
            sync(M, FIX)
            pl.store(out, sums, [0, 0])

    findings = findings_of(kernel, small_integers((64, 64), pl.DT_FP16), np.zeros((64, 64), np.float32))
    assert {finding.code for finding in findings} == {"race"}
    assert_blames(findings[0], "pl.gemm")


@pytest.mark.parametrize("split", [{}, {"splitk": 32}], ids=str)
def test_an_extent_past_a_staging_tile_names_both(split):
    options = {"m": 48, "shapes": {"l0a": [32, 32 if split else DEPTH]}, **split}
    finding = assert_refused("shape-mismatch", "pl.gemm", *prepare(**options)[0])
    assert "`l0a` to have 48 along m" in finding.message
