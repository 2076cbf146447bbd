"""Claims torch's slot for an out-of-tree device. An older torch lets only C++ do that, so a small file is built."""

from __future__ import annotations

import ctypes
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import torch
from torch.utils import backend_registration

from tilepipe.errors import unsupported

_SOURCE = Path(__file__).with_suffix(".cpp")


def claim_slot(name: str, module: ModuleType) -> None:
    if set_up := getattr(backend_registration, "_setup_privateuseone_for_python_backend", None):
        set_up(rename=name, backend_module=module)
        return
    library = _load_library()
    backend_registration.rename_privateuse1_backend(name)
    backend_registration.generate_methods_for_privateuse1_backend()
    torch._register_device_module(name, module)  # type: ignore[no-untyped-call]
    library.register_device()


def _load_library() -> ctypes.CDLL:
    flags = ["-std=c++17", "-shared", "-fPIC", f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    # Conda keeps torch's headers and libraries with those of its other packages.
    for home in (Path(torch.__file__).parent, Path(sys.base_prefix)):
        flags += [f"-I{home / 'include'}", f"-L{home / 'lib'}"]
    flags += [str(_SOURCE), "-lc10", "-ltorch_cpu"]
    identity = (flags, torch.__version__, os.stat(torch._C.__file__).st_mtime_ns, _SOURCE.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tilepipe")
    kept = cache / f"device_guard_{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.so"
    try:
        return ctypes.CDLL(str(kept))
    except OSError:
        pass
    try:
        cache.mkdir(parents=True, exist_ok=True)
        scratch, can_keep = tempfile.TemporaryDirectory(dir=cache), True
    except OSError:
        scratch, can_keep = tempfile.TemporaryDirectory(), False
    with scratch as folder:
        built = Path(folder, kept.name)
        library = _build([*shlex.split(os.environ.get("CXX") or "c++"), *flags], built)
        if can_keep:
            # Whole or not at all, as other processes may be building it too.
            built.replace(kept)
    return library


def _build(command: list[str], output: Path) -> ctypes.CDLL:
    try:
        subprocess.run([*command, "-o", output], check=True, capture_output=True, text=True, errors="replace")
        return ctypes.CDLL(str(output))
    except subprocess.CalledProcessError as error:
        lines = error.stderr.splitlines()
        reason = next((line for line in lines if "error" in line), lines[-1] if lines else f"status {error.returncode}")
    except OSError as error:
        reason = str(error)
    raise unsupported(
        f"with torch {torch.__version__} the emulated device needs a C++ compiler once, and `{command[0]}` failed: "
        f"{reason}",
        "set CXX to a working compiler, or use torch 2.10 or later",
    )
