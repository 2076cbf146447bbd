"""Turns the device on when torch is imported, so that programs without torch neither need it nor wait for it."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from tilepipe.compat.modules import PYPTO_PRO
from tilepipe.npu.stand_ins import STAND_INS

_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


def _register_backend() -> None:
    from tilepipe.npu import backend

    backend.register()


class _TorchLoader(Loader):
    def __init__(self, spec: ModuleSpec, loader: Loader) -> None:
        self._spec = spec
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        # Otherwise an installed torch_npu would claim the one slot that torch has for such a device.
        before = os.environ.get(_AUTOLOAD)
        os.environ[_AUTOLOAD] = "0"
        try:
            self._loader.exec_module(module)
        finally:
            if before is None:
                del os.environ[_AUTOLOAD]
            else:
                os.environ[_AUTOLOAD] = before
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
