"""Scalar atomics: their values, the order that they give, and loops that spin on them."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE3, NUMPY, S, assert_blames, assert_refused, assert_same_values, findings_of, grades_of, sync

I32 = pl.DT_INT32
Ints = pl.Tensor[[pl.DYNAMIC], I32]
COUNTERS = [pl.DT_UINT32, pl.DT_UINT64]
WHOLE = [*COUNTERS, I32, pl.DT_INT64]
NUMBERS = [*WHOLE, pl.DT_FP32]

REFERENCES = {
    "add": (np.add, NUMBERS),
    "sub": (np.subtract, NUMBERS),
    "exch": (lambda old, given: given, NUMBERS),
    "max": (np.fmax, NUMBERS),
    "min": (np.fmin, NUMBERS),
    "and": (np.bitwise_and, WHOLE),
    "or": (np.bitwise_or, WHOLE),
    "xor": (np.bitwise_xor, WHOLE),
    "inc": (lambda old, limit: np.where(old >= limit, 0, old + 1), COUNTERS),
    "dec": (lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1), COUNTERS),
}


@pytest.fixture(params=[1, 3])
def threads(request):
    with tilepipe.options(threads=request.param):
        yield


def pairs(dtype):
    host = NUMPY[dtype]
    if dtype.is_float():
        values = np.array([0, 1.5, -2.25, 1e-40, 3e38, np.inf, -np.inf, np.nan], host)
    else:
        values = np.array([0, 1, 5, 6, np.iinfo(host).min, np.iinfo(host).max], host)
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize(("name", "dtype"), [(name, dtype) for name in REFERENCES for dtype in REFERENCES[name][1]])
def test_an_update_gives_the_old_value(name, dtype):
    update, Row = getattr(pl, f"atomic_{name}"), pl.Tensor[[pl.DYNAMIC], dtype]

    @pl.jit()
    def kernel(memory: Row, given: Row, old: Row):
        for i in pl.range(memory.shape[0]):
            old[i] = update(memory, i, given[i])

    before, given = pairs(dtype)
    memory, old = before.copy(), np.zeros_like(before)
    kernel(memory, given, old)
    assert_same_values(old, before)
    with np.errstate(all="ignore"):
        assert_same_values(memory, REFERENCES[name][0](before, given))


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_compare_and_swap_compares_bits(dtype):
    Row = pl.Tensor[[pl.DYNAMIC], dtype]

    @pl.jit()
    def kernel(memory: Row, given: Row, old: Row):
        for i in pl.range(memory.shape[0]):
            pl.atomic_store(old, i, pl.atomic_cas(memory, i, pl.atomic_load(given, i), 9))

    before, given = pairs(dtype)
    memory, old = before.copy(), np.zeros_like(before)
    kernel(memory, given, old)
    bits = f"u{before.itemsize}"
    assert_same_values(old, before)
    assert_same_values(memory, np.where(before.view(bits) == given.view(bits), 9, before))


def test_each_ticket_is_drawn_once(threads):
    @pl.jit()
    def kernel(counter: Ints, drawn: Ints):
        for _ in pl.range(300):
            pl.atomic_add(drawn, pl.atomic_add(counter, 0, 1), 1)

    counter, drawn = np.zeros(1, np.int32), np.zeros(2400, np.int32)
    kernel[None, 8](counter, drawn)
    assert counter[0] == 2400 and (drawn == 1).all()


@pl.jit()
def relay(data: pl.Tensor[[pl.DYNAMIC, 8], I32], flags: Ints, waits_for_store: I32):
    """From the last block to the first, each doubles the row of the one after it."""
    me = pl.get_block_idx()
    row = pl.make_tile_group(type=pl.TileType([1, 8], I32), addrs=0, mutex_ids=[0]).next()
    while pl.atomic_load(flags, me + 1) == 0:
        pass
    pl.load(row, data, [me + 1, 0])
    pl.add(row, row, row)
    pl.store(data, row, [me, 0])
    if waits_for_store:
        sync(MTE3, S)
    pl.atomic_store(flags, me, 1)


def relay_arguments(blocks, starts=1):
    data, flags = np.zeros((blocks + 1, 8), np.int32), np.zeros(blocks + 1, np.int32)
    data[-1], flags[-1] = np.arange(8), starts
    return data, flags


def test_a_flag_passes_on_what_the_scalar_unit_waited_for(threads):
    data, flags = relay_arguments(12)
    relay[None, 12](data, flags, 1)
    np.testing.assert_array_equal(data[0], np.arange(8) << 12)


def test_a_flag_does_not_wait_for_a_store(threads):
    (finding,) = findings_of(relay[None, 3], *relay_arguments(3), 0)
    assert finding.code == "race"
    assert_blames(finding, "pl.load", "pl.store")


@pytest.mark.parametrize("check", ["error", "off"])
def test_a_spin_that_nobody_can_end_is_a_deadlock(threads, check):
    with tilepipe.options(check=check):
        (finding,) = findings_of(relay[None, 5], *relay_arguments(5, starts=0), 1)
    assert finding.code == "deadlock"
    assert_blames(finding, "while pl.atomic_load")


def test_a_lock_orders_the_transfers_inside_it(threads):
    @pl.jit()
    def kernel(total: pl.Tensor[[1, 8], I32], lock: Ints):
        row = pl.make_tile_group(type=pl.TileType([1, 8], I32), addrs=0, mutex_ids=[0]).next()
        for _ in pl.range(4):
            while pl.atomic_cas(lock, 0, 0, 1) != 0:
                pass
            pl.load(row, total, [0, 0])
            pl.add(row, row, row)
            pl.store(total, row, [0, 0])
            sync(MTE3, S)
            pl.atomic_exch(lock, 0, 0)

    total = np.ones((1, 8), np.int32)
    kernel[None, 6](total, np.zeros(1, np.int32))
    assert (total == 1 << 24).all()


def test_spinning_cores_of_a_mixed_kernel_starve_no_one(threads):
    @pl.jit()
    def kernel(arrived: Ints):
        with pl.section_vector():
            pl.atomic_add(arrived, 0, 1)
            tries = 0
            while pl.atomic_load(arrived, 0) < 3 * pl.get_block_num():
                tries += 1
        with pl.section_cube():
            pl.system.sync_all(core_type=pl.SyncCoreType.AIC_ONLY)
            pl.atomic_add(arrived, 0, 1)
            while pl.atomic_load(arrived, 0) < 3 * pl.get_block_num():
                pass

    arrived = np.zeros(1, np.int32)
    kernel[None, 5](arrived)
    assert arrived[0] == 15


def test_a_wait_that_gives_up_is_no_deadlock():
    @pl.jit()
    def kernel(flag: Ints, out: Ints):
        tries = 0
        while pl.atomic_load(flag, 0) == 0 and tries < 5000:
            tries += 1
        out[0] = tries

    out = np.zeros(1, np.int32)
    kernel(np.zeros(1, np.int32), out)
    assert out[0] == 5000


def test_an_atomic_races_with_a_fill_and_stays_in_bounds():
    @pl.jit()
    def kernel(x: Ints, offset: I32):
        pl.init_output(x, size=4)
        pl.atomic_add(x, offset, 1)

    assert grades_of(kernel, np.zeros(8, np.int32), 3) == [("error", "race")]
    assert grades_of(kernel, np.zeros(8, np.int32), 4) == []
    assert grades_of(kernel, np.zeros(8, np.int32), 8) == [("error", "out-of-bounds")]


@pytest.mark.parametrize(("update", "value"), [(pl.atomic_inc, 1), (pl.atomic_add, 0.5)])
def test_other_dtypes_are_refused(update, value):
    @pl.jit()
    def kernel(x: Ints):
        update(x, 0, value)

    assert_refused("dtype-mismatch", "update(x", kernel, np.zeros(1, np.int32))
