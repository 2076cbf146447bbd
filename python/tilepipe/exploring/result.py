"""What a search has found."""

from __future__ import annotations

import textwrap
import traceback
from dataclasses import dataclass, field
from typing import Any

from tilepipe.cases import arguments_text
from tilepipe.findings import Finding

_SHOWN_UNREACHED = 20


@dataclass(frozen=True)
class Failure:
    """One fault, with the smallest arguments that were found to show it."""

    arguments: dict[str, Any]
    #: The errors and warnings of that run.
    findings: tuple[Finding, ...]
    #: None if the case did not raise, as under `check="warn"`.
    exception: Exception | None
    _case_name: str = field(repr=False)

    def __str__(self) -> str:
        errors = [str(each) for each in self.findings if each.severity == "error"]
        raised = "".join(traceback.format_exception_only(self.exception)).strip()
        return f"{self._case_name}({arguments_text(self.arguments)})\n" + textwrap.indent(
            "\n".join(errors) or raised, "  "
        )


@dataclass(frozen=True)
class Exploration:
    #: How often the case was called to search. Shrinking takes further calls.
    runs: int
    failures: list[Failure]
    #: A sentence for each branch, loop, valid shape or slot with an edge case that no run has met.
    unreached: list[str]
    #: Whether Ctrl-C has ended it early.
    interrupted: bool = False

    def check(self) -> None:
        """Raises AssertionError if there is a failure."""
        __tracebackhide__ = True
        if self.failures:
            raise AssertionError("\n\n".join([self._headline(), *map(str, self.failures)]))

    def _headline(self) -> str:
        count = len(self.failures)
        found = f"{count or 'no'} failure{'s' * (count > 1)} in {self.runs} run{'s' * (self.runs != 1)}"
        return found + "; interrupted, so the search and the shrinking are not complete" * self.interrupted

    def __str__(self) -> str:
        shown, more = self.unreached[:_SHOWN_UNREACHED], len(self.unreached) - _SHOWN_UNREACHED
        never = "\n  ".join(["never reached:", *shown, *[f"and {more} more, in `.unreached`"] * (more > 0)])
        return "\n\n".join([self._headline(), *map(str, self.failures), *[never] * bool(shown)])
