"""Short forms for the tests of elements, pointers and views."""

import numpy as np
import pypto_pro.language as pl

F32, I32, I64 = pl.DT_FP32, pl.DT_INT32, pl.DT_INT64
Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], F32]
OUT_OF_BOUNDS = [("error", "out-of-bounds")]
WILD = [-1, -(2**63), 2**47, 2**62, 2**63 - 1]


def group(shape, dtype=F32, addrs=0, ids=(0,), depth=None):
    return pl.make_tile_group(type=pl.TileType(shape, dtype), addrs=addrs, mutex_ids=ids, depth=depth)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def zeros(*shape):
    return np.zeros(shape, np.float32)
