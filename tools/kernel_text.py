"""Runs kernels that are given as text."""

from __future__ import annotations

import contextlib
import linecache
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tilepipe


@contextlib.contextmanager
def module_of(text: str, file: str = "kernel.py", given: Mapping[str, Any] | None = None) -> Iterator[dict[str, Any]]:
    """The names that the text defines. Its kernels can be launched, and their findings shown, inside the block."""
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    # `dataclasses` looks the name up in `sys.modules`.
    names: dict[str, Any] = {**(given or {}), "__name__": __name__, "__file__": file}
    try:
        exec(compile(text, file, "exec", dont_inherit=True), names)
        yield names
    finally:
        linecache.cache.pop(file, None)


def findings_of(launch: Callable[[], object]) -> list[tilepipe.Finding]:
    """All that the launches find, notes too, in place of warnings and errors."""
    with tilepipe.record() as run, warnings.catch_warnings():
        warnings.simplefilter("ignore", tilepipe.KernelWarning)
        try:
            launch()
        except tilepipe.CompileError as error:
            return list(error.findings)
        except tilepipe.KernelError:
            pass
    return [finding for each in run.launches for finding in each.findings]
