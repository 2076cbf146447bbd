"""Tells which findings today's dialect has made, by trying the kernel in August's."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from tilepipe import _core
from tilepipe.errors import CompileError, Error, compile_error
from tilepipe.findings import Finding

#: Launches a program on copies of the arguments, as today's dialect does if the flag is set. Gives the findings, or
#: None if the launch could not be judged.
Trial = Callable[[_core.Program, bool], list[Finding] | None]


def _is_open(finding: Finding) -> bool:
    """Whether the dialect may have made it, and it does not say so yet."""
    is_about_the_run = finding.code not in ("not-portable", "stopped", "limit")
    return is_about_the_run and finding.severity != "note" and _core.OLDER_DIALECT not in finding.help


def _is_among(finding: Finding, others: Sequence[Finding]) -> bool:
    lines = {(each.file, each.line) for each in finding.locations}
    return any(
        other.code == finding.code and any((each.file, each.line) in lines for each in other.locations)
        for other in others
        if other.severity != "note"
    )


def _key(finding: Finding) -> tuple[object, ...]:
    return (finding.code, finding.message, *((each.file, each.line) for each in finding.locations))


def _advised(finding: Finding, cause: str) -> Finding:
    advice = f"{cause}; {_core.OLDER_DIALECT}"
    return dataclasses.replace(finding, help=f"{advice}. Otherwise {finding.help}" if finding.help else advice)


def explain_refusal(error: CompileError, compile_again: Callable[[bool], _core.Program]) -> CompileError:
    """Gives the error of today's dialect, with the dialect in its help if the kernel compiles in August's."""
    try:
        compile_again(False)
    except Error:
        return error
    return compile_error(
        _advised(each, "only today's dialect refuses this") if _is_open(each) else each for each in error.findings
    )


class OlderDialect:
    """Belongs to one variant of a kernel that was compiled in today's dialect."""

    def __init__(self, differences: list[str], compile_again: Callable[[bool], _core.Program]) -> None:
        """`compile_again` is told whether to use today's dialect."""
        self._differences = differences
        self._compile_again = compile_again
        self._programs: dict[bool, _core.Program | None] = {}
        # So that a warning which comes with every launch does not slow them all.
        self._cleared_warnings: set[tuple[object, ...]] = set()

    def explain(self, findings: list[Finding], takes_all_cores: bool, trial: Trial) -> list[Finding]:
        """Gives the findings, with the dialect in the help of those that it has made."""
        differences = ["the launch without brackets, which took one block"] * takes_all_cores + self._differences
        suspects = [each for each in findings if _is_open(each) and _key(each) not in self._cleared_warnings]
        if not differences or not suspects:
            return findings
        made = self._made_by_dialect(suspects, findings, trial)
        self._cleared_warnings |= {_key(each) for each in suspects if each.severity == "warning" and each not in made}
        cause = f"today's dialect makes this finding, through {', or '.join(differences)}"
        return [_advised(each, cause) if each in made else each for each in findings]

    def _made_by_dialect(self, suspects: list[Finding], findings: list[Finding], trial: Trial) -> list[Finding]:
        in_august = self._findings_in(trial, is_today=False)
        # A kernel that fails in another way there was not written for August.
        if in_august is None or any(each.severity == "error" and not _is_among(each, findings) for each in in_august):
            return []
        gone = [each for each in suspects if not _is_among(each, in_august)]
        # The launch may have changed its inputs, and the host the kernel's globals, so today's dialect is tried too.
        again = self._findings_in(trial, is_today=True) if gone else None
        return [each for each in gone if _key(each) in map(_key, again or ())]

    def _findings_in(self, trial: Trial, is_today: bool) -> list[Finding] | None:
        if is_today not in self._programs:
            try:
                self._programs[is_today] = self._compile_again(is_today)
            except Error:
                self._programs[is_today] = None
        program = self._programs[is_today]
        return trial(program, is_today) if program else None
