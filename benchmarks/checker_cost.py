"""The checker's worst cases: CPU time with checks on and off, and time and memory for ten times the work.

python benchmarks/checker_cost.py [WORKLOAD]
"""

import resource
import subprocess
import sys
import time

import numpy as np
import pypto_pro.language as pl

import tilepipe


@pl.jit()
def thin_tiles(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    across = x.shape[1] // 8
    with pl.section_vector():
        for index in pl.range(pl.get_block_idx(), x.shape[0] // 8 * across, pl.get_block_num()):
            pl.load_tile(tiles.next(), x, [index // across, index % across])
            pl.store_tile(out, tiles.current(), [index // across, index % across])


@pl.jit()
def scalars(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
    with pl.section_vector():
        for i in pl.range(x.shape[1]):
            pl.setval(out, i, pl.getval(out, i) + pl.getval(x, i))


@pl.jit()
def barriers(work: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], rounds: pl.DT_INT64):
    rows = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0])
    with pl.section_vector():
        for _ in pl.range(rounds):
            pl.load(rows[0], work, [(pl.get_block_idx() + 1) % 8, 0])
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
            pl.store(work, rows[0], [pl.get_block_idx(), 0])
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)


@pl.jit()
def same_output(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]
):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0])
    with pl.section_vector():
        pl.load(tiles[0], x, [0, 0])
        pl.store(out, tiles[0], [0, 0])


def ones(rows, cols, count=2):
    return [np.ones((rows, cols), np.float32) for _ in range(count)]


#: For a size of 1 or 10, the launch and its arguments.
WORKLOADS = {
    "copy, 8 x 8 tiles, 64 blocks": lambda size: (thin_tiles[None, 64], ones(64, 16000 * size)),
    "scalar loop": lambda size: (scalars, ones(1, 100_000 * size)),
    "sync_all in a loop": lambda size: (barriers[None, 8], [*ones(8, 64, 1), 500 * size]),
    "2,000 blocks, one output": lambda size: (same_output[None, 200 * size], ones(8, 8)),
}


def seconds(launch, arguments, check):
    with tilepipe.options(check=check, threads=1):
        start = time.process_time()
        launch(*arguments)
        return time.process_time() - start


def measure(name):
    small, large = WORKLOADS[name](1), WORKLOADS[name](10)
    seconds(*large, "off")
    seconds(*small, "error")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    runs = [(seconds(*large, "off"), seconds(*large, "error"), seconds(*small, "error")) for _ in range(5)]
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    off, on, tenth = np.min(runs, axis=0)
    print(f"| {name} | {1e3 * off:.1f} | {on / off:.2f} | {on / tenth:.1f} | {growth / 1024:.1f} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(next(name for name in WORKLOADS if name.startswith(sys.argv[1])))
    else:
        print("| Workload | Off, ms | On / off | 10x work / 1x | Extra memory, MB |\n|---|---|---|---|---|", flush=True)
        # Each in a process of its own, for its peak memory.
        for name in WORKLOADS:
            subprocess.run([sys.executable, __file__, name], check=True)
