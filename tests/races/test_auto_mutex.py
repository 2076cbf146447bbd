"""The locks that auto mutex puts around operations on the tiles of groups."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE2, MTE3, V, assert_blames, findings_of, grades_of, sync
from kit.rows import ROW, arrays, lock, on_vector, unlock


def double_rows(x, out, n):
    inputs = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0, 1, 2])
    results = pl.make_tile_group(type=ROW, addrs=[4096, 1024], mutex_ids=[[3, 30], [4, 31]])
    for i in pl.range(32):
        pl.load(inputs.next(), x, [i, 0])
        pl.add(results[i % 2], inputs.current(), inputs.current())
        pl.store(out, results[i % 2], [i, 0])


def test_auto_mutex_orders_the_tiles_of_groups():
    x, out = arrays()
    assert findings_of(on_vector(double_rows), x, out, 0, notes=True) == []
    np.testing.assert_array_equal(out, 2 * x)


def test_without_auto_mutex_groups_race():
    assert set(grades_of(on_vector(double_rows, auto_mutex=False), *arrays(), 0)) == {("error", "race")}


def test_auto_mutex_mixes_with_locks_and_flags_by_hand():
    def body(x, out, n):
        guarded = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[7]).current()
        alias = pl.make_tile(ROW, addr=0)
        bare = pl.make_tile(ROW, addr=256)
        for i in pl.range(32):
            pl.load(guarded, x, [i, 0])
            lock(V, 7)
            pl.add(bare, alias, alias)
            unlock(V, 7)
            sync(V, MTE3)
            pl.store(out, bare, [i, 0])
            sync(MTE3, V)

    x, out = arrays()
    assert findings_of(on_vector(body), x, out, 0, notes=True) == []
    np.testing.assert_array_equal(out, 2 * x)


@pytest.mark.parametrize(("pipe", "code"), [(MTE2, "deadlock"), (V, "sync-protocol")])
def test_a_lock_by_hand_must_not_enclose_an_automatic_one_of_its_id(pipe, code):
    def body(x, out, n):
        rows = pl.make_tile_group(type=ROW, addrs=0, mutex_ids=[0])
        lock(pipe)
        pl.load(rows.current(), x, [0, 0])
        unlock(pipe)

    (finding,) = findings_of(on_vector(body), *arrays(), 0)
    assert (finding.severity, finding.code) == ("error", code)
    assert_blames(finding, "pl.load", "mutex_lock")
