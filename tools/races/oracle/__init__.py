"""A naive judge of races and deadlocks, against which the checker is tested.

It shares nothing with the checker's method. Each instruction has an issue, a start and an end; the machine's rules
are edges between those; the closure of the graph is computed in full; and accesses are compared byte by byte.
"""

from tools.races.oracle.account import CUBE, VECTORS, Core, Instruction, RegisterStep, ThreadStep, Touch, byte_set
from tools.races.oracle.atomics import DependsOnSchedule
from tools.races.oracle.verdict import Verdict, judge

__all__ = [
    "CUBE",
    "VECTORS",
    "Core",
    "DependsOnSchedule",
    "Instruction",
    "RegisterStep",
    "ThreadStep",
    "Touch",
    "Verdict",
    "byte_set",
    "judge",
]
