"""The cube core's part of a pipeline in which each task multiplies 32 rows by one 16 x 16 matrix."""

import numpy as np
import pypto_pro.language as pl

from kit import small_integers

F16, F32, Space = pl.DT_FP16, pl.DT_FP32, pl.MemorySpace


def ring(shape, dtype, space, address, depth, fwd=None, bwd=None, mutexes="auto"):
    kind = pl.TileType(shape, dtype, space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=mutexes, depth=depth, fwd_ids=fwd, bwd_ids=bwd)


def cube_with(w):
    staged = ring([16, 16], F16, Space.Mat, 0x4000, 1).next()
    cube = pl.make_tuple(
        inputs=ring([32, 16], F16, Space.Mat, 0x2000, 2),
        left=ring([32, 16], F16, Space.Left, 0, 2),
        right=ring([16, 16], F16, Space.Right, 0, 1).next(),
        acc=ring([32, 16], F32, Space.Acc, 0, 2),
    )
    pl.load(staged, w, [0, 0])
    pl.move(cube.right, staged)
    return cube


def multiply(cube, left, target):
    pl.move(cube.left.next(), left)
    pl.matmul(cube.acc.next(), cube.left.current(), cube.right)
    pl.move(target, cube.acc.current(), acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)


@pl.pipeline.stage
def project(task, x, cube, products):
    pl.load(cube.inputs.next(), x, [32 * task, 0])
    multiply(cube, cube.inputs.current(), products.next())


@pl.pipeline.stage
def project_again(cube, handed, results):
    multiply(cube, handed.next(), results.next())


def operands(tasks=9):
    return small_integers((32 * tasks, 16), F16), small_integers((16, 16), F16, 1), np.zeros((32 * tasks, 16), "f4")
