"""SIMT functions among the rest of the language."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import grades_of, tile

simt = pl.simt
INTEGERS = pl.Tensor[[pl.DYNAMIC], pl.DT_INT32]


def test_both_vector_cores_of_a_mixed_kernel_launch():
    @simt.function(max_threads=4)
    def each(out):
        out[simt.block_idx().x * 4 + simt.linear_thread_idx()] = simt.grid_dim().x * 100 + pl.get_block_idx()

    @pl.jit
    def kernel(out: INTEGERS):
        with pl.section_cube():
            pl.system.bar_all()
        with pl.section_vector():
            each[4](out)

    out = np.zeros(24, np.int32)
    kernel[None, 3](out)
    np.testing.assert_array_equal(out, 600 + np.arange(24) // 4)


def test_each_thread_has_its_own_array_and_may_print(capfd):
    @simt.function(max_threads=40)
    def each(out):
        i = simt.linear_thread_idx()
        own = pl.array(4, dtype=pl.DT_INT32)
        for k in pl.range(4):
            own[k] = i * k
        simt.syncthreads()
        out[i] = own[i % 4]
        if i == 39:
            pl.printf("last %d\n", own[3])

    @pl.jit
    def kernel(out: INTEGERS):
        with pl.section_vector():
            each[40](out)

    out = np.zeros(40, np.int32)
    kernel(out)
    np.testing.assert_array_equal(out, np.arange(40) * (np.arange(40) % 4))
    assert "last 117" in capfd.readouterr().out


@pytest.mark.parametrize(("shift", "races"), [(0, False), (1, True)])
def test_elements_of_two_widths_share_their_bytes(shift, races):
    @simt.function(max_threads=8)
    def each(out, words, octets):
        i = simt.linear_thread_idx()
        words[0, i] = 0x01010101
        octets[0, 4 * (i + shift)] = i + 2
        out[i] = words[0, i]

    @pl.jit
    def kernel(out: INTEGERS):
        with pl.section_vector():
            each[8](out, tile([1, 16], pl.DT_INT32), tile([1, 64], pl.DT_UINT8))

    out = np.zeros(8, np.int32)
    assert grades_of(kernel, out) == [("error", "race")] * races
    np.testing.assert_array_equal(out, 0x01010101 if races else 0x01010102 + np.arange(8))


def test_a_scalar_read_must_wait_for_the_launch():
    @simt.function(max_threads=8)
    def each(out):
        out[simt.linear_thread_idx()] = 1

    @pl.jit
    def kernel(out: INTEGERS, waits: pl.DT_INT32):
        with pl.section_vector():
            each[8](out)
            if waits:
                pl.system.bar_all()
            out[8] = out[7]

    assert ("error", "race") in grades_of(kernel, np.zeros(32, np.int32), 0)
    assert ("error", "race") not in grades_of(kernel, np.zeros(32, np.int32), 1)
