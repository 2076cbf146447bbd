"""Runs PyPTO Pro kernels on any CPU and names their races and deadlocks.

The names in `__all__` are the public interface. Every submodule is private.

PYTEST_DONT_REWRITE: else pytest warns if this package, which holds a plugin, has been imported before it.
"""

from tilepipe.debugger.watches import watch
from tilepipe.errors import CompileError, Error, KernelError, KernelWarning, LaunchError
from tilepipe.exploring.search import explore
from tilepipe.findings import Finding, Location
from tilepipe.mismatch.assertion import assert_close
from tilepipe.npu import enable_npu
from tilepipe.runtime.options import options
from tilepipe.runtime.recording import record
from tilepipe.tuning import tune

__all__ = [
    "CompileError",
    "Error",
    "Finding",
    "KernelError",
    "KernelWarning",
    "LaunchError",
    "Location",
    "assert_close",
    "enable_npu",
    "explore",
    "options",
    "record",
    "tune",
    "watch",
]
