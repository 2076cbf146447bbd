"""A timeline as a picture for a notebook. It needs no script, so that it shows wherever the notebook does."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilepipe.findings import place_text

if TYPE_CHECKING:
    from tilepipe import _core

MAX_EVENTS = 4000
MAX_TRACKS = 24
_LABEL_WIDTH, _WIDTH, _TRACK_HEIGHT = 130, 760, 16
_WORK = 0
#: As in report/assets/page.css.
_COLOURS = {"V": "#2b9e66", "M": "#7d55d6", "MTE1": "#12a0b0", "MTE2": "#2f7de1", "MTE3": "#e58a1f", "FIX": "#c9569c"}


def draw_timeline(prediction: _core.Prediction, tracks: Sequence[tuple[str, str, float]], duration_us: float) -> str:
    sites, events, left_out = prediction.slices(MAX_EVENTS)
    work = [event for event in events if event[0] == _WORK]
    busy = sorted({event[1] for event in work})
    rows = {track: row for row, track in enumerate(busy[:MAX_TRACKS])}
    scale = _WIDTH / max(1000 * duration_us, 1)
    shapes = [
        f'<text x="0" y="{(row + 1) * _TRACK_HEIGHT - 5}" fill="currentColor">'
        f"{tracks[track][0]} {tracks[track][1]}</text>"
        for track, row in rows.items()
    ]
    for _, track, site, start, length, *_ in work:
        if track in rows:
            name, location, _ = sites[site]
            title = html.escape(f"{name} at {place_text(location)}: {length} ns")
            place = f'x="{_LABEL_WIDTH + start * scale:.1f}" y="{rows[track] * _TRACK_HEIGHT}"'
            size = f'width="{max(length * scale - 0.5, 0.5):.1f}" height="{_TRACK_HEIGHT - 3}"'
            shapes.append(
                f'<rect {place} {size} fill="{_COLOURS.get(tracks[track][1], "#7b8494")}"><title>{title}</title></rect>'
            )
    missing = [left_out] * bool(left_out) + [f"{len(busy) - len(rows)} more pipes are not shown."] * (
        len(busy) > len(rows)
    )
    return (
        f"<div><b>Predicted timeline: {duration_us:.2f} µs</b><br>"
        f'<svg viewBox="0 0 {_LABEL_WIDTH + _WIDTH} {len(rows) * _TRACK_HEIGHT}" width="100%" font-size="11" '
        f'style="max-width: {_LABEL_WIDTH + _WIDTH}px">{"".join(shapes)}</svg><br>'
        f"{html.escape(' '.join(missing))}</div>"
    )
