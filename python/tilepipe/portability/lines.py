"""One `not-portable` finding for each line, however many rules it breaks and however often it is inlined."""

from __future__ import annotations

import dataclasses

from tilepipe.findings import Finding


def _joined(findings: list[Finding]) -> Finding:
    by_message: dict[str, Finding] = {}
    for finding in findings:
        by_message.setdefault(finding.message, finding)
    first, *others = by_message.values()
    notes = [*first.notes, *(note for each in others for note in (f"also: {each.message}", *each.notes))]
    helps = dict.fromkeys(each.help for each in (first, *others))
    return dataclasses.replace(first, help="; ".join(helps), notes=tuple(dict.fromkeys(notes)), count=1)


def once_per_line(findings: list[Finding]) -> list[Finding]:
    """Joins the `not-portable` findings of each line, and puts them after the other findings, in source order."""
    by_line: dict[tuple[str, int], list[Finding]] = {}
    others = []
    for finding in findings:
        if finding.code == "not-portable" and finding.locations:
            by_line.setdefault((finding.locations[0].file, finding.locations[0].line), []).append(finding)
        else:
            others.append(finding)
    return others + [_joined(by_line[line]) for line in sorted(by_line)]
