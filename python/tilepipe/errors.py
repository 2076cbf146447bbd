"""The exceptions and the warning that carry findings."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from types import FrameType, TracebackType
from typing import Any

from tilepipe.findings import Finding, Location


class Error(Exception):
    """Base class of everything that Tilepipe raises about a kernel or its launch."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__("\n\n".join(str(finding) for finding in self.findings if finding.severity != "note"))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.findings,)

    @property
    def message(self) -> str:
        """The headline of the first finding."""
        return self.findings[0].message if self.findings else ""

    def render(self, with_source: bool = True) -> str:
        if with_source:
            return str(self)
        return "\n".join(f"{finding.severity}[{finding.code}]: {finding.message}" for finding in self.findings)


# The kinds of error that code written for the device catches, under PyPTO Pro's names.


class InvalidVal(Error, ValueError):
    """A value is not allowed."""


class InvalidArgument(Error, ValueError):
    """A call does not fit what its function takes."""


class InvalidOperation(Error, ValueError):
    """An operation is not allowed where it stands."""


class InvalidShape(Error, ValueError):
    """Shapes do not fit."""


class InvalidTile(Error, ValueError):
    """A tile does not suit its operation."""


class InvalidFormat(Error, ValueError):
    """Layouts do not fit."""


class OutOfRange(Error, ValueError):
    """An address, index or size is past its limit."""


class InvalidType(Error, TypeError):
    """Types or dtypes do not fit."""


class NotSupported(Error, NotImplementedError):
    """The language, or Tilepipe, does not have this."""


class NameNotFound(Error, NameError):
    """A name is not defined."""


class RuntimeFailure(Error, RuntimeError):
    """A launch failed."""


class CompileError(Error, ValueError, TypeError):
    """The kernel is invalid."""


class LaunchError(InvalidVal, InvalidArgument, InvalidShape, InvalidType, RuntimeFailure):
    """The arguments or the launch settings are invalid. Nothing has been written."""


class KernelError(RuntimeFailure):
    """A fault was found while the kernel ran."""


class KernelWarning(UserWarning):
    """A finding that did not stop the program."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding
        super().__init__(finding)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.finding,)


# PyPTO Pro's error classes do not match our finding codes one to one, so each code lists every class that it overlaps.
_KINDS_BY_CODE: dict[str, tuple[type[Error], ...]] = {
    "syntax": (InvalidOperation, NotSupported),
    "unsupported": (NotSupported,),
    "undefined-name": (NameNotFound,),
    "invalid-argument": (InvalidArgument, InvalidVal, OutOfRange),
    "invalid-operation": (InvalidOperation,),
    "type-mismatch": (InvalidType,),
    "dtype-mismatch": (InvalidType,),
    "shape-mismatch": (InvalidShape, InvalidTile),
    "layout-mismatch": (InvalidFormat, InvalidTile),
    "memory-space": (InvalidTile, InvalidVal, InvalidOperation),
    "wrong-core": (InvalidOperation,),
    "out-of-bounds": (OutOfRange,),
    "misaligned": (InvalidVal, InvalidArgument),
    "sync-protocol": (InvalidOperation, InvalidVal, InvalidArgument),
    "division-by-zero": (InvalidVal,),
    "limit": (OutOfRange,),
    "no-source": (RuntimeFailure,),
}


@functools.cache
def _compile_error_class(code: str) -> type[CompileError]:
    # Named like its base, which is the name that users should see and catch.
    members = {"__module__": __name__, "__reduce__": lambda self: (compile_error, (self.findings,))}
    return type(CompileError.__name__, (CompileError, *_KINDS_BY_CODE.get(code, ())), members)


def compile_error(findings: Iterable[Finding]) -> CompileError:
    """A `CompileError` that is also an instance of PyPTO Pro's classes for the code of the first error finding."""
    findings = list(findings)
    code = next((finding.code for finding in findings if finding.severity == "error"), "")
    return _compile_error_class(code)(findings)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    """They would only bury a finding, which has its own locations."""
    kept = []
    while entry:
        if _package_of(entry.tb_frame) not in ("tilepipe", "contextlib"):
            kept.append(entry)
        entry = entry.tb_next
    for each in reversed(kept):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return entry


def _frames_to_caller(frame: FrameType | None) -> tuple[int, FrameType | None]:
    """The innermost frame that is neither ours, torch's nor Python's own plumbing, and how many come before it."""
    count, between = 0, ("tilepipe", "torch", "importlib", "contextlib")
    while frame and _package_of(frame) in between:
        count, frame = count + 1, frame.f_back
    return count, frame


def callers_level() -> int:
    """The `stacklevel` with which a warning names the user's line."""
    return _frames_to_caller(sys._getframe(1))[0] + 1


def host_finding(code: str, message: str, help: str = "") -> Finding:
    """An error in a host-side call, at the user's line."""
    _, frame = _frames_to_caller(sys._getframe(1))
    locations = (Location(frame.f_code.co_filename, frame.f_lineno),) if frame else ()
    return Finding(code, "error", message, help, locations)


def unsupported(message: str, help: str = "") -> NotSupported:
    """The error to raise for a host-side call that Tilepipe does not support."""
    return NotSupported([host_finding("unsupported", message, help)])


def launch_error(message: str, help: str = "") -> LaunchError:
    return LaunchError([host_finding("invalid-argument", message, help)])
