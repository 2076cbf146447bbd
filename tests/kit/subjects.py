"""Small kernels for the debugger's tests, each with one thing to see."""

import inspect
import linecache

import numpy as np
import pypto_pro.language as pl

import tilepipe
from kit import tile

vf = pl.Vf
Floats = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
Integers = pl.Tensor[[pl.DYNAMIC], pl.DT_INT32]


def line_of(function, text):
    """The number of the one line of a kernel or a helper that has that text."""
    lines, first = inspect.getsourcelines(inspect.unwrap(function))
    (number,) = (first + offset for offset, line in enumerate(lines) if text in line)
    return number


def place_of(function, text):
    return f"{inspect.getsourcefile(inspect.unwrap(function))}:{line_of(function, text)}"


def text_at(location):
    return linecache.getline(location.file, location.line).strip()


def replayed(launch, *arguments):
    with tilepipe.record(replay=True) as run:
        launch(*arguments)
    return run.launches[-1]


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def square(band):
    pl.mul(band, band, band)


@pl.jit()
def scaled_squares(x: Floats, out: Floats, factor: pl.DT_FP32, short: pl.DT_INT64):
    """In tiles of 4 x 64. The last of each row loses `short` columns."""
    bands = pl.make_tile_group(type=pl.TileType([4, 64], pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    rows, cols = x.shape
    with pl.section_vector():
        for row in pl.range(4 * pl.get_block_idx(), rows, 4 * pl.get_block_num()):
            for col in pl.range(0, cols, 64):
                band = bands.next()
                width = min(64, cols - short - col)
                pl.set_validshape(band, [4, width])
                pl.load(band, x, [row, col])
                square(band)
                pl.mul(band, band, factor)
                pl.store(out, band, [row, col])


@pl.vector_function
def add_one(data, lanes):
    some = vf.update_mask(lanes)
    for i in pl.range(4):
        before = vf.load_align(data, i * 64)
        after = vf.adds(before, 1.0, some)
        vf.store_align(data + i * 64, after, some)


@pl.jit()
def plus_one(x: Floats, out: Floats, lanes: pl.DT_INT64):
    with pl.section_vector():
        band = tile([4, 64], pl.DT_FP32)
        pl.load(band, x, [0, 0])
        pl.system.bar_all()
        add_one(band, lanes)
        pl.system.bar_all()
        pl.store(out, band, [0, 0])


@pl.jit(mode="simt", max_threads=64)
def looked_up(table: Integers, indices: Integers, out: Integers):
    own = pl.simt.block_idx().x * 64 + pl.simt.thread_idx().x
    found = table[indices[own]]
    out[own] = found * 3 if found > 10 else own
