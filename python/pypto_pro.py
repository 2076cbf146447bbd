"""Makes `import pypto_pro.language` mean Tilepipe, unless the real package is installed.

This is one file, so that it overwrites nothing of that package. It puts another module in its own place.
"""

import importlib
import importlib.machinery
import importlib.util
import sys


def _real_package() -> importlib.machinery.ModuleSpec | None:
    on_path = importlib.machinery.PathFinder
    specs = [on_path.find_spec(__name__, [entry]) for entry in sys.path]
    # Editable installs have finders of their own.
    specs += [finder.find_spec(__name__, None) for finder in sys.meta_path if hasattr(finder, "find_spec")]
    return next((spec for spec in specs if spec and spec.origin and spec.submodule_search_locations), None)


def _step_aside() -> None:
    spec = _real_package()
    if spec and spec.loader:
        sys.modules[__name__] = package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
    else:
        from tilepipe.compat import modules

        sys.modules[__name__] = modules.PYPTO_PRO.create(__name__)
        modules.PYPTO_PRO.install(keep=__name__)


_step_aside()
