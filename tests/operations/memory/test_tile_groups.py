"""The cursor, the indices and the arguments of a tile group."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import assert_refused, grades_of
from kit.rows import ROW, arrays, on_vector


def test_next_starts_at_the_first_tile_and_previous_trails_it():
    def body(x, out, n):
        rows = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1, 2])
        for i in pl.range(3):
            pl.load(rows[i], x, [i, 0])
        for i in pl.range(0, 12, 3):
            pl.store(out, rows.next(), [i, 0])
            pl.store(out, rows.current(), [i + 1, 0])
            pl.store(out, rows.previous(), [i + 2, 0])

    x, out = arrays()
    on_vector(body)(x, out, 0)
    np.testing.assert_array_equal(out[:12], x[[0, 0, 2, 1, 1, 0, 2, 2, 1, 0, 0, 2]])


def test_an_index_outside_the_group_is_out_of_bounds():
    def at(index):
        def body(x, out, n):
            rows = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1])
            pl.load(rows[n if index is None else index], x, [0, 0])

        return on_vector(body)

    assert_refused("out-of-bounds", "rows[", at(2), *arrays(), 0)
    for index in (-1, 2):
        assert grades_of(at(None), *arrays(), index) == [("error", "out-of-bounds")]


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"mutex_ids": [32]}, "sync-protocol"),
        ({"mutex_ids": [True]}, "sync-protocol"),
        ({"mutex_ids": [[1, 1]]}, "sync-protocol"),
        ({"mutex_ids": []}, "invalid-argument"),
        ({"mutex_ids": [0, 1], "depth": 3}, "invalid-argument"),
        ({"mutex_ids": [0, 1], "addrs": [0]}, "invalid-argument"),
        ({"mutex_ids": [0], "addrs": 16}, "misaligned"),
        ({"mutex_ids": [0, 1], "addrs": 256 * 1024 - 256}, "out-of-bounds"),
    ],
)
def test_a_bad_group_is_refused(settings, code):
    addrs, ids, depth = settings.get("addrs", 0), settings["mutex_ids"], settings.get("depth")

    def body(x, out, n):
        pl.make_tile_group(type=ROW, addrs=addrs, mutex_ids=ids, depth=depth)

    assert_refused(code, "make_tile_group", on_vector(body), *arrays(), 0)


@pytest.mark.parametrize(("depth", "manual_ids"), [(33, 1), (40, 1), (5, 32)])
def test_tiles_share_automatic_ids_that_have_run_out(depth, manual_ids):
    ids = list(range(manual_ids))

    @pl.jit()
    def kernel(x: pl.Tensor[[80, 64], pl.DT_FP32], out: pl.Tensor[[80, 64], pl.DT_FP32]):
        sums = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=ids)
        rows = pl.make_tile_group(type=ROW, addrs=0x4000, mutex_ids="auto", depth=depth)
        with pl.section_vector():
            pl.load(rows[0], x, [0, 0])
            for i in pl.range(80):
                if i > 0 and i % depth != 0:
                    pl.load(rows[i % depth], x, [i, 0])
                # Each tile meets the first, so some two operands have one id.
                pl.add(sums.next(), rows[0], rows[i % depth])
                pl.store(out, sums.current(), [i, 0])

    x, out = np.arange(80 * 64, dtype=np.float32).reshape(80, 64), np.zeros((80, 64), np.float32)
    assert grades_of(kernel, x, out, notes=True) == []
    np.testing.assert_array_equal(out, x[0] + x[np.where(np.arange(80) % depth, np.arange(80), 0)])
