"""Times kernels beside PyTorch doing the same maths: same cores, same run, median of alternating runs."""

import argparse
import statistics
import sys
import time
from pathlib import Path

import torch

import tilepipe

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))

from add import add
from flash_attention import flash_attention
from matmul import matmul


def add_workload(size):
    x, y = torch.randn(2, size, size)
    ours, theirs = torch.zeros(2, size, size)
    return lambda: add[None, 64](x, y, ours), lambda: torch.add(x, y, out=theirs), ours, theirs, 0


def matmul_workload(size):
    a, b = torch.randn(2, size, size).half()
    wide_a, wide_b = a.float(), b.float()
    ours, theirs = torch.zeros(2, size, size)
    return lambda: matmul[None, 32](a, b, ours), lambda: torch.mm(wide_a, wide_b, out=theirs), ours, theirs, 1e-2


def attention_workload(length):
    q, k, v = torch.randn(3, 8, length, 128).half()
    wide = [each.float()[None] for each in (q, k, v)]
    ours, theirs = torch.zeros(2, 8, length, 128).half()

    def baseline():
        theirs.copy_(torch.nn.functional.scaled_dot_product_attention(*wide)[0])

    return lambda: flash_attention[None, 32](q, k, v, ours, False), baseline, ours, theirs, 2e-3


WORKLOADS = {
    "add fp32 4096x4096": lambda: add_workload(4096),
    "matmul fp16 1024^3": lambda: matmul_workload(1024),
    "attention 8x1024x128": lambda: attention_workload(1024),
    "attention 8x4096x128": lambda: attention_workload(4096),
}


def seconds(run):
    # PyTorch's threads spin for a while after each call, and would take a core from the next run.
    time.sleep(0.02)
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    runs = parser.parse_args().runs
    threads = torch.get_num_threads()
    print(f"{threads} threads\n{'workload':<24}{'PyTorch':>11}{'check=off':>11}{'checked':>11}")
    for name, make in WORKLOADS.items():
        kernel, baseline, ours, theirs, tolerance = make()
        unchecked = tilepipe.options(check="off", threads=threads)(kernel)
        checked = tilepipe.options(check="error", threads=threads)(kernel)
        rounds = [[seconds(run) for run in (baseline, unchecked, checked)] for _ in range(runs + 1)][1:]
        torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)
        base, off, on = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:<24}{base * 1e3:>8.2f} ms{off / base:>10.2f}x{on / base:>10.2f}x")


if __name__ == "__main__":
    main()
