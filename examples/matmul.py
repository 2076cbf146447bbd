"""Multiplies two FP16 matrices of any shape on the cube cores, with FP32 sums."""

import numpy as np
import pypto_pro.language as pl

TILE = 128


def tile_pair(space, dtype, address, first_id):
    tile_type = pl.TileType(shape=[TILE, TILE], dtype=dtype, target_memory=space, compact=1)
    return pl.make_tile_group(type=tile_type, addrs=address, mutex_ids=[first_id, first_id + 1])


def stage(operand, l1_tiles, l0_tiles, offsets, extent):
    """Brings one tile of an operand through L1 into L0."""
    in_l1, in_l0 = l1_tiles.next(), l0_tiles.next()
    pl.set_validshape(in_l1, extent)
    pl.set_validshape(in_l0, extent)
    pl.load(in_l1, operand, offsets)
    pl.move(in_l0, in_l1)
    return in_l0


@pl.jit()
def matmul(
    a: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    b: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
):
    a_l1 = tile_pair(pl.MemorySpace.Mat, pl.DT_FP16, 0x00000, 0)
    b_l1 = tile_pair(pl.MemorySpace.Mat, pl.DT_FP16, 0x10000, 2)
    a_l0 = tile_pair(pl.MemorySpace.Left, pl.DT_FP16, 0, 4)
    b_l0 = tile_pair(pl.MemorySpace.Right, pl.DT_FP16, 0, 6)
    accumulators = tile_pair(pl.MemorySpace.Acc, pl.DT_FP32, 0, 8)
    rows, depth = a.shape
    cols = b.shape[1]
    tiles_across = (cols + TILE - 1) // TILE
    tile_count = (rows + TILE - 1) // TILE * tiles_across
    with pl.section_cube():
        for index in pl.range(pl.get_block_idx(), tile_count, pl.get_block_num()):
            row, col = index // tiles_across * TILE, index % tiles_across * TILE
            m, n = min(TILE, rows - row), min(TILE, cols - col)
            sums = accumulators.next()
            pl.set_validshape(sums, [m, n])
            for first in pl.range(0, depth, TILE):
                k = min(TILE, depth - first)
                left = stage(a, a_l1, a_l0, [row, first], [m, k])
                right = stage(b, b_l1, b_l0, [first, col], [k, n])
                # A small matmul may overtake the one before it.
                if m * n < 10 * 16 * 16:
                    pl.system.bar_m()
                if first == 0:
                    pl.matmul(sums, left, right)
                else:
                    pl.matmul_acc(sums, sums, left, right)
            pl.store(out, sums, [row, col])


def main():
    rng = np.random.default_rng(0)
    a = rng.standard_normal((300, 200)).astype(np.float16)
    b = rng.standard_normal((200, 270)).astype(np.float16)
    out = np.empty((300, 270), np.float32)
    matmul[None, 4](a, b, out)
    np.testing.assert_allclose(out, a.astype(np.float64) @ b.astype(np.float64), atol=1e-4)
    print("matmul: matches NumPy")


if __name__ == "__main__":
    main()
