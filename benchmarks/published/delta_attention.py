"""Kernels of gated delta attention in BF16, for heads of 128 and chunks of 32 tokens.

They take the matrices that delta_chunks.py makes for every chunk, and work through the recurrence

    residual = solve @ values - probes @ state
    output = queries @ state + local @ residual
    state = decay * state + keys.T @ residual

The columns of the state are independent. A chain is a band of 32 of them, and each vector core takes half of a band.
"""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from .common import KIB, group, ids, shared, signal, wait
from .delta_values import CHUNK, DIM, HALF, assert_close, rounded, small, wide

BAND = 32
CHAINS = DIM // BAND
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
