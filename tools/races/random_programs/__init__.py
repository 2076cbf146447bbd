"""Compares the checker with a naive oracle on random programs.

A program is a chain of work on random pipes, cores and bytes, perhaps in a loop and on up to three blocks. The work
includes vector functions with branches, SIMT functions with fences and atomics, and matmuls with unit flags. Most links
of the chain get sync of some kind, and then a line may be dropped, moved or changed. The two must agree on whether it
deadlocks and whether it has a race, and each race that the checker names must be one of the oracle's. The findings
must not depend on the number of worker threads.
"""
