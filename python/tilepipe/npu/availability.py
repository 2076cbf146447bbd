"""Whether the installed torch can have the emulated device. If it cannot, its CPU tensors still work."""

from __future__ import annotations

import importlib
import sys

from tilepipe.errors import unsupported

OLDEST_TORCH = (2, 6)
#: Unless this variable is 0, importing torch loads an installed torch_npu.
AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"

#: The message and the help that say why there is no device, once that has been found.
obstacles: list[tuple[str, str]] = []


def other_device() -> str | None:
    """The name of the device that has taken the one slot that torch has for such a device, if that is not ours."""
    torch = sys.modules.get("torch")
    if torch is None or getattr(sys.modules.get("torch.npu"), "__name__", "").startswith("tilepipe."):
        return None
    name: str = getattr(torch._C, "_get_privateuse1_backend_name", lambda: "privateuseone")()
    return None if name == "privateuseone" else name


def require_device() -> None:
    importlib.import_module("torch")
    if obstacles:
        raise unsupported(*obstacles[0])
