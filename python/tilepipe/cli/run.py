"""`tilepipe run`."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
import threading
from typing import TYPE_CHECKING, Any

from tilepipe.cli.outputs import Output, open_outputs
from tilepipe.cli.questions import Questions
from tilepipe.cli.script import checked_command, run_script
from tilepipe.errors import Error
from tilepipe.findings import Finding
from tilepipe.mismatch import assertion
from tilepipe.report.chrome_trace import ChromeTrace
from tilepipe.report.data import FORMAT_VERSION, prediction_data, to_data
from tilepipe.report.page import Page
from tilepipe.report.profile import render_profile
from tilepipe.report.sarif import render_sarif, source_root
from tilepipe.runtime.options import OPTIONS, current, of_project
from tilepipe.runtime.recording import Launch, listeners, trace_listeners
from tilepipe.runtime.timeline import Succession, Traced

if TYPE_CHECKING:
    from tilepipe.mismatch.description import Mismatch


def run(parser: argparse.ArgumentParser, parsed: argparse.Namespace) -> int:
    command = checked_command(parser, parsed)
    with contextlib.ExitStack() as stack:
        try:
            questions = Questions(parsed.why, parsed.breaks)
            # Opened first: a bad path must not cost a whole run, and the script may change directory.
            files, root = open_outputs(parsed, command.file, stack), source_root()
        except (OSError, ValueError) as error:
            parser.error(error.message if isinstance(error, Error) else str(error))
        # A report shows failed comparisons unless that has been turned off.
        is_chosen = OPTIONS["replay"].variable in os.environ or "replay" in of_project()
        if parsed.why or (parsed.report and not is_chosen):
            os.environ[OPTIONS["replay"].variable] = "1"
        launches: list[Launch] = []
        listeners.append(launches.append)
        views = _TimelineViews(command.name, parsed.profile, files)
        if parsed.profile or files.keys() - {"sarif"}:
            trace_listeners.append(views.add)
        assertion.listeners.append(views.add_mismatch)
        process = os.getpid()
        status, raised = run_script(command)
        if os.getpid() != process:  # A child that the script forked leaves the report to its parent.
            return status
        try:
            if raised and current("replay") and (mismatch := assertion.mismatch_behind(raised)):
                print(f"\n{mismatch}", file=sys.stderr)
            if not isinstance(raised, KeyboardInterrupt) and not questions.answer(launches, has_failed=status != 0):
                status = status or 2
        except KeyboardInterrupt:
            status = 130
        findings = [finding for launch in launches for finding in launch.findings]
        findings += [each for each in (raised.findings if isinstance(raised, Error) else ()) if each not in findings]
        if errors := sum(finding.severity == "error" for finding in findings):
            print(f"tilepipe: {errors} error finding{'s' * (errors != 1)}", file=sys.stderr)
            status = status or 1
        views.finish(findings)
        if output := files.get("sarif"):
            output.write(render_sarif(findings, root))
        # The JSON file goes last, as it holds the exit status.
        for flag, output in sorted(files.items(), key=lambda each: each[0] == "json"):
            if flag == "json":
                report = _report(command.name, status, launches, views.predictions, findings)
                output.write(json.dumps(report, indent=2) + "\n")
            if not output.close():
                status = status or 2
    return status


class _TimelineViews:
    """Passes each timeline to --profile and the files at once, so that no trace has to be kept."""

    def __init__(self, script: str, profile: bool, files: dict[str, Output]) -> None:
        self._profile = profile
        self._files = files
        self._trace = ChromeTrace(files["trace"].write) if "trace" in files else None
        self._page = Page(os.path.basename(script)) if "report" in files else None
        self._process: int | None = os.getpid()
        self._lock = threading.Lock()
        self._timelines = Succession()
        #: For --json, by the id of the launch.
        self.predictions: dict[int, dict[str, Any]] = {}

    def add(self, launch: Launch, traced: Traced) -> None:
        timeline = self._timelines.add(traced)
        if self._profile:
            text = render_profile(launch, timeline) + "\n"
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(text.encode(encoding, "replace").decode(encoding), flush=True)
        if os.getpid() != self._process:
            return
        if "json" in self._files:
            self.predictions[id(launch)] = prediction_data(timeline)
        with self._lock:
            for view in (self._trace, self._page):
                if view and self._process:
                    view.add(launch, timeline)

    def add_mismatch(self, mismatch: Mismatch) -> None:
        with self._lock:
            if self._page and os.getpid() == self._process:
                self._page.add_mismatch(mismatch)

    def finish(self, findings: list[Finding]) -> None:
        with self._lock:
            # The script's threads may still launch kernels, and `add` must not write to the finished files.
            self._process = None
        left_out = [f"--trace: {sentence}" for sentence in self._trace.finish()] if self._trace else []
        if self._page:
            self._files["report"].write(self._page.render(findings))
            left_out += [f"--report: {sentence}" for sentence in self._page.left_out()]
        for sentence in dict.fromkeys(left_out):
            print(f"tilepipe {sentence}", file=sys.stderr)


def _report(
    script: str, status: int, launches: list[Launch], predictions: dict[int, dict[str, Any]], findings: list[Finding]
) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "script": script,
        "exit_status": status,
        "launches": [
            {"kernel": launch.kernel, "block_dim": launch.block_dim, "findings": list(map(to_data, launch.findings))}
            | ({"prediction": predictions[id(launch)]} if id(launch) in predictions else {})
            for launch in launches
        ],
        "findings": list(map(to_data, findings)),
    }
