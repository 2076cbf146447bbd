"""first_kernel.py with one flag forgotten. On the device it would give wrong numbers now and then."""

import numpy as np
import pypto_pro.language as pl

MTE2, V, MTE3 = pl.PipeType.MTE2, pl.PipeType.V, pl.PipeType.MTE3


@pl.jit()
def twice(x: pl.Tensor[[128, 64], pl.DT_FP32], out: pl.Tensor[[128, 64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType(shape=[32, 64], dtype=pl.DT_FP32), addr=0)
    with pl.section_vector():
        for i in pl.range(4):
            pl.load_tile(tile, x, [i, 0])
            pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=0)
            pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
            pl.add(tile, tile, tile)
            pl.store_tile(out, tile, [i, 0])
            pl.system.sync_src(set_pipe=MTE3, wait_pipe=MTE2, event_id=0)
            pl.system.sync_dst(set_pipe=MTE3, wait_pipe=MTE2, event_id=0)


def main():
    x = np.random.default_rng(0).standard_normal((128, 64), np.float32)
    out = np.empty_like(x)
    twice[None, 1](x, out)
    np.testing.assert_array_equal(out, 2 * x)
    print("twice: matches NumPy")


if __name__ == "__main__":
    main()
