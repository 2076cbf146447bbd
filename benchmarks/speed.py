"""Times kernels beside PyTorch doing the same maths: same cores, same run, median of alternating runs."""

import argparse
import multiprocessing
import re
import statistics
import time
from pathlib import Path

import torch
from workloads import WORKLOADS, adding, attending, flash_attention, multiplying_across_a_barrier

import tilepipe
from tilepipe import _core
from tilepipe.frontend import source

THREADS = torch.get_num_threads()
SMALLER = [name for name in WORKLOADS if "4096^3" not in name and "8x4096" not in name]


def seconds(run):
    # PyTorch's threads spin for a while after each call, and would take a core from the next run.
    time.sleep(0.01)
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def medians(*runs):
    """Alternates for at least 9 rounds and about 5 seconds, after one round to warm up."""
    round_time = sum(map(seconds, runs)) + 0.01 * len(runs)
    rounds = [[seconds(run) for run in runs] for _ in range(max(9, int(5 / round_time)))]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def under(run, check="error", threads=THREADS):
    return tilepipe.options(check=check, threads=threads)(run)


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def against_pytorch():
    print_head("Workload", "PyTorch", 'check="off" over PyTorch', "Checked over PyTorch", "Checked over off")
    for name, make in WORKLOADS.items():
        work = make()
        for check in ("off", "error"):
            under(work.verify, check)()
        base, off, on = medians(work.baseline, under(work.kernel, "off"), under(work.kernel))
        print_row(name, f"{base * 1e3:.1f} ms", f"{off / base:.2f}x", f"{on / base:.2f}x", f"{on / off:.2f}x")


def threads():
    print_head("Workload, checked", "Two threads' speed over one's")
    workloads = {name: WORKLOADS[name]() for name in SMALLER if name.startswith(("matmul", "attention"))}
    workloads["two such matmuls with sync_all between"] = multiplying_across_a_barrier(1024)
    for name, work in workloads.items():
        work.verify()
        one, two = medians(under(work.kernel, threads=1), under(work.kernel, threads=2))
        print_row(name, f"{one / two:.2f}x")


def peak_growth_in_mb(name):
    """Run it in a fresh process. Linux only."""

    def kib(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    work = WORKLOADS[name]()
    Path("/proc/self/clear_refs").write_text("5")
    before = kib("VmRSS")
    work.kernel()
    return (kib("VmHWM") - before) / 1024


def growth():
    print_head("Workload, checked", "Time for ten times the work", "Memory beyond the arguments")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh_processes:
        memory = fresh_processes.map(peak_growth_in_mb, WORKLOADS, chunksize=1)
    for (name, make), megabytes in zip(WORKLOADS.items(), memory, strict=True):
        once, tenfold = medians(under(make().kernel), under(make(10).kernel)) if name in SMALLER else (0, 0)
        print_row(name, f"{tenfold / once:.1f}x" if once else "", f"{megabytes:.0f} MB")


def overheads():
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


def main():
    tables = {table.__name__: table for table in (against_pytorch, threads, growth, overheads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, help="print one table")
    only = parser.parse_args().only
    print(f"{THREADS} threads, {_core.simd_target()}, torch {torch.__version__}")
    for table in [tables[only]] if only else tables.values():
        table()


if __name__ == "__main__":
    main()
