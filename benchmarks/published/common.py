"""What the kernels of all families use."""

import numpy as np
import pypto_pro.language as pl


def small_integers(shape, dtype, seed=0):
    """Repeats a prime number of values, which is quick to make and lines up with no tile."""
    return np.resize(np.random.default_rng(seed).integers(-2, 3, 100_003).astype(dtype), shape)


def group(shape, dtype, address, mutex_ids, space=pl.MemorySpace.Vec, layout=None):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=tile_type, addrs=address, mutex_ids=mutex_ids)
