"""The errors of a question that cannot be answered. Each is also the built-in error that Python would raise."""

from __future__ import annotations

from tilepipe.errors import InvalidArgument, OutOfRange, RuntimeFailure, host_finding


class BadQuestion(InvalidArgument, RuntimeFailure):
    pass


class UnknownName(BadQuestion, KeyError):
    # A KeyError would show its message in quotes.
    def __str__(self) -> str:
        return str(self.args[0])


class BadIndex(BadQuestion, OutOfRange, IndexError):
    pass


def debugger_error(message: str, help: str = "", code: str = "invalid-argument") -> BadQuestion:
    kind = {"undefined-name": UnknownName, "out-of-bounds": BadIndex}.get(code, BadQuestion)
    return kind([host_finding(code, message, help)])
