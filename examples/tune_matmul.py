"""Finds the tile sizes and depths with which a matmul is predicted to run fastest."""

import numpy as np
import pypto_pro.language as pl

import tilepipe

SIZE = 1024
Space = pl.MemorySpace


def tiles(shape, dtype, space, address, mutex_ids):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=tile_type, addrs=address, mutex_ids=mutex_ids)


def make_matmul(m, n, k, l1_depth, l0_depth):
    a_l1_ids, b_l1_ids = list(range(l1_depth)), list(range(4, 4 + l1_depth))
    a_l0_ids, b_l0_ids = list(range(8, 8 + l0_depth)), list(range(10, 10 + l0_depth))

    @pl.jit()
    def matmul(
        a: pl.Tensor[[SIZE, SIZE], pl.DT_FP16],
        b: pl.Tensor[[SIZE, SIZE], pl.DT_FP16],
        out: pl.Tensor[[SIZE, SIZE], pl.DT_FP32],
    ):
        a_l1 = tiles([m, k], pl.DT_FP16, Space.Mat, 0, a_l1_ids)
        b_l1 = tiles([k, n], pl.DT_FP16, Space.Mat, 0x40000, b_l1_ids)
        a_l0 = tiles([m, k], pl.DT_FP16, Space.Left, 0, a_l0_ids)
        b_l0 = tiles([k, n], pl.DT_FP16, Space.Right, 0, b_l0_ids)
        sums = tiles([m, n], pl.DT_FP32, Space.Acc, 0, [12]).current()
        across = SIZE // n
        with pl.section_cube():
            for index in pl.range(pl.get_block_idx(), SIZE // m * across, pl.get_block_num()):
                row, col = index // across * m, index % across * n
                for first in pl.range(0, SIZE, k):
                    a_part, b_part, left, right = a_l1.next(), b_l1.next(), a_l0.next(), b_l0.next()
                    pl.load(a_part, a, [row, first])
                    pl.load(b_part, b, [first, col])
                    pl.move(left, a_part)
                    pl.move(right, b_part)
                    if first == 0:
                        pl.matmul(sums, left, right)
                    else:
                        pl.matmul_acc(sums, sums, left, right)
                pl.store(out, sums, [row, col])

    return matmul


def main():
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE)).astype(np.float16)
    expected = a.astype(np.float32) @ b.astype(np.float32)

    def case(tile, l1_depth, l0_depth):
        out = np.zeros((SIZE, SIZE), np.float32)
        make_matmul(*tile, l1_depth, l0_depth)[None, 32](a, b, out)
        np.testing.assert_allclose(out, expected, atol=1e-3)

    shapes = [(128, 128, 128), (128, 256, 64), (128, 256, 128), (256, 256, 64)]
    tuning = tilepipe.tune(case, {"tile": shapes, "l1_depth": [1, 2, 4], "l0_depth": [1, 2]})
    print(tuning)
    best = tuning.ranking[0]
    print(f"best: {best.arguments} matches NumPy, predicted {best.duration_us:.1f} us")


if __name__ == "__main__":
    main()
