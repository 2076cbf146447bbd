"""State that a kernel's text does not show: the buffer of `init_output`, and the AR register."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, S, V, findings_of, grades_of, sync, tile
from kit.memory import F32, Matrix, group, ramp
from kit.registers import prepare

vf = pl.Vf


@pytest.mark.parametrize(
    "dtype, host, address, is_lost",
    [
        (F32, np.float32, 0x1FE0, True),
        (F32, np.float32, 0x2000, False),
        (pl.DT_INT64, np.int64, 0x1E0, True),
        (pl.DT_INT64, np.int64, 0x200, False),
    ],
)
def test_init_output_overwrites_the_start_of_ub(dtype, host, address, is_lost, monkeypatch):
    monkeypatch.delenv("TILEPIPE_IGNORE")

    @pl.jit()
    def kernel(x: pl.Tensor[[1, 8], F32], sums: pl.Tensor[[1, 8], dtype], out: pl.Tensor[[1, 8], F32]):
        with pl.section_vector():
            row = tile([1, 8], F32, address)
            pl.load(row, x, [0, 0])
            pl.system.bar_all()
            pl.init_output(sums, offset=0, size=8, value=0)
            pl.system.bar_all()
            pl.store(out, row, [0, 0])

    x, out = ramp(1, 8), np.zeros((1, 8), np.float32)
    findings = findings_of(kernel, x, np.ones((1, 8), host), out)
    assert [each.code for each in findings if "device overwrites" in each.message] == ["not-portable"] * is_lost
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize(
    "address, mutex, waits, races",
    [(0, 1, False, True), (0, 1, True, False), (0, 0, False, False), (0x2000, 1, False, False)],
)
def test_a_load_into_its_buffer_must_wait_for_it(address, mutex, waits, races):
    @pl.jit()
    def kernel(x: Matrix, filled: Matrix):
        pl.init_output(filled, size=8)
        if waits:
            sync(MTE3, MTE2)
        pl.load(group([1, 8], addrs=address, ids=[mutex]).next(), x, [0, 0])

    assert set(grades_of(kernel, ramp(1, 8), ramp(1, 8))) == ({("error", "race")} if races else set())


def test_two_fills_in_a_row_are_ordered_by_their_mutex():
    @pl.jit()
    def kernel(x: Matrix, y: Matrix):
        pl.init_output(x, size=8, value=1)
        pl.init_output(y, size=8, value=2)

    assert grades_of(kernel, ramp(1, 8), ramp(1, 8)) == []


@pl.vector_function
def keep(out, values, stream, count):
    kept = vf.squeeze(values, vf.update_mask(count))
    vf.squeeze_store_unalign(out, kept, stream)


def cleared(a, b, mask, out):
    vf.clear_spr()
    stream = vf.unalign_reg_for_store()
    keep(out, vf.load_align(a), stream, 5)
    keep(out, vf.load_align(a), stream, 7)
    vf.squeeze_store_unalign_post(out, stream)


def never_cleared(a, b, mask, out):
    stream = vf.unalign_reg_for_store()
    keep(out, vf.load_align(a), stream, 5)
    vf.squeeze_store_unalign_post(out, stream)


def two_lists(clears):
    def body(a, b, mask, out):
        vf.clear_spr()
        first, second = vf.unalign_reg_for_store(), vf.unalign_reg_for_store()
        keep(out, vf.load_align(a), first, 8)
        vf.squeeze_store_unalign_post(out, first)
        if clears:
            vf.clear_spr()
        keep(out + 32, vf.load_align(a), second, 8)
        vf.squeeze_store_unalign_post(out + 32, second)

    return body


def after_another_squeeze(mode):
    def body(a, b, mask, out):
        vf.clear_spr()
        stream = vf.unalign_reg_for_store()
        other = vf.squeeze(vf.load_align(a), vf.update_mask(3), gather_mode=mode)
        keep(out, other, stream, 2)
        vf.squeeze_store_unalign_post(out, stream)

    return body


def stored_twice(a, b, mask, out):
    vf.clear_spr()
    stream = vf.unalign_reg_for_store()
    keep(out, vf.load_align(a), stream, 8)
    vf.squeeze_store_unalign(out, vf.load_align(a), stream)
    vf.squeeze_store_unalign_post(out, stream)


def stored_aligned(a, b, mask, out):
    vf.store_align(out, vf.squeeze(vf.load_align(a), vf.update_mask(3)), mask)


@pytest.mark.parametrize(
    "body, words",
    [
        (cleared, None),
        (never_cleared, "what an earlier kernel left"),
        (two_lists(True), None),
        (two_lists(False), "lands 32 bytes past its place"),
        (after_another_squeeze(pl.SqueezeMode.NO_STORE_REG), None),
        (after_another_squeeze(pl.SqueezeMode.STORE_REG), "two squeezes"),
        (stored_twice, "no squeeze has left a count"),
        (stored_aligned, None),
    ],
)
def test_squeezed_stores_share_one_ar_register(body, words):
    findings = findings_of(*prepare(body, np.arange(64, dtype=np.float32)))
    assert [(each.severity, words in each.message) for each in findings] == [("warning", True)] * bool(words)


@pytest.mark.parametrize("clears, stores", [(False, False), (False, True), (True, True)])
def test_the_ar_register_is_undefined_until_it_is_cleared(clears, stores):
    @pl.vector_function
    def clear():
        vf.clear_spr()

    @pl.jit()
    def kernel(out: pl.Tensor[[1], pl.DT_INT64]):
        with pl.section_vector():
            if clears:
                clear()
            sync(V, S)
            count = pl.get_spr()
            if stores:
                out[0] = count

    assert grades_of(kernel, np.ones(1, np.int64)) == [("warning", "undefined-data")] * (stores and not clears)


@pytest.mark.parametrize("has_fifth", [False, True])
def test_unalign_registers_for_loads_are_in_use_from_their_preparation(has_fifth, monkeypatch):
    def body(a, b, mask, out):
        s0, s1, s2 = vf.load_unalign_init(), vf.load_unalign_init(), vf.load_unalign_init()
        s3, s4 = vf.load_unalign_init(), vf.load_unalign_init()
        vf.load_unalign_pre(s0, a)
        vf.load_unalign_pre(s1, a)
        vf.load_unalign_pre(s2, a)
        vf.load_unalign_pre(s3, a)
        if has_fifth:
            vf.load_unalign_pre(s4, a)
            vf.load_unalign(a, s4)
        total = vf.add(vf.load_unalign(a, s0), vf.load_unalign(a, s1), mask)
        vf.store_align(out, vf.add(total, vf.add(vf.load_unalign(a, s2), vf.load_unalign(a, s3), mask), mask), mask)

    monkeypatch.delenv("TILEPIPE_IGNORE")
    findings = findings_of(*prepare(body, np.arange(64, dtype=np.float32)))
    assert any("fifth unalign register" in each.message for each in findings) == has_fifth
