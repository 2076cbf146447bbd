"""What the kernels of all families use."""

import numpy as np
import pypto_pro.language as pl

KIB = 1024


def small_integers(shape, dtype, seed=0):
    """Repeats a prime number of values, which is quick to make and lines up with no tile."""
    return np.resize(np.random.default_rng(seed).integers(-2, 3, 100_003).astype(dtype), shape)


def group(shape, dtype, address, mutex_ids, space=pl.MemorySpace.Vec, layout=None):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=tile_type, addrs=address, mutex_ids=mutex_ids)


def shared(shape, dtype, address, depth, space):
    """Tiles that pass between cores, which events guard in place of mutexes."""
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=tile_type, addrs=address, depth=depth)


def signal(pipe, event):
    pl.system.set_cross_core(pipe=pipe, event_id=event)


def wait(pipe, event):
    pl.system.wait_cross_core(pipe=pipe, event_id=event)


def hold(pipe, until):
    """Holds `pipe` until the other pipe has finished its earlier work."""
    pl.system.sync_src(set_pipe=until, wait_pipe=pipe, event_id=0)
    pl.system.sync_dst(set_pipe=until, wait_pipe=pipe, event_id=0)


def ids(first, count):
    return list(range(first, first + count))
