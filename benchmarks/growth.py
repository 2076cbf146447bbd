"""How the time and the memory of a checked launch on one thread grow with ten times the work. Needs glibc."""

import ctypes
import multiprocessing
import re
import statistics
import time
from pathlib import Path

import torch
from workloads import MILLION, large_tiles, long_kernels, scattered, threads

import tilepipe

#: What makes each workload, and the smaller of its two sizes.
WORKLOADS = {
    "1M scattered writes of SIMT threads": (threads.scattering, MILLION // 10),
    "1M scattered writes with `setval`": (scattered.scattering_scalars, MILLION // 10),
    "1M scattered stores of 32 bytes": (scattered.scattering_rows, MILLION // 10),
    "Compiling 12,000 `if`s, each with a name of its own": (long_kernels.branching, 1200),
    "Compiling 30,000 vf statements": (long_kernels.loading_and_storing, 3000),
    "FP32 add 10240x4096": (large_tiles.adding, 1024),
    "FP16 matmul 10240x1024x1024": (lambda rows: large_tiles.multiplying(rows, 1024), 1024),
    "FP16 attention 80x1024x128": (lambda heads: large_tiles.attending(heads, 1024), 8),
}
#: A launch of a few milliseconds is repeated for about this long.
SECONDS = 2


def kib(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


@tilepipe.options(threads=1)
def measure(name, factor):
    """The median time, and the rise of the process's peak in MB during the first launch. Needs a fresh process."""
    torch.set_num_threads(1)
    make, size = WORKLOADS[name]
    make(size // 8).verify()
    work = make(size * factor)
    # Or the launch would reuse what making the arguments has freed.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = kib("VmRSS")
    times = [seconds(work.kernel)]
    megabytes = (kib("VmHWM") - before) / 1024
    while sum(times) < SECONDS:
        times.append(seconds(work.kernel))
    work.verify()
    return statistics.median(times), megabytes


def main():
    print("| Workload | Time | Over that of a tenth | Memory | That of a tenth |\n|---|--:|--:|--:|--:|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh_processes:
        for name in WORKLOADS:
            (short, little), (long, much) = (fresh_processes.apply(measure, (name, factor)) for factor in (1, 10))
            print(f"| {name} | {long:.3f} s | {long / short:.1f}x | {much:.0f} MB | {little:.1f} MB |", flush=True)


if __name__ == "__main__":
    main()
