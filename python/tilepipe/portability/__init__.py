"""The forms that Tilepipe runs but the device refuses, apart from those that an operation's record declares.

Importing the package fills the table in `rules`.
"""

from tilepipe.portability import (
    calls,
    expressions,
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
