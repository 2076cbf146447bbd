"""PyPTO Pro, as `pypto_pro.language`.

Operations and enums come from the core's records. Each module of this package adds the names in its `__all__`.
"""

import importlib as _importlib
import pkgutil as _pkgutil

from tilepipe import unsupported as _unsupported
from tilepipe.frontend import enums as _enums
from tilepipe.frontend import operations as _operations

globals().update(_operations.operations_in(""))
globals().update(_enums.ENUMS)
globals().update({_name: _unsupported.Unsupported(f"pl.{_name}", _why) for _name, _why in _unsupported.NAMES.items()})
for _found in _pkgutil.iter_modules(__path__):
    _module = _importlib.import_module(f"{__name__}.{_found.name}")
    globals().update({_name: getattr(_module, _name) for _name in _module.__all__})
