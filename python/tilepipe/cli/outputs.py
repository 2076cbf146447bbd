"""The files that `tilepipe run` writes. One that fails, as on a full disk, costs neither the run nor the others."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys

FLAGS = ("json", "sarif", "trace", "report")


class Output:
    def __init__(self, flag: str, path: str) -> None:
        self._name = f"{path} (--{flag})"
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115
        self._failure: OSError | None = None

    def write(self, text: str) -> None:
        data = memoryview(text.encode(errors="replace"))
        try:
            while data and not self._failure:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._failure = error
            # Half a file is of no use, and its room may let the others be written.
            with contextlib.suppress(OSError):
                self._file.truncate(0)

    def close(self) -> bool:
        """Returns whether all was written, and says so if not."""
        try:
            self._file.close()
        except OSError as error:
            self._failure = self._failure or error
        failure, self._failure = self._failure, None
        if failure:
            print(f"tilepipe: could not write {self._name}: {failure.strerror or failure}", file=sys.stderr)
        return not failure


def open_outputs(parsed: argparse.Namespace, script: str | None, stack: contextlib.ExitStack) -> dict[str, Output]:
    paths = {flag: path for flag in FLAGS if (path := getattr(parsed, flag)) is not None}
    taken = {"the script": script} if script else {}
    for flag, path in paths.items():
        for owner, other in taken.items():
            both_exist = os.path.exists(path) and os.path.exists(other)
            if os.path.samefile(path, other) if both_exist else os.path.realpath(path) == os.path.realpath(other):
                raise ValueError(f"--{flag} would overwrite {owner}")
        taken[f"the file of --{flag}"] = path
    return {flag: stack.enter_context(contextlib.closing(Output(flag, path))) for flag, path in paths.items()}
