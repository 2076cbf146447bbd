"""A kernel in which each block copies one numbered row."""

import numpy as np
import pypto_pro.language as pl

from kit import MTE2, MTE3, sync, tile

Rows = pl.Tensor[[pl.DYNAMIC, 8], pl.DT_INT32]


def copy_row(out, out_row, x, x_row):
    row = tile([1, 8], pl.DT_INT32)
    pl.load(row, x, [x_row, 0])
    sync(MTE2, MTE3)
    pl.store(out, row, [out_row, 0])
    sync(MTE3, MTE2)


def numbered(rows):
    return np.arange(rows, dtype=np.int32).repeat(8).reshape(rows, 8)


@pl.jit()
def spread(x: Rows, out: Rows, read_step: pl.DT_INT32, write_step: pl.DT_INT32):
    with pl.section_vector():
        copy_row(out, pl.get_block_idx() * write_step, x, pl.get_block_idx() * read_step)
