"""Correct kernels with tails, for the study that damages their data.

Tiles lie close together, so that a moved tile overlaps the next. Some kernels meet their tail in fresh memory, and
others after a whole tile has left its data there. A tensor's name starts with `out` if it is a result.
"""

import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

F16, F32, I32, U8, U32 = pl.DT_FP16, pl.DT_FP32, pl.DT_INT32, pl.DT_UINT8, pl.DT_UINT32
Halves, Floats, Ints = (pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype] for dtype in (F16, F32, I32))
Space, simt = pl.MemorySpace, pl.simt
LANES = 64

#: By name, a function that launches the kernel and gives pairs of a result and its reference. The function takes
#: `empty(rows, cols)`, which gives an FP32 tensor that nothing has written.
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def numbers(rows, cols, dtype=np.float32, low=-8, high=9):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng([rows, cols]).integers(low, high, (rows, cols)).astype(dtype)


def result(rows, cols, dtype=np.float32):
    """It is not empty, as a kernel is free to leave part of a tensor unwritten."""
    return np.full((rows, cols), 77, dtype)


def tile(shape, dtype, addr, mutex_id, space=Space.Vec, compact=0, layout=None, pad=pl.TilePad.null):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, compact=compact, layout=layout, pad=pad)
    return pl.make_tile_group(type=tile_type, addrs=addr, mutex_ids=[mutex_id]).current()


def cube_tiles(compact):
    return (
        tile([64, 64], F16, 0, 10, Space.Mat),
        tile([64, 64], F16, 0x2000, 11, Space.Mat),
        tile([64, 64], F16, 0, 12, Space.Left, compact),
        tile([64, 64], F16, 0, 13, Space.Right, compact),
        tile([64, 64], F32, 0, 14, Space.Acc, compact),
    )


@pl.jit()
def multiply_padded(a: Halves, b: Halves, out: Floats):
    a_l1, b_l1, left, right, acc = cube_tiles(0)
    with pl.section_cube():
        for first in pl.range(0, a.shape[1], 64):
            k = min(64, a.shape[1] - first)
            if k < 64:
                pl.expands(a_l1, 0.0)
                pl.expands(b_l1, 0.0)
                pl.system.bar_mte2()
            pl.set_validshape(a_l1, [64, k])
            pl.set_validshape(b_l1, [k, 64])
            pl.load(a_l1, a, [0, first])
            pl.load(b_l1, b, [first, 0])
            pl.set_validshape(a_l1, [64, 64])
            pl.set_validshape(b_l1, [64, 64])
            pl.move(left, a_l1)
            pl.move(right, b_l1)
            if first == 0:
                pl.matmul(acc, left, right)
            else:
                pl.matmul_acc(acc, acc, left, right)
        pl.store(out, acc, [0, 0])


def product_of(kernel, m, k, n):
    a, b, out = numbers(m, k, np.float16), numbers(k, n, np.float16), result(m, n)
    kernel[None, 1](a, b, out)
    return [(out, a.astype(np.float32) @ b)]


@case
def short_k_filled(empty):
    return product_of(multiply_padded, 64, 40, 64)


@case
def k_tail_filled(empty):
    return product_of(multiply_padded, 64, 104, 64)


@pl.jit()
def multiply_valid_parts(a: Halves, b: Halves, out: Floats):
    a_l1, b_l1, left, right, acc = cube_tiles(1)
    n = b.shape[1]
    with pl.section_cube():
        for row in pl.range(0, a.shape[0], 64):
            m = min(64, a.shape[0] - row)
            pl.set_validshape(acc, [m, n])
            for first in pl.range(0, a.shape[1], 64):
                k = min(64, a.shape[1] - first)
                pl.set_validshape(a_l1, [m, k])
                pl.set_validshape(b_l1, [k, n])
                pl.set_validshape(left, [m, k])
                pl.set_validshape(right, [k, n])
                pl.load(a_l1, a, [row, first])
                pl.load(b_l1, b, [first, 0])
                pl.move(left, a_l1)
                pl.move(right, b_l1)
                pl.system.bar_m()
                if first == 0:
                    pl.matmul(acc, left, right)
                else:
                    pl.matmul_acc(acc, acc, left, right)
            pl.store(out, acc, [row, 0])


@case
def tails_by_valid_shapes(empty):
    return product_of(multiply_valid_parts, 84, 90, 50)


def short_product(a, b):
    """The rows past those of `a` are computed from whatever L1 holds, and must not be used."""
    a_l1, b_l1, left, right, acc = cube_tiles(0)
    pl.set_validshape(a_l1, [a.shape[0], 64])
    pl.load(a_l1, a, [0, 0])
    pl.load(b_l1, b, [0, 0])
    pl.move(left, a_l1)
    pl.move(right, b_l1)
    pl.matmul(acc, left, right)
    return acc


@pl.jit()
def relu_through_ub(a: Halves, b: Halves, out: Floats):
    half, positive = tile([32, 64], F32, 0, 0), tile([32, 64], F32, 0x2000, 1)
    with pl.section_cube():
        acc = short_product(a, b)
        pl.move(half, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
        pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=0)
    with pl.section_vector():
        row = 32 * pl.get_subblock_idx()
        pl.set_validshape(positive, [min(32, a.shape[0] - row), 64])
        pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=0)
        pl.relu(positive, half)
        pl.store(out, positive, [row, 0])


@case
def m_tail_through_ub(empty):
    ((out, product),) = product_of(relu_through_ub, 45, 64, 64)
    return [(out, np.maximum(product, 0))]


@pl.jit()
def bias_through_workspace(a: Halves, b: Halves, bias: Floats, work: Floats, out: Floats):
    half, offsets = tile([32, 64], F32, 0, 0), tile([1, 64], F32, 0x2000, 1)
    with pl.section_cube():
        acc = short_product(a, b)
        pl.set_validshape(acc, [a.shape[0], 64])
        pl.store(work, acc, [0, 0])
        pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=0)
    with pl.section_vector():
        row = 32 * pl.get_subblock_idx()
        pl.set_validshape(half, [min(32, a.shape[0] - row), 64])
        pl.load(offsets, bias, [0, 0])
        pl.system.wait_cross_core(pipe=pl.PipeType.MTE2, event_id=0)
        pl.load(half, work, [row, 0])
        pl.expand_add(half, half, offsets, dim=1)
        pl.store(out, half, [row, 0])


@case
def m_tail_through_workspace(empty):
    a, b, bias, out = numbers(53, 64, np.float16), numbers(64, 64, np.float16), numbers(1, 64), result(53, 64)
    bias_through_workspace[None, 1](a, b, bias, empty(64, 64), out)
    return [(out, a.astype(np.float32) @ b + bias)]


@pl.vector_function
def sum_leaky_rows(sums, values, rows, cols):
    every = vf.create_mask()
    for row in pl.range(rows):
        total = vf.full(0.0)
        for col in pl.range(0, cols, LANES):
            lanes = vf.update_mask(cols - col)
            value = vf.load_align(values, row * 128 + col)
            positive = vf.gt(value, 0.0, lanes)
            damped = vf.muls(value, 0.25, lanes)
            value = vf.select(value, damped, positive)
            total = vf.add(total, value, every)
        total = vf.reduce_sum(total, every)
        vf.store(sums + row, total, 1)


@pl.jit()
def leaky_sums(x: Floats, out: Floats):
    values, sums = tile([8, 128], F32, 0, 0), tile([1, 8], F32, 0x1000, 1)
    rows, cols = x.shape
    with pl.section_vector():
        pl.set_validshape(values, [rows, cols])
        pl.set_validshape(sums, [1, rows])
        pl.load(values, x, [0, 0])
        sum_leaky_rows(sums, values, rows, cols)
        pl.store(out, sums, [0, 0])


@case
def registers_select_and_reduce(empty):
    x, out = numbers(5, 100), result(1, 5)
    leaky_sums[None, 1](x, out)
    return [(out, np.where(x > 0, x, x / 4).sum(axis=1)[None])]


@pl.vector_function
def look_up_and_narrow(narrow, table, indices, count):
    for first in pl.range(0, count, LANES):
        lanes = vf.update_mask(count - first)
        index = vf.load_align(indices, first)
        value = vf.gather(table, index, lanes)
        half = vf.astype(value, lanes, dtype=F16)
        vf.store_align(narrow + first, half, lanes, dist=pl.StoreDist.PACK_B32)


@pl.jit()
def look_up(x: Floats, order: pl.Tensor[[1, pl.DYNAMIC], U32], out: Halves):
    table, indices, narrow = tile([1, 64], F32, 0, 0), tile([1, 128], U32, 0x100, 1), tile([1, 128], F16, 0x300, 2)
    with pl.section_vector():
        pl.set_validshape(table, [1, x.shape[1]])
        pl.load(table, x, [0, 0])
        for first in pl.range(0, order.shape[1], 128):
            count = min(128, order.shape[1] - first)
            pl.set_validshape(indices, [1, count])
            pl.set_validshape(narrow, [1, count])
            pl.load(indices, order, [0, first])
            look_up_and_narrow(narrow, table, indices, count)
            pl.store(out, narrow, [0, first])


@case
def registers_gather_and_cast(empty):
    x, order, out = numbers(1, 43), numbers(1, 205, np.uint32, 0, 43), result(1, 205, np.float16)
    look_up[None, 1](x, order, out)
    return [(out, x[0, order])]


@pl.vector_function
def keep_positive(kept, values, count):
    vf.clear_spr()
    stream = vf.unalign_reg_for_store()
    for first in pl.range(0, count, LANES):
        lanes = vf.update_mask(count - first)
        value = vf.load_align(values, first)
        positive = vf.gt(value, 0.0, lanes)
        packed = vf.squeeze(value, positive)
        vf.squeeze_store_unalign(kept, packed, stream)
    vf.squeeze_store_unalign_post(kept, stream)


@pl.jit()
def compress(x: Floats, out: Floats):
    values, kept = tile([1, 192], F32, 0, 0), tile([1, 192], F32, 0x300, 1)
    with pl.section_vector():
        pl.set_validshape(values, [1, x.shape[1]])
        pl.set_validshape(kept, [1, x.shape[1]])
        pl.load(values, x, [0, 0])
        pl.expands(kept, 0.0)
        keep_positive(kept, values, x.shape[1])
        pl.store(out, kept, [0, 0])


@case
def registers_squeeze(empty):
    x, out = numbers(1, 150), result(1, 150)
    compress[None, 1](x, out)
    return [(out, np.concatenate([x[x > 0], 0 * x[x <= 0]])[None])]


@pl.vector_function
def square_and_close_up(flat, values, rows, cols):
    every = vf.create_mask()
    stream = vf.unalign_reg_for_store()
    for row in pl.range(rows):
        value = vf.load_align(values, row * LANES)
        value = vf.mul(value, value, every)
        vf.store_unalign(flat, value, stream, cols, post_update=True)
    vf.store_unalign_post(flat, stream, 0, post_update=True)


@pl.jit()
def flatten_squares(x: Floats, out: Floats):
    values, flat = tile([8, LANES], F32, 0, 0), tile([1, 512], F32, 0x800, 1)
    rows, cols = x.shape
    with pl.section_vector():
        pl.set_validshape(values, [rows, cols])
        pl.set_validshape(flat, [1, rows * cols])
        pl.load(values, x, [0, 0])
        square_and_close_up(flat, values, rows, cols)
        pl.store(out, flat, [0, 0])


@case
def registers_unaligned_stores(empty):
    x, out = numbers(7, 21), result(1, 147)
    flatten_squares[None, 1](x, out)
    return [(out, (x * x).reshape(1, -1))]


@pl.vector_function(mode="simt", max_threads=128)
def sum_by_warps(total, partials, values, count):
    thread = simt.linear_thread_idx()
    own = 0.0
    for i in pl.range(thread, count, 128):
        own = own + values[0, i]
    for step in pl.range(5):
        own = own + simt.warp_shfl_down(own, 16 >> step)
    if thread % 32 == 0:
        partials[0, thread // 32] = own
    simt.syncthreads()
    if thread == 0:
        total[0, 0] = partials[0, 0] + partials[0, 1] + partials[0, 2] + partials[0, 3]


@pl.jit()
def sum_all(x: Floats, out: Floats):
    values, partials, total = tile([1, 256], F32, 0, 0), tile([1, 8], F32, 0x400, 1), tile([1, 8], F32, 0x420, 2)
    with pl.section_vector():
        pl.set_validshape(values, [1, x.shape[1]])
        pl.set_validshape(total, [1, 1])
        pl.load(values, x, [0, 0])
        sum_by_warps[128](total, partials, values, x.shape[1])
        pl.store(out, total, [0, 0])


@case
def threads_shuffle(empty):
    x, out = numbers(1, 203), result(1, 1)
    sum_all[None, 1](x, out)
    return [(out, x.sum(keepdims=True))]


@pl.vector_function(mode="simt", max_threads=64)
def count_values(bins, values, count):
    for i in pl.range(simt.linear_thread_idx(), count, 64):
        simt.atomic_add(bins[0, values[0, i]], 1)


@pl.jit()
def histogram(x: Ints, out: Ints):
    values, bins = tile([1, 128], I32, 0, 0), tile([1, 16], I32, 0x200, 1)
    with pl.section_vector():
        pl.set_validshape(bins, [1, out.shape[1]])
        pl.expands(bins, 0)
        for first in pl.range(0, x.shape[1], 128):
            count = min(128, x.shape[1] - first)
            pl.set_validshape(values, [1, count])
            pl.load(values, x, [0, first])
            count_values[64](bins, values, count)
        pl.store(out, bins, [0, 0])


@case
def threads_count(empty):
    x, out = numbers(1, 170, np.int32, 0, 13), result(1, 13, np.int32)
    histogram[None, 1](x, out)
    return [(out, np.bincount(x[0])[None])]


@pl.jit()
def embed(table: Floats, tokens: Ints, weights: Floats, out: Floats):
    ids, scales, row = tile([1, 16], I32, 0, 0), tile([1, 16], F32, 0x40, 1), tile([1, 64], F32, 0x80, 2)
    count = tokens.shape[1]
    with pl.section_vector():
        pl.set_validshape(ids, [1, count])
        pl.set_validshape(scales, [1, count])
        pl.set_validshape(row, [1, table.shape[1]])
        pl.load(ids, tokens, [0, 0])
        pl.load(scales, weights, [0, 0])
        for i in pl.range(count):
            token = pl.getval(ids, i)
            if token >= 0:
                pl.load(row, table, [token, 0])
                pl.mul(row, row, pl.getval(scales, i))
            else:
                pl.expands(row, 0.0)
            pl.store(out, row, [i, 0])


@case
def scalar_reads(empty):
    table, weights, out = numbers(20, 50), numbers(1, 11), result(11, 50)
    tokens = np.array([[-1, 3, 19, 0, 7, -1, 7, 12, 5, 1, 16]], np.int32)
    embed[None, 1](table, tokens, weights, out)
    return [(out, np.where(tokens.T >= 0, table[tokens[0]] * weights.T, 0))]


@pl.jit()
def subtract_peaks(x: Floats, out: Floats):
    values, tmp = tile([16, 64], F32, 0, 0), tile([16, 64], F32, 0x2000, 2)
    padded, peaks = tile([16, 64], F32, 0x1000, 1, pad=pl.TilePad.min), tile([16, 1], F32, 0x3000, 3, layout=pl.DN)
    rows, cols = x.shape
    with pl.section_vector():
        for row in pl.range(0, rows, 16):
            pl.set_validshape(values, [min(16, rows - row), cols])
            pl.load(values, x, [row, 0])
            pl.fillpad(padded, values)
            pl.maximum(peaks, padded, tmp, dim=0)
            pl.expand_sub(values, values, peaks)
            pl.store(out, values, [row, 0])


@case
def pad_reduce_and_broadcast(empty):
    x, out = numbers(23, 45, low=-99, high=0), result(23, 45)
    subtract_peaks[None, 1](x, out)
    return [(out, x - x.max(axis=1, keepdims=True))]


@pl.jit()
def mask_and_transpose(x: Floats, gate: Floats, out: Floats):
    values, gates, chosen = tile([32, 32], F32, 0, 0), tile([32, 32], F32, 0x1000, 1), tile([32, 32], F32, 0x2000, 2)
    turned, tmp, mask = tile([32, 32], F32, 0x3000, 3), tile([32, 32], F32, 0x4000, 4), tile([32, 32], U8, 0x5000, 5)
    rows, cols = x.shape
    with pl.section_vector():
        pl.set_validshape(values, [rows, cols])
        pl.set_validshape(gates, [rows, cols])
        pl.set_validshape(chosen, [rows, cols])
        pl.set_validshape(turned, [cols, rows])
        pl.load(values, x, [0, 0])
        pl.load(gates, gate, [0, 0])
        pl.gt(mask, gates, 0.0)
        pl.select(chosen, mask, values, -9.0, tmp)
        pl.transpose(turned, chosen)
        pl.store(out, turned, [0, 0])


@case
def compare_select_and_transpose(empty):
    x, gate, out = numbers(29, 27), numbers(27, 29).T.copy(), result(27, 29)
    mask_and_transpose[None, 1](x, gate, out)
    return [(out, np.where(gate > 0, x, -9).T)]


@pl.jit()
def largest(x: Floats, out: Floats):
    values, padded = tile([1, 128], F32, 0, 0), tile([1, 128], F32, 0x200, 1, pad=pl.TilePad.min)
    indices, runs = tile([1, 128], U32, 0x400, 2), tile([1, 256], F32, 0x600, 3)
    merged, best = tile([1, 256], F32, 0xA00, 4), tile([1, 128], F32, 0xE00, 5)
    with pl.section_vector():
        pl.set_validshape(values, [1, x.shape[1]])
        pl.load(values, x, [0, 0])
        pl.fillpad(padded, values)
        pl.fill_index(indices, 0)
        pl.sort32(runs, padded, indices)
        pl.mrgsort(merged, runs, block_len=64)
        pl.gathermask(best, merged, pattern_mode=1)
        pl.set_validshape(best, [1, out.shape[1]])
        pl.store(out, best, [0, 0])


@case
def sort_for_top_k(empty):
    x, out = numbers(1, 107, low=-999, high=0), result(1, 10)
    largest[None, 1](x, out)
    return [(out, -np.sort(-x)[:, :10])]


@pl.jit()
def add_up_columns(x: Floats, out: Floats):
    values, tmp, sums = tile([16, 64], F32, 0, 0), tile([16, 64], F32, 0x1000, 1), tile([1, 64], F32, 0x2000, 2)
    rows, cols = x.shape
    with pl.section_vector():
        if pl.get_block_idx() == 0:
            pl.init_output(out, size=cols, value=0.0)
        pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
        pl.set_validshape(sums, [1, cols])
        for row in pl.range(16 * pl.get_block_idx(), rows, 16 * pl.get_block_num()):
            pl.set_validshape(values, [min(16, rows - row), cols])
            pl.load(values, x, [row, 0])
            pl.sum(sums, values, tmp, dim=1)
            pl.store(out, sums, [0, 0], atomic=pl.AtomicType.AtomicAdd)


@case
def atomic_stores(empty):
    # This result can start empty, as both the fill and the stores reach all of it.
    x, out = numbers(55, 50), empty(1, 50)
    add_up_columns[None, 2](x, out)
    return [(out, x.sum(axis=0, keepdims=True))]


@pl.jit()
def column_peaks(x: Floats, work: Floats):
    values, tmp, peaks = tile([16, 64], F32, 0, 0), tile([16, 64], F32, 0x1000, 1), tile([1, 64], F32, 0x2000, 2)
    rows, cols = x.shape
    with pl.section_vector():
        row = 16 * pl.get_block_idx()
        pl.set_validshape(values, [min(16, rows - row), cols])
        pl.set_validshape(peaks, [1, cols])
        pl.load(values, x, [row, 0])
        pl.maximum(peaks, values, tmp, dim=1)
        pl.store(work, peaks, [pl.get_block_idx(), 0])


@pl.jit()
def merge_peaks(work: Floats, parts: pl.DT_INT64, out: Floats):
    part, peaks = tile([1, 64], F32, 0, 0), tile([1, 64], F32, 0x100, 1)
    with pl.section_vector():
        pl.set_validshape(peaks, [1, out.shape[1]])
        pl.expands(peaks, -1000.0)
        for i in pl.range(parts):
            # Whole rows, though the first launch wrote only the start of each.
            pl.load(part, work, [i, 0])
            pl.maximum(peaks, peaks, part)
        pl.store(out, peaks, [0, 0])


@case
def two_launches(empty):
    x, work, out = numbers(41, 50, low=-99, high=0), empty(4, 64), result(1, 50)
    column_peaks[None, 3](x, work)
    merge_peaks[None, 1](work, 3, out)
    return [(out, x.max(axis=0, keepdims=True))]
