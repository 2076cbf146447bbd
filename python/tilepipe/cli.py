"""The `tilepipe` command."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import runpy
import sys
import threading
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, TextIO

from tilepipe.errors import Error, KernelWarning
from tilepipe.findings import Finding
from tilepipe.npu.activation import enable_with_torch
from tilepipe.report.chrome_trace import ChromeTrace
from tilepipe.report.comparison import compare
from tilepipe.report.data import FORMAT_VERSION, prediction_data, to_data
from tilepipe.report.page import Page
from tilepipe.report.profile import render_profile
from tilepipe.runtime import flags
from tilepipe.runtime.recording import Launch, listeners, trace_listeners
from tilepipe.runtime.timeline import Succession, Traced


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilepipe", description="Runs PyPTO Pro kernels on a CPU and checks them.")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run a script written for the device; exit with 1 on an error finding"
    run = commands.add_parser("run", help=summary, description=summary, allow_abbrev=False)
    flags.add_flags(run.add_argument)
    run.add_argument("--json", metavar="FILE", help="write the launches, their findings and predicted times to FILE")
    run.add_argument("--profile", action="store_true", help="print each launch's predicted time, and where it goes")
    run.add_argument("--trace", metavar="FILE", help="write the predicted timelines to FILE, for Perfetto")
    run.add_argument("--report", metavar="FILE", help="write predicted timelines, findings and tiles as an HTML page")
    # One positional, since argparse would drop a `--` that follows the script.
    run.add_argument("script", nargs=argparse.PARSER, metavar="script.py", help="the script, then its own arguments")
    summary = "compare the predicted times in two files of `run --json`; exit with 1 on a slowdown"
    comparison = commands.add_parser("compare", help=summary, description=summary, allow_abbrev=False)
    comparison.add_argument("old", metavar="old.json")
    comparison.add_argument("new", metavar="new.json")
    about = "by how much a launch may have slowed down (default: 5)"
    comparison.add_argument("--max-slowdown", type=_per_cent, default=5.0, metavar="PERCENT", help=about)
    return parser


def _per_cent(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(text.removesuffix("%"))) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"the value must be a percentage of 0 or more, not {text!r}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    parsed = parser.parse_args(argv)
    if parsed.command == "run":
        return _run(parser, parsed)
    try:
        return compare(parsed.old, parsed.new, parsed.max_slowdown)
    except (OSError, ValueError) as error:
        parser.error(str(error))


def _run(parser: argparse.ArgumentParser, parsed: argparse.Namespace) -> int:
    command = parsed.script[1:] if parsed.script[0] == "--" else parsed.script
    with contextlib.ExitStack() as stack:
        try:
            flags.apply_flags(parsed)
            open(command[0], "rb").close()
            # Opened first: a bad path must not cost a whole run, and the script may change directory.
            files = _open_outputs(parsed, command[0], stack)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        launches: list[Launch] = []
        listeners.append(launches.append)
        views = _TimelineViews(command[0], parsed.profile, files)
        if parsed.profile or files:
            trace_listeners.append(views.add)
        process = os.getpid()
        status, raised = _run_script(command)
        if os.getpid() != process:  # A child that the script forked leaves the report to its parent.
            return status
        findings = [finding for launch in launches for finding in launch.findings]
        findings += [finding for finding in raised if finding not in findings]
        if errors := sum(finding.severity == "error" for finding in findings):
            print(f"tilepipe: {errors} error finding{'s' * (errors != 1)}", file=sys.stderr)
            status = status or 1
        views.finish(findings)
        if output := files.get("json"):
            json.dump(_report(command[0], status, launches, views.predictions, findings), output, indent=2)
            output.write("\n")
    return status


def _open_outputs(parsed: argparse.Namespace, script: str, stack: contextlib.ExitStack) -> dict[str, TextIO]:
    paths = {flag: path for flag in ("json", "trace", "report") if (path := getattr(parsed, flag)) is not None}
    taken = {"the script": script}
    for flag, path in paths.items():
        for owner, other in taken.items():
            both_exist = os.path.exists(path) and os.path.exists(other)
            if os.path.samefile(path, other) if both_exist else os.path.realpath(path) == os.path.realpath(other):
                raise ValueError(f"--{flag} would overwrite {owner}")
        taken[f"the file of --{flag}"] = path
    return {flag: stack.enter_context(open(path, "w", encoding="utf-8")) for flag, path in paths.items()}


class _TimelineViews:
    """Passes each timeline to --profile and the files at once, so that no trace has to be kept."""

    def __init__(self, script: str, profile: bool, files: dict[str, TextIO]) -> None:
        self._profile = profile
        self._files = files
        self._trace = ChromeTrace(files["trace"]) if "trace" in files else None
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


def _run_script(command: list[str]) -> tuple[int, list[Finding]]:
    """Runs the script as Python would. Returns the exit status, and the findings of the error that ended the script."""
    script = os.path.abspath(command[0])
    sys.argv = list(command)
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    _show_findings_plainly()
    try:
        enable_with_torch()
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0, []
        print(stop.code, file=sys.stderr)
    except Error as error:
        sys.stdout.flush()
        print(error, file=sys.stderr)
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if not _is_ours(frame.filename):
                print(f"  raised at {os.path.basename(frame.filename)}:{frame.lineno}", file=sys.stderr)
                break
        return 1, error.findings
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and _is_ours(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1, []
    else:
        return 0, []
    return 1, []


def _is_ours(file: str) -> bool:
    return file.startswith((os.path.dirname(__file__) + os.sep, "<frozen ")) or file == runpy.__file__


def _show_findings_plainly() -> None:
    """A finding carries its own locations, so Python's prefix and source line would only be in the way."""
    format_other = warnings.formatwarning

    def format_warning(message: Any, *args: Any, **kwargs: Any) -> str:
        return f"{message}\n\n" if isinstance(message, KernelWarning) else format_other(message, *args, **kwargs)

    warnings.formatwarning = format_warning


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
