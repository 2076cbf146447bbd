"""Times kernels beside PyTorch doing the same maths: same cores, same run, median of alternating runs."""

import argparse
import statistics
import time
from pathlib import Path

import torch
from workloads import ROWS, SLOW_ROWS
from workloads.large_tiles import adding, attending, flash_attention, multiplying_across_a_barrier

import tilepipe
from tilepipe import _core
from tilepipe.frontend import source


def seconds(run):
    # PyTorch's threads spin for a while after each call, and would take a core from the next run.
    time.sleep(0.01)
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def medians(*runs):
    """Alternates for at least 9 rounds and about 3 seconds, after one round to warm up."""
    round_time = sum(map(seconds, runs)) + 0.01 * len(runs)
    rounds = [[seconds(run) for run in runs] for _ in range(max(9, int(3 / round_time)))]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def under(run, check="error", threads=1):
    return tilepipe.options(check=check, threads=threads)(run)


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def against_pytorch(rows):
    print_head("Workload", "Threads", "PyTorch", "Its time", "Checked over PyTorch", 'check="off" over PyTorch')
    ratios = []
    for row in rows:
        torch.set_num_threads(row.threads)
        work = row.make(row.size)
        for check in ("off", "error"):
            under(work.verify, check, row.threads)()
        base, on, off = medians(work.baseline, *(under(work.kernel, check, row.threads) for check in ("error", "off")))
        ratios.append((on / base, off / base))
        print_row(row.name, str(row.threads), row.baseline, f"{base * 1e3:.2f} ms", *(f"{x:.1f}x" for x in ratios[-1]))
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print_row("Geometric mean", "", "", "", *(f"{mean:.1f}x" for mean in means))


def threads(rows):
    print_head("Workload, checked", "Two threads' speed over one's")
    workloads = {row.name: row.make(row.size) for row in rows if row.threads > 1}
    workloads["Two matmuls with `sync_all` between"] = multiplying_across_a_barrier(1024)
    for name, work in workloads.items():
        work.verify()
        one, two = medians(under(work.kernel, threads=1), under(work.kernel, threads=2))
        print_row(name, f"{one / two:.2f}x")


def overheads(_rows):
    torch.set_num_threads(1)
    print_head("Overhead", "Time", "Compared with", "Ratio")
    text = Path(flash_attention.__file__).read_text()
    tiny = attending(1, 1)

    def compile_afresh():
        # Includes parsing the file, and a launch on one query.
        source._definitions.cache_clear()
        flash_attention.flash_attention._compiled_by_signature.clear()
        tiny.kernel()

    ours, theirs = medians(compile_afresh, lambda: compile(text, "attention", "exec"))
    print_row("Compiling attention", f"{ours * 1e3:.1f} ms", "CPython's compile()", f"{ours / theirs:.1f}x")

    work, repeats = adding(64, 128, blocks=1), 1000
    work.verify()

    def repeated(run):
        return lambda: [run() for _ in range(repeats)]

    ours, theirs = medians(repeated(work.kernel), repeated(work.baseline))
    print_row("A cached one-tile launch", f"{ours / repeats * 1e6:.0f} us", "torch.add", f"{ours / theirs:.1f}x")


def slow_forms(_rows):
    torch.set_num_threads(1)
    print_head("Form", "Elements", "Time for each", "PyTorch", "Checked over PyTorch")
    for row in SLOW_ROWS:
        work = row.make(row.size)
        under(work.verify)()
        base, ours = medians(work.baseline, under(work.kernel))
        print_row(row.name, f"{row.size:,}", f"{ours / row.size * 1e9:.0f} ns", row.baseline, f"{ours / base:.0f}x")


def main():
    tables = {table.__name__: table for table in (against_pytorch, threads, overheads, slow_forms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="", help="only the workloads with this in their names")
    parser.add_argument("--only", choices=tables, help="print one table")
    arguments = parser.parse_args()
    rows = [row for row in ROWS if arguments.workload in row.name]
    if not rows:
        parser.error(f"no workload has {arguments.workload!r} in its name")
    print(f"{_core.simd_target()}, torch {torch.__version__}")
    for table in [tables[arguments.only]] if arguments.only else tables.values():
        table(rows)


if __name__ == "__main__":
    main()
