"""An import hook that serves a table of module names, loading nothing until it is asked for."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tilepipe.unsupported import Unsupported


@dataclass(frozen=True)
class Refused:
    """A module that can be imported, but whose every function is an `unsupported` error when called."""

    reason: str


#: One of our modules by name, or attributes as "module:name", or a refusal.
Entry = str | Mapping[str, str] | Refused


def attributes_from(module: str, *same: str, **renamed: str) -> dict[str, str]:
    """An entry that serves attributes of our `module`: `same` under their own names, `renamed` as theirs="ours"."""
    return {name: f"{module}:{ours}" for name, ours in ({name: name for name in same} | renamed).items()}


class TableFinder(Loader):
    """Serves the modules of a table. Packages above its entries need no entry of their own."""

    def __init__(self, table: Mapping[str, Entry], needs: Mapping[str, Callable[[], None]] | None = None) -> None:
        #: By served name, what to call before it is loaded.
        self._needs = needs or {}
        self._table = dict(table)
        for name in table:
            while name := name.rpartition(".")[0]:
                self._table.setdefault(name, {})

    def install(self, keep: str = "") -> None:
        """Takes the table's names over, even from installed or imported packages. The module `keep` stays loaded."""
        if self in sys.meta_path:
            return
        for name in list(sys.modules):
            if name != keep and name.partition(".")[0] in self._table:
                del sys.modules[name]
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name in self._table:
            return ModuleSpec(name, self, is_package=True)
        if path and name.partition(".")[0] in self._table:
            # The parent is one of our packages, whose files would be loaded a second time under this name.
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return None

    def create(self, name: str) -> ModuleType:
        """Builds the module for an entry that lists attributes, without going through the import system."""
        module = importlib.util.module_from_spec(ModuleSpec(name, self, is_package=True))
        self.exec_module(module)
        return module

    def exec_module(self, module: ModuleType) -> None:
        if needed := self._needs.get(module.__name__):
            needed()
        entry = self._table[module.__name__]
        if isinstance(entry, str):
            sys.modules[module.__name__] = importlib.import_module(entry)
            return
        vars(module)["__getattr__"] = lambda name: self._attribute(module.__name__, entry, name)
        if not isinstance(entry, Refused):
            vars(module)["__all__"] = list(entry)

    def _attribute(self, module: str, entry: Mapping[str, str] | Refused, name: str) -> Any:
        if f"{module}.{name}" in self._table:
            return importlib.import_module(f"{module}.{name}")
        if not isinstance(entry, Refused):
            if name in entry:
                return pkgutil.resolve_name(entry[name])
        elif not name.startswith("__"):
            return Unsupported(f"{module}.{name}", entry.reason)
        raise AttributeError(f"Tilepipe's stand-in for module {module!r} has no attribute {name!r}")
