"""`torch.npu`, which is also `torch_npu.npu`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from tilepipe.npu import amp as amp
from tilepipe.npu import streams
from tilepipe.npu.graphs import NPUGraph as NPUGraph
from tilepipe.npu.graphs import graph as graph
from tilepipe.npu.graphs import graph_pool_handle as graph_pool_handle
from tilepipe.npu.graphs import is_current_stream_capturing as is_current_stream_capturing
from tilepipe.npu.selection import index_of, selected
from tilepipe.npu.streams import Event as Event
from tilepipe.npu.streams import Stream as Stream
from tilepipe.npu.streams import current_stream as current_stream
from tilepipe.npu.streams import default_stream as default_stream
from tilepipe.npu.streams import set_stream as set_stream
from tilepipe.runtime import device as launches
from tilepipe.runtime.platform import core_counts

_SOC_VERSION = 260


_device_limits: dict[int, dict[str, int]] = {}


def is_available() -> bool:
    return True


is_initialized = is_bf16_supported = is_available


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return 1


def current_device() -> int:
    return selected.index


def set_device(device: Any) -> None:
    selected.index = index_of(device)


class device:
    """Selects a device inside a `with` block."""

    def __init__(self, device: Any) -> None:
        self.idx = index_of(device)

    def __enter__(self) -> None:
        self._previous, selected.index = selected.index, self.idx

    def __exit__(self, *exception: object) -> None:
        selected.index = self._previous


def synchronize(device: Any = None) -> None:
    """A launch or an operator has finished by the time that it returns, but an AI CPU kernel may have failed."""
    streams.wait_for_device()


def init() -> None:
    """There is no driver to start."""


def empty_cache() -> None:
    """There is no caching allocator."""


def memory_reserved(device: Any = None) -> int:
    """Always 0, because there is no caching allocator."""
    return 0


def get_amp_supported_dtype() -> list[Any]:
    return [torch.float16, torch.bfloat16]


_compile_mode = SimpleNamespace(jit_compile=False)


def set_compile_mode(jit_compile: bool = False) -> None:
    """Chooses how the device builds torch's own operators, which changes no value here."""
    _compile_mode.jit_compile = jit_compile


def is_jit_compile_false() -> bool:
    return not _compile_mode.jit_compile


def get_soc_version() -> int:
    return _SOC_VERSION


def get_device_name(device: Any = None) -> str:
    return f"Ascend950 (Tilepipe, {core_counts()[0]} cube cores)"


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    cube_core_num: int
    vector_core_num: int


def get_device_properties(device: Any = None) -> DeviceProperties:
    return DeviceProperties(get_device_name(device), *core_counts())


# Random numbers come from the host's generator.


def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


manual_seed_all = manual_seed


def initial_seed() -> int:
    return int(torch.initial_seed())


def get_rng_state(device: Any = None) -> Any:
    return torch.get_rng_state()


def set_rng_state(new_state: Any, device: Any = None) -> None:
    torch.set_rng_state(new_state)


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    stream = stream or current_stream()
    previous = current_stream(stream.device)
    set_stream(stream)
    try:
        with device(stream.device):
            yield
    finally:
        set_stream(previous)


def _chip_limits() -> dict[str, int]:
    return dict(zip(("cube_core_num", "vector_core_num"), core_counts(), strict=True))


def _checked_limits(cube_num: int, vector_num: int) -> dict[str, int]:
    """The limits that a call changes: -1 leaves one as it is."""
    limits = {}
    for (name, most), count in zip(_chip_limits().items(), (cube_num, vector_num), strict=True):
        if count != -1:
            if not isinstance(count, int) or not 0 < count <= most:
                raise ValueError(f"{name} must be from 1 to {most}, or -1 to keep it, not {count!r}")
            limits[name] = count
    return limits


def set_device_limit(device: Any, cube_num: int = -1, vector_num: int = -1) -> None:
    _device_limits.setdefault(index_of(device), {}).update(_checked_limits(cube_num, vector_num))


def get_device_limit(device: Any = None) -> dict[str, int]:
    limits = _device_limits.get(index_of(device), {})
    return {name: min(most, limits.get(name, most)) for name, most in _chip_limits().items()}


def set_stream_limit(stream: Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    stream.limits.update(_checked_limits(cube_num, vector_num))


def reset_stream_limit(stream: Stream) -> None:
    stream.limits.clear()


def get_stream_limit(stream: Stream | None = None) -> dict[str, int]:
    stream = stream or current_stream()
    return get_device_limit(stream.device) | stream.limits


launches.active = launches.Device(
    limits=lambda stream: get_stream_limit(streams.named_or_current(stream)),
    capture=lambda stream: streams.named_or_current(stream).captured_steps,
    defer=streams.defer,
)


@contextlib.contextmanager
def _limit_core_num(op_aicore_num: int, op_vectorcore_num: int, stream: Stream | None = None) -> Iterator[None]:
    stream = stream or current_stream()
    previous = dict(stream.limits)
    set_stream_limit(stream, op_aicore_num, op_vectorcore_num)
    try:
        yield
    finally:
        stream.limits = previous


npugraph_ex = SimpleNamespace(scope=SimpleNamespace(limit_core_num=_limit_core_num))
