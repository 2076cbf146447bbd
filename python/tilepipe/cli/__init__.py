"""The `tilepipe` command."""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import math
from collections.abc import Sequence

from tilepipe.cli.explain import explain
from tilepipe.cli.run import run
from tilepipe.report.comparison import compare
from tilepipe.runtime import flags


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilepipe", description="Runs PyPTO Pro kernels on a CPU and checks them.")
    parser.add_argument("--version", action="version", version=f"tilepipe {importlib.metadata.version('tilepipe')}")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run a script written for the device; exit with 1 on an error finding"
    running = commands.add_parser("run", help=summary, description=summary, allow_abbrev=False)
    flags.add_flags(running.add_argument)
    running.add_argument(
        "--json", metavar="FILE", help="write the launches, their findings and predicted times to FILE"
    )
    running.add_argument("--sarif", metavar="FILE", help="write the findings to FILE as SARIF, for a pull request")
    running.add_argument("--profile", action="store_true", help="print each launch's predicted time, and where it goes")
    running.add_argument("--trace", metavar="FILE", help="write the predicted timelines to FILE, for Perfetto")
    running.add_argument(
        "--report", metavar="FILE", help="write predicted timelines, findings and tiles as an HTML page"
    )
    about = "explain an element, such as 'out[17, 507]', of the last launch that has that parameter"
    running.add_argument("--why", action="append", default=[], metavar="ELEMENT", help=about)
    about = "open pdb before a line of a kernel, such as 'file.py:41' or 'file.py:41 if block == 3'"
    running.add_argument("--break", action="append", default=[], dest="breaks", metavar="LINE", help=about)
    summary = "repair the synchronisation of a script's kernels, and print the patch"
    about = (
        f"{summary}. The script runs several times, each with a changed copy of its source, so whatever else it does "
        "happens several times too. Exit with 0 only if it then has no error finding"
    )
    fixing = commands.add_parser("fix", help=summary, description=about, allow_abbrev=False)
    flags.add_flags(fixing.add_argument, without=("check", "nan", "replay"))
    fixing.add_argument("--write", action="store_true", help="change the files, in place of printing the patch")
    about = "also remove sync that no launch of the script needs; other inputs may need it"
    fixing.add_argument("--tidy", action="store_true", help=about)
    for command in (running, fixing):
        about = "take the script as the name of a module, as `python -m` does"
        command.add_argument("-m", action="store_true", dest="is_module", help=about)
        # One positional, since argparse would drop a `--` that follows the script.
        about = "the script, then its own arguments"
        command.add_argument("script", nargs=argparse.PARSER, metavar="script.py", help=about)
    summary = "compare the predicted times in two files of `run --json`; exit with 1 on a slowdown"
    comparison = commands.add_parser("compare", help=summary, description=summary, allow_abbrev=False)
    comparison.add_argument("old", metavar="old.json")
    comparison.add_argument("new", metavar="new.json")
    about = "by how much a launch may have slowed down (default: 5)"
    comparison.add_argument("--max-slowdown", type=_per_cent, default=5.0, metavar="PERCENT", help=about)
    summary = "say what a finding's code means, with an example; without a code, list them all"
    explaining = commands.add_parser("explain", help=summary, description=summary)
    explaining.add_argument("code", nargs="?", metavar="CODE")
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
        return run(parser, parsed)
    if parsed.command == "explain":
        return explain(parser, parsed.code)
    if parsed.command == "fix":
        # Imported late, as it loads the extension.
        from tilepipe.cli.fix import fix

        return fix(parser, parsed)
    try:
        return compare(parsed.old, parsed.new, parsed.max_slowdown)
    except (OSError, ValueError) as error:
        parser.error(str(error))
