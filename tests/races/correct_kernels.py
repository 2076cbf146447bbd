"""Correct kernels with every kind of sync, for the mutation study. Each computes what its `expects` says."""

import numpy as np
import pypto_pro.language as pl

S, V, M, MTE1, MTE2, MTE3, FIX = (pl.PipeType[name] for name in ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"))
Space, Mode, Cores = pl.MemorySpace, pl.CrossCoreSyncMode, pl.SyncCoreType
Floats, Halves = pl.Tensor[[256, 64], pl.DT_FP32], pl.Tensor[[256, 64], pl.DT_FP16]
BAND, HALF, SQUARE = (pl.TileType([rows, 64], pl.DT_FP32) for rows in (16, 32, 64))
L1, L0A, L0B = (pl.TileType([64, 64], pl.DT_FP16, space) for space in (Space.Mat, Space.Left, Space.Right))
L0C = pl.TileType([64, 64], pl.DT_FP32, Space.Acc)

#: By name, a function that launches the kernel and checks its result.
CASES = {}


def expects(reference, blocks=1):
    """`reference` takes x and h, and gives the first rows of the output."""

    def register(function):
        def check():
            random = np.random.default_rng(0)
            x, h = (random.integers(-4, 5, (256, 64)).astype(dtype) for dtype in (np.float32, np.float16))
            out, work = np.zeros_like(x), np.zeros_like(x)
            pl.jit(function)[None, blocks](x, h, out, work)
            expected = reference(x, h.astype(np.float32))
            np.testing.assert_array_equal(out[: len(expected)], expected)

        CASES[function.__name__] = check
        return function

    return register


def post(source, target, event_id):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event_id)


def take(source, target, event_id):
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event_id)


def tile(tile_type, addr):
    return pl.make_tile(tile_type, addr=addr)


def group(tile_type, addrs, depth):
    return pl.make_tile_group(type=tile_type, addrs=addrs, depth=depth)


def product(x, h):
    return h @ h[:64]


@expects(lambda x, h: x[:16] + x[16:32])
def add_once(x: Floats, h: Halves, out: Floats, work: Floats):
    a, b, c = tile(BAND, 0), tile(BAND, 0x1000), tile(BAND, 0x2000)
    with pl.section_vector():
        pl.load(a, x, [0, 0])
        pl.load(b, x, [16, 0])
        post(MTE2, V, 0)
        take(MTE2, V, 0)
        pl.add(c, a, b)
        post(V, MTE3, 0)
        take(V, MTE3, 0)
        pl.store(out, c, [0, 0])


@expects(lambda x, h: 2 * x[:64])
def barriers_only(x: Floats, h: Halves, out: Floats, work: Floats):
    a, b = tile(BAND, 0), tile(BAND, 0x1000)
    with pl.section_vector():
        for i in pl.range(4):
            pl.load_tile(a, x, [i, 0])
            pl.system.bar_all()
            pl.add(b, a, a)
            pl.system.bar_all()
            pl.store_tile(out, b, [i, 0])


@expects(lambda x, h: 2 * x[:96])
def ping_pong(x: Floats, h: Halves, out: Floats, work: Floats):
    inputs, outputs = group(BAND, 0, 2), group(BAND, 0x2000, 2)
    with pl.section_vector():
        for slot in pl.range(2):
            post(V, MTE2, slot)
            post(MTE3, V, slot)
        for i in pl.range(6):
            take(V, MTE2, i % 2)
            pl.load_tile(inputs[i % 2], x, [i, 0])
            post(MTE2, V, i % 2)
            take(MTE2, V, i % 2)
            take(MTE3, V, i % 2)
            pl.add(outputs[i % 2], inputs[i % 2], inputs[i % 2])
            post(V, MTE2, i % 2)
            post(V, MTE3, i % 2)
            take(V, MTE3, i % 2)
            pl.store_tile(out, outputs[i % 2], [i, 0])
            post(MTE3, V, i % 2)
        for slot in pl.range(2):
            take(V, MTE2, slot)
            take(MTE3, V, slot)


@expects(lambda x, h: x[:80])
def prefetch(x: Floats, h: Halves, out: Floats, work: Floats):
    slots = group(BAND, 0, 2)
    with pl.section_vector():
        pl.load_tile(slots[0], x, [0, 0])
        post(MTE2, MTE3, 0)
        for i in pl.range(5):
            if i < 4:
                if i > 0:
                    take(MTE3, MTE2, 0)
                pl.load_tile(slots[(i + 1) % 2], x, [i + 1, 0])
                post(MTE2, MTE3, (i + 1) % 2)
            take(MTE2, MTE3, i % 2)
            pl.store_tile(out, slots[i % 2], [i, 0])
            if i < 3:
                post(MTE3, MTE2, 0)


@expects(lambda x, h: x[:64] + 1)
def manual_mutexes(x: Floats, h: Halves, out: Floats, work: Floats):
    slots = group(BAND, 0, 2)
    with pl.section_vector():
        for i in pl.range(4):
            pl.system.mutex_lock(pipe=MTE2, mutex_id=i % 2)
            pl.load_tile(slots[i % 2], x, [i, 0])
            pl.system.mutex_unlock(pipe=MTE2, mutex_id=i % 2)
            pl.system.mutex_lock(pipe=V, mutex_id=i % 2)
            pl.add(slots[i % 2], slots[i % 2], 1.0)
            pl.system.mutex_unlock(pipe=V, mutex_id=i % 2)
            pl.system.mutex_lock(pipe=MTE3, mutex_id=i % 2)
            pl.store_tile(out, slots[i % 2], [i, 0])
            pl.system.mutex_unlock(pipe=MTE3, mutex_id=i % 2)


@expects(lambda x, h: x[:96] * x[:96])
def aliased_groups(x: Floats, h: Halves, out: Floats, work: Floats):
    loaded = pl.make_tile_group(type=BAND, addrs=0, mutex_ids=[0, 1, 2])
    squared = pl.make_tile_group(type=BAND, addrs=0, mutex_ids=[0, 1, 2])
    with pl.section_vector():
        for i in pl.range(6):
            pl.load_tile(loaded.next(), x, [i, 0])
            band = squared.next()
            pl.mul(band, band, band)
            pl.store_tile(out, band, [i, 0])


@expects(lambda x, h: x[:64])
def gather_bands(x: Floats, h: Halves, out: Floats, work: Floats):
    bands = pl.make_tile_group(type=BAND, addrs=0, mutex_ids=[0, 1, 2, 3])
    whole = pl.make_tile_group(type=SQUARE, addrs=0, mutex_ids=[[0, 1, 2, 3]])
    with pl.section_vector():
        for i in pl.range(4):
            pl.load_tile(bands[i], x, [i, 0])
        pl.store(out, whole[0], [0, 0])


@expects(lambda x, h: x.reshape(16, 16, 64)[:4].sum(axis=0))
def running_sum(x: Floats, h: Halves, out: Floats, work: Floats):
    bands = pl.make_tile_group(type=BAND, addrs=0, mutex_ids=[0, 1])
    total = tile(BAND, 0x4000)
    with pl.section_vector():
        pl.expands(total, 0.0)
        for i in pl.range(4):
            pl.load_tile(bands.next(), x, [i, 0])
            pl.add(total, total, bands.current())
        post(V, MTE3, 0)
        take(V, MTE3, 0)
        pl.store(out, total, [0, 0])


@expects(lambda x, h: x[:48])
def two_passes(x: Floats, h: Halves, out: Floats, work: Floats):
    first = pl.make_tile_group(type=BAND, addrs=0, mutex_ids=[0, 1])
    second = pl.make_tile_group(type=BAND, addrs=0x4000, mutex_ids=[2, 3])
    with pl.section_vector():
        for i in pl.range(3):
            pl.load_tile(first.next(), x, [i, 0])
            pl.store_tile(work, first.current(), [i, 0])
        post(MTE3, MTE2, 0)
        take(MTE3, MTE2, 0)
        for i in pl.range(3):
            pl.load_tile(second.next(), work, [i, 0])
            pl.store_tile(out, second.current(), [i, 0])


@expects(lambda x, h: np.concatenate([x[:8], x[32:48]]))
def overwrites(x: Floats, h: Halves, out: Floats, work: Floats):
    a, b = tile(BAND, 0), tile(BAND, 0x1000)
    with pl.section_vector():
        pl.load(a, x, [0, 0])
        pl.load(b, x, [16, 0])
        pl.system.bar_mte2()
        pl.load(b, x, [32, 0])
        post(MTE2, MTE3, 0)
        take(MTE2, MTE3, 0)
        pl.store(out, a, [0, 0])
        pl.system.bar_mte3()
        pl.store(out, b, [8, 0])


@expects(lambda x, h: np.concatenate([x[:1, 5:6], x[:1, 1:]], axis=1))
def scalar_patch(x: Floats, h: Halves, out: Floats, work: Floats):
    a = tile(BAND, 0)
    with pl.section_vector():
        pl.load(a, x, [0, 0])
        post(MTE2, S, 0)
        take(MTE2, S, 0)
        pl.setval(a, 0, pl.getval(a, 5))
        post(S, MTE3, 0)
        take(S, MTE3, 0)
        pl.store(out, a, [0, 0])


@expects(lambda x, h: x[:64].reshape(4, 16, 64).sum(axis=0), blocks=4)
def zero_then_add(x: Floats, h: Halves, out: Floats, work: Floats):
    bands = pl.make_tile_group(type=BAND, addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        if pl.get_block_idx() == 0:
            pl.expands(bands[0], 0.0)
            pl.store(out, bands[0], [0, 0])
        pl.system.sync_all(core_type=Cores.AIV_ONLY)
        pl.load_tile(bands[1], x, [pl.get_block_idx(), 0])
        pl.store(out, bands[1], [0, 0], atomic=pl.AtomicType.AtomicAdd)


@expects(lambda x, h: np.roll(x[:48], -16, axis=0), blocks=3)
def ring(x: Floats, h: Halves, out: Floats, work: Floats):
    bands = pl.make_tile_group(type=BAND, addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        me = pl.get_block_idx()
        pl.load_tile(bands[0], x, [me, 0])
        pl.store_tile(work, bands[0], [me, 0])
        pl.system.set_cross_core(pipe=MTE3, event_id=0, sync_mode=Mode.INTER_BLOCK)
        pl.system.wait_cross_core(pipe=MTE2, event_id=0, sync_mode=Mode.INTER_BLOCK)
        pl.load_tile(bands[1], work, [(me + 1) % 3, 0])
        pl.store_tile(out, bands[1], [me, 0])


@expects(lambda x, h: np.roll(x[:32], 16, axis=0))
def swap_halves(x: Floats, h: Halves, out: Floats, work: Floats):
    bands = pl.make_tile_group(type=BAND, addrs=0, mutex_ids=[0, 1])
    with pl.section_cube():
        pass
    with pl.section_vector():
        me = pl.get_subblock_idx()
        pl.load_tile(bands[0], x, [me, 0])
        pl.store_tile(work, bands[0], [me, 0])
        pl.system.set_cross_core(pipe=MTE3, event_id=0, sync_mode=Mode.INTER_SUBBLOCK)
        pl.system.wait_cross_core(pipe=MTE2, event_id=0, sync_mode=Mode.INTER_SUBBLOCK)
        pl.load_tile(bands[1], work, [1 - me, 0])
        pl.store_tile(out, bands[1], [me, 0])


@expects(product)
def cube_with_flags(x: Floats, h: Halves, out: Floats, work: Floats):
    a, b, left, right, acc = tile(L1, 0), tile(L1, 0x2000), tile(L0A, 0), tile(L0B, 0), tile(L0C, 0)
    with pl.section_cube():
        pl.load(b, h, [0, 0])
        for i in pl.range(4):
            pl.load_tile(a, h, [i, 0])
            post(MTE2, MTE1, 0)
            take(MTE2, MTE1, 0)
            pl.move(left, a)
            pl.move(right, b)
            post(MTE1, MTE2, 0)
            take(MTE1, MTE2, 0)
            post(MTE1, M, 0)
            take(MTE1, M, 0)
            pl.matmul(acc, left, right)
            post(M, MTE1, 0)
            take(M, MTE1, 0)
            post(M, FIX, 0)
            take(M, FIX, 0)
            pl.store_tile(out, acc, [i, 0])
            post(FIX, M, 0)
            take(FIX, M, 0)


def operands(h, i):
    """Band i of `h` in L0A, and band 0 in L0B."""
    mats = pl.make_tile_group(type=L1, addrs=0, mutex_ids=[10, 11])
    left = pl.make_tile_group(type=L0A, addrs=0, mutex_ids=[12])[0]
    right = pl.make_tile_group(type=L0B, addrs=0, mutex_ids=[13])[0]
    pl.load_tile(mats[0], h, [i, 0])
    pl.load(mats[1], h, [0, 0])
    pl.move(left, mats[0])
    pl.move(right, mats[1])
    return left, right


@expects(product)
def unit_flags(x: Floats, h: Halves, out: Floats, work: Floats):
    acc = tile(L0C, 0)
    with pl.section_cube():
        for i in pl.range(4):
            left, right = operands(h, i)
            pl.matmul(acc, left, right, phase=pl.AccPhase.Final)
            pl.store_tile(out, acc, [i, 0], phase=pl.STPhase.Final)


@expects(lambda x, h: product(x, h).reshape(4, 64, 64).sum(axis=0), blocks=2)
def split_k(x: Floats, h: Halves, out: Floats, work: Floats):
    acc = pl.make_tile_group(type=L0C, addrs=0, mutex_ids=[0])[0]
    with pl.section_cube():
        me = pl.get_block_idx()
        left, right = operands(h, 2 * me)
        pl.matmul(acc, left, right)
        left, right = operands(h, 2 * me + 1)
        pl.matmul_acc(acc, acc, left, right)
        if me == 0:
            pl.store(out, acc, [0, 0])
        pl.system.sync_all(core_type=Cores.AIC_ONLY)
        if me == 1:
            pl.store(out, acc, [0, 0], atomic=pl.AtomicType.AtomicAdd)


@expects(lambda x, h: product(x, h) + 1)
def cube_to_vector_in_ub(x: Floats, h: Halves, out: Floats, work: Floats):
    acc = pl.make_tile_group(type=L0C, addrs=0, mutex_ids=[0])[0]
    halves = group(HALF, 0, 2)
    with pl.section_cube():
        for i in pl.range(4):
            left, right = operands(h, i)
            pl.matmul(acc, left, right)
            if i >= 2:
                pl.system.wait_cross_core(pipe=FIX, event_id=1)
            pl.move(halves[i % 2], acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            pl.system.set_cross_core(pipe=FIX, event_id=0)
    with pl.section_vector():
        for i in pl.range(4):
            pl.system.wait_cross_core(pipe=V, event_id=0)
            pl.add(halves[i % 2], halves[i % 2], 1.0)
            post(V, MTE3, 0)
            take(V, MTE3, 0)
            pl.store_tile(out, halves[i % 2], [2 * i + pl.get_subblock_idx(), 0])
            if i < 2:
                pl.system.set_cross_core(pipe=MTE3, event_id=1)


@expects(lambda x, h: product(x, h)[:128] + x[:128], blocks=2)
def cube_to_vector_in_gm(x: Floats, h: Halves, out: Floats, work: Floats):
    acc = pl.make_tile_group(type=L0C, addrs=0, mutex_ids=[0])[0]
    halves = pl.make_tile_group(type=HALF, addrs=0, mutex_ids=[0, 1])
    with pl.section_cube():
        left, right = operands(h, pl.get_block_idx())
        pl.matmul(acc, left, right)
        pl.store_tile(work, acc, [pl.get_block_idx(), 0])
        pl.system.set_cross_core(pipe=FIX, event_id=0)
    with pl.section_vector():
        pl.load_tile(halves[0], x, [pl.get_block_idx(), 0])
        pl.system.wait_cross_core(pipe=MTE2, event_id=0)
        pl.load_tile(halves[1], work, [pl.get_block_idx(), 0])
        pl.add(halves[0], halves[0], halves[1])
        pl.store_tile(out, halves[0], [pl.get_block_idx(), 0])


@expects(lambda x, h: 4 * product(x, h)[:64])
def vector_to_cube_by_barrier(x: Floats, h: Halves, out: Floats, work: Floats):
    acc = pl.make_tile_group(type=L0C, addrs=0, mutex_ids=[0])[0]
    half = pl.make_tile_group(type=pl.TileType([32, 64], pl.DT_FP16), addrs=0, mutex_ids=[0])[0]
    doubled = pl.make_tensor(pl.make_ptr(work, pl.DT_FP16), [64, 64])
    with pl.section_vector():
        pl.load_tile(half, h, [pl.get_subblock_idx(), 0])
        pl.add(half, half, half)
        pl.store_tile(doubled, half, [pl.get_subblock_idx(), 0])
        pl.system.sync_all()
    with pl.section_cube():
        pl.system.sync_all()
        left, right = operands(doubled, 0)
        pl.matmul(acc, left, right)
        pl.store(out, acc, [0, 0])
