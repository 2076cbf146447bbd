"""What the manual says of each finding code. The build installs docs/findings.md beside the extension."""

from __future__ import annotations

import functools
import re
from pathlib import Path


@functools.cache
def _manual() -> str:
    from tilepipe import _core

    text = Path(_core.__file__).with_name("findings.md").read_text(encoding="utf-8")
    # Links lead nowhere outside the manual, and what follows a block's language is for its test.
    return re.sub(r"(?m)^(```\w+) .*", r"\1", re.sub(r"\[([^\]]+)\]\([\w./#-]+\)", r"\1", text))


def _section(heading: str) -> str:
    return re.split(r"(?m)^##+ ", _manual().partition(f"\n{heading}\n")[2])[0].strip()


def page_of(code: str) -> str:
    """As Markdown: what it means, and an example."""
    return _section(f"### `{code}`")


def meaning_of(code: str) -> str:
    return " ".join(page_of(code).partition("\n\n")[0].split())


def summary_of(code: str) -> str:
    return re.split(r"(?<=\.) ", meaning_of(code))[0]
