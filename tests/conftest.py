"""Shared fixtures. Tests may use lenient forms, and a whole run fails if no test compiled some operation."""

import importlib.util
import itertools
import os
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

import tilepipe
from tilepipe.frontend.records import RECORDS
from tilepipe.frontend.walk import Walk

# As a variable, it reaches child processes too. Tests of portability clear it.
os.environ["TILEPIPE_IGNORE"] = "not-portable"

compiled = set()


@pytest.fixture
def strict(monkeypatch):
    monkeypatch.delenv("TILEPIPE_IGNORE")
    monkeypatch.setenv("TILEPIPE_STRICT", "1")


@pytest.fixture(params=["error", "off"])
def with_and_without_checks(request):
    with tilepipe.options(check=request.param):
        yield


@pytest.fixture(params=[1, 2])
def host_threads(request):
    with tilepipe.options(threads=request.param):
        yield


@pytest.fixture
def load(tmp_path):
    """Saves source text or bytes as a file, and imports it."""
    numbers = itertools.count()

    def load(source, name=None):
        path = tmp_path / f"{name or f'kernel_{next(numbers)}'}.py"
        path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).encode())
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture
def interruptible():
    # A shell starts its background jobs with SIGINT ignored, and their children inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def python(tmp_path):
    """Writes `files` to a fresh folder and runs Python there. Turning the device on cannot be undone in a process."""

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


@pytest.fixture(scope="module")
def browser():
    """A page of headless Chromium, which is offline."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "these tests need `chromium`, which scripts/test installs"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program).new_context(offline=True).new_page()


@pytest.fixture(autouse=True, scope="session")
def note_compiled_operations():
    emit = Walk.emit

    def noting(self, name, *args, **kwargs):
        result = emit(self, name, *args, **kwargs)
        compiled.add(name)
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Walk, "emit", noting)
        yield


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    compiled.update(getattr(node, "workeroutput", {}).get("compiled", ()))


def pytest_sessionfinish(session, exitstatus):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["compiled"] = sorted(compiled)
        return
    is_partial = config.args_source != config.ArgsSource.TESTPATHS or config.option.keyword or config.option.collectonly
    untested = sorted(
        name for name in RECORDS.keys() - compiled if name.rpartition(".")[0] in ("", "system", "vf", "simt")
    )
    if untested and exitstatus == 0 and not is_partial:
        print(f"\nNo test compiles these operations: {', '.join(untested)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
