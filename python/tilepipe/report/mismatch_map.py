"""A failed comparison as data for the page: a map of the wrong elements, and the chains of a few."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilepipe.mismatch.description import Mismatch

#: Along each side of the map. A cell of a larger array stands for several elements.
MAX_CELLS = 160
SAMPLES = 5


def mismatch_data(mismatch: Mismatch) -> dict[str, Any]:
    """All axes but the last make the rows of the map."""
    import numpy as np

    from tilepipe.mismatch.contrast import tile_starts

    origin = mismatch.origin
    cols = origin.wrong.shape[-1] if origin.wrong.ndim else 1
    wrong, writers = origin.wrong.reshape(-1, cols), origin.writers.reshape(-1, cols)
    steps = [-(-extent // MAX_CELLS) for extent in wrong.shape]
    cells = wrong
    for axis, step in enumerate(steps):
        cells = np.logical_or.reduceat(cells, np.arange(0, wrong.shape[axis], step), axis)
    elements = np.flatnonzero(wrong)
    # Even steps would often land in one column.
    shares = np.r_[0, np.arange(1, SAMPLES - 1) * 0.618 % 1, 1]
    samples = np.unique(elements[(shares * (len(elements) - 1)).astype(int)]).tolist()
    grid = [tile_starts(writers, axis)[1:].tolist() for axis in (0, 1)]
    return {
        "headline": mismatch.headline,
        "shape": list(origin.wrong.shape),
        "extents": list(wrong.shape),
        "steps": steps,
        "cells": ["".join(np.where(row, "1", "0")) for row in cells],
        # Lines that are closer than cells would hide the map.
        "grid": [starts if len(starts) <= MAX_CELLS else [] for starts in grid],
        "text": [*mismatch.contrast, *mismatch.groups],
        "samples": [
            {"index": mismatch.index_of(each), "at": divmod(each, cols), "chain": mismatch.chain(each)}
            for each in samples
        ],
    }
