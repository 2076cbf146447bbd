"""set_vec_mask, set_mask_norm, set_mask_count and reset_mask."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, V, assert_blames, assert_refused, findings_of, grades_of, sync, tile

Lanes = pl.Tensor[[1, 128], pl.DT_FP16]


def on_vector(body):
    @pl.jit()
    def kernel(x: Lanes, n: pl.DT_INT64):
        lanes = tile([1, 128], pl.DT_FP16)
        with pl.section_vector():
            pl.load(lanes, x, [0, 0])
            sync(MTE2, V)
            body(lanes, n)
            sync(V, MTE3)
            pl.store(x, lanes, [0, 0])

    return kernel


def ones():
    return np.ones((1, 128), np.float16)


def test_a_tile_operation_overwrites_the_mask():
    def body(lanes, n):
        pl.set_vec_mask(0, n)
        pl.add(lanes, lanes, lanes)

    x = ones()
    assert grades_of(on_vector(body), x, 0, notes=True) == [("note", "vector-mask")]
    assert (x == 2).all()


def test_a_mask_must_be_reset():
    def body(lanes, n):
        pl.set_vec_mask(0xFFFF_FFFF_FFFF_FFFF, 0xFF)
        if n == 1:
            pl.reset_mask()
        if n == 2:
            pl.set_vec_mask(-1, -1)

    (finding,) = findings_of(on_vector(body), ones(), 0)
    assert (finding.severity, finding.code) == ("warning", "vector-mask")
    assert_blames(finding, "0xFF)")
    assert findings_of(on_vector(body), ones(), 1, notes=True) == []
    assert findings_of(on_vector(body), ones(), 2, notes=True) == []


def test_count_mode_must_be_left():
    def body(lanes, n):
        pl.set_mask_count()
        pl.set_vec_mask(0, 100)
        pl.reset_mask()
        if n > 0:
            pl.set_mask_norm()

    assert grades_of(on_vector(body), ones(), 0) == [("warning", "vector-mask")]
    assert grades_of(on_vector(body), ones(), 1) == []


def test_a_count_cannot_be_negative():
    def body(lanes, n):
        pl.set_mask_count()
        pl.set_vec_mask(0, n)
        pl.set_mask_norm()
        pl.reset_mask()

    assert grades_of(on_vector(body), ones(), -5) == [("error", "invalid-argument")]


def test_each_vector_core_has_a_mask_of_its_own():
    @pl.jit()
    def kernel(x: Lanes):
        with pl.section_cube():
            pass
        with pl.section_vector():
            if pl.get_subblock_idx() == 0:
                pl.set_vec_mask(0, 1)
            else:
                pl.reset_mask()

    (finding,) = findings_of(kernel, ones())
    assert "vector core 0" in finding.locations[0].detail


@pytest.mark.parametrize(("low", "code"), [(1.0, "type-mismatch"), (True, "type-mismatch"), (1 << 64, "out-of-bounds")])
def test_each_half_is_an_integer_of_64_bits(low, code):
    def body(lanes, n):
        pl.set_vec_mask(0, low)

    assert_refused(code, "set_vec_mask", on_vector(body), ones(), 0)


def test_the_cube_core_has_no_mask():
    @pl.jit()
    def kernel(x: Lanes):
        with pl.section_cube():
            pl.reset_mask()

    assert_refused("wrong-core", "reset_mask", kernel, ones())
