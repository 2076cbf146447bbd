"""A SIMT thread that reaches outside its memory, or into bytes that nothing wrote."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import findings_of
from kit.threads import findings, kernel_of

simt = pl.simt


@pytest.mark.parametrize("cleared", [4, 3])
def test_bins_must_be_cleared_before_atomics_count_in_them(cleared):
    def body(i, x, out, shared):
        if i < cleared:
            shared[0, i] = 0
        simt.syncthreads()
        simt.atomic_add(shared[0, i % 4], 1)
        simt.syncthreads()
        out[i] = shared[0, i % 4]

    assert [finding.code for finding in findings(body, 64)] == ["undefined-data"] * (4 - cleared)


@pytest.mark.parametrize("index", [-1, 2048, 2**62])
@pytest.mark.parametrize("in_ub", [False, True])
def test_a_wild_index_skips_only_that_access(index, in_ub):
    def body(i, x, out, shared):
        if in_ub:
            shared[0, x[i]] = 1
        elif i == 2:
            simt.atomic_add(x[x[i]], 0)
        out[i] = 1

    memory = np.zeros(12, np.int64)
    (finding,) = findings_of(kernel_of(body, 4), np.array([0, 1, index, 3]), memory[4:8])
    assert finding.code == "out-of-bounds" and str(index) in finding.message and "thread 2" in str(finding)
    assert memory.tolist() == [0] * 4 + [1] * 4 + [0] * 4


def test_a_search_that_runs_off_the_end_stops():
    def body(i, x, out, shared):
        k = 0
        while x[k] != -1:
            k += 1

    assert [finding.code for finding in findings(body, 4)] == ["out-of-bounds"]
