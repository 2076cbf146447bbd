"""The first kernel of gated delta attention, which makes the matrices of every chunk for delta_attention.py."""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from .common import KIB, group, shared, signal, wait
from .delta_values import CHUNK, DIM, HALF, assert_close, small, wide

BF16, F32, Space, Pipe = pl.DT_BF16, pl.DT_FP32, pl.MemorySpace, pl.PipeType


@pl.vector_function
def store_product(tile, at, lhs, rhs, lanes):
    product = vf.mul(lhs, rhs, lanes)
    narrow = vf.astype(product, lanes, dtype=BF16)
    vf.store_align(tile + at, narrow, lanes, dist=pl.StoreDist.PACK_B32)


@pl.vector_function
def apply_gates(q, k, gates, probes, q_early, k_early, k_late, keys, decays):
    """Measures the decay from half of the chunk's total, which keeps the exponentials in range."""
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    for column in pl.range(0, DIM, 64):
        total = vf.full(0.0, every)
        for row in pl.range(CHUNK):
            gate = vf.load_align(gates, row * DIM + column)
            total = vf.add(total, gate, every)
            vf.store_align(gates + row * DIM + column, total, every)
        middle = vf.muls(total, 0.5, every)
        root = vf.exp(middle, every)
        whole = vf.mul(root, root, every)
        vf.store_align(decays + column, whole, every)
        vf.mem_bar()
        for row in pl.range(CHUNK):
            at = row * DIM + column
            gate = vf.load_align(gates, at)
            narrow_query = vf.load_align(q, at, dist=pl.LoadDist.UNPK_B16)
            narrow_key = vf.load_align(k, at, dist=pl.LoadDist.UNPK_B16)
            query = vf.astype(narrow_query, every, dtype=F32)
            key = vf.astype(narrow_key, every, dtype=F32)
            near = vf.sub(gate, middle, every)
            near = vf.exp(near, every)
            far = vf.mul(near, root, every)
            store_product(q, at, query, far, every)
            store_product(probes, at, key, far, every)
            store_product(q_early, at, query, near, every)
            store_product(k_early, at, key, near, every)
            near = vf.sub(middle, gate, every)
            near = vf.exp(near, every)
            store_product(k_late, at, key, near, every)
            far = vf.mul(near, root, every)
            store_product(keys, at, key, far, every)


@pl.vector_function
def substitute(overlaps, scores, rates, inverse, solve, local):
    """Solves a triangular system row by row. Every row takes all 32 steps, and masks out those past the diagonal."""
    lanes = vf.create_mask(pattern=pl.MaskPattern.VL32, dtype=F32)
    columns = vf.arange(0, dtype=pl.DT_INT32)
    zero = vf.full(0.0, lanes)
    for row in pl.range(CHUNK):
        vf.mem_bar()
        narrow = vf.load_align(rates, row, dist=pl.LoadDist.BRC_B16)
        rate = vf.astype(narrow, lanes, dtype=F32)
        chosen = vf.eq(columns, row, lanes)
        answer = vf.select(rate, zero, chosen)
        score = vf.load_align(scores, row * CHUNK)
        chosen = vf.le(columns, row, lanes)
        score = vf.select(score, zero, chosen)
        rows = vf.full(row, lanes, dtype=pl.DT_INT32)
        for other in pl.range(CHUNK):
            factor = vf.load_align(overlaps, row * CHUNK + other, dist=pl.LoadDist.BRC_B32)
            earlier = vf.gt(rows, other, lanes)
            factor = vf.select(factor, zero, earlier)
            factor = vf.mul(rate, factor, lanes)
            known = vf.load_align(inverse, other * CHUNK)
            known = vf.select(known, zero, earlier)
            term = vf.mul(known, factor, lanes)
            answer = vf.sub(answer, term, lanes)
        vf.store_align(inverse + row * CHUNK, answer, lanes)
        narrow = vf.astype(score, lanes, dtype=BF16)
        vf.store_align(local + row * CHUNK, narrow, lanes, dist=pl.StoreDist.PACK_B32)
    vf.mem_bar()
    for row in pl.range(CHUNK):
        answer = vf.load_align(inverse, row * CHUNK)
        narrow = vf.astype(answer, lanes, dtype=BF16)
        vf.store_align(solve + row * CHUNK, narrow, lanes, dist=pl.StoreDist.PACK_B32)


def lock(pipe, slot):
    pl.system.mutex_lock(pipe=pipe, mutex_id=slot)


def unlock(pipe, slot):
    pl.system.mutex_unlock(pipe=pipe, mutex_id=slot)


def staging(slot, index, columns):
    """A copy to L1 cannot turn rows into fractals in Pro, so they are rearranged in UB first."""
    tile_type = pl.TileType(shape=[CHUNK, columns], dtype=BF16, layout=pl.NZ)
    return pl.make_tile_group(type=tile_type, addrs=178 * KIB, depth=6 * DIM // columns)[
        (slot * 3 + index) * DIM // columns
    ]


def strips_to_l1(slot, index, columns):
    tile = staging(slot, index, columns)
    strip_type = pl.TileType(shape=[CHUNK, HALF], dtype=BF16, target_memory=Space.Mat)
    strips = pl.make_tile_group(type=strip_type, addrs=index * 32 * KIB, depth=32)
    for strip in pl.range(columns // HALF):
        pl.move(strips[(slot * 2 + pl.get_subblock_idx()) * 8 + strip], tile, [0, strip * HALF])


def prepare(steps, direct, blocks=32):
    """Each vector core takes `steps` chunks, two at a time. With `direct`, the cube multiplies the probes by `solve`.

    One mutex guards all the tiles of a slot in UB, and is held over a whole run of transfers.
    """
    gated, paired, solved = 0, 2, 4

    def first_row(step, core):
        return ((step * blocks + pl.get_block_idx() // pl.get_subblock_num()) * 2 + core) * CHUNK

    def gate(t, gm, step):
        slot, row = step % 2, first_row(step, pl.get_subblock_idx())
        lock(Pipe.V, slot)
        pl.expands(t.rates[slot], 0.0)
        unlock(Pipe.V, slot)
        lock(Pipe.MTE2, slot)
        pl.load(t.q[slot], gm.q, [row, 0])
        pl.load(t.k[slot], gm.k, [row, 0])
        pl.load(t.gates[slot], gm.gates, [row, 0])
        pl.load(t.rates[slot], gm.rates, [row // CHUNK, 0])
        unlock(Pipe.MTE2, slot)
        q_early, k_early, k_late = t.q_early[slot], t.k_early[slot], t.k_late[slot]
        probes, keys, decays = t.probes[slot], t.keys[slot], t.decays[slot]
        lock(Pipe.V, slot)
        apply_gates(t.q[slot], t.k[slot], t.gates[slot], probes, q_early, k_early, k_late, keys, decays)
        pl.move(staging(slot, 0, DIM), k_early)
        pl.move(staging(slot, 1, DIM), q_early)
        pl.move(staging(slot, 2, DIM), k_late)
        unlock(Pipe.V, slot)
        wait(Pipe.MTE3, gated + slot)
        lock(Pipe.MTE3, slot)
        strips_to_l1(slot, 0, DIM)
        strips_to_l1(slot, 1, DIM)
        strips_to_l1(slot, 2, DIM)
        signal(Pipe.MTE3, gated + slot)
        if not direct:
            pl.store(gm.probes, probes, [row, 0])
        pl.store(gm.queries, t.q[slot], [row, 0])
        pl.store(gm.keys, keys, [row, 0])
        pl.store(gm.decays, decays, [row // CHUNK, 0])
        unlock(Pipe.MTE3, slot)

    def pair_up(t, step):
        slot, product = step % 2, t.square
        wait(Pipe.MTE1, gated + slot)
        wait(Pipe.FIX, paired + slot)
        for core in pl.range(2):
            for side in pl.range(2):
                pl.move(t.left, t.early_l1[side * 4 + slot * 2 + core])
                if side == 0:
                    pl.move(t.right, t.late_l1[slot * 2 + core])
                pl.matmul(product, t.left, t.right)
                if core == 0:
                    pl.move(t.pairs[slot * 2 + side], product, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec0)
                else:
                    pl.move(t.pairs[slot * 2 + side], product, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec1)
        signal(Pipe.MTE1, (solved if direct else gated) + slot)
        signal(Pipe.FIX, paired + slot)

    def invert(t, gm, step):
        slot, row = step % 2, first_row(step, pl.get_subblock_idx())
        solve, local = t.solve[slot], t.local[slot]
        wait(Pipe.V, paired + slot)
        lock(Pipe.V, slot)
        substitute(t.pairs[slot * 2], t.pairs[slot * 2 + 1], t.rates[slot], t.inverse[slot], solve, local)
        if direct:
            pl.move(staging(slot, 0, CHUNK), solve)
            pl.move(staging(slot, 1, DIM), t.probes[slot])
        unlock(Pipe.V, slot)
        signal(Pipe.V, paired + slot)
        if direct:
            wait(Pipe.MTE3, solved + slot)
        lock(Pipe.MTE3, slot)
        if direct:
            strips_to_l1(slot, 0, CHUNK)
            strips_to_l1(slot, 1, DIM)
            signal(Pipe.MTE3, solved + slot)
        pl.store(gm.solve, solve, [row, 0])
        pl.store(gm.local, local, [row, 0])
        unlock(Pipe.MTE3, slot)

    def solve_probes(t, gm, step):
        slot = step % 2
        wait(Pipe.MTE1, solved + slot)
        for core in pl.range(2):
            pl.move(t.solve_l0, t.solve_l1[(slot * 2 + core) * 4])
            pl.move(t.probes_l0, t.early_l1[4 + slot * 2 + core])
            pl.matmul(t.oblong, t.solve_l0, t.probes_l0)
            pl.store(gm.probes, t.oblong, [first_row(step, core), 0])
        signal(Pipe.MTE1, gated + slot)

    @pl.jit()
    def kernel(
        q: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        k: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        gates: pl.Tensor[[pl.DYNAMIC, DIM], F32],
        rates: pl.Tensor[[pl.DYNAMIC, CHUNK], BF16],
        probes: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        queries: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        keys: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        solve: pl.Tensor[[pl.DYNAMIC, CHUNK], BF16],
        local: pl.Tensor[[pl.DYNAMIC, CHUNK], BF16],
        decays: pl.Tensor[[pl.DYNAMIC, DIM], F32],
    ):
        late_type = pl.TileType(shape=[DIM, CHUNK], dtype=BF16, target_memory=Space.Mat, layout=pl.ZN)
        t = pl.make_tuple(
            early_l1=shared([CHUNK, DIM], BF16, 0, 8, Space.Mat),
            solve_l1=shared([CHUNK, CHUNK], BF16, 0, 16, Space.Mat),
            late_l1=pl.make_tile_group(type=late_type, addrs=64 * KIB, depth=4),
            left=group([CHUNK, DIM], BF16, 0, [2], Space.Left).current(),
            solve_l0=group([CHUNK, CHUNK], BF16, 0, [2], Space.Left).current(),
            right=group([DIM, CHUNK], BF16, 0, [3], Space.Right).current(),
            probes_l0=group([CHUNK, DIM], BF16, 0, [3], Space.Right).current(),
            square=group([CHUNK, CHUNK], F32, 0, [4], Space.Acc).current(),
            oblong=group([CHUNK, DIM], F32, 0, [4], Space.Acc).current(),
            q=shared([CHUNK, DIM], BF16, 0, 2, Space.Vec),
            k=shared([CHUNK, DIM], BF16, 16 * KIB, 2, Space.Vec),
            probes=shared([CHUNK, DIM], BF16, 32 * KIB, 2, Space.Vec),
            q_early=shared([CHUNK, DIM], BF16, 48 * KIB, 2, Space.Vec),
            k_early=shared([CHUNK, DIM], BF16, 64 * KIB, 2, Space.Vec),
            k_late=shared([CHUNK, DIM], BF16, 80 * KIB, 2, Space.Vec),
            keys=shared([CHUNK, DIM], BF16, 96 * KIB, 2, Space.Vec),
            gates=shared([CHUNK, DIM], F32, 112 * KIB, 2, Space.Vec),
            pairs=shared([CHUNK, CHUNK], F32, 144 * KIB, 4, Space.Vec),
            inverse=shared([CHUNK, CHUNK], F32, 160 * KIB, 2, Space.Vec),
            solve=shared([CHUNK, CHUNK], BF16, 168 * KIB, 2, Space.Vec),
            local=shared([CHUNK, CHUNK], BF16, 172 * KIB, 2, Space.Vec),
            decays=shared([1, DIM], F32, 176 * KIB, 2, Space.Vec),
            rates=shared([1, CHUNK], BF16, 177 * KIB, 2, Space.Vec),
        )
        gm = pl.make_tuple(
            q=q,
            k=k,
            gates=gates,
            rates=rates,
            probes=probes,
            queries=queries,
            keys=keys,
            solve=solve,
            local=local,
            decays=decays,
        )
        with pl.section_cube():
            for slot in pl.range(2):
                signal(Pipe.MTE1, gated + slot)
            for step in pl.range(steps + 2):
                if direct and step >= 2:
                    solve_probes(t, gm, step - 2)
                if step < steps:
                    pair_up(t, step)
            for slot in pl.range(2):
                wait(Pipe.FIX, paired + slot)
        with pl.section_vector():
            for slot in pl.range(2):
                signal(Pipe.V, paired + slot)
            for step in pl.range(steps + 2):
                if step >= 2:
                    invert(t, gm, step - 2)
                if step < steps:
                    gate(t, gm, step)
            for slot in pl.range(2):
                wait(Pipe.MTE3, gated + slot)

    chunks = steps * blocks * 2
    q, k = small(chunks * CHUNK, DIM, 0), small(chunks * CHUNK, DIM, 1)
    gates, rates = small(chunks * CHUNK, DIM, 2, np.float32) / 4 - 1 / 32, np.abs(small(chunks, CHUNK, 3)) * 4
    probes, queries, keys = (np.empty_like(q) for _ in range(3))
    solve, local = np.empty_like(q, shape=(2, chunks * CHUNK, CHUNK))
    decays = np.empty((chunks, DIM), np.float32)
    kernel[None, blocks](q, k, gates, rates, probes, queries, keys, solve, local, decays)
    for chunk in (0, chunks // 2, chunks - 1):
        at, rate = slice(chunk * CHUNK, (chunk + 1) * CHUNK), np.diag(wide(rates[chunk]))
        kept = np.exp(gates[at].cumsum(axis=0))
        early, late = wide(k[at]) * kept, wide(k[at]) / kept
        inverse = np.linalg.solve(np.eye(CHUNK) + rate @ np.tril(early @ late.T, -1), rate)
        assert_close(solve[at], inverse)
        assert_close(probes[at], inverse @ early if direct else early)
        assert_close(queries[at], wide(q[at]) * kept)
        assert_close(local[at], np.tril(wide(q[at]) * kept @ late.T))
        assert_close(keys[at], late * kept[-1])
        assert_close(decays[chunk], kept[-1])
