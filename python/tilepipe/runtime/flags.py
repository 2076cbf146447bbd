"""Options as command-line flags, for `tilepipe run` and the pytest plugin."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Callable, Container
from pathlib import Path

from tilepipe.runtime import project
from tilepipe.runtime.options import OPTIONS, Option, current, of_project


def _checked_text(option: Option, text: str) -> str:
    try:
        option.checked(text, "the value")
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def add_flags(add_argument: Callable[..., object], prefix: str = "", without: Container[str] = ()) -> None:
    for option in (each for each in OPTIONS.values() if each.name not in without):
        value: dict[str, object] = (
            {"action": "store_const", "const": "1"}
            if option.is_switch
            else {"metavar": option.name.upper(), "type": functools.partial(_checked_text, option)}
        )
        add_argument(
            f"--{prefix}{option.name.replace('_', '-')}",
            dest=option.variable,
            help=option.help.replace("%", "%%"),
            **value,
        )


def apply_flags(parsed: argparse.Namespace, folder: str | Path) -> None:
    """Exports the flags as environment variables, for every thread and child. Raises ValueError for a bad setting.

    `folder` is where the search for pyproject.toml starts.
    """
    if file := project.nearest_file(folder) or project.file_in_force():
        os.environ[project.VARIABLE] = str(file)
    of_project.cache_clear()
    for option in OPTIONS.values():
        if (text := getattr(parsed, option.variable, None)) is not None:
            os.environ[option.variable] = text
        current(option.name)
