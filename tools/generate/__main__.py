"""Writes the editor stubs, the operation reference and the portability rules from the installed package.

Run it after changing a record or a rule. With --check it writes nothing, and exits with 1 if a file is out of date.
"""

from __future__ import annotations

import argparse
import sys

from tools import ROOT
from tools.generate import rule_page
from tools.generate.reference import reference
from tools.generate.stubs import language_stub


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.generate", description=__doc__)
    parser.add_argument("--check", action="store_true")
    checks = parser.parse_args().check
    files = {
        "python/editor_stubs/pypto_pro-stubs/language/__init__.pyi": language_stub(),
        "docs/operations.md": reference(),
    }
    files["docs/portability.md"] = rule_page.page((ROOT / "docs/portability.md").read_text())
    stale = [name for name, text in files.items() if not (ROOT / name).exists() or (ROOT / name).read_text() != text]
    for name in stale:
        print(f"{name} is out of date" if checks else f"wrote {name}")
        if not checks:
            (ROOT / name).write_text(files[name])
    return 1 if checks and stale else 0


if __name__ == "__main__":
    sys.exit(main())
