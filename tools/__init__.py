"""Tools for developing Tilepipe. Run each from the project's root, as `python -m tools.NAME`."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
