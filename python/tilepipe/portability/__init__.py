"""Rules for the forms that Tilepipe runs but the device refuses, apart from those that an operation's record declares.

"August" is the 2026-08 release of PyPTO Pro, and "today" is the latest. A breach is one place that breaks a rule.
Importing the package fills the table in `rules`.
"""

from tilepipe.portability import (
    calls,
    expressions,
    kernel_kinds,
    launches,
    merges,
    names,
    pipelines,
    sequences,
    signatures,
    simt,
    statements,
    vector_functions,
)

__all__ = [
    "calls",
    "expressions",
    "kernel_kinds",
    "launches",
    "merges",
    "names",
    "pipelines",
    "sequences",
    "signatures",
    "simt",
    "statements",
    "vector_functions",
]
