"""Kernels of thousands of statements. Each launch reads and compiles its kernel anew."""

import itertools
import linecache
import textwrap

import torch

from .workload import Workload

FRAME = """
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

@pl.vector_function
def in_registers(tile):
    every = vf.create_mask()
{registers}

@pl.jit()
def kernel(out: pl.Tensor[[1, 64], pl.DT_FP32], n: pl.DT_INT64):
    tile = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0]).next()
    with pl.section_vector():
        total = 0.0
{scalars}
        pl.expands(tile, total)
        in_registers(tile)
        pl.store(out, tile, [0, 0])
"""

_files = (f"<long kernel {number}>" for number in itertools.count())


def counting_to(count, scalars="", registers=""):
    """Repeats the statements, which add 1 each time."""

    def repeated(piece, indent):
        return textwrap.indent("".join(piece.format(i=i) for i in range(count)), " " * indent)

    text = FRAME.format(scalars=repeated(scalars, 8), registers=repeated(registers, 4))
    ours = torch.zeros(1, 64)

    def compile_and_launch():
        file, names = next(_files), {}
        linecache.cache[file] = (len(text), None, f"{text}# {file}\n".splitlines(keepends=True), file)
        exec(compile(text, file, "exec"), names)
        names["kernel"][None, 1](ours, count)

    return Workload(compile_and_launch, lambda: torch.full_like(ours, count), ours)


def branching(count):
    return counting_to(count, scalars="v{i} = 0.0\nif n > {i}:\n    v{i} = 1.0\ntotal = total + v{i}\n")


def loading_and_storing(statements):
    piece = "r = vf.load_align(tile, 0)\nr = vf.adds(r, 1.0, every)\nvf.store_align(tile, r, every)\n"
    return counting_to(statements // 3, registers=piece)
