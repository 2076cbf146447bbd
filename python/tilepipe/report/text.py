"""Findings as text. The renderer is in `tilepipe.findings`, because `str(finding)` needs it."""

from tilepipe.findings import render_finding as render_finding
