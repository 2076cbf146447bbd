"""The limits of docs/limits.md that concern the machine. Those of the source are in language/test_refusals.py."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, V, assert_refused, findings_of, grades_of, tile

Bytes = pl.Ptr[pl.DT_UINT8]


def test_a_tensor_has_up_to_eight_dimensions():
    @pl.jit
    def given(x: pl.Tensor[[...], pl.DT_UINT8]):
        pl.setval(x, 0, 7)

    def made(rank):
        @pl.jit
        def kernel(x: Bytes):
            pl.setval(pl.make_tensor(x, [1] * rank), 0, 7)

        return kernel

    for kernel in given, made(8):
        x = np.zeros([1] * 8, np.uint8)
        kernel(x)
        assert x.item() == 7
    assert_refused("limit", "def given", given, np.zeros([1] * 9, np.uint8))
    assert_refused("shape-mismatch", "make_tensor", made(9), x)


def test_a_group_has_up_to_1024_tiles():
    def grouped(depth):
        @pl.jit
        def kernel():
            with pl.section_vector():
                pl.make_tile_group(type=pl.TileType([1, 32], pl.DT_UINT8), addrs=0, depth=depth)

        return kernel

    assert grades_of(grouped(1024)) == []
    assert "1024" in assert_refused("invalid-argument", "make_tile_group", grouped(1025)).message


@pytest.mark.parametrize(("steps", "codes"), [(30_000, []), (40_000, ["deadlock"])])
def test_a_core_can_be_only_so_far_ahead_of_its_pipes(steps, codes):
    @pl.jit
    def kernel(steps: pl.DT_INT64):
        with pl.section_vector():
            zeros = tile([1, 8], pl.DT_FP32)
            pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
            for _ in pl.range(steps):
                pl.expands(zeros, 0.0)
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=0)

    assert [finding.code for finding in findings_of(kernel, steps) if finding.severity == "error"] == codes


def test_too_many_blocks_cannot_meet():
    @pl.jit
    def kernel():
        with pl.section_vector():
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)

    assert {finding.code for finding in findings_of(kernel[None, 1024])} == {"block-dim"}
    assert "deadlock" in {finding.code for finding in findings_of(kernel[None, 1025])}
    with pytest.raises(tilepipe.LaunchError, match="65535"):
        kernel[None, 65536]()
