"""What a timeline costs: a launch that records one, and then its prediction, against the plain launch.

CPU time on one thread, and the least of alternating runs.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pypto_pro.language as pl

import tilepipe

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))

from add import add
from matmul import matmul


@pl.jit()
def tiny_tiles(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
):
    """The worst case: next to no work in each of many steps."""
    tiles = pl.make_tile_group(type=pl.TileType(shape=[1, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            tile = tiles.next()
            pl.load(tile, x, [row, 0])
            pl.add(tile, tile, tile)
            pl.store(out, tile, [row, 0])


@pl.vector_function(mode="simt", max_threads=1024)
def copy_row(x, out, row):
    for col in pl.range(pl.simt.linear_thread_idx(), x.shape[1], 1024):
        out[row, col] = x[row, col]


@pl.jit()
def threads(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            copy_row[1024](x, out, row)


def measure(launch, args):
    with tilepipe.record():
        start = time.process_time()
        launch(*args)
    with tilepipe.record(timeline=True) as run:
        plain = time.process_time()
        launch(*args)
    recorded = time.process_time()
    assert run.launches[0].timeline.duration_us > 0
    return plain - start, recorded - plain, time.process_time() - recorded


def main():
    workloads = {
        "add fp32 2048x2048": (add[None, 32], np.ones((3, 2048, 2048), np.float32)),
        "matmul fp16 1024^3": (matmul[None, 32], [*np.ones((2, 1024, 1024), "f2"), np.ones((1024, 1024), "f4")]),
        "SIMT copy 8x32768": (threads[None, 8], np.ones((2, 8, 32768), np.float32)),
        "tiles of 32 bytes": (tiny_tiles[None, 32], np.ones((2, 32768, 8), np.float32)),
    }
    print(f"{'workload':<22}{'check':<7}{'plain':>11}{'recording':>11}{'and predicting':>16}")
    for name, (launch, args) in workloads.items():
        for check in ("off", "error"):
            with tilepipe.options(check=check, threads=1):
                plain, recorded, predicted = map(min, zip(*(measure(launch, args) for _ in range(9)), strict=True))
            ratios = f"{recorded / plain:>10.2f}x{(recorded + predicted) / plain:>15.2f}x"
            print(f"{name:<22}{check:<7}{plain * 1e3:>8.1f} ms{ratios}")


if __name__ == "__main__":
    main()
