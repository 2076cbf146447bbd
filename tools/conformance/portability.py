"""Which portability rules the conformance tool's cases break."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator
from pathlib import Path

from tilepipe.findings import Finding
from tilepipe.report.data import from_data
from tools.conformance.cases import Case

_RULE = re.compile(r"rule (\S+), enforced by the (.+)")


def rules_of(finding: Finding) -> Iterator[tuple[str, str, str]]:
    """The name, the enforcer and the message of each. One finding holds all the rules that its line breaks."""
    message = finding.message
    for note in finding.notes:
        if note.startswith("also: "):
            message = note.removeprefix("also: ")
        elif match := _RULE.fullmatch(note):
            yield match[1], match[2], message


def print_rules(cases: list[Case], root: Path) -> None:
    hits = collections.defaultdict(list)
    for case in cases:
        for finding in map(from_data, case.findings):
            places = (f"{each.file.removeprefix(f'{root}/')}:{each.line}" for each in finding.locations)
            place = next(places, case.id)
            for name, enforcer, message in rules_of(finding):
                hits[enforcer, name].append((case.id, place, message))
    print(f"\nnot-portable: {len({hit[0] for group in hits.values() for hit in group})} of {len(cases)} cases")
    for (enforcer, name), group in sorted(hits.items()):
        ids, lines, messages = zip(*group, strict=True)
        print(f"  {name}, enforced by the {enforcer} (cases: {len(set(ids))}, lines: {len(set(lines))})")
        print(f"    {lines[0]}: {messages[0]}")
