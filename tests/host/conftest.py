"""Turning the device on cannot be undone, so these tests do it in other processes."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path):
    """Writes `files` to a fresh folder and runs Python there."""

    def run(*arguments, files=None, path=(), **variables):
        for name, source in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(source).lstrip("\n"))
        inherited = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("TILEPIPE_", "PYTEST_"))}
        environment |= {
            "PYTHONPATH": os.pathsep.join([*inherited, *(str(tmp_path / entry) for entry in path)]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            **variables,
        }
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)

    return run
