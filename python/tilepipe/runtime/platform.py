"""What host code is told about the chip."""

from __future__ import annotations

from dataclasses import dataclass

from tilepipe.runtime.options import current


def core_counts() -> tuple[int, int]:
    """The numbers of cube and vector cores on the chip that the `chip` option names."""
    from tilepipe import _core

    chip = _core.find_chip(current("chip"))
    return chip.cube_cores, chip.vector_cores


@dataclass(frozen=True)
class PlatformInfo:
    core_num: int
    cube_core_num: int
    vector_core_num: int
    soc_version: str = "DAV_3510"
    arch: str = "a5"


def get_platform_info(force_refresh: bool = False) -> PlatformInfo:
    cube, vector = core_counts()
    return PlatformInfo(core_num=cube, cube_core_num=cube, vector_core_num=vector)
