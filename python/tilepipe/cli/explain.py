"""`tilepipe explain`."""

from __future__ import annotations

import argparse
import difflib
import re
import sys
import textwrap

from tilepipe import findings
from tilepipe.report.code_pages import page_of, summary_of

_WIDTH = 100
_LEGEND = (
    "Lines with - are the fault, and lines with + the repair. `a`, `b` and `c` are tiles, `x`, `h` and `out` tensors, "
    "and `sync(A, B)` stands for a `sync_src` and a `sync_dst` from pipe A to pipe B."
)


def explain(parser: argparse.ArgumentParser, given: str | None) -> int:
    # Also as a finding prints it.
    code = re.sub(r"^\w*\[(.*)\]:?$", r"\1", given or "").lower().replace("_", "-")
    if given is not None and code not in findings.CODES:
        guesses = "".join(f"did you mean {each}? " for each in difflib.get_close_matches(code, findings.CODES, 1))
        parser.error(f"no finding has the code {given!r}; {guesses}`tilepipe explain` lists the codes")
    # In one piece, as a reader such as `head` may close the pipe after the first.
    sys.stdout.write(f"{_page(code) if code else _all_codes()}\n")
    return 0


def _all_codes() -> str:
    width = max(map(len, findings.CODES)) + 2
    lines = (f"{code:<{width}}{summary_of(code)}" for code in sorted(findings.CODES))
    return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent=" " * width) for line in lines)


def _page(code: str) -> str:
    page, blocks = page_of(code), [code]
    parts = re.split(r"(?ms)^```\w*\n(.*?)\n```$", f"{page}\n\n{_LEGEND}" if "```diff" in page else page)
    for number, part in enumerate(parts):
        if number % 2:
            blocks.append(textwrap.indent(part, "    "))
        else:
            blocks += [textwrap.fill(each, _WIDTH, break_on_hyphens=False) for each in part.strip().split("\n\n")]
    return "\n\n".join(filter(None, blocks))
