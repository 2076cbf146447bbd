"""Shows changed sources as a unified diff, or puts them in place of the files."""

from __future__ import annotations

import contextlib
import difflib
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator

from tilepipe.fixing.text import Sources, Text, same_lines


def unified_diff(sources: Sources) -> bytes:
    """In the files' own bytes, so that `patch -p0` and `git apply` take it."""
    return b"".join(part for each in sources.differences() for part in _diff_of(*each))


def _diff_of(file: str, old: Text, new: Text) -> Iterator[bytes]:
    name = file if os.path.relpath(file).startswith(os.pardir + os.sep) else os.path.relpath(file)
    # Lines go by their numbers, as difflib would otherwise pair lines that only look alike.
    same = same_lines(old, new)
    before = {f"old {line}": content for line, content in enumerate(old.content.splitlines(keepends=True), 1)}
    after = {
        f"old {same[line]}" if line in same else f"new {line}": content
        for line, content in enumerate(new.content.splitlines(keepends=True), 1)
    }
    for part in difflib.unified_diff(list(before), list(after), name, name):
        content = before.get(part[1:]) or after.get(part[1:])
        yield part[0].encode() + content if content else os.fsencode(part)
        if content and not content.endswith((b"\n", b"\r")):
            yield b"\n\\ No newline at end of file\n"


def write_files(sources: Sources) -> None:
    """Replaces all or none. Raises OSError if that is none."""
    with contextlib.ExitStack() as stack:
        prepared = []
        for file, old, new in sources.differences():
            with open(file, "r+b") as stream:
                if stream.read() != old.content:
                    raise OSError(f"{file} has changed while the script ran")
            prepared.append((file, *(stack.enter_context(_file_beside(file, each.content)) for each in (old, new))))
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
        with contextlib.ExitStack() as undoing:
            for file, backup, replacement in prepared:
                os.replace(replacement, file)
                undoing.callback(os.replace, backup, file)
            if signal.sigpending() & {signal.SIGINT, signal.SIGTERM}:
                raise KeyboardInterrupt
            undoing.pop_all()


@contextlib.contextmanager
def _file_beside(file: str, content: bytes) -> Iterator[str]:
    descriptor, path = tempfile.mkstemp(prefix=f".{os.path.basename(file)}.", dir=os.path.dirname(file))
    try:
        with open(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        shutil.copymode(file, path)
        with contextlib.suppress(PermissionError):
            os.chown(path, os.stat(file).st_uid, os.stat(file).st_gid)
        yield path
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
