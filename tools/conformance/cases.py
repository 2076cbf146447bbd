"""How the conformance tool finds, runs and judges the cases of one upstream file. Runs in a child process."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import runpy
import textwrap
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

import tilepipe
from tilepipe.report.data import to_data
from tilepipe.runtime.recording import listeners


@dataclass
class Case:
    id: str
    #: passed, failed, skipped, deselected, no kernel, crashed, timed out, not collected or listed.
    #: For an expected refusal, its verdict.
    outcome: str = "passed"
    cause: str = ""
    detail: str = ""
    seconds: float = 0
    launches: int = 0
    #: The codes of the errors that Tilepipe raised, whether or not the case caught them.
    raised: list[str] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    #: What a test that expects a refusal looks for in it.
    expected: str = ""

    def fail(self, error: BaseException, detail: str = "") -> None:
        if self.outcome == "passed":
            self.outcome = "skipped" if isinstance(error, pytest.skip.Exception) else "failed"
            self.cause = cause_of(error)
            self.detail = detail or "".join(traceback.format_exception(error))


#: Tells the parent that a case has started (its id) or ended.
Send = Callable[[str | Case], None]


def cause_of(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if isinstance(error, tilepipe.Error):
        return lines[0] if lines else type(error).__name__
    return f"{type(error).__name__}: {' '.join(lines[:3])}"[:240]


@contextlib.contextmanager
def noting_errors() -> Iterator[list[tilepipe.Error]]:
    """Those that Tilepipe raises, whether or not they are caught."""
    errors: list[tilepipe.Error] = []
    construct = tilepipe.Error.__init__

    def note_error(error: tilepipe.Error, findings: Any) -> None:
        construct(error, findings)
        errors.append(error)

    with mock.patch.object(tilepipe.Error, "__init__", note_error):
        yield errors


@contextlib.contextmanager
def _watched(case: Case) -> Iterator[None]:
    """Notes what the case asks of Tilepipe, and takes the pass from one that asks nothing."""
    launches: list[Any] = []
    started = time.monotonic()
    listeners.append(launches.append)
    with noting_errors() as errors, mock.patch("os.fork", wraps=os.fork) as fork:
        yield
    listeners.remove(launches.append)
    case.seconds = round(time.monotonic() - started, 3)
    case.launches = len(launches)
    case.raised = sorted({finding.code for error in errors for finding in error.findings})
    findings = dict.fromkeys(finding for launch in launches for finding in launch.findings)
    case.findings = [to_data(finding) for finding in findings if finding.severity != "note"]
    # What a case launches in a child of its own cannot be seen from here.
    if case.outcome == "passed" and not (launches or errors or fork.called):
        case.outcome, case.cause = "no kernel", "it returned without launching or compiling a kernel"


@dataclass
class Unit:
    """One file of upstream's."""

    checkout: Path
    path: Path
    name: str
    timeout: float
    keyword: str
    list_only: bool

    def run(self, done: set[str], send: Send) -> None:
        """Runs the cases that are not yet `done`."""
        raise NotImplementedError

    def wants(self, case_id: str, done: set[str]) -> bool:
        return self.keyword in case_id and case_id not in done


class TestFile(Unit):
    def run(self, done: set[str], send: Send) -> None:
        Driver(self, done, send).run_pytest()


class _XdistHooks:
    @pytest.hookspec
    def pytest_configure_node(self, node: object) -> None:
        """Upstream's conftest implements this hook of a plugin that we do not load."""


class Driver:
    """The pytest plugin that runs the cases of one file."""

    def __init__(self, unit: Unit, done: set[str], send: Send) -> None:
        self.unit, self.done, self.send = unit, done, send
        self._collected: list[pytest.Item] = []
        self.case = Case(unit.name)
        self._finished = False

    def run_pytest(self, *options: str) -> None:
        arguments = [
            str(self.unit.path),
            f"--rootdir={self.unit.checkout}",
            "-p",
            "no:cacheprovider",
            "--tb=short",
            "-s",
        ]
        status = pytest.main([*arguments, *options], [self])
        if not self._finished:
            raise RuntimeError(f"pytest stopped early, with status {status}")

    def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pluginmanager.add_hookspecs(_XdistHooks)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        # By now pytest has applied the filters of the configuration and the marks, and this one overrides them.
        warnings.simplefilter("ignore", tilepipe.KernelWarning)
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            lines = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
            self.send(Case(self.unit.name, "not collected", (lines or [report.outcome])[0], report.longreprtext))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[Any]) -> Iterator[None]:
        outcome: Any = yield
        if call.excinfo:
            self.case.fail(call.excinfo.value, outcome.get_result().longreprtext)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        for item in self._collected:
            case_id = f"{self.unit.name}::{item.nodeid.partition('::')[2]}"
            if self.unit.wants(case_id, self.done):
                self.run_item(item, case_id)
        self._finished = True
        return True

    def run_item(self, item: pytest.Item, case_id: str) -> None:
        self.case = case = Case(case_id)
        if item not in item.session.items:
            case.outcome, case.cause = "deselected", "a conftest dropped it"
        elif self.unit.list_only:
            case.outcome = "listed"
        else:
            self.send(case.id)
            with _watched(case):
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        self.send(case)


_PYTHON_BLOCK = re.compile(r"^[ \t]*```python[^\n]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)


class ManualPage(Unit):
    def programs(self) -> dict[int, str]:
        """By first line, the blocks that import the language and torch, and define a kernel."""
        page = self.path.read_text(encoding="utf-8")
        return {
            page.count("\n", 0, block.start(1)) + 1: textwrap.dedent(block[1])
            for block in _PYTHON_BLOCK.finditer(page)
            if all(mark in block[1] for mark in ("import pypto_pro", "import torch", ".jit"))
        }

    def run(self, done: set[str], send: Send) -> None:
        for line, source in self.programs().items():
            case = Case(f"{self.name}::{line}", "listed" if self.list_only else "passed")
            if not self.wants(case.id, done):
                continue
            if not self.list_only:
                send(case.id)
                self._run_program(case, line, source)
            send(case)

    def _run_program(self, case: Case, line: int, source: str) -> None:
        script = Path(f"{self.path.stem}_{line}.py").resolve()
        script.write_text("\n" * (line - 1) + source, encoding="utf-8")  # Keeps the page's line numbers.
        with _watched(case), tilepipe.record() as run:
            try:
                names = runpy.run_path(str(script), run_name="__main__")
                if not run.launches:  # It only defines its check.
                    for name, value in names.items():
                        if name.startswith("test") and inspect.isfunction(value):
                            value()
            except (Exception, SystemExit, pytest.skip.Exception) as error:
                if not isinstance(error, SystemExit) or error.code:
                    case.fail(error)
        for finding in case.findings:
            for location in finding["locations"]:
                if location["file"] == str(script):
                    location["file"] = str(self.path)
