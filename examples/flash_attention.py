"""Flash attention in FP16, for any number of heads and any sequence lengths, causal or not.

A task is one tile of queries against one tile of keys. It passes through four stages, which `pipeline=` overlaps:

    cube    scores = K @ Q.T            vector  weights = exp(scores - running maximum)
    cube    partial = weights.T @ V     vector  output = output * rescale + partial

Scores are kept transposed, and each vector core takes half of the queries. One register then holds one key's scores
for all of a core's queries, so the softmax needs no reduction across lanes.
"""

import math

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

DIM = 128  # of a head
TILE = 128  # queries, and keys, in a task
LANES = 64  # FP32 values in a register, and queries on a vector core
PRELOAD = 2
SCALE = 1 / math.sqrt(DIM)
KIB = 1024

F16, F32, Space = pl.DT_FP16, pl.DT_FP32, pl.MemorySpace


@pl.vector_function
def start_softmax(running):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    lowest = vf.full(-math.inf, every)
    zero = vf.full(0.0, every)
    vf.store_align(running, lowest, every)
    vf.store_align(running + LANES, zero, every)


@pl.vector_function
def hide_keys(scores, first_key, end_key, hidden_lanes):
    """Hides `first_key` from the first `hidden_lanes` queries, and each later key from one query more."""
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    lowest = vf.full(-math.inf, every)
    for key in pl.range(first_key, end_key):
        hidden = vf.update_mask(hidden_lanes + key - first_key, dtype=F32)
        vf.store_align(scores + key * LANES, lowest, hidden)


@pl.vector_function
def online_softmax(scores, weights, running, factors, key_pairs):
    """`running` holds each query's maximum and sum so far. `factors` gets the rescale and the new sum."""
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    every_half = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F16)
    even_max = vf.full(-math.inf, every)
    odd_max = vf.full(-math.inf, every)
    for pair in pl.range(key_pairs):
        even = vf.load_align(scores, pair * 2 * LANES)
        odd = vf.load_align(scores + LANES, pair * 2 * LANES)
        even_max = vf.max(even_max, even, every)
        odd_max = vf.max(odd_max, odd, every)
    old_max = vf.load_align(running, 0)
    new_max = vf.max(even_max, odd_max, every)
    new_max = vf.muls(new_max, SCALE, every)
    new_max = vf.max(old_max, new_max, every)
    rescale = vf.exp_sub(old_max, new_max, every)

    total = vf.load_align(running, LANES)
    total = vf.mul(total, rescale, every)
    for pair in pl.range(key_pairs):
        even = vf.load_align(scores, pair * 2 * LANES)
        odd = vf.load_align(scores + LANES, pair * 2 * LANES)
        even = vf.muls(even, SCALE, every)
        even = vf.exp_sub(even, new_max, every)
        odd = vf.muls(odd, SCALE, every)
        odd = vf.exp_sub(odd, new_max, every)
        pair_sum = vf.add(even, odd, every)
        total = vf.add(total, pair_sum, every)
        # A narrowed value lands in every second lane, so two rows close up into one register.
        narrow_even = vf.astype(even, every, dtype=F16)
        narrow_odd = vf.astype(odd, every, dtype=F16)
        both, _ = vf.de_interleave(narrow_even, narrow_odd)
        vf.store_align(weights + pair * 2 * LANES, both, every_half)

    vf.store_align(running, new_max, every)
    vf.store_align(running + LANES, total, every)
    vf.store_align(factors, rescale, every)
    vf.store_align(factors + LANES, total, every)


@pl.vector_function
def rescale_and_add(output, partial, factors, queries):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    for query in pl.range(queries):
        rescale = vf.load_align(factors, query, dist=pl.LoadDist.BRC_B32)
        left = vf.load_align(output, query * DIM)
        left = vf.mul(left, rescale, every)
        right = vf.load_align(output + LANES, query * DIM)
        right = vf.mul(right, rescale, every)
        new_left = vf.load_align(partial, query * DIM)
        left = vf.add(left, new_left, every)
        new_right = vf.load_align(partial + LANES, query * DIM)
        right = vf.add(right, new_right, every)
        vf.store_align(output + query * DIM, left, every)
        vf.store_align(output + LANES + query * DIM, right, every)


@pl.vector_function
def normalise(result, output, factors, queries):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
    every_half = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F16)
    for query in pl.range(queries):
        total = vf.load_align(factors + LANES, query, dist=pl.LoadDist.BRC_B32)
        left = vf.load_align(output, query * DIM)
        left = vf.div(left, total, every)
        right = vf.load_align(output + LANES, query * DIM)
        right = vf.div(right, total, every)
        narrow_left = vf.astype(left, every, dtype=F16)
        narrow_right = vf.astype(right, every, dtype=F16)
        row, _ = vf.de_interleave(narrow_left, narrow_right)
        vf.store_align(result + query * DIM, row, every_half)


def sized(tile, rows, cols):
    pl.set_validshape(tile, [rows, cols])
    return tile


@pl.pipeline.stage
def score(task, q, k, cube, score_acc, scores):
    if task.first_key == 0:
        # Each query has a lane to itself, so those past the end are computed on and never stored.
        queries = cube.q_l1.next()
        pl.load(sized(queries, DIM, task.queries), q, [task.head, task.first_query, 0], order=[2, 1])
        pl.move(cube.q_l0.current(), sized(queries, DIM, TILE))
    keys_l1, keys = sized(cube.k_l1.next(), task.keys, DIM), sized(cube.k_l0.current(), task.keys, DIM)
    product = score_acc.next()
    pl.set_validshape(product, [task.keys, TILE])
    pl.load(keys_l1, k, [task.head, task.first_key, 0])
    pl.move(keys, keys_l1)
    pl.matmul(product, keys, cube.q_l0.current())
    slot = scores.next()
    pl.set_validshape(slot, [task.keys, LANES])
    pl.move(slot, product, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitN)


@pl.pipeline.stage
def weigh(task, vector, scores, weights):
    own_scores = scores.next()
    first_lane = pl.get_subblock_idx() * LANES
    if task.first_key == 0:
        start_softmax(vector.running.current())
    if task.is_diagonal:
        hide_keys(own_scores, first_lane + 1, task.keys, 1)
    if task.keys % 2 == 1:
        hide_keys(own_scores, task.keys, task.keys + 1, LANES)
    rows, fractals = vector.weight_rows.current(), vector.weight_fractals.next()
    online_softmax(own_scores, rows, vector.running.current(), vector.factors.next(), (task.keys + 1) // 2)
    pl.move(fractals, rows)
    # The bytes of an NZ matrix are those of its transpose in ZN, so the slot gets a row for each query.
    slot = weights.next()
    pl.insert(slot, fractals, [0, first_lane])


@pl.pipeline.stage
def mix(task, v, cube, weights, weights_l0, partial_acc, partials):
    values_l1, values = sized(cube.v_l1.next(), task.keys, DIM), sized(cube.v_l0.current(), task.keys, DIM)
    pl.load(values_l1, v, [task.head, task.first_key, 0])
    pl.move(values, values_l1)
    weights_l1 = weights.next()
    by_query = weights_l0.current()
    pl.set_validshape(weights_l1, [TILE, task.keys])
    pl.set_validshape(by_query, [TILE, task.keys])
    pl.move(by_query, weights_l1)
    product = partial_acc.next()
    pl.matmul(product, by_query, values)
    slot = partials.next()
    pl.move(slot, product, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)


@pl.pipeline.stage
def accumulate(task, out, vector, partials, outputs):
    first_lane = pl.get_subblock_idx() * LANES
    queries = max(0, min(LANES, task.queries - first_lane))
    partial = partials.next()
    output = outputs.current()
    factors = vector.late_factors.next()
    if task.first_key == 0:
        pl.move(output, partial)
    else:
        rescale_and_add(output, partial, factors, queries)
    if task.is_last and queries > 0:
        result = sized(vector.result.current(), queries, DIM)
        normalise(result, output, factors, queries)
        pl.store(out, result, [task.head, task.first_query + first_lane, 0])


def tiles(depth, shape, dtype, space, kib, layout=None):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=1)
    return pl.make_tile_group(type=tile_type, addrs=kib * KIB, mutex_ids="auto", depth=depth)


def cube_tiles():
    return pl.make_tuple(
        q_l1=tiles(2, [DIM, TILE], F16, Space.Mat, 0, pl.ZN),
        k_l1=tiles(2, [TILE, DIM], F16, Space.Mat, 64),
        v_l1=tiles(2, [TILE, DIM], F16, Space.Mat, 128),
        k_l0=tiles(1, [TILE, DIM], F16, Space.Left, 0),
        q_l0=tiles(1, [DIM, TILE], F16, Space.Right, 0),
        v_l0=tiles(1, [TILE, DIM], F16, Space.Right, 32),
    )


def vector_tiles():
    return pl.make_tuple(
        result=tiles(1, [LANES, DIM], F16, Space.Vec, 160),
        weight_rows=tiles(1, [TILE, LANES], F16, Space.Vec, 176),
        weight_fractals=tiles(2, [TILE, LANES], F16, Space.Vec, 192, pl.NZ),
        running=tiles(1, [2, LANES], F32, Space.Vec, 224),
        # One ring with two cursors, as `accumulate` reads it PRELOAD tasks after `weigh` writes it.
        factors=tiles(PRELOAD + 1, [2, LANES], F32, Space.Vec, 225),
        late_factors=tiles(PRELOAD + 1, [2, LANES], F32, Space.Vec, 225),
    )


@pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=PRELOAD))
def flash_attention(
    q: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, DIM], F16],
    k: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, DIM], F16],
    v: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, DIM], F16],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, DIM], F16],
    causal: pl.DT_BOOL,
):
    # The device places its events by reading this text. So no helper makes the three groups that pass between the
    # cores, or those that a `move` joins to them, and the stages give each of their slots a name.
    scores = pl.make_tile_group(
        type=pl.TileType(shape=[TILE, LANES], dtype=F32, target_memory=pl.MemorySpace.Vec, compact=1),
        addrs=0,
        mutex_ids="auto",
        depth=2,
        fwd_ids=[0, 1],
        bwd_ids=[2, 3],
    )
    weights = pl.make_tile_group(
        type=pl.TileType(shape=[TILE, TILE], dtype=F16, target_memory=pl.MemorySpace.Mat, layout=pl.ZN, compact=1),
        addrs=192 * KIB,
        mutex_ids="auto",
        depth=3,
        fwd_ids=[4, 5, 6],
        bwd_ids=[7, 8, 9],
    )
    partials = pl.make_tile_group(
        type=pl.TileType(shape=[LANES, DIM], dtype=F32, target_memory=pl.MemorySpace.Vec, compact=1),
        addrs=64 * KIB,
        mutex_ids="auto",
        depth=2,
        fwd_ids=[10, 11],
        bwd_ids=[12, 13],
    )
    with pl.section_cube():
        cube = cube_tiles()
        weights_l0 = pl.make_tile_group(
            type=pl.TileType(shape=[TILE, TILE], dtype=F16, target_memory=pl.MemorySpace.Left, compact=1),
            addrs=32 * KIB,
            mutex_ids="auto",
            depth=1,
        )
        score_acc = pl.make_tile_group(
            type=pl.TileType(shape=[TILE, TILE], dtype=F32, target_memory=pl.MemorySpace.Acc, compact=1),
            addrs=0,
            mutex_ids="auto",
            depth=2,
        )
        partial_acc = pl.make_tile_group(
            type=pl.TileType(shape=[TILE, DIM], dtype=F32, target_memory=pl.MemorySpace.Acc, compact=1),
            addrs=128 * KIB,
            mutex_ids="auto",
            depth=2,
        )
    with pl.section_vector():
        vector = vector_tiles()
        outputs = pl.make_tile_group(
            type=pl.TileType(shape=[LANES, DIM], dtype=F32, target_memory=pl.MemorySpace.Vec, compact=1),
            addrs=128 * KIB,
            mutex_ids="auto",
            depth=1,
        )

    heads, query_count, _ = q.shape
    query_tiles = (query_count + TILE - 1) // TILE
    # Heads change fastest, so that each block gets long and short causal rows alike.
    for item in pl.range(pl.get_block_idx() // pl.get_subblock_num(), heads * query_tiles, pl.get_block_num()):
        first_query = item // heads * TILE
        end_key = min(k.shape[1], first_query + TILE) if causal else k.shape[1]
        for first_key in pl.range(0, end_key, TILE):
            task = pl.make_tuple(
                head=item % heads,
                first_query=first_query,
                queries=min(TILE, query_count - first_query),
                first_key=first_key,
                keys=min(TILE, end_key - first_key),
                is_diagonal=causal and first_key == first_query,
                is_last=first_key + TILE >= end_key,
            )
            with pl.section_cube():
                score(task, q, k, cube, score_acc, scores)
            with pl.section_vector():
                weigh(task, vector, scores, weights)
            with pl.section_cube():
                mix(task, v, cube, weights, weights_l0, partial_acc, partials)
            with pl.section_vector():
                accumulate(task, out, vector, partials, outputs)


def reference(q, k, v, causal):
    scores = q.astype(np.float64) @ k.astype(np.float64).swapaxes(1, 2) * SCALE
    if causal:
        scores = np.where(np.tri(*scores.shape[1:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v.astype(np.float64)


def main():
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 333, DIM)).astype(np.float16)
    out = np.empty_like(q)
    for causal in (False, True):
        flash_attention[None, 4](q, k, v, out, causal)
        np.testing.assert_allclose(out, reference(q, k, v, causal), atol=2e-3)
    print("flash_attention: matches NumPy")


if __name__ == "__main__":
    main()
