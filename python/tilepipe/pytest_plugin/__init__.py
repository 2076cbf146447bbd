"""`pytest --tilepipe`. Pytest loads this module in every run, so without the flag it only shortens our tracebacks."""

from __future__ import annotations

import argparse
from collections.abc import Generator
from typing import Any

import pytest

from tilepipe.errors import Error, KernelWarning, without_our_frames
from tilepipe.pytest_plugin.restart import restart_without_real_device
from tilepipe.pytest_plugin.summary import Summary
from tilepipe.runtime import flags
from tilepipe.runtime.recording import listeners

_SUMMARY = pytest.StashKey[Summary]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilepipe")
    group.addoption("--tilepipe", action="store_true", help="run device tests on Tilepipe's emulated npu device")
    group.addoption("--tilepipe-sarif", metavar="FILE", help="write the findings to FILE as SARIF, for a pull request")
    flags.add_flags(group.addoption, prefix="tilepipe-")


def _enable(config: pytest.Config, parsed: argparse.Namespace) -> Summary:
    from tilepipe.npu.activation import enable_with_torch

    if _SUMMARY not in config.stash:
        try:
            flags.apply_flags(parsed, config.rootpath)
            enable_with_torch()
        except (ValueError, Error) as error:
            raise pytest.UsageError(str(error)) from None
        summary = config.stash[_SUMMARY] = Summary(config)
        listeners.append(summary.note_launch)
        config.add_cleanup(lambda: listeners.remove(summary.note_launch))
    return config.stash[_SUMMARY]


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # Importing a conftest may already use the device.
    if early_config.known_args_namespace.tilepipe:
        restart_without_real_device(early_config)
        _enable(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.tilepipe:
        config.pluginmanager.register(_enable(config, config.option), "tilepipe-summary")
    elif config.option.tilepipe_sarif:
        raise pytest.UsageError("--tilepipe-sarif needs --tilepipe")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[Any]) -> Generator[None, Any, None]:
    if call.excinfo and isinstance(call.excinfo.value, (Error, KernelWarning)) and not item.config.option.fulltrace:
        call.excinfo.tb.tb_next = without_our_frames(call.excinfo.tb.tb_next)
    yield
