"""The exceptions and the warning that carry findings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tilepipe.findings import Finding


class Error(Exception):
    """Base class of everything that Tilepipe raises about a kernel or its launch."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__("\n\n".join(str(finding) for finding in self.findings if finding.severity != "note"))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.findings,)


class CompileError(Error, ValueError, TypeError):
    """The kernel is invalid."""


class LaunchError(Error, ValueError, TypeError):
    """The arguments or the launch settings are invalid. Nothing has been written."""


class KernelError(Error, RuntimeError):
    """A fault was found while the kernel ran."""


class KernelWarning(UserWarning):
    """A finding that did not stop the program."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding
        super().__init__(finding)
