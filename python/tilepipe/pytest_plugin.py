"""`pytest --tilepipe`. Pytest loads this module in every run, so without the flag it only declares flags."""

from __future__ import annotations

import argparse
from collections.abc import Generator
from typing import Any

import pytest

from tilepipe.errors import Error
from tilepipe.findings import Finding, place_text
from tilepipe.mismatch.assertion import mismatch_behind
from tilepipe.report.data import from_data, to_data
from tilepipe.runtime import flags
from tilepipe.runtime.options import current
from tilepipe.runtime.recording import Launch, listeners

# An attribute of test reports, which pytest-xdist carries from its workers.
_REPORTED = "tilepipe_findings"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilepipe")
    group.addoption("--tilepipe", action="store_true", help="run device tests on Tilepipe's emulated npu device")
    flags.add_flags(group.addoption, prefix="tilepipe-")


def _enable(parsed: argparse.Namespace) -> None:
    from tilepipe.npu.activation import enable_with_torch

    try:
        flags.apply_flags(parsed)
        enable_with_torch()
    except (ValueError, Error) as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # Importing a conftest may already use the device.
    if early_config.known_args_namespace.tilepipe:
        _enable(early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.tilepipe:
        _enable(config.option)
        summary = _Summary()
        config.pluginmanager.register(summary, "tilepipe-summary")
        listeners.append(summary.note_launch)
        config.add_cleanup(lambda: listeners.remove(summary.note_launch))


class _Summary:
    """Attaches findings to the reports of the tests that caused them, and lists them at the end."""

    def __init__(self) -> None:
        self._pending: list[Finding] = []
        self._by_test: dict[str, list[Finding]] = {}

    def note_launch(self, launch: Launch) -> None:
        self._pending += launch.findings

    def _attach(self, report: Any, call: pytest.CallInfo[Any] | None) -> None:
        findings, self._pending = self._pending, []
        if call and call.excinfo and isinstance(call.excinfo.value, Error):
            findings += call.excinfo.value.findings
        if shown := [to_data(finding) for finding in dict.fromkeys(findings) if finding.severity != "note"]:
            setattr(report, _REPORTED, shown)

    @pytest.hookimpl(hookwrapper=True)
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
        for data in getattr(report, _REPORTED, ()):
            self._by_test.setdefault(report.nodeid, []).append(from_data(data))

    pytest_collectreport = pytest_runtest_logreport

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("tilepipe findings")
        for test, findings in sorted(self._by_test.items()):
            terminalreporter.line(test, bold=True)
            for finding in findings:
                places = ", ".join(dict.fromkeys(place_text(location) for location in finding.locations))
                headline = f"  {finding.severity}[{finding.code}]: {finding.message}"
                terminalreporter.line(f"{headline} ({places})" if places else headline)
        if not self._by_test:
            terminalreporter.line("no errors or warnings")
