"""One kernel with single and with double buffers, and the predicted gain.

To see why, run: tilepipe run --profile --report report.html examples/double_buffering.py
"""

import numpy as np
import pypto_pro.language as pl

import tilepipe

ROWS, COLS = 64, 256


def sigmoid(x, out, mutex_ids):
    """Works in place, on as many buffers as there are mutex ids."""
    tile_type = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=tile_type, addrs=0, mutex_ids=mutex_ids)
    divisor = pl.make_tile(tile_type, addr=0x20000)
    first, step = pl.get_block_idx() * ROWS, pl.get_block_num() * ROWS
    for row in pl.range(first, x.shape[0], step):
        tile = tiles.next()
        pl.load(tile, x, [row, 0])
        pl.exp(tile, tile)
        pl.add(divisor, tile, 1.0)
        pl.div(tile, tile, divisor)
        pl.store(out, tile, [row, 0])


@pl.jit()
def single_buffer(x: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32]):
    with pl.section_vector():
        sigmoid(x, out, [0])


@pl.jit()
def double_buffer(x: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32]):
    with pl.section_vector():
        sigmoid(x, out, [0, 1])


def main():
    x = np.random.default_rng(0).standard_normal((32 * ROWS, COLS), np.float32)
    # Otherwise the second kernel would find `x` in L2, where the first has left it.
    with tilepipe.options(l2="cold"), tilepipe.record(timeline=True) as run:
        for kernel in (single_buffer, double_buffer):
            out = np.empty_like(x)
            kernel[None, 4](x, out)
            np.testing.assert_allclose(out, 1 / (1 + np.exp(-x)), rtol=1e-5)
    single, double = (launch.timeline.duration_us for launch in run.launches)
    print(f"predicted: {single:.1f} us with one buffer, {double:.1f} us with two ({single / double:.2f}x)")


if __name__ == "__main__":
    main()
