"""What the debugger costs on the attention example at 8 x 1024 x 128, beside a checked launch."""

import multiprocessing
import runpy
import statistics
from pathlib import Path

import numpy as np
from growth import kib, seconds

import tilepipe

ROUNDS = 7


def measure(blocks):
    """Medians in seconds, and the rise of the process's peak in MB. Needs a fresh process."""
    attention = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "flash_attention.py"))["flash_attention"]
    q, k, v = np.random.default_rng(0).standard_normal((3, 8, 1024, 128)).astype(np.float16)
    out = np.empty_like(q)

    def launch(**options):
        with tilepipe.options(**options), tilepipe.record() as run:
            attention[None, blocks](q, k, v, out, False)
        return run.launches[0]

    def median(action):
        return statistics.median(seconds(action) for _ in range(ROUNDS))

    kept = launch(replay=True)
    before = kib("VmRSS")
    why = median(lambda: str(kept.why("out", (7, 1000, 70))))
    memory = (kib("VmHWM") - before) / 1000
    sources = median(lambda: kept.why("out", (7, 1000, 70)).sources)
    return median(launch), median(lambda: launch(replay=True)), median(lambda: launch(nan=True)), why, sources, memory


def main():
    print("| Blocks | Launch | With `replay` | With `nan` | `why` | `why` and `.sources` | Memory of `why` |")
    print("|---|---|---|---|---|---|---|")
    for blocks in 32, 4, 1:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            plain, *others, memory = pool.apply(measure, [blocks])
        ratios = " | ".join(f"{each / plain:.1f}x" for each in others)
        print(f"| {blocks} | {1000 * plain:.0f} ms | {ratios} | {memory:.0f} MB |")


if __name__ == "__main__":
    main()
