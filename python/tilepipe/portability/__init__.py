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
    signatures,
    simt,
    statements,
    vector_functions,
)

__all__ = [
    "signatures",
    "calls",
    "expressions",
    "launches",
    "merges",
    "names",
    "pipelines",
    "simt",
    "statements",
    "vector_functions",
]
