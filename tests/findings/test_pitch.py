"""A tile that is written with one pitch and read with another."""

import itertools

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_blames, findings_of, small_integers, tile, to_nz
from kit.cube import L0A, L0B, L0C, L1, any_shape, loaded, multiplied

F16, F32 = any_shape(pl.DT_FP16), any_shape(pl.DT_FP32)


def run(kernel, m, k, n, rows=None):
    """The pitch findings, and whether the values are right."""
    a, b = small_integers((m, k), pl.DT_FP16), small_integers((k, n), pl.DT_FP16, seed=1)
    out = np.zeros((rows or m, n), np.float32)
    findings = [finding for finding in findings_of(kernel, a, b, out) if finding.code != "undefined-data"]
    assert {finding.code for finding in findings} <= {"pitch-mismatch"}
    return findings, np.array_equal(out, (a.astype(np.float32) @ b)[: len(out)])


def tail_kernel(left_mode, right_mode, sums_mode):
    @pl.jit()
    def kernel(a: F16, b: F16, out: F32):
        with pl.section_cube():
            left = pl.make_tile(pl.TileType([64, 64], pl.DT_FP16, L0A, compact=left_mode), addr=0)
            right = pl.make_tile(pl.TileType([64, 64], pl.DT_FP16, L0B, compact=right_mode), addr=0)
            sums = pl.make_tile(pl.TileType([64, 64], pl.DT_FP32, L0C, compact=sums_mode), addr=0)
            pl.set_validshape(left, [a.shape[0], a.shape[1]])
            pl.set_validshape(right, [b.shape[0], b.shape[1]])
            pl.set_validshape(sums, [out.shape[0], out.shape[1]])
            pl.move(left, loaded(a, [64, 64], pl.DT_FP16, 0, L1))
            pl.move(right, loaded(b, [64, 64], pl.DT_FP16, 0x8000, L1))
            pl.system.bar_all()
            pl.matmul(sums, left, right)
            pl.system.bar_all()
            pl.store(out, sums, [0, 0])

    return kernel


@pytest.mark.parametrize("modes", list(itertools.product([0, 1], repeat=3)), ids=str)
def test_there_is_a_finding_exactly_when_the_values_are_wrong(modes):
    kernel = tail_kernel(*modes)
    outcomes = set()
    for shape in itertools.product([9, 16, 40, 49, 64], repeat=3):
        findings, is_right = run(kernel, *shape)
        assert is_right == (not findings), shape
        outcomes.add(is_right)
    assert outcomes == ({True} if all(modes) else {True, False})


@pytest.mark.parametrize(
    ("modes", "name", "writer", "reader", "pitches"),
    [
        ((0, 1, 1), "left", "pl.move(left", "pl.matmul", ("64 rows", "48 rows")),
        ((1, 0, 1), "right", "pl.move(right", "pl.matmul", ("64 columns", "48 columns")),
        ((1, 1, 0), "sums", "pl.matmul", "pl.store", ("48 rows", "64 rows")),
    ],
)
def test_the_finding_names_both_sides_and_the_declaration(modes, name, writer, reader, pitches):
    (finding,), _ = run(tail_kernel(*modes), 48, 64, 40)
    assert_blames(finding, writer, reader)
    assert f"`{name}`" in finding.message and "compact=1" in finding.help
    assert finding.message.index(pitches[0]) < finding.message.index(pitches[1])


@pytest.mark.parametrize(("rows", "n", "is_fine"), [(64, 64, True), (50, 64, True), (32, 16, True), (32, 64, False)])
def test_a_valid_shape_that_changes_after_the_matmul(rows, n, is_fine):
    @pl.jit()
    def kernel(a: F16, b: F16, out: F32):
        with pl.section_cube():
            sums = multiplied(a, b, pl.DT_FP16)
            pl.set_validshape(sums, [out.shape[0], out.shape[1]])
            pl.store(out, sums, [0, 0])

    findings, is_right = run(kernel, 64, 64, n, rows=rows)
    assert (not findings) == is_right == is_fine


def test_a_reader_of_its_own_that_agrees_with_the_matmul_is_fine():
    @pl.jit()
    def kernel(a: F16, b: F16, out: F32):
        with pl.section_cube():
            multiplied(a, b, pl.DT_FP16)
            pl.store(out, tile([48, 64], pl.DT_FP32, 0, L0C, compact=0), [0, 0])

    assert run(kernel, 48, 64, 64) == ([], True)


def test_the_help_names_the_older_default_only_if_the_tile_leaves_compact_out():
    def help_for(compact):
        @pl.jit()
        def kernel(a: F16, b: F16, out: F32):
            with pl.section_cube():
                multiplied(a, b, pl.DT_FP16)
                sums = tile([64, 64], pl.DT_FP32, 0, L0C, compact=compact)
                pl.set_validshape(sums, [out.shape[0], out.shape[1]])
                pl.store(out, sums, [0, 0])

        return [finding.help for finding in run(kernel, 64, 64, 64, rows=20)[0]]

    (implied,), (written,) = help_for(None), help_for(1)
    assert "compact=0" in implied and "2026-08" in implied and "2026-08" not in written
    assert help_for(0) == []
    with tilepipe.options(dialect="2026-08"):
        assert help_for(None) == []


@pl.vector_function
def to_fractals(dst, src, pitch):
    for i in pl.range(16):
        row, every = pl.Vf.load_align(src, 128 * i), pl.Vf.create_mask(dtype=pl.DT_FP16)
        pl.Vf.store_align(dst + 16 * i, row, every, pitch, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY)


@pytest.mark.parametrize(
    ("compact", "pitch", "is_fine"), [(None, 17, False), (1, 17, False), (0, 17, True), (2, 17, True), (None, 16, True)]
)
def test_a_vector_function_that_fills_a_tile_of_ub_with_its_own_pitch(compact, pitch, is_fine):
    @pl.jit()
    def kernel(x: F16, out: pl.Tensor[[16, 128], pl.DT_FP16, pl.NZ]):
        with pl.section_vector():
            rows, fractals = (
                tile([16, 128], pl.DT_FP16),
                tile([17, 128], pl.DT_FP16, 0x1000, layout=pl.NZ, compact=compact),
            )
            pl.load(rows, x, [0, 0])
            pl.system.bar_all()
            to_fractals(fractals, rows, pitch)
            pl.system.bar_all()
            pl.set_validshape(fractals, [16, 128])
            pl.store(out, fractals, [0, 0])

    x = small_integers((16, 128), pl.DT_FP16)
    out = np.zeros_like(x)
    findings = [finding for finding in findings_of(kernel, x, out) if finding.code != "undefined-data"]
    assert np.array_equal(out, to_nz(x, 16)) == (not findings) == is_fine
    for finding in findings:
        assert finding.code == "pitch-mismatch" and "17 rows" in finding.message and "compact=0" in finding.help
        assert ("2026-08" in finding.help) == (compact is None)


@pytest.mark.parametrize("declared_cols", [32, 128])
@pytest.mark.parametrize(("rows", "is_fine"), [(64, True), (50, True), (20, False)])
def test_an_accumulator_that_is_read_through_one_of_other_columns(declared_cols, rows, is_fine):
    @pl.jit()
    def kernel(a: F16, b: F16, out: F32):
        with pl.section_cube():
            multiplied(a, b, pl.DT_FP16)
            view = tile([64, declared_cols], pl.DT_FP32, 0, L0C)
            pl.set_validshape(view, [rows, 32])
            pl.store(out, view, [0, 0])

    findings, is_right = run(kernel, 64, 64, 32, rows=rows)
    assert (not findings) == is_right == is_fine


@pytest.mark.parametrize(("compact", "is_fine"), [(None, False), (0, True)])
def test_a_narrowed_tile_of_ub_that_is_read_through_its_twin(compact, is_fine):
    @pl.jit()
    def kernel(x: F16, out: pl.Tensor[[32, 32], pl.DT_FP16, pl.NZ]):
        with pl.section_vector():
            rows, narrowed = (
                tile([16, 32], pl.DT_FP16),
                tile([32, 32], pl.DT_FP16, 0x1000, layout=pl.NZ, compact=compact),
            )
            pl.load(rows, x, [0, 0])
            pl.expands(tile([32, 32], pl.DT_FP16, 0x1000), 0.0)
            pl.system.bar_all()
            pl.set_validshape(narrowed, [16, 32])
            pl.move(narrowed, rows)
            pl.system.bar_all()
            pl.store(out, tile([32, 32], pl.DT_FP16, 0x1000, layout=pl.NZ, compact=compact), [0, 0])

    x, out = small_integers((16, 32), pl.DT_FP16), np.zeros((32, 32), np.float16)
    codes = [finding.code for finding in findings_of(kernel, x, out)]
    assert np.array_equal(out, to_nz(np.pad(x, ((0, 16), (0, 0))), 16)) == is_fine
    assert codes == ([] if is_fine else ["pitch-mismatch"])


@pl.vector_function
def to_even_and_odd_fractals(dst, src):
    two, blocks = pl.Vf.create_mask(pattern=pl.MaskPattern.VL32, dtype=pl.DT_FP16), pl.DataCopyMode.DATA_BLOCK_COPY
    for i in pl.range(16):
        for odd in pl.range(2):
            row = pl.Vf.load_align(src + (64 * i + 16 * odd), two, data_copy_mode=blocks, block_stride=2)
            pl.Vf.store_align(dst + (256 * odd + 16 * i), row, two, data_copy_mode=blocks, block_stride=32)


def test_stores_that_step_by_two_pitches_are_fine():
    @pl.jit()
    def kernel(x: F16, out: pl.Tensor[[16, 64], pl.DT_FP16, pl.NZ]):
        with pl.section_vector():
            rows, fractals = tile([16, 64], pl.DT_FP16), tile([32, 64], pl.DT_FP16, 0x1000, layout=pl.NZ)
            pl.load(rows, x, [0, 0])
            pl.system.bar_all()
            pl.set_validshape(fractals, [16, 64])
            to_even_and_odd_fractals(fractals, rows)
            pl.system.bar_all()
            pl.store(out, fractals, [0, 0])

    x = small_integers((16, 64), pl.DT_FP16)
    out = np.zeros_like(x)
    assert findings_of(kernel, x, out) == []
    np.testing.assert_array_equal(out, to_nz(x, 16))
