"""Kernels that copy rows of 64 floats, for the tests of mutexes, barriers and tile groups."""

import numpy as np
import pypto_pro.language as pl

Rows = pl.Tensor[[32, 64], pl.DT_FP32]
ROW = pl.TileType([1, 64], pl.DT_FP32)


def arrays():
    return np.arange(2048, dtype=np.float32).reshape(32, 64), np.zeros((32, 64), np.float32)


def lock(pipe, mutex_id=0):
    pl.system.mutex_lock(pipe=pipe, mutex_id=mutex_id)


def unlock(pipe, mutex_id=0):
    pl.system.mutex_unlock(pipe=pipe, mutex_id=mutex_id)


def on_vector(body, auto_mutex=True):
    @pl.jit(auto_mutex=auto_mutex)
    def kernel(x: Rows, out: Rows, n: pl.DT_INT64):
        with pl.section_vector():
            body(x, out, n)

    return kernel
