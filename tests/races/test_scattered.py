"""Among many thousands of accesses without a pattern, the one pair that races is found."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, S, V, assert_blames, findings_of, grades_of, sync, tile

vf = pl.Vf
COUNT, BLOCKS = 1 << 15, 4
# A row is a cache line, so that scalar writes to different rows share none.
WIDTH = 16
Rows = pl.Tensor[[COUNT, WIDTH], pl.DT_FP32]
Places = pl.Tensor[[COUNT], pl.DT_INT32]


@pl.vector_function(mode="simt", max_threads=256)
def scatter_in_threads(x, places, out):
    for i in pl.range(pl.simt.thread_idx().x * BLOCKS + pl.simt.block_idx().x, COUNT, 256 * BLOCKS):
        out[places[i], 0] = x[i, 0]


@pl.jit()
def by_threads(x: Rows, places: Places, out: Rows):
    with pl.section_vector():
        scatter_in_threads[256](x, places, out)


@pl.jit()
def by_scalars(x: Rows, places: Places, out: Rows):
    with pl.section_vector():
        for i in pl.range(pl.get_block_idx(), COUNT, BLOCKS):
            out[places[i], 0] = x[i, 0]


@pl.jit()
def by_stores(x: Rows, places: Places, out: Rows):
    rows = pl.make_tile_group(type=pl.TileType([1, WIDTH], pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for i in pl.range(pl.get_block_idx(), COUNT, BLOCKS):
            row = rows.next()
            pl.load(row, x, [i, 0])
            pl.store(out, row, [places[i], 0])


def arguments():
    x = np.arange(COUNT * WIDTH, dtype=np.float32).reshape(COUNT, WIDTH)
    return x, np.random.default_rng(0).permutation(COUNT).astype(np.int32), np.zeros_like(x)


SCATTERS = pytest.mark.parametrize("kernel", [by_threads, by_scalars, by_stores], ids=["threads", "scalars", "stores"])
#: Two writes of different blocks: the first of all and the last, and two in the middle.
PAIRS = pytest.mark.parametrize(("first", "second"), [(0, COUNT - 1), (9001, 20002)])


@SCATTERS
def test_a_permutation_is_silent(kernel, host_threads):
    x, places, out = arguments()
    assert findings_of(kernel[None, BLOCKS], x, places, out, notes=True) == []
    np.testing.assert_array_equal(out[places, 0], x[:, 0])


@SCATTERS
@PAIRS
def test_one_place_that_two_blocks_write_is_found(kernel, first, second, host_threads):
    x, places, out = arguments()
    places[second] = places[first]
    (finding,) = findings_of(kernel[None, BLOCKS], x, places, out)
    assert (finding.severity, finding.code) == ("error", "race")
    assert f"bytes {places[first] * WIDTH * 4}.." in finding.message
    assert all(f"block {each % BLOCKS}" in str(finding) for each in (first, second))


@SCATTERS
@PAIRS
def test_equal_values_in_that_place_are_only_a_note(kernel, first, second, host_threads):
    x, places, out = arguments()
    places[second], x[second] = places[first], x[first]
    assert grades_of(kernel[None, BLOCKS], x, places, out, notes=True) == [("note", "race")]


@pytest.mark.parametrize(("extra", "expected"), [(0, []), (1, [("error", "race")])])
def test_one_tile_too_many_among_thousands_of_evenly_spaced_ones_is_found(extra, expected):
    @pl.jit()
    def kernel(out: pl.Tensor[[2, 8 * COUNT], pl.DT_FP32]):
        part = tile([2, 8], pl.DT_FP32)
        with pl.section_vector():
            pl.expands(part, pl.get_block_idx() + 1.0)
            sync(V, MTE3)
            for i in pl.range(pl.get_block_idx(), COUNT, BLOCKS):
                pl.store_tile(out, part, [0, i])
            if extra and pl.get_block_idx() == 0:
                pl.store_tile(out, part, [0, 9001])

    assert grades_of(kernel[None, BLOCKS], np.zeros((2, 8 * COUNT), np.float32)) == expected


def test_one_place_that_two_threads_write_is_found():
    x, places, out = arguments()
    places[40 + 5001 * BLOCKS] = places[40]
    assert grades_of(by_threads[None, BLOCKS], x, places, out) == [("error", "race")]


@pytest.mark.parametrize(("was_written", "expected"), [(True, [("error", "race")]), (False, [])])
def test_a_load_races_only_with_the_scattered_store_of_its_own_row(was_written, expected):
    @pl.jit()
    def kernel(x: Rows, places: Places, out: Rows, wanted: pl.DT_INT32):
        row = tile([1, WIDTH], pl.DT_FP32)
        with pl.section_vector():
            pl.load(row, x, [0, 0])
            sync(MTE2, MTE3)
            for i in pl.range(COUNT - 1):
                pl.store(out, row, [places[i], 0])
            pl.load(tile([1, WIDTH], pl.DT_FP32, 64), out, [wanted, 0])

    x, places, out = arguments()
    assert grades_of(kernel, x, places, out, int(places[77 if was_written else -1])) == expected


@pytest.mark.parametrize(("element", "races"), [(14, True), (15, False)])
@pytest.mark.parametrize("reader", ["register", "scalar"])
def test_a_read_races_only_with_the_elements_that_a_vector_function_scattered(reader, element, races):
    @pl.vector_function
    def scatter_to_even_elements(out, indices, copy):
        every = vf.create_mask()
        for at in pl.range(0, 256, 64):
            vf.scatter(out, vf.full(1.0), vf.load_align(indices, at), every)
        if reader == "register":
            vf.store_align(copy, vf.load_align(out, element, pl.LoadDist.BRC), every)

    @pl.jit()
    def kernel(places: pl.Tensor[[1, 256], pl.DT_UINT32], result: pl.Tensor[[1], pl.DT_FP32]):
        indices, out = tile([1, 256], pl.DT_UINT32), tile([1, 512], pl.DT_FP32, 1024)
        with pl.section_vector():
            pl.load(indices, places, [0, 0])
            pl.expands(out, 0.0)
            sync(MTE2, V)
            sync(V, S)
            scatter_to_even_elements(out, indices, tile([1, 64], pl.DT_FP32, 4096))
            if reader == "scalar":
                result[0] = out[0, element]

    places = 2 * np.random.default_rng(0).permutation(256).astype(np.uint32)[None]
    findings = findings_of(kernel, places, np.zeros(1, np.float32))
    assert [finding.code for finding in findings] == ["race"] * races
    for finding in findings:
        assert_blames(finding, "vf.scatter")
