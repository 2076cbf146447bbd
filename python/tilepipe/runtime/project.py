"""Finds and reads the table `[tool.tilepipe]` of a project's pyproject.toml."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

#: The file that a command has found beside its script or its tests. As a variable, it reaches child processes too.
VARIABLE = "TILEPIPE_PYPROJECT"


def table_in(file: Path) -> dict[str, Any] | None:
    """Raises ValueError for a broken file, unless nothing in it is meant for Tilepipe."""
    try:
        text = file.read_bytes()
    except OSError:
        return None
    if b"tilepipe" not in text:
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(text.decode("utf-8-sig")).get("tool")
    except ValueError as error:
        if b"tool.tilepipe" not in text:
            return None
        raise ValueError(f"{file} is not valid TOML: {error}") from None
    table = tools.get("tilepipe") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise ValueError(f"tool.tilepipe in {file} must be a table")
    return table


def nearest_file(folder: str | Path) -> Path | None:
    """The first with the table, from that folder up to the root of its repository."""
    start = Path(os.path.abspath(folder))
    for each in (start, *start.parents):
        if table_in(each / "pyproject.toml") is not None:
            return each / "pyproject.toml"
        if os.path.exists(each / ".git"):
            break
    return None


def file_in_force() -> Path | None:
    if named := os.environ.get(VARIABLE):
        return Path(named)
    try:
        return nearest_file(os.getcwd())
    except FileNotFoundError:  # The working directory has been removed.
        return None
