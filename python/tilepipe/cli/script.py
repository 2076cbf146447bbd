"""Runs a script that was written for the device, as Python would."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import traceback
import warnings
from typing import Any

from tilepipe.errors import Error, KernelWarning
from tilepipe.npu.activation import enable_with_torch
from tilepipe.runtime import flags

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def checked_command(parser: argparse.ArgumentParser, parsed: argparse.Namespace) -> list[str]:
    """Applies the flags for options, and gives the script with its arguments. Exits if any of those is wrong."""
    command: list[str] = parsed.script[1:] if parsed.script[0] == "--" else parsed.script
    try:
        flags.apply_flags(parsed)
        open(command[0], "rb").close()
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return command


def run_script(command: list[str]) -> tuple[int, BaseException | None]:
    """Returns the exit status, and the exception that ended the script, which has been printed."""
    script = os.path.abspath(command[0])
    sys.argv = list(command)
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    _show_findings_plainly()
    try:
        enable_with_torch()
        runpy.run_path(script, run_name="__main__")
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
