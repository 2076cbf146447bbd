"""Runs a script that was written for the device, as Python would."""

from __future__ import annotations

import argparse
import importlib.machinery
import importlib.util
import os
import runpy
import sys
import traceback
import warnings
from typing import Any, NamedTuple

from tilepipe.errors import Error, KernelWarning
from tilepipe.npu.activation import enable_with_torch
from tilepipe.runtime import flags

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


class Command(NamedTuple):
    #: The script's path, or the name of a module, as it was given.
    name: str
    arguments: list[str]
    is_module: bool
    #: None for a module that cannot be found without running its package.
    file: str | None


def checked_command(parser: argparse.ArgumentParser, parsed: argparse.Namespace) -> Command:
    """Applies the flags for options, and gives what to run. Exits if any of those is wrong."""
    name, *arguments = parsed.script[1:] if parsed.script[0] == "--" else parsed.script
    try:
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = os.getcwd() if parsed.is_module else os.path.dirname(os.path.realpath(name))
        if not parsed.is_module:
            open(name, "rb").close()
        flags.apply_flags(parsed, "." if parsed.is_module else os.path.dirname(os.path.abspath(name)))
        return Command(name, arguments, parsed.is_module, _file_of_module(name) if parsed.is_module else name)
    except (OSError, ValueError) as error:
        parser.error(str(error))


def _file_of_module(name: str) -> str | None:
    """Imports nothing, as the device is not on yet. Raises ValueError if not even the outermost package exists."""
    first, *rest = name.split(".")
    if not (spec := importlib.util.find_spec(first) if first else None):
        hint = ", and -m takes the name of a module, not a file" if name.endswith(".py") else ""
        raise ValueError(f"there is no module named {name!r}{hint}")
    for part in (*rest, "__main__"):
        if spec and spec.submodule_search_locations:
            spec = importlib.machinery.PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec.origin if spec else None


def run_script(command: Command) -> tuple[int, BaseException | None]:
    """Returns the exit status, and the exception that ended the script, which has been printed."""
    sys.argv = [command.name, *command.arguments]
    _show_findings_plainly()
    try:
        enable_with_torch()
        if command.is_module:
            runpy.run_module(command.name, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(command.name), run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0, None
        print(stop.code, file=sys.stderr)
    except Error as error:
        sys.stdout.flush()
        print(error, file=sys.stderr)
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if not _is_ours(frame.filename):
                print(f"  raised at {os.path.basename(frame.filename)}:{frame.lineno}", file=sys.stderr)
                break
        return 1, error
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and _is_ours(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1, error
    else:
        return 0, None
    return 1, None


def _is_ours(file: str) -> bool:
    return file.startswith((_PACKAGE + os.sep, "<frozen ")) or file == runpy.__file__


def _show_findings_plainly() -> None:
    """A finding carries its own locations, so Python's prefix and source line would only be in the way."""
    format_other = warnings.formatwarning

    def format_warning(message: Any, *args: Any, **kwargs: Any) -> str:
        return f"{message}\n\n" if isinstance(message, KernelWarning) else format_other(message, *args, **kwargs)

    warnings.formatwarning = format_warning
