"""What host code is told about the chip."""

from __future__ import annotations

import enum
import warnings
from dataclasses import dataclass
from typing import Any

from tilepipe.errors import callers_level, compile_error, host_finding
from tilepipe.runtime.options import LATEST, current


def core_counts() -> tuple[int, int]:
    """The numbers of cube and vector cores on the chip that the `chip` option names."""
    from tilepipe import _core

    chip = _core.find_chip(current("chip"))
    return chip.cube_cores, chip.vector_cores


class NpuArch(str, enum.Enum):
    """A chip. August's release names the Ascend 950 by the string "a5", which its member is too."""

    DAV_3510 = "a5"
    DAV_9201 = "9201"
    DAV_UNKNOWN = "unknown"

    def __str__(self) -> str:
        return self.name.removeprefix("DAV_").lower()

    def __format__(self, format_spec: str) -> str:
        return format(str(self), format_spec)


def normalize_arch(value: Any) -> NpuArch:
    if isinstance(value, NpuArch):
        return value
    if value not in ("a5", "3510", "9201"):
        raise compile_error([host_finding("invalid-argument", f"`arch` must be '3510' or '9201', not {value!r}")])
    if value == "a5" and current("dialect") == LATEST:
        warnings.warn("arch 'a5' is now called '3510'", DeprecationWarning, stacklevel=callers_level())
    return NpuArch.DAV_9201 if value == "9201" else NpuArch.DAV_3510


def require_modelled(arch: Any) -> None:
    if arch not in ("a5", "3510") or normalize_arch(arch) is not NpuArch.DAV_3510:
        message = f"Tilepipe models the Ascend 950 (arch '3510'), not {str(arch)!r}"
        raise compile_error([host_finding("unsupported", message)])


def get_memory_limit(arch: Any, memory_space: Any) -> int:
    """The bytes that a kernel may use."""
    from tilepipe import _core

    require_modelled(normalize_arch(arch))
    spaces = _core.enums()["MemorySpace"]
    name = getattr(memory_space, "name", memory_space)
    if name not in spaces or name == "DDR":
        raise compile_error([host_finding("invalid-argument", f"the chip has no memory called {memory_space!r}")])
    return _core.memory_bytes(spaces.index(name))


@dataclass(frozen=True)
class PlatformInfo:
    core_num: int
    cube_core_num: int
    vector_core_num: int
    soc_version: str = "DAV_3510"
    arch: NpuArch = NpuArch.DAV_3510


def get_platform_info(force_refresh: bool = False) -> PlatformInfo:
    cube, vector = core_counts()
    return PlatformInfo(core_num=cube, cube_core_num=cube, vector_core_num=vector)
