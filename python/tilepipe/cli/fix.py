"""`tilepipe fix`."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import signal
import sys
from collections.abc import Iterable

from tilepipe.cli.script import checked_command, run_script
from tilepipe.findings import Finding
from tilepipe.fixing.outcome import SYNC_CODES
from tilepipe.fixing.patch import unified_diff, write_files
from tilepipe.fixing.search import Search
from tilepipe.fixing.step import Version
from tilepipe.fixing.tidying import tidy
from tilepipe.fixing.trial import Trials


def fix(parser: argparse.ArgumentParser, parsed: argparse.Namespace) -> int:
    trials = Trials(functools.partial(run_script, checked_command(parser, parsed)), _show_progress)
    # So that the script's process is ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _fix(trials, parsed.tidy, parsed.write)
    except KeyboardInterrupt:
        _say("interrupted; no file has changed")
        return 130


def _fix(trials: Trials, tidies: bool, writes: bool) -> int:
    search = Search(trials)
    mended = search.mend()
    if mended is None:
        _explain_failure(search)
        return 1
    best = tidy(search, mended) if tidies else mended
    _show(best, best.outcome.sync_faults)
    if not (diff := unified_diff(best.sources)):
        left = "no sync mends the warnings above" if best.outcome.sync_faults else "there is nothing to mend"
        _say(left if best.outcome.launches else "the script launches no kernel, so there is nothing to mend")
        return 0
    if writes:
        try:
            write_files(best.sources)
        except OSError as error:
            _say(f"no file has changed: {error}")
            return 1
    else:
        sys.stdout.buffer.write(diff)
        sys.stdout.flush()
    for remark in dict.fromkeys(best.remarks):
        _say(remark)
    files = ", ".join(file for file, _, _ in best.sources.differences())
    launches = f"{best.outcome.launches} launch{'es' * (best.outcome.launches != 1)}"
    _say(
        f"{f'wrote {files}; now' if writes else 'with this patch'} the script passes, with {launches} in a predicted "
        f"{best.outcome.duration_us:.2f} us"
    )
    need = "may need the sync that was removed" if best is not mended else "may take other paths, and need more"
    _say(f"other inputs {need}; tilepipe.explore looks for them")
    return 0


def _explain_failure(search: Search) -> None:
    nearest = search.nearest
    errors = nearest.outcome.having("error")
    _show(nearest, errors)
    if not errors:
        print(nearest.outcome.output.rstrip(), file=sys.stderr)
        ordered = "" if nearest is search.original else ", even with its races ordered"
        _say(f"the script fails with status {nearest.outcome.status}{ordered}, so no patch can be proved")
    elif all(each.code in SYNC_CODES for each in errors):
        _say("found no sync that cures the above, so it is left alone; follow its help, and run this again")
    else:
        _say("sync cannot cure the above, so it is left alone; mend it, and run this again")


def _show(version: Version, findings: Iterable[Finding]) -> None:
    """At the lines of the user's files."""
    first_ones = {(each.code, *((at.file, at.line) for at in each.locations)): each for each in reversed([*findings])}
    for finding in reversed(first_ones.values()):
        locations = tuple(map(version.sources.in_original, finding.locations))
        print(dataclasses.replace(finding, locations=locations), end="\n\n", file=sys.stderr)


def _show_progress(run: int) -> None:
    if sys.stderr.isatty():
        print(f"tilepipe fix: run {run} of the script", end="\r", file=sys.stderr, flush=True)


def _say(sentence: str) -> None:
    erase = "\x1b[K" * sys.stderr.isatty()
    print(f"{erase}tilepipe fix: {sentence}", file=sys.stderr)
