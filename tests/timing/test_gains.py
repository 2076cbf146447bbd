"""Each note states a gain. The change is then made in the kernel, and must gain that much, within a fifth."""

import re

import numpy as np
import pypto_pro.language as pl
import pytest
from pypto_pro.language import Vf as vf

import tilepipe
from kit import MTE2, MTE3, V, assert_blames, sync, tile

Floats = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
Space, BLOCKS = pl.MemorySpace, pl.DataCopyMode.DATA_BLOCK_COPY


def timeline_of(kernel, blocks=1, shape=(4096, 64), dtype=np.float32):
    with tilepipe.record(timeline=True) as run:
        kernel[None, blocks](np.ones(shape, dtype), np.empty(shape, np.float32))
    return run.launches[0].timeline


def assert_gain(code, before, after):
    (note,) = (each for each in before.advice if each.code == code)
    now, promised = map(float, re.search(r": ([\d.]+) us to ([\d.]+) us$", note.message).groups())
    assert now == pytest.approx(before.duration_us, rel=0.01)
    assert now - promised == pytest.approx(before.duration_us - after.duration_us, rel=0.2)
    assert code not in [each.code for each in after.advice]
    return note


def pipeline(sources_depth=2, results_depth=2, rows=64, cols=64, barrier=False):
    source_ids, result_ids = list(range(sources_depth)), list(range(8, 8 + results_depth))

    @pl.jit()
    def kernel(x: Floats, out: Floats):
        tile_type = pl.TileType([rows, cols], pl.DT_FP32)
        sources = pl.make_tile_group(type=tile_type, addrs=0, mutex_ids=source_ids)
        results = pl.make_tile_group(type=tile_type, addrs=0x18000, mutex_ids=result_ids)
        across = x.shape[1] // cols
        with pl.section_vector():
            for index in pl.range(pl.get_block_idx(), x.shape[0] // rows * across, pl.get_block_num()):
                source, result = sources.next(), results.next()
                pl.load(source, x, [index // across * rows, index % across * cols])
                pl.exp(result, source)
                pl.store(out, result, [index // across * rows, index % across * cols])
                if barrier:
                    pl.system.bar_all()

    return kernel


@pytest.mark.parametrize("blocks", [1, 8])
@pytest.mark.parametrize(
    ("depths", "names"), [((1, 2), "`sources`"), ((2, 1), "`results`"), ((1, 1), "`sources` and `results`")]
)
def test_a_second_buffer(depths, names, blocks):
    before, after = (timeline_of(pipeline(*each), blocks, (4096 * blocks, 64)) for each in (depths, (2, 2)))
    assert assert_gain("single-buffer", before, after).message.startswith(f"a second buffer for {names}:")


def test_a_second_buffer_under_flags():
    def with_depth(depth):
        @pl.jit()
        def kernel(x: Floats, out: Floats):
            parts = pl.make_tile_group(type=pl.TileType([128, 64], pl.DT_FP32), addrs=0, depth=depth)
            with pl.section_vector():
                for slot in pl.range(depth):
                    pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=slot)
                for index in pl.range(x.shape[0] // 128):
                    part = parts.next()
                    pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=index % depth)
                    pl.load(part, x, [128 * index, 0])
                    sync(MTE2, V)
                    pl.exp(part, part)
                    sync(V, MTE3)
                    pl.store(out, part, [128 * index, 0])
                    pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=index % depth)
                for slot in pl.range(depth):
                    pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=slot)

        return timeline_of(kernel)

    assert "its own flags" in assert_gain("single-buffer", with_depth(1), with_depth(2)).help


def test_a_third_buffer():
    def with_ids(mutex_ids):
        @pl.jit()
        def kernel(x: Floats, out: Floats):
            parts = pl.make_tile_group(type=pl.TileType([256, 64], pl.DT_FP32), addrs=0, mutex_ids=mutex_ids)
            with pl.section_vector():
                for row in pl.range(0, x.shape[0], 256):
                    part = parts.next()
                    pl.load(part, x, [row, 0])
                    pl.exp(part, part)
                    pl.store(out, part, [row, 0])

        return timeline_of(kernel)

    # A fourth would gain more, but has no room.
    assert "one more buffer for `parts`" in assert_gain("few-buffers", with_ids([0, 1]), with_ids([0, 1, 2])).message


def test_a_barrier_that_protects_nothing():
    note = assert_gain("redundant-sync", timeline_of(pipeline(barrier=True)), timeline_of(pipeline()))
    assert_blames(note, "bar_all")


def test_a_flag_that_protects_nothing():
    def with_flag(has_flag):
        @pl.jit()
        def kernel(x: Floats, out: Floats):
            parts = pl.make_tile_group(type=pl.TileType([64, 64], pl.DT_FP32), addrs=0, mutex_ids=[0, 1, 2])
            with pl.section_vector():
                for row in pl.range(0, x.shape[0], 64):
                    part = parts.next()
                    pl.load(part, x, [row, 0])
                    pl.store(out, part, [row, 0])
                    if has_flag:
                        sync(MTE3, MTE2)

        return timeline_of(kernel)

    assert_blames(assert_gain("redundant-sync", with_flag(True), with_flag(False)), "sync_src", "sync_dst")


@pytest.mark.parametrize(("cols", "blocks"), [(8, 1), (16, 16)])
def test_longer_rows(cols, blocks):
    narrow, wide = pipeline(rows=4096 // cols, cols=cols), pipeline(rows=16, cols=256)
    before, after = (timeline_of(each, blocks, (1024 * blocks, 256)) for each in (narrow, wide))
    assert f"those of {4 * cols} bytes" in assert_gain("short-rows", before, after).message


@pytest.mark.parametrize(("tiles", "advised"), [(32, 32), (512, 64)])
def test_more_blocks(tiles, advised):
    before, after = (timeline_of(pipeline(), blocks, (64 * tiles, 64)) for blocks in (4, advised))
    assert assert_gain("idle-cores", before, after).message.startswith(f"{advised} blocks in place of 4")


def test_even_shares():
    @pl.jit()
    def last_takes_the_rest(x: Floats, out: Floats):
        tile_type = pl.TileType([64, 64], pl.DT_FP32)
        sources = pl.make_tile_group(type=tile_type, addrs=0, mutex_ids=[0, 1])
        results = pl.make_tile_group(type=tile_type, addrs=0x18000, mutex_ids=[8, 9])
        share = x.shape[0] // 64 // pl.get_block_num() * 64
        first = pl.get_block_idx() * share
        end = x.shape[0] if pl.get_block_idx() == pl.get_block_num() - 1 else first + share
        with pl.section_vector():
            for row in pl.range(first, end, 64):
                source, result = sources.next(), results.next()
                pl.load(source, x, [row, 0])
                pl.exp(result, source)
                pl.store(out, result, [row, 0])

    before, after = (timeline_of(each, 64, (64 * 250, 64)) for each in (last_takes_the_rest, pipeline()))
    assert_gain("uneven-cores", before, after)


def test_an_odd_stride_in_ub():
    def with_stride(stride):
        @pl.vector_function
        def spread(source, target):
            lanes = vf.create_mask()
            for row in pl.range(64):
                value = vf.load_align(source, 64 * row)
                vf.store_align(target + 8 * row, value, lanes, block_stride=stride, data_copy_mode=BLOCKS)

        @pl.jit()
        def kernel(x: Floats, out: Floats):
            source, target = tile([64, 64], pl.DT_FP32), tile([128, 64], pl.DT_FP32, 0x8000)
            with pl.section_vector():
                pl.load(source, x, [0, 0])
                sync(MTE2, V)
                for _ in pl.range(16):
                    spread(source, target)

        return timeline_of(kernel)

    assert_blames(assert_gain("bank-conflict", with_stride(64), with_stride(65)), "block_stride=stride")


def test_slots_in_both_halves_of_l1():
    def with_slots_at(addresses):
        @pl.jit()
        def kernel(x: pl.Tensor[[pl.DYNAMIC, 128], pl.DT_FP16], out: Floats):
            staged = pl.make_tile_group(
                type=pl.TileType([128, 128], pl.DT_FP16, Space.Mat), addrs=addresses, mutex_ids=[0, 1]
            )
            left = tile([128, 128], pl.DT_FP16, 0, Space.Left)
            with pl.section_cube():
                for row in pl.range(0, x.shape[0], 128):
                    part = staged.next()
                    pl.load(part, x, [row, 0])
                    for _ in pl.range(8):
                        pl.move(left, part)

        return timeline_of(kernel, shape=(4096, 128), dtype=np.float16)

    assert "L1" in assert_gain("bank-conflict", with_slots_at([0, 0x8000]), with_slots_at([0, 0x40000])).message
