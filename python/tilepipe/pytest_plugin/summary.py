"""Attaches findings to the reports of the tests that caused them, and lists them at the end."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from tilepipe.errors import Error, KernelWarning
from tilepipe.findings import Finding, place_text
from tilepipe.mismatch.assertion import mismatch_behind
from tilepipe.report.data import from_data, to_data
from tilepipe.runtime.options import current
from tilepipe.runtime.recording import Launch

# Attributes of test reports, and a key of a worker's output. pytest-xdist carries both to its controller.
_FINDINGS = "tilepipe_findings"
_IS_SHOWN = "tilepipe_is_shown"
_OUTSIDE_TESTS = "(outside the tests)"


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._pending: list[Finding] = []
        #: Those of the pending that their launch has raised.
        self._raised: list[Finding] = []
        #: By test or collector. Each finding has whether the report of a failure shows it.
        self._by_node: dict[str, dict[Finding, bool]] = {}
        self._sarif: tuple[Path, Path] | None = None

    def note_launch(self, launch: Launch) -> None:
        self._pending += launch.findings
        if current("check") == "error":
            # To skip what Tilepipe cannot run is fair.
            self._raised += [x for x in launch.findings if x.severity == "error" and x.code != "unsupported"]

    def _take_pending(self) -> tuple[list[Finding], list[Finding]]:
        taken, self._pending, self._raised = (self._pending, self._raised), [], []
        return taken

    def _note(self, node: str, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.severity != "note":
                self._by_node.setdefault(node, {}).setdefault(finding, False)

    def _attach(self, report: Any, call: pytest.CallInfo[Any] | None) -> None:
        findings, raised = self._take_pending()
        error = call.excinfo.value if call and call.excinfo else None
        shown = [error.finding] if isinstance(error, KernelWarning) else []
        if isinstance(error, Error):
            shown = error.findings
        elif raised and report.skipped and not hasattr(report, "wasxfail"):
            shown = list(dict.fromkeys(raised))
            report.outcome = "failed"
            report.longrepr = "\n\n".join(["Skipped after a launch had failed:", *map(str, shown)])
        rows = [(each, report.failed and each in shown) for each in dict.fromkeys(findings + shown)]
        if rows := [(each, is_shown) for each, is_shown in rows if each.severity != "note"]:
            setattr(report, _FINDINGS, [to_data(each) for each, _ in rows])
            setattr(report, _IS_SHOWN, [is_shown for _, is_shown in rows])

    def pytest_sessionstart(self) -> None:
        self._note(_OUTSIDE_TESTS, self._take_pending()[0])
        if (path := self._config.option.tilepipe_sarif) and not hasattr(self._config, "workeroutput"):
            from tilepipe.report.sarif import source_root

            self._sarif = self._config.invocation_params.dir / path, source_root()
            # A bad path must not cost a whole run.
            if failure := _write(self._sarif[0], ""):
                raise pytest.UsageError(failure)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[Any]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._attach(report, call)
        if report.failed and call.excinfo and current("replay") and (mismatch := mismatch_behind(call.excinfo.value)):
            report.sections.append(("tilepipe", str(mismatch)))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._attach(report, getattr(report, "call", None))

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        for data, is_shown in zip(getattr(report, _FINDINGS, ()), getattr(report, _IS_SHOWN, ()), strict=True):
            findings = self._by_node.setdefault(report.nodeid or _OUTSIDE_TESTS, {})
            findings[from_data(data)] = is_shown or findings.get(from_data(data), False)

    pytest_collectreport = pytest_runtest_logreport

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        for name, findings in getattr(node, "workeroutput", {}).get(_FINDINGS, {}).items():
            self._note(name, map(from_data, findings))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._note(_OUTSIDE_TESTS, self._take_pending()[0])
        # A worker sends no report of a collection that has passed.
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output[_FINDINGS] = {node: list(map(to_data, findings)) for node, findings in self._by_node.items()}
        if self._sarif:
            from tilepipe.report.sarif import render_sarif

            findings = [finding for _, each in sorted(self._by_node.items()) for finding in each]
            if failure := _write(self._sarif[0], render_sarif(findings, self._sarif[1])):
                self._config.get_terminal_writer().line(f"\ntilepipe: {failure}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        shows_failures = self._config.option.tbstyle != "no"
        terminalreporter.section("tilepipe findings")
        for node, findings in sorted(self._by_node.items()):
            terminalreporter.line(node, bold=True)
            for line in dict.fromkeys(_line(each, is_shown and shows_failures) for each, is_shown in findings.items()):
                terminalreporter.line(line)
        if not self._by_node:
            terminalreporter.line("no errors or warnings")


def _line(finding: Finding, is_shown: bool) -> str:
    places = ", ".join(dict.fromkeys(place_text(location) for location in finding.locations))
    headline = f"  {finding.severity}[{finding.code}]: {'see above' if is_shown and places else finding.message}"
    return f"{headline} ({places})" if places else headline


def _write(path: Path, text: str) -> str | None:
    """Gives a sentence if that fails."""
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        return f"could not write {path} (--tilepipe-sarif): {error.strerror or error}"
    return None
