"""Which bytes of a device tensor are undefined. The marks stay with its storage, from one launch to the next."""

from __future__ import annotations

import itertools
import math
from typing import Any

from tilepipe import _core

_ATTRIBUTE = "_tilepipe_marks"
# A view with more separate parts than this counts as all the bytes between its ends.
_MAX_PARTS = 4096


def mark_undefined(storage: Any, filling: int) -> None:
    storage.fill_(filling)
    setattr(storage, _ATTRIBUTE, _core.StorageMarks(storage.nbytes(), filling))


def marks_of(storage: Any) -> _core.StorageMarks:
    """A storage that has no marks yet, or has been resized, is all defined."""
    marks: _core.StorageMarks | None = getattr(storage, _ATTRIBUTE, None)
    if marks is None or marks.size != storage.nbytes():
        marks = _core.StorageMarks(storage.nbytes())
        setattr(storage, _ATTRIBUTE, marks)
    return marks


def define(host: Any) -> None:
    """Notes that torch has written the elements of a tensor."""
    storage = host.untyped_storage()
    if not hasattr(storage, _ATTRIBUTE) or (marks := marks_of(storage)).is_sound or host.numel() == 0:
        return
    length = host.element_size()
    first = host.storage_offset() * length
    axes = sorted((step * length, extent) for extent, step in zip(host.shape, host.stride(), strict=True) if extent > 1)
    # Axes that leave no gaps merge into one run of bytes.
    while axes and (axes[0][0] <= length or math.prod(extent for _, extent in axes[1:]) > _MAX_PARTS):
        step, extent = axes.pop(0)
        length += step * (extent - 1)
    (step, count), *outer = axes or [(0, 1)]
    for offsets in itertools.product(*(range(0, stride * extent, stride) for stride, extent in outer)):
        marks.define(first + sum(offsets), length, step, count)
