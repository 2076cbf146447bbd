"""Kernels of gated delta attention in BF16, for heads of 128 and chunks of 32 tokens.

`prepare` makes the matrices of every chunk. The others take such matrices, and work through the recurrence

    residual = solve @ values - probes @ state
    output = queries @ state + local @ residual
    state = decay * state + keys.T @ residual

The columns of the state are independent. A chain is a band of 32 of them, and each vector core takes half of a band.
"""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from .common import group, small_integers
from .flash_attention import ids, signal, wait

DIM, CHUNK, BAND, HALF = 128, 32, 32, 16
CHAINS = DIM // BAND
KIB = 1024
# The first cross-core event of each kind. Slots count up from it.
STATE, GUESS, RESIDUAL, CHANGE = 0, 4, 6, 9

BF16, F32, Space, Pipe = pl.DT_BF16, pl.DT_FP32, pl.MemorySpace, pl.PipeType


@pl.vector_function
def combine(result, lhs, rhs, subtract):
    half = vf.create_mask(pattern=pl.MaskPattern.VL16, dtype=F32)
    for row in pl.range(CHUNK):
        a = vf.load_align(lhs, row * HALF)
        b = vf.load_align(rhs, row * HALF)
        if subtract:
            a = vf.sub(a, b, half)
        else:
            a = vf.add(a, b, half)
        narrow = vf.astype(a, half, dtype=BF16)
        vf.store_align(result + row * HALF, narrow, half, dist=pl.StoreDist.PACK_B32)


@pl.vector_function
def advance(state, rounded, change, decays, logarithmic):
    half = vf.create_mask(pattern=pl.MaskPattern.VL16, dtype=F32)
    for row in pl.range(DIM):
        decay = vf.load_align(decays, row, dist=pl.LoadDist.BRC_B32)
        if logarithmic:
            decay = vf.exp(decay, half)
        kept = vf.load_align(state, row * HALF)
        new = vf.load_align(change, row * HALF)
        kept = vf.mul_dst_add(decay, new, half)
        vf.store_align(state + row * HALF, kept, half)
        narrow = vf.astype(kept, half, dtype=BF16)
        vf.store_align(rounded + row * HALF, narrow, half, dist=pl.StoreDist.PACK_B32)


def shared(shape, dtype, address, depth, space):
    """Tiles that pass between cores, which events guard in place of mutexes."""
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=tile_type, addrs=address, depth=depth)


def to_left(lefts, matrix, rows, columns):
    left = pl.reinterpret(lefts, shape=[rows, columns]).next()
    pl.move(left, matrix)
    return left


def multiply(t, matrix, right, rows, columns):
    product = pl.reinterpret(t.products, shape=[rows, BAND]).next()
    pl.matmul(product, to_left(t.lefts, matrix, rows, columns), right)
    return product


def share_out(tile, product):
    pl.move(tile, product, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitN)


def to_l1(matrix, halves, slot, rows):
    # Rows of 32 bytes are one strip of an NZ matrix already.
    pl.insert(matrix, pl.reinterpret(halves, shape=[rows, HALF], layout=pl.NZ)[slot], [0, pl.get_subblock_idx() * HALF])


def small(rows, columns, seed, dtype=ml_dtypes.bfloat16):
    """Values that are small enough for the state to stay bounded."""
    return np.resize((small_integers(100_003, np.float32, seed) / 16).astype(dtype), (rows, columns))


def wide(array):
    return array.astype(np.float32)


def rounded(array):
    return wide(array.astype(ml_dtypes.bfloat16))


def assert_close(actual, expected):
    np.testing.assert_allclose(wide(actual), expected, atol=np.abs(expected).max() / 64)


def local_output(chunks, blocks=32):
    """Adds `local @ residual` to the other term of the output, a band at a time and with single buffers."""

    @pl.jit()
    def kernel(
        local: pl.Tensor[[pl.DYNAMIC, CHUNK], BF16],
        residuals: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        recalled: pl.Tensor[[pl.DYNAMIC, DIM], F32],
        out: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
    ):
        local_l1 = group([CHUNK, CHUNK], BF16, 0, [0], Space.Mat).current()
        residual_l1 = group([CHUNK, BAND], BF16, 2 * KIB, [1], Space.Mat).current()
        left = group([CHUNK, CHUNK], BF16, 0, [2], Space.Left).current()
        right = group([CHUNK, BAND], BF16, 0, [3], Space.Right).current()
        product = group([CHUNK, BAND], F32, 0, [4], Space.Acc).current()
        term = shared([CHUNK, HALF], F32, 0, 1, Space.Vec).current()
        # One mutex for both tiles, so a load waits for the store before it.
        total = group([CHUNK, HALF], F32, 2 * KIB, [5]).current()
        result = group([CHUNK, HALF], BF16, 4 * KIB, [5]).current()
        for task in pl.range(pl.get_block_idx() // pl.get_subblock_num(), chunks * CHAINS, blocks):
            row, column = task // CHAINS * CHUNK, task % CHAINS * BAND
            with pl.section_cube():
                pl.load(local_l1, local, [row, 0])
                pl.load(residual_l1, residuals, [row, column])
                pl.move(left, local_l1)
                pl.move(right, residual_l1)
                pl.matmul(product, left, right)
                share_out(term, product)
                signal(Pipe.FIX, 0)
                wait(Pipe.FIX, 1)
            with pl.section_vector():
                own = column + pl.get_subblock_idx() * HALF
                pl.load(total, recalled, [row, own])
                wait(Pipe.V, 0)
                pl.add(total, total, term)
                pl.cast(result, total, mode=pl.RoundMode.CAST_RINT)
                pl.store(out, result, [row, own])
                signal(Pipe.MTE3, 1)

    rows = chunks * CHUNK
    local, residuals, recalled = small(rows, CHUNK, 0), small(rows, DIM, 1), small(rows, DIM, 2, np.float32)
    out = np.empty_like(residuals)
    kernel[None, blocks](local, residuals, recalled, out)
    for row in range(0, rows, 37 * CHUNK):
        at = slice(row, row + CHUNK)
        assert_close(out[at], recalled[at] + wide(local[at]) @ wide(residuals[at]))


def state_in_turn(chunks, blocks=32):
    """One chain for each block, with single buffers. It stores the residuals and `queries @ state`."""

    @pl.jit()
    def kernel(
        probes: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        queries: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        keys: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        targets: pl.Tensor[[pl.DYNAMIC, DIM], F32],
        log_decays: pl.Tensor[[pl.DYNAMIC, DIM], F32],
        residuals: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        recalled: pl.Tensor[[pl.DYNAMIC, DIM], F32],
        final: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
    ):
        matrix = group([CHUNK, DIM], BF16, 0, [0], Space.Mat).current()
        transposed = group([DIM, CHUNK], BF16, 0, [0], Space.Mat, pl.ZN).current()
        state_l1 = shared([DIM, BAND], BF16, 8 * KIB, 1, Space.Mat).current()
        residual_l1 = shared([CHUNK, BAND], BF16, 16 * KIB, 1, Space.Mat).current()
        lefts = group([CHUNK, DIM], BF16, 0, [1], Space.Left)
        state_l0 = group([DIM, BAND], BF16, 0, [2], Space.Right).current()
        residual_l0 = group([CHUNK, BAND], BF16, 0, [2], Space.Right).current()
        tall = group([DIM, BAND], F32, 0, [3], Space.Acc).current()
        short = group([CHUNK, BAND], F32, 0, [3], Space.Acc).current()
        guess = shared([CHUNK, HALF], F32, 0, 1, Space.Vec).current()
        change = shared([DIM, HALF], F32, 0, 1, Space.Vec).current()
        state = group([DIM, HALF], F32, 8 * KIB, [4]).current()
        narrow_states = group([DIM, HALF], BF16, 16 * KIB, [5])
        target = group([CHUNK, HALF], F32, 20 * KIB, [6]).current()
        staged = group([CHUNK, HALF], BF16, 22 * KIB, [6])
        narrow_state, residual = narrow_states.current(), staged.current()
        decay = group([1, DIM], F32, 23 * KIB, [7]).current()
        block = pl.get_block_idx() // pl.get_subblock_num()
        head, column = block // CHAINS, block % CHAINS * BAND
        with pl.section_cube():
            for row in pl.range(head * chunks * CHUNK, (head + 1) * chunks * CHUNK, CHUNK):
                pl.load(matrix, probes, [row, 0])
                wait(Pipe.MTE1, STATE)
                left = to_left(lefts, matrix, CHUNK, DIM)
                pl.move(state_l0, state_l1)
                pl.matmul(short, left, state_l0)
                share_out(guess, short)
                signal(Pipe.FIX, GUESS)
                pl.load(matrix, queries, [row, 0])
                pl.move(left, matrix)
                pl.move(state_l0, state_l1)
                pl.matmul(short, left, state_l0)
                pl.store(recalled, short, [row, column])
                pl.load(transposed, keys, [row, 0], order=[1, 0])
                wait(Pipe.MTE1, RESIDUAL)
                wait(Pipe.FIX, GUESS + 1)
                keys_l0 = to_left(lefts, transposed, DIM, CHUNK)
                pl.move(residual_l0, residual_l1)
                pl.matmul(tall, keys_l0, residual_l0)
                share_out(change, tall)
                signal(Pipe.FIX, CHANGE)
        with pl.section_vector():
            own = column + pl.get_subblock_idx() * HALF
            pl.expands(state, 0.0)
            pl.expands(narrow_state, 0.0)
            for chunk in pl.range(head * chunks, (head + 1) * chunks):
                to_l1(state_l1, narrow_states, 0, DIM)
                signal(Pipe.MTE3, STATE)
                pl.load(target, targets, [chunk * CHUNK, own])
                pl.load(decay, log_decays, [chunk, 0])
                wait(Pipe.V, GUESS)
                pl.sub(target, target, guess)
                pl.cast(residual, target, mode=pl.RoundMode.CAST_RINT)
                signal(Pipe.V, GUESS + 1)
                pl.store(residuals, residual, [chunk * CHUNK, own])
                to_l1(residual_l1, staged, 0, CHUNK)
                signal(Pipe.MTE3, RESIDUAL)
                wait(Pipe.V, CHANGE)
                advance(state, narrow_state, change, decay, True)
            pl.store(final, narrow_state, [head * DIM, own])

    heads = blocks // CHAINS
    rows = heads * chunks * CHUNK
    probes, queries, keys = (small(rows, DIM, seed) for seed in range(3))
    targets, log_decays = small(rows, DIM, 3, np.float32), small(heads * chunks, DIM, 4, np.float32) - 1
    residuals, recalled, final = (
        np.empty_like(keys),
        np.empty_like(targets),
        np.empty_like(keys, shape=(heads * DIM, DIM)),
    )
    kernel[None, blocks](probes, queries, keys, targets, log_decays, residuals, recalled, final)
    state = np.zeros((DIM, DIM), np.float32)
    for chunk in range((heads - 1) * chunks, heads * chunks):
        at = slice(chunk * CHUNK, (chunk + 1) * CHUNK)
        residual = rounded(targets[at] - wide(probes[at]) @ rounded(state))
        assert_close(residuals[at], residual)
        assert_close(recalled[at], wide(queries[at]) @ rounded(state))
        state = np.exp(log_decays[chunk])[:, None] * state + wide(keys[at]).T @ residual
    assert_close(final[-DIM:], state)


def four_chains(chunks, direct, blocks=32):
    """A block takes the four chains of one head in rotation, and stores the whole output.

    With `direct`, the cube sums the output in L0C and stores it. Without, the vector cores do, and the probes have yet
    to be multiplied by `solve`, which takes a further matmul and a trip through L1.
    """
    items, lag = chunks * CHAINS, CHAINS - 1
    change_at, state_at = (4 * KIB, 24 * KIB) if direct else (8 * KIB, 32 * KIB)
    targets_at = state_at - 4 * KIB
    chain_ids = [ids(first, CHAINS) for first in range(0, 28, CHAINS)]

    def make_target(t, gm, item):
        row, slot = (gm.first + item // CHAINS) * CHUNK, item // CHAINS % 2
        if item % CHAINS == 0:
            pl.load(t.probes[slot], gm.probes, [row, 0])
            pl.load(t.queries[slot], gm.queries, [row, 0])
            pl.load(t.solve[slot], gm.solve, [row, 0])
            pl.load(t.keys[slot], gm.keys, [row, 0], order=[1, 0])
            pl.load(t.local[slot], gm.local, [row, 0])
        pl.load(t.values[item % 2], gm.values, [row, item % CHAINS * BAND])
        pl.move(t.values_l0, t.values[item % 2])
        target = multiply(t, t.solve[slot], t.values_l0, CHUNK, CHUNK)
        wait(Pipe.FIX, GUESS + item % 2)
        share_out(t.targets[item % 2], target)

    def make_guess(t, item):
        chain, slot = item % CHAINS, item // CHAINS % 2
        wait(Pipe.MTE1, STATE + chain)
        pl.move(t.states_l0[chain], t.states_l1[chain])
        signal(Pipe.MTE1, STATE + chain)
        guess = multiply(t, t.probes[slot], t.states_l0[chain], CHUNK, DIM)
        if direct:
            share_out(t.guesses[item % 2], guess)
        else:
            pl.move(t.relays[item % 2], guess)
            left = to_left(t.lefts, t.solve[slot], CHUNK, CHUNK)
            pl.move(t.relay_l0, t.relays[item % 2])
            solved = pl.reinterpret(t.products, shape=[CHUNK, BAND]).next()
            pl.matmul(solved, left, t.relay_l0)
            share_out(t.guesses[item % 2], solved)
        signal(Pipe.FIX, GUESS + item % 2)

    def make_change(t, item):
        chain, slot, event = item % CHAINS, item // CHAINS % 2, CHANGE + item % 2
        if direct:
            pl.matmul(t.sums[chain], to_left(t.lefts, t.queries[slot], CHUNK, DIM), t.states_l0[chain])
        else:
            recalled = multiply(t, t.queries[slot], t.states_l0[chain], CHUNK, DIM)
            wait(Pipe.FIX, event)
            share_out(t.recalled[item % 2], recalled)
        wait(Pipe.MTE1, RESIDUAL + item % lag)
        pl.move(t.residual_l0, t.residuals_l1[item % lag])
        signal(Pipe.MTE1, RESIDUAL + item % lag)
        change = multiply(t, t.keys[slot], t.residual_l0, DIM, CHUNK)
        if direct:
            pl.matmul_acc(t.sums[chain], t.sums[chain], to_left(t.lefts, t.local[slot], CHUNK, CHUNK), t.residual_l0)
            wait(Pipe.FIX, event)
            share_out(t.changes[item % 2], change)
        else:
            term = multiply(t, t.local[slot], t.residual_l0, CHUNK, CHUNK)
            share_out(t.changes[item % 2], change)
            signal(Pipe.FIX, event)
            wait(Pipe.FIX, event)
            share_out(t.terms[item % 2], term)
        signal(Pipe.FIX, event)

    def pass_state(t, chain):
        wait(Pipe.MTE3, STATE + chain)
        to_l1(t.states_l1[chain], t.narrow_states, chain, DIM)
        signal(Pipe.MTE3, STATE + chain)

    def make_residual(t, gm, item):
        pl.load(t.decays[item % CHAINS], gm.decays, [gm.first + item // CHAINS, 0])
        wait(Pipe.V, GUESS + item % 2)
        combine(t.residuals[item % 2], t.targets[item % 2], t.guesses[item % 2], True)
        signal(Pipe.V, GUESS + item % 2)
        wait(Pipe.MTE3, RESIDUAL + item % lag)
        to_l1(t.residuals_l1[item % lag], t.residuals, item % 2, CHUNK)
        signal(Pipe.MTE3, RESIDUAL + item % lag)

    def make_state(t, gm, item):
        chain, event = item % CHAINS, CHANGE + item % 2
        wait(Pipe.V, event)
        advance(t.states[chain], t.narrow_states[chain], t.changes[item % 2], t.decays[chain], False)
        signal(Pipe.V, event)
        if item + CHAINS < items:
            pass_state(t, chain)
        if not direct:
            wait(Pipe.V, event)
            combine(t.results[item % 2], t.recalled[item % 2], t.terms[item % 2], False)
            signal(Pipe.V, event)
            column = chain * BAND + pl.get_subblock_idx() * HALF
            pl.store(gm.out, t.results[item % 2], [(gm.first + item // CHAINS) * CHUNK, column])

    @pl.jit()
    def kernel(
        probes: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        queries: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        keys: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        values: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        solve: pl.Tensor[[pl.DYNAMIC, CHUNK], BF16],
        local: pl.Tensor[[pl.DYNAMIC, CHUNK], BF16],
        decays: pl.Tensor[[pl.DYNAMIC, DIM], F32],
        out: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
        final: pl.Tensor[[pl.DYNAMIC, DIM], BF16],
    ):
        t = pl.make_tuple(
            probes=group([CHUNK, DIM], BF16, 0, [0, 1], Space.Mat),
            queries=group([CHUNK, DIM], BF16, 16 * KIB, [2, 3], Space.Mat),
            keys=group([DIM, CHUNK], BF16, 32 * KIB, [4, 5], Space.Mat, pl.ZN),
            solve=group([CHUNK, CHUNK], BF16, 48 * KIB, [6, 7], Space.Mat),
            local=group([CHUNK, CHUNK], BF16, 52 * KIB, [8, 9], Space.Mat),
            states_l1=shared([DIM, BAND], BF16, 112 * KIB, CHAINS, Space.Mat),
            values=group([CHUNK, BAND], BF16, 144 * KIB, [10, 11], Space.Mat),
            residuals_l1=shared([CHUNK, BAND], BF16, 148 * KIB, lag, Space.Mat),
            relays=group([CHUNK, BAND], BF16, 154 * KIB, [12, 13], Space.Mat),
            lefts=group([CHUNK, DIM], BF16, 0, [14, 15], Space.Left),
            states_l0=group([DIM, BAND], BF16, 0, chain_ids[4], Space.Right),
            values_l0=group([CHUNK, BAND], BF16, 32 * KIB, [28], Space.Right).current(),
            residual_l0=group([CHUNK, BAND], BF16, 34 * KIB, [29], Space.Right).current(),
            relay_l0=group([CHUNK, BAND], BF16, 36 * KIB, [30], Space.Right).current(),
            products=group([DIM, BAND], F32, 0, chain_ids[5], Space.Acc),
            sums=group([CHUNK, BAND], F32, 64 * KIB, chain_ids[6], Space.Acc),
            guesses=shared([CHUNK, HALF], F32, 0, 2, Space.Vec),
            recalled=shared([CHUNK, HALF], F32, 4 * KIB, 2, Space.Vec),
            changes=shared([DIM, HALF], F32, change_at, 2, Space.Vec),
            terms=shared([CHUNK, HALF], F32, 24 * KIB, 2, Space.Vec),
            targets=shared([CHUNK, HALF], F32, targets_at, 2, Space.Vec),
            states=shared([DIM, HALF], F32, state_at, CHAINS, Space.Vec),
            narrow_states=group([DIM, HALF], BF16, state_at + 32 * KIB, chain_ids[0]),
            residuals=group([CHUNK, HALF], BF16, state_at + 48 * KIB, [8, 9]),
            decays=group([1, DIM], F32, state_at + 50 * KIB, chain_ids[1]),
            results=group([CHUNK, HALF], BF16, state_at + 52 * KIB, [10, 11]),
        )
        head = pl.get_block_idx() // pl.get_subblock_num()
        gm = pl.make_tuple(
            probes=probes,
            queries=queries,
            keys=keys,
            values=values,
            solve=solve,
            local=local,
            decays=decays,
            out=out,
            first=head * chunks,
        )
        with pl.section_cube():
            for chain in pl.range(CHAINS):
                signal(Pipe.MTE1, STATE + chain)
            for slot in pl.range(lag):
                signal(Pipe.MTE1, RESIDUAL + slot)
            for step in pl.range(items + lag):
                late = step - lag
                if step < items:
                    make_target(t, gm, step)
                    if not direct:
                        make_guess(t, step)
                if late >= 0:
                    make_change(t, late)
                if direct:
                    if step < items:
                        make_guess(t, step)
                    if late >= 0:
                        row = (gm.first + late // CHAINS) * CHUNK
                        pl.store(out, t.sums[late % CHAINS], [row, late % CHAINS * BAND])
            for slot in pl.range(2):
                wait(Pipe.FIX, GUESS + slot)
                wait(Pipe.FIX, CHANGE + slot)
        with pl.section_vector():
            for slot in pl.range(2):
                signal(Pipe.V, GUESS + slot)
                signal(Pipe.V, CHANGE + slot)
            for chain in pl.range(CHAINS):
                pl.expands(t.states[chain], 0.0)
                pl.expands(t.narrow_states[chain], 0.0)
                pass_state(t, chain)
            for step in pl.range(items + lag):
                if direct and step >= lag:
                    make_state(t, gm, step - lag)
                if step < items:
                    make_residual(t, gm, step)
                if not direct and step >= lag:
                    make_state(t, gm, step - lag)
            for chain in pl.range(CHAINS):
                pl.store(final, t.narrow_states[chain], [head * DIM, chain * BAND + pl.get_subblock_idx() * HALF])
                wait(Pipe.MTE3, STATE + chain)
            for slot in pl.range(lag):
                wait(Pipe.MTE3, RESIDUAL + slot)

    rows = blocks * chunks * CHUNK
    probes, queries, keys, values = (small(rows, DIM, seed) for seed in range(4))
    solve, local = small(rows, CHUNK, 4), small(rows, CHUNK, 5)
    decays = small(blocks * chunks, DIM, 6, np.float32) + 0.375
    out, final = np.empty_like(keys), np.empty_like(keys, shape=(blocks * DIM, DIM))
    kernel[None, blocks](probes, queries, keys, values, solve, local, decays, out, final)
    state = np.zeros((DIM, DIM), np.float32)
    for chunk in range((blocks - 1) * chunks, blocks * chunks):
        at = slice(chunk * CHUNK, (chunk + 1) * CHUNK)
        guess = wide(probes[at]) @ rounded(state)
        if not direct:
            guess = wide(solve[at]) @ rounded(guess)
        residual = rounded(wide(solve[at]) @ wide(values[at]) - guess)
        assert_close(out[at], wide(queries[at]) @ rounded(state) + wide(local[at]) @ residual)
        state = decays[chunk][:, None] * state + wide(keys[at]).T @ residual
    assert_close(final[-DIM:], state)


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
