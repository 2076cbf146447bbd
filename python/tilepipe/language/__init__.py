"""PyPTO Pro, as `pypto_pro.language`.

Operations and enums come from the core's records. Each module of this package adds the names in its `__all__`.
"""

import importlib as _importlib
import pkgutil as _pkgutil

from tilepipe.frontend import enums as _enums
from tilepipe.frontend import operations as _operations

globals().update(_operations.operations_in(""))
globals().update(_enums.ENUMS)
for _found in _pkgutil.iter_modules(__path__):
    _module = _importlib.import_module(f"{__name__}.{_found.name}")
    globals().update({_name: getattr(_module, _name) for _name in _module.__all__})
