"""Vector functions, each on tiles of whole rows."""

import pypto_pro.language as pl
import torch
from pypto_pro.language import Vf as vf

from .workload import Workload

BLOCKS, ROWS, COLS, LANES = 8, 8, 1024, 64
EPSILON = 1e-6


def kernel_of(function, second_dtype=pl.DT_FP32, out_dtype=pl.DT_FP32):
    """Calls `function(out, x, second)` on each few rows of three matrices."""

    @pl.jit()
    def by_rows(
        x: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32],
        second: pl.Tensor[[pl.DYNAMIC, COLS], second_dtype],
        out: pl.Tensor[[pl.DYNAMIC, COLS], out_dtype],
    ):
        xs = pl.make_tile_group(type=pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
        second_type = pl.TileType(shape=[ROWS, COLS], dtype=second_dtype)
        seconds = pl.make_tile_group(type=second_type, addrs=0x10000, mutex_ids=[2, 3])
        out_type = pl.TileType(shape=[ROWS, COLS], dtype=out_dtype)
        results = pl.make_tile_group(type=out_type, addrs=0x20000, mutex_ids=[4, 5])
        with pl.section_vector():
            for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
                left, right, result = xs.next(), seconds.next(), results.next()
                pl.load(left, x, [row, 0])
                pl.load(right, second, [row, 0])
                function(result, left, right)
                pl.store(out, result, [row, 0])

    return by_rows


@pl.vector_function
def gather_in_rows(out, x, places):
    every = vf.create_mask()
    for row in pl.range(ROWS):
        for col in pl.range(0, COLS, LANES):
            indices = vf.load_align(places, row * COLS + col)
            values = vf.gather(x + row * COLS, indices, every)
            vf.store_align(out + row * COLS + col, values, every)


@pl.vector_function
def scatter_in_rows(out, x, places):
    every = vf.create_mask()
    for row in pl.range(ROWS):
        for col in pl.range(0, COLS, LANES):
            indices = vf.load_align(places, row * COLS + col)
            values = vf.load_align(x, row * COLS + col)
            vf.scatter(out + row * COLS, values, indices, every)


def permuting(rows, scatters):
    kernel = kernel_of(scatter_in_rows if scatters else gather_in_rows, pl.DT_UINT32)
    x, places = torch.randn(rows, COLS), torch.rand(rows, COLS).argsort(1)
    narrow = places.to(torch.uint32)
    ours, theirs = torch.zeros(2, rows, COLS)
    return Workload(
        lambda: kernel[None, BLOCKS](x, narrow, ours),
        lambda: theirs.scatter_(1, places, x) if scatters else torch.gather(x, 1, places, out=theirs),
        ours,
    )


@pl.vector_function
def narrow(out, x):
    every = vf.create_mask()
    for at in pl.range(0, ROWS * COLS, LANES):
        values = vf.load_align(x, at)
        halves = vf.astype(values, every, dtype=pl.DT_BF16)
        vf.store_align(out + at, halves, every, dist=pl.StoreDist.PACK_B32)


@pl.jit()
def cast(x: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_BF16]):
    xs = pl.make_tile_group(type=pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    out_type = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_BF16)
    results = pl.make_tile_group(type=out_type, addrs=0x10000, mutex_ids=[2, 3])
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            tile, result = xs.next(), results.next()
            pl.load(tile, x, [row, 0])
            narrow(result, tile)
            pl.store(out, result, [row, 0])


def casting(rows):
    x = torch.randn(rows, COLS)
    ours, theirs = torch.zeros(2, rows, COLS, dtype=torch.bfloat16)
    return Workload(lambda: cast[None, BLOCKS](x, ours), lambda: theirs.copy_(x), ours)


@pl.vector_function
def normalise(tile, weights):
    every = vf.create_mask()
    for row in pl.range(ROWS):
        total = vf.full(0.0)
        for col in pl.range(0, COLS, LANES):
            values = vf.load_align(tile, row * COLS + col)
            total = vf.mul_add_dst(values, values, every)
        total = vf.reduce_sum(total, every)
        total = vf.full(total, every)
        mean = vf.muls(total, 1.0 / COLS, every)
        mean = vf.adds(mean, EPSILON, every)
        root = vf.sqrt(mean, every)
        one = vf.full(1.0)
        factor = vf.div(one, root, every)
        vf.mem_bar(mode=pl.MemBarMode.VLD_VST)
        for col in pl.range(0, COLS, LANES):
            values = vf.load_align(tile, row * COLS + col)
            weight = vf.load_align(weights, col)
            values = vf.mul(values, factor, every)
            values = vf.mul(values, weight, every)
            vf.store_align(tile + row * COLS + col, values, every)


@pl.jit()
def rms_norm(
    x: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32],
    weight: pl.Tensor[[1, COLS], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32],
):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1, 2])
    weights = pl.make_tile_group(type=pl.TileType(shape=[1, COLS], dtype=pl.DT_FP32), addrs=0x18000, mutex_ids=[3])
    with pl.section_vector():
        pl.load(weights[0], weight, [0, 0])
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            tile = tiles.next()
            pl.load(tile, x, [row, 0])
            normalise(tile, weights[0])
            pl.store(out, tile, [row, 0])


def normalising(rows):
    x, weight = torch.randn(rows, COLS), torch.randn(1, COLS)
    ours = torch.zeros(rows, COLS)
    return Workload(
        lambda: rms_norm[None, BLOCKS](x, weight, ours),
        lambda: torch.nn.functional.rms_norm(x, [COLS], weight[0], EPSILON),
        ours,
        1e-5,
    )


@pl.vector_function
def scan_down_rows(out, x, gates):
    every = vf.create_mask()
    for col in pl.range(0, COLS, LANES):
        state = vf.full(0.0)
        for row in pl.range(ROWS):
            gate = vf.load_align(gates, row * COLS + col)
            values = vf.load_align(x, row * COLS + col)
            state = vf.mul(state, gate, every)
            state = vf.add(state, values, every)
            vf.store_align(out + row * COLS + col, state, every)


def scanning(rows):
    """state = gate * state + x, down each group of `ROWS` rows."""
    kernel = kernel_of(scan_down_rows)
    x, gates = torch.randn(rows, COLS), torch.rand(rows, COLS)
    ours, theirs = torch.zeros(2, rows, COLS)
    x_steps, gate_steps, states = (each.view(-1, ROWS, COLS).unbind(1) for each in (x, gates, theirs))

    def baseline():
        states[0].copy_(x_steps[0])
        for step in range(1, ROWS):
            torch.addcmul(x_steps[step], gate_steps[step], states[step - 1], out=states[step])
        return theirs

    return Workload(lambda: kernel[None, BLOCKS](x, gates, ours), baseline, ours, 1e-5)
