"""Turns the device on when torch is imported, so that programs without torch neither need it nor wait for it."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from tilepipe.compat.modules import PYPTO_PRO
from tilepipe.errors import Error, unsupported
from tilepipe.npu.availability import AUTOLOAD, OLDEST_TORCH, obstacles, other_device
from tilepipe.npu.stand_ins import STAND_INS


def _register_backend() -> None:
    if taken := other_device():
        cause = "by `import torch_npu`" if os.environ.get(AUTOLOAD) == "0" else "when torch was imported"
        raise unsupported(
            f"torch has room for one out-of-tree device, and {taken!r} was loaded {cause}, before Tilepipe's",
            "start Tilepipe first, as in `tilepipe run script.py` or `tilepipe run -m pytest --tilepipe`"
            + f", or set {AUTOLOAD}=0" * (os.environ.get(AUTOLOAD) != "0"),
        )
    if obstacles:
        return
    try:
        version = sys.modules["torch"].__version__
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
            oldest = ".".join(map(str, OLDEST_TORCH))
            raise unsupported(f"the emulated device needs torch {oldest} or later, but this is torch {version}")
        from tilepipe.npu import backend

        backend.register()
    except Error as error:
        obstacles.append((error.message, error.findings[0].help or "pass CPU tensors, which work with any torch"))
        # Said now, as torch's own error for `device="npu"` would not tell why.
        print(f"tilepipe: only CPU tensors work: {error.message}", file=sys.stderr)


class _TorchLoader(Loader):
    def __init__(self, spec: ModuleSpec, loader: Loader) -> None:
        self._spec = spec
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        # Otherwise an installed torch_npu would claim the one slot that torch has for such a device.
        before = os.environ.get(AUTOLOAD)
        os.environ[AUTOLOAD] = "0"
        try:
            self._loader.exec_module(module)
        finally:
            if before is None:
                del os.environ[AUTOLOAD]
            else:
                os.environ[AUTOLOAD] = before
        _register_backend()


class _TorchWatcher:
    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            spec.loader = _TorchLoader(spec, spec.loader)
        return spec


_WATCHER = _TorchWatcher()


def enable_with_torch() -> None:
    """Serves the stand-in modules now, and registers the device as soon as torch is imported."""
    if sys.modules.get("torch"):
        _register_backend()
    elif _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)
    PYPTO_PRO.install()
    STAND_INS.install()
