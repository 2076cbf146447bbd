"""One test for each kind of fault that fuzzing and the sanitizers guard against."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_blames, findings_of, tile

vf = pl.Vf


def by_offset(p, n, r, m):
    vf.store_align(p + n, r, m)


def by_constant(p, n, r, m):
    vf.load_align(p, 2**62)


def by_row(p, n, r, m):
    vf.load_align(p, [n, 0])


def by_address_register(p, n, r, m):
    for _ in pl.range(2):
        vf.load_align(p, vf.create_addr_reg(2**62, dtype=pl.DT_INT64))


def by_post_update(p, n, r, m):
    for _ in pl.range(2):
        vf.load_align(p, n, post_update=True)


def by_loaded_blocks(p, n, r, m):
    vf.load_align(p, m, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, block_stride=n)


def by_stored_blocks(p, n, r, m):
    vf.store_align(p, r, m, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, block_stride=n)


def by_gather(p, n, r, m):
    vf.gather(p, r, m)


def by_scatter(p, n, r, m):
    vf.scatter(p, r, r, m)


@pytest.mark.parametrize("offset", [2**62, -(2**63)])
@pytest.mark.parametrize("access", [function for name, function in globals().items() if name.startswith("by_")])
def test_a_register_address_that_would_wrap_into_its_tile_is_a_finding(access, offset):
    @pl.vector_function
    def body(p, n):
        mask = vf.create_mask(dtype=pl.DT_UINT64)
        access(p, n, vf.full(n, mask, dtype=pl.DT_UINT64), mask)

    @pl.jit
    def kernel(n: pl.DT_INT64):
        with pl.section_vector():
            body(tile([4, 32], pl.DT_UINT64), n)

    (finding,) = [each for each in findings_of(kernel, offset) if each.code == "out-of-bounds"]
    assert_blames(finding, "vf.")


def test_a_launch_that_is_stopped_between_blocks_names_a_line():
    @pl.jit
    def kernel(x: pl.Tensor[[65535], pl.DT_INT32]):
        with pl.section_vector():
            for _ in pl.range(200):
                x[pl.get_block_idx()] = 1

    with tilepipe.options(timeout=1e-6, threads=1):
        finding = findings_of(kernel[None, 65535], np.zeros(65535, np.int32))[0]
    assert finding.code == "stopped"
    assert finding.locations[0].file == __file__


def test_a_fused_sum_of_negative_zeros_is_negative_zero():
    @pl.jit
    def kernel(x: pl.Tensor[[1, 16], pl.DT_FP16]):
        with pl.section_vector():
            zeros = tile([1, 16], pl.DT_FP16)
            pl.load(zeros, x, [0, 0])
            pl.system.bar_all()
            pl.axpy(zeros, zeros, 1.0)
            pl.system.bar_all()
            pl.store(x, zeros, [0, 0])

    x = np.full((1, 16), -0.0, np.float16)
    kernel(x)
    assert (x.view(np.uint16) == 0x8000).all()
