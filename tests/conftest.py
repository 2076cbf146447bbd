"""Lets tests use lenient forms, and fails a run of the whole suite if there is an operation that no test compiled."""

import os

import pytest

from tilepipe.frontend.operations import RECORDS
from tilepipe.frontend.walk import Walk

# As a variable, it reaches child processes too. Tests of portability clear it.
os.environ["TILEPIPE_IGNORE"] = "not-portable"

compiled = set()


@pytest.fixture
def strict(monkeypatch):
    monkeypatch.delenv("TILEPIPE_IGNORE")
    monkeypatch.setenv("TILEPIPE_STRICT", "1")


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
