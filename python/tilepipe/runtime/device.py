"""What a launch asks of the emulated device: the cores and the capture of a stream, and where a fault is raised.

The device sets `active` as it loads. Until then there are no streams.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tilepipe.errors import Error, launch_error
from tilepipe.runtime.platform import core_counts

if TYPE_CHECKING:
    from tilepipe import _core


class Device(NamedTuple):
    """A `stream` is whatever a launch names as its stream."""

    #: Gives a stream's "cube_core_num" and "vector_core_num".
    limits: Callable[[Any], Mapping[str, int]]
    #: Gives the steps that a stream is recording for a graph, or None.
    capture: Callable[[Any], list[Callable[[], object]] | None]
    #: Keeps an error until the host next waits for the device.
    defer: Callable[[Error], None]


active: Device | None = None


def _budget(device: Device, stream: Any, program: _core.Program) -> list[tuple[str, int, int, int]]:
    """For each kind of core that the kernel uses: its name, how many a block has, the stream's limit, the chip's."""
    limits = device.limits(stream)
    kinds = zip(("cube", "vector"), program.cores_per_block(), core_counts(), strict=True)
    return [(kind, each, limits[f"{kind}_core_num"], on_chip) for kind, each, on_chip in kinds if each > 0]


def blocks_that_fit(stream: Any, program: _core.Program) -> int:
    return 1 if active is None else max(1, min(limit // each for _, each, limit, _ in _budget(active, stream, program)))


def require_enough_cores(stream: Any, block_dim: int, program: _core.Program) -> None:
    """Enforces only limits that host code has lowered: releases disagree on whether a launch may exceed the chip."""
    for kind, each, limit, on_chip in _budget(active, stream, program) if active else ():
        if limit < min(on_chip, block_dim * each):
            message = f"{block_dim} blocks need {block_dim * each} {kind} cores, but the stream has {limit}"
            raise launch_error(message, 'lower block_dim; the device says "Kernel launch failed with error code"')
