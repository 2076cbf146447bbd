"""A plugin that pytest loads before ours may import torch, which then loads an installed `torch_npu` for good."""

from __future__ import annotations

import os
import sys

import pytest

from tilepipe.npu.availability import AUTOLOAD, other_device


def restart_without_real_device(config: pytest.Config) -> None:
    """Runs the command again, if it is pytest's own: a program that calls `pytest.main` must not run twice."""
    if not other_device() or os.environ.get(AUTOLOAD) == "0" or os.name != "posix":
        return
    folder, program = os.path.split(sys.argv[0])
    if (os.path.basename(folder) if program == "__main__.py" else program) not in ("pytest", "py.test"):
        return
    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.stop_global_capturing()
    sys.stdout.flush()
    sys.stderr.flush()
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, AUTOLOAD: "0"})
