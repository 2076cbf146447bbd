"""Puts Tilepipe's stubs of `pypto_pro` on Python's path, unless the real package is there.

Editors and type checkers ask Python for its path, and prefer any stubs on it to a package's own types. So
tilepipe_stubs.pth imports this file whenever Python starts, and it must stay tiny.

PYTEST_DONT_REWRITE: else pytest warns that this part of a plugin has been imported before it.
"""

import os
import sys

if not any(os.path.isfile(os.path.join(entry, "pypto_pro", "__init__.py")) for entry in sys.path):
    sys.path.append(os.path.join(os.path.dirname(__file__), "tilepipe", "editor_stubs"))
