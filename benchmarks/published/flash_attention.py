"""Flash attention in BF16 on tiles of 128 queries and 128 keys, in seven schedules. A block has one tile of queries.

A tile of keys passes through four stages: the cube scores it, the vector cores turn the scores into weights, the cube
mixes the values by those weights, and the vector cores add that part to the output. Scores are kept transposed, so a
register holds one key's scores for the 64 queries of a vector core.
"""

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

from .common import KIB, group, hold, ids, signal, small_integers, wait

TILE, LANES = 128, 64
SCALE = TILE**-0.5
LOWEST = float(np.finfo(np.float32).min)
# A spare row in each strip of the weights spreads the blocks of one store over the banks.
PITCH = TILE + 1
# The first cross-core event of each kind. Slots count up from it.
SCORED, WEIGHED, MIXED, ADDED, MAY_LOAD = 0, 2, 6, 8, 9

BF16, F32, Space, Pipe = pl.DT_BF16, pl.DT_FP32, pl.MemorySpace, pl.PipeType
U16, U32 = pl.DT_UINT16, pl.DT_UINT32
BLOCKS = pl.DataCopyMode.DATA_BLOCK_COPY


@pl.vector_function
def softmax(scores, peaks, totals, rescales, first):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    peak = vf.full(LOWEST, every)
    for key in pl.range(TILE):
        row = vf.load_align(scores, key * LANES)
        row = vf.muls(row, SCALE, every)
        peak = vf.max(peak, row, every)
    if first:
        rescale = vf.full(1.0, every)
    else:
        old = vf.load_align(peaks, 0)
        peak = vf.max(peak, old, every)
        rescale = vf.sub(old, peak, every)
        rescale = vf.exp(rescale, every)
    vf.store_align(rescales, rescale, every)
    vf.store_align(peaks, peak, every)
    total = vf.full(0.0, every)
    for key in pl.range(TILE):
        row = vf.load_align(scores, key * LANES)
        row = vf.muls(row, SCALE, every)
        weight = vf.exp_sub(row, peak, every)
        total = vf.add(total, weight, every)
        vf.store_align(scores + key * LANES, weight, every)
    if not first:
        old = vf.load_align(totals, 0)
        old = vf.mul(old, rescale, every)
        total = vf.add(old, total, every)
    vf.store_align(totals, total, every)


@pl.vector_function
def to_strips(strips, scores):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    half = vf.create_mask(pattern=pl.MaskPattern.H, dtype=BF16)
    for key in pl.range(TILE):
        weight = vf.load_align(scores, key * LANES)
        spaced = vf.astype(weight, every, dtype=BF16)
        packed = vf.pack(vf.bit_cast(spaced, dtype=U32), dtype=U16)
        vf.store_align(strips, packed, half, PITCH, 1, data_copy_mode=BLOCKS, post_update=True)


@pl.vector_function
def softmax_to_strips(strips, scores, peaks, totals, rescales, first):
    """Keeps four independent maxima and sums, and never stores the weights in FP32."""
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    half = vf.create_mask(pattern=pl.MaskPattern.H, dtype=BF16)
    peak_a = vf.full(LOWEST, every)
    peak_b = vf.full(LOWEST, every)
    peak_c = vf.full(LOWEST, every)
    peak_d = vf.full(LOWEST, every)
    for key in pl.range(0, TILE, 4):
        a = vf.load_align(scores, key * LANES)
        b = vf.load_align(scores, (key + 1) * LANES)
        c = vf.load_align(scores, (key + 2) * LANES)
        d = vf.load_align(scores, (key + 3) * LANES)
        a = vf.muls(a, SCALE, every)
        b = vf.muls(b, SCALE, every)
        c = vf.muls(c, SCALE, every)
        d = vf.muls(d, SCALE, every)
        peak_a = vf.max(peak_a, a, every)
        peak_b = vf.max(peak_b, b, every)
        peak_c = vf.max(peak_c, c, every)
        peak_d = vf.max(peak_d, d, every)
    peak_a = vf.max(peak_a, peak_b, every)
    peak_c = vf.max(peak_c, peak_d, every)
    peak = vf.max(peak_a, peak_c, every)
    rescale = vf.full(1.0, every)
    if not first:
        old = vf.load_align(peaks, 0)
        peak = vf.max(peak, old, every)
        rescale = vf.sub(old, peak, every)
        rescale = vf.exp(rescale, every)
        vf.store_align(rescales, rescale, every)
    vf.store_align(peaks, peak, every)
    sum_a = vf.full(0.0, every)
    sum_b = vf.full(0.0, every)
    sum_c = vf.full(0.0, every)
    sum_d = vf.full(0.0, every)
    for key in pl.range(0, TILE, 4):
        a = vf.load_align(scores, key * LANES)
        b = vf.load_align(scores, (key + 1) * LANES)
        c = vf.load_align(scores, (key + 2) * LANES)
        d = vf.load_align(scores, (key + 3) * LANES)
        a = vf.muls(a, SCALE, every)
        b = vf.muls(b, SCALE, every)
        c = vf.muls(c, SCALE, every)
        d = vf.muls(d, SCALE, every)
        a = vf.exp_sub(a, peak, every)
        b = vf.exp_sub(b, peak, every)
        c = vf.exp_sub(c, peak, every)
        d = vf.exp_sub(d, peak, every)
        sum_a = vf.add(sum_a, a, every)
        sum_b = vf.add(sum_b, b, every)
        sum_c = vf.add(sum_c, c, every)
        sum_d = vf.add(sum_d, d, every)
        spaced_a = vf.astype(a, every, dtype=BF16)
        spaced_b = vf.astype(b, every, dtype=BF16)
        spaced_c = vf.astype(c, every, dtype=BF16)
        spaced_d = vf.astype(d, every, dtype=BF16)
        packed_a = vf.pack(vf.bit_cast(spaced_a, dtype=U32), dtype=U16)
        packed_b = vf.pack(vf.bit_cast(spaced_b, dtype=U32), dtype=U16)
        packed_c = vf.pack(vf.bit_cast(spaced_c, dtype=U32), dtype=U16)
        packed_d = vf.pack(vf.bit_cast(spaced_d, dtype=U32), dtype=U16)
        vf.store_align(strips, packed_a, half, PITCH, 1, data_copy_mode=BLOCKS, post_update=True)
        vf.store_align(strips, packed_b, half, PITCH, 1, data_copy_mode=BLOCKS, post_update=True)
        vf.store_align(strips, packed_c, half, PITCH, 1, data_copy_mode=BLOCKS, post_update=True)
        vf.store_align(strips, packed_d, half, PITCH, 1, data_copy_mode=BLOCKS, post_update=True)
    sum_a = vf.add(sum_a, sum_b, every)
    sum_c = vf.add(sum_c, sum_d, every)
    total = vf.add(sum_a, sum_c, every)
    if first:
        vf.store_align(totals, total, every)
    else:
        old = vf.load_align(totals, 0)
        old = vf.mul_dst_add(rescale, total, every)
        vf.store_align(totals, old, every)


@pl.vector_function
def add_part(output, part, rescales):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    for query in pl.range(LANES):
        rescale = vf.load_align(rescales, query, dist=pl.LoadDist.BRC_B32)
        for column in pl.range(0, TILE, LANES):
            old = vf.load_align(output, query * TILE + column)
            new = vf.load_align(part, query * TILE + column)
            kept = vf.mul(rescale, old, every)
            both = vf.add(kept, new, every)
            vf.store_align(output + query * TILE + column, both, every)


@pl.vector_function
def add_part_by_pairs(output, part, rescales):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    for query in pl.range(0, LANES, 2):
        at = query * TILE
        new_a = vf.load_align(part, at)
        new_b = vf.load_align(part, at + LANES)
        new_c = vf.load_align(part, at + 2 * LANES)
        new_d = vf.load_align(part, at + 3 * LANES)
        upper = vf.load_align(rescales, query, dist=pl.LoadDist.BRC_B32)
        lower = vf.load_align(rescales, query + 1, dist=pl.LoadDist.BRC_B32)
        a = vf.load_align(output, at)
        b = vf.load_align(output, at + LANES)
        c = vf.load_align(output, at + 2 * LANES)
        d = vf.load_align(output, at + 3 * LANES)
        a = vf.mul_dst_add(upper, new_a, every)
        b = vf.mul_dst_add(upper, new_b, every)
        c = vf.mul_dst_add(lower, new_c, every)
        d = vf.mul_dst_add(lower, new_d, every)
        vf.store_align(output + at, a, every)
        vf.store_align(output + at + LANES, b, every)
        vf.store_align(output + at + 2 * LANES, c, every)
        vf.store_align(output + at + 3 * LANES, d, every)


@pl.vector_function
def normalise(result, output, totals):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    every_half = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=BF16)
    for query in pl.range(LANES):
        total = vf.load_align(totals, query, dist=pl.LoadDist.BRC_B32)
        even, odd = vf.load_align(output, query * TILE, dist=pl.LoadDist.DINTLV_B32)
        even = vf.div(even, total, every)
        odd = vf.div(odd, total, every)
        low = vf.astype(even, every, dtype=BF16)
        high = vf.astype(odd, every, dtype=BF16, layout=pl.CastLayout.ONE)
        row = vf.or_(low, high, every_half)
        vf.store_align(result + query * TILE, row, every_half)


def attend(keys, blocks, *, slots=1, l0_slots=1, prefetch=False, lag=0, weights_in_gm=False, products_in_gm=False):
    """Works on `slots` tiles of keys at a time, or with a `lag` mixes each tile that many steps after it scores it."""
    steps, deep = keys // TILE, max(slots, lag + 1)
    square = [TILE, TILE]
    l1_ids = ids(0, slots), ids(2, deep), ids(6, deep)
    l0_ids = ids(11, l0_slots), ids(13, l0_slots), ids(15, 4 if lag else l0_slots)
    ub_ids = ids(19, slots), ids(21, slots), ids(23, slots), ids(25, deep)
    strips_at = (64 * slots + (64 if prefetch else 32)) * KIB
    statistics_at = strips_at + slots * PITCH * LANES * 2
    # The pipes on which a core waits for the other kind's results.
    product_pipe = Pipe.MTE2 if products_in_gm else Pipe.V
    weight_pipe = Pipe.MTE2 if weights_in_gm else Pipe.MTE1

    def pass_on(product, tiles, tensor, row, split, event, step):
        """To the vector cores, through their `tiles` or through the `tensor`."""
        if lag:
            wait(Pipe.FIX, event + step % slots)
        if products_in_gm:
            pl.store(tensor, product, [row, 0])
            pl.system.bar_fix()
        else:
            pl.move(tiles[step % slots], product, acc_to_vec_mode=split)
        signal(Pipe.FIX, event + step % slots)
        if slots > l0_slots:
            hold(Pipe.S, Pipe.FIX)

    def score(t, gm, step):
        key_tile, left, right, product = t.keys[step % slots], t.lefts.next(), t.rights.next(), t.products.next()
        if prefetch and not lag:
            # Loaded first, so that the keys wait for the values and for their slot.
            pl.load(t.values[step % deep], gm.v, [step * TILE, 0])
        pl.load(key_tile, gm.k, [step * TILE, 0])
        if lag:
            pl.load(t.values[step % deep], gm.v, [step * TILE, 0])
        if l0_slots == 1:
            pl.move(left, key_tile)
            pl.move(right, t.queries)
        else:
            pl.move(right, t.queries)
            pl.move(left, key_tile)
        pl.matmul(product, left, right)
        pass_on(product, t.scores, gm.scores, gm.row, pl.AccToVecMode.DualModeSplitN, SCORED, step)

    def weigh(t, gm, step):
        scores, strips, rescales = t.scores[step % slots], t.strips[step % slots], t.rescales[step % deep]
        wait(product_pipe, SCORED + step % slots)
        if products_in_gm:
            pl.load(scores, gm.scores, [gm.row, gm.lane])
        if lag:
            softmax_to_strips(strips, scores, t.peaks, t.totals, rescales, step == 0)
            signal(Pipe.V, SCORED + step % slots)
        else:
            softmax(scores, t.peaks, t.totals, rescales, step == 0)
        if weights_in_gm:
            pl.cast(strips, scores, mode=pl.RoundMode.CAST_RINT)
            pl.store(gm.weights, strips, [gm.row, gm.lane])
        else:
            if not lag:
                to_strips(strips, scores)
            pl.set_validshape(strips, [TILE, LANES])
            pl.insert(t.weights[step % deep], strips, [0, gm.lane])
        signal(Pipe.MTE3, WEIGHED + step % deep)
        if l0_slots > 1 and not prefetch:
            signal(Pipe.MTE3, MAY_LOAD + step % slots)

    def mix(t, gm, step):
        weights, values = t.weights[step % deep], t.values[step % deep]
        left, right, product = t.lefts.next(), t.rights.next(), t.products.next()
        wait(weight_pipe, WEIGHED + step % deep)
        if weights_in_gm:
            pl.load(weights, gm.weights, [gm.row, 0], order=[1, 0])
            pl.system.bar_all()
        pl.move(left, weights)
        if weights_in_gm:
            pl.system.bar_all()
        if not prefetch:
            if l0_slots == 1:
                hold(Pipe.MTE2, Pipe.MTE1)
            else:
                wait(Pipe.MTE2, MAY_LOAD + step % slots)
            pl.load(values, gm.v, [step * TILE, 0])
        pl.move(right, values)
        pl.matmul(product, left, right)
        pass_on(product, t.parts, gm.parts, gm.row, pl.AccToVecMode.DualModeSplitM, MIXED, step)

    def accumulate(t, gm, step):
        part, rescales = t.parts[step % slots], t.rescales[step % deep]
        wait(product_pipe, MIXED + step % slots)
        if products_in_gm:
            pl.load(part, gm.parts, [gm.row + gm.lane, 0])
        if lag:
            if step == 0:
                pl.move(t.output, part)
            else:
                add_part_by_pairs(t.output, part, rescales)
            signal(Pipe.V, MIXED + step % slots)
        else:
            add_part(t.output, part, rescales)
        if slots == 1:
            signal(Pipe.V, ADDED)

    strips_rows, strips_layout = (TILE, pl.ND) if weights_in_gm else (PITCH, pl.NZ)

    @pl.jit()
    def kernel(
        q: pl.Tensor[[pl.DYNAMIC, TILE], BF16],
        k: pl.Tensor[[pl.DYNAMIC, TILE], BF16],
        v: pl.Tensor[[pl.DYNAMIC, TILE], BF16],
        out: pl.Tensor[[pl.DYNAMIC, TILE], BF16],
        scores: pl.Tensor[[pl.DYNAMIC, TILE], F32],
        weights: pl.Tensor[[pl.DYNAMIC, TILE], BF16],
        parts: pl.Tensor[[pl.DYNAMIC, TILE], F32],
    ):
        strips_type = pl.TileType(shape=[strips_rows, LANES], dtype=BF16, layout=strips_layout, compact=0)
        t = pl.make_tuple(
            weights=group(square, BF16, 0, l1_ids[2], Space.Mat, pl.ZN),
            keys=group(square, BF16, 128 * KIB, l1_ids[0], Space.Mat),
            queries=group(square, BF16, 192 * KIB, [10], Space.Mat, pl.ZN).current(),
            values=group(square, BF16, 256 * KIB, l1_ids[1], Space.Mat),
            lefts=group(square, BF16, 0, l0_ids[0], Space.Left),
            rights=group(square, BF16, 0, l0_ids[1], Space.Right),
            products=group(square, F32, 0, l0_ids[2], Space.Acc),
            scores=group([TILE, LANES], F32, 0, ub_ids[0]),
            parts=group([LANES, TILE], F32, 32 * slots * KIB, ub_ids[1]),
            output=group([LANES, TILE], F32, 64 * slots * KIB, [29]).current(),
            strips=pl.make_tile_group(type=strips_type, addrs=strips_at, mutex_ids=ub_ids[2]),
            peaks=group([1, LANES], F32, statistics_at, [30]).current(),
            totals=group([1, LANES], F32, statistics_at + 256, [31]).current(),
            rescales=group([1, LANES], F32, statistics_at + 512, ub_ids[3]),
        )
        result = group([LANES, TILE], BF16, strips_at, [ub_ids[2][0]]).current()
        row, lane = pl.get_block_idx() // pl.get_subblock_num() * TILE, pl.get_subblock_idx() * LANES
        gm = pl.make_tuple(k=k, v=v, scores=scores, weights=weights, parts=parts, row=row, lane=lane)
        with pl.section_cube():
            pl.load(t.queries, q, [row, 0], order=[1, 0])
            if lag:
                for step in pl.range(steps + lag):
                    if step < steps:
                        score(t, gm, step)
                    if step >= lag:
                        mix(t, gm, step - lag)
                for slot in pl.range(slots):
                    wait(Pipe.FIX, SCORED + slot)
                    wait(Pipe.FIX, MIXED + slot)
            else:
                for first in pl.range(0, steps, slots):
                    for step in pl.range(first, first + slots):
                        score(t, gm, step)
                    for step in pl.range(first, first + slots):
                        mix(t, gm, step)
                    if slots == 1:
                        wait(weight_pipe, ADDED)
        with pl.section_vector():
            if lag:
                for slot in pl.range(slots):
                    signal(Pipe.V, SCORED + slot)
                    signal(Pipe.V, MIXED + slot)
                for step in pl.range(steps + lag):
                    if step < steps:
                        weigh(t, gm, step)
                    if step >= lag:
                        accumulate(t, gm, step - lag)
            else:
                pl.expands(t.output, 0.0)
                pl.expands(t.peaks, LOWEST)
                pl.expands(t.totals, 0.0)
                for first in pl.range(0, steps, slots):
                    for step in pl.range(first, first + slots):
                        weigh(t, gm, step)
                    for step in pl.range(first, first + slots):
                        accumulate(t, gm, step)
            normalise(result, t.output, t.totals)
            pl.store(out, result, [row + lane, 0])

    rows = blocks * TILE
    q, k, v = (small_integers((n, TILE), ml_dtypes.bfloat16, seed) for seed, n in enumerate((rows, keys, keys)))
    out, wide = np.empty_like(q), np.empty((2, rows, TILE), np.float32)
    kernel[None, blocks](q, k, v, out, wide[0], np.empty_like(q), wide[1])
    expected = np.exp(q[::61].astype(np.float32) @ k.astype(np.float32).T * SCALE)
    expected = expected / expected.sum(axis=1, keepdims=True) @ v.astype(np.float32)
    np.testing.assert_allclose(out[::61].astype(np.float32), expected, rtol=2**-7, atol=2**-8)


def all_through_gm(keys, blocks=32):
    attend(keys, blocks, weights_in_gm=True, products_in_gm=True)


def weights_through_gm(keys, blocks=32):
    attend(keys, blocks, weights_in_gm=True)


def in_turn(keys, blocks=32):
    attend(keys, blocks)


def in_pairs(keys, blocks=32, l0_slots=1, prefetch=False):
    attend(keys, blocks, slots=2, l0_slots=l0_slots, prefetch=prefetch)


def rolling(keys, blocks=32):
    attend(keys, blocks, slots=2, l0_slots=2, prefetch=True, lag=3)
