"""The flags `--why` and `--break`."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence

from tilepipe.debugger.watches import process_watches
from tilepipe.errors import Error
from tilepipe.runtime.recording import Launch

# The name of a tensor in a list has an index of its own.
_ELEMENT = re.compile(r"\s*(\w+(?:\[\d+\])?)\s*\[\s*((?:-?\d+\s*,\s*)*(?:-?\d+)?)\s*\]\s*")


def _parse_element(text: str) -> tuple[str, tuple[int, ...]]:
    if (match := _ELEMENT.fullmatch(text)) is None:
        raise ValueError(f"--why takes one element, such as 'out[17, 507]', not {text!r}")
    return match[1], tuple(map(int, match[2].replace(",", " ").split()))


class Questions:
    """Raises ValueError for a flag that is wrong in itself. The breakpoints hold from then on."""

    def __init__(self, elements: Sequence[str], breaks: Sequence[str]) -> None:
        self._elements = list(map(_parse_element, elements))
        if breaks:
            # Imported late, as pdb takes long to load.
            from tilepipe.debugger.prompt import parse_break

            process_watches.extend(map(parse_break, breaks))

    def answer(self, launches: Sequence[Launch], has_failed: bool) -> bool:
        """After the script. Returns whether every flag has found what it names."""
        problems = []
        # A script that has failed may not have come to the kernel.
        for watch in () if has_failed else process_watches:
            try:
                watch.refuse_if_not_found()
            except Error as error:
                problems.append(f"--break: {error.message}; {error.findings[0].help}")
        for name, index in self._elements:
            named = [each for each in launches if each._kept and name in each._kept.array_names]
            if not named:
                known = dict.fromkeys(name for each in launches if each._kept for name in each._kept.array_names)
                problems.append(
                    f"--why: no launch had a tensor or pointer `{name}`; there were {', '.join(known) or 'none'}"
                )
                continue
            try:
                print(f"\n{named[-1].why(name, index)}", flush=True)
            except Error as error:
                problems.append(f"--why: {error.message}")
        for problem in problems:
            print(f"tilepipe {problem}", file=sys.stderr)
        return not problems
