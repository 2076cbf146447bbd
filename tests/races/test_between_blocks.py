"""Races between the blocks of a launch."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import findings_of, grades_of
from kit.blocks import Rows, copy_row, numbered, spread


def test_arguments_that_alias_are_one_memory():
    shared = numbered(5)
    assert grades_of(spread[None, 4], shared[:4], shared[:4], 1, 1) == []
    assert grades_of(spread[None, 4], shared[:4], shared[1:], 1, 1) == [("error", "race")]


def test_findings_do_not_depend_on_the_number_of_threads():
    def findings(threads):
        with tilepipe.options(threads=threads):
            return findings_of(spread[None, 16], numbered(16), numbered(1), 1, 0)

    assert len(findings(1)) == 1
    assert findings(1) == findings(2) == findings(7)


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_hand_data_over_at_a_barrier(threads):
    @pl.jit()
    def rotate(x: Rows, scratch: Rows, out: Rows, meets: pl.DT_BOOL):
        with pl.section_vector():
            block = pl.get_block_idx()
            copy_row(scratch, block, x, block)
            if meets:
                pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
            copy_row(out, block, scratch, (block + 1) % pl.get_block_num())

    x, scratch, out = numbered(8), *np.zeros((2, 8, 8), np.int32)
    with tilepipe.options(threads=threads):
        assert grades_of(rotate[None, 8], x, scratch, out, False) == [("error", "race")]
        assert grades_of(rotate[None, 8], x, scratch, out, True) == []
    np.testing.assert_array_equal(out, np.roll(x, -1, axis=0))
