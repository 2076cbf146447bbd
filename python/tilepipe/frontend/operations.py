"""The operations of the language, made from the core's records."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from tilepipe import _core
from tilepipe.errors import compile_error, host_finding
from tilepipe.frontend.records import RECORDS
from tilepipe.frontend.symbolic import Symbolic
from tilepipe.frontend.walk import Walk


class Builtin(Symbolic):
    """A function of the language."""

    def __init__(self, name: str, doc: str) -> None:
        self.__name__ = name
        self.__doc__ = doc

    def describe(self) -> str:
        return f"`{self.__name__}`"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        message = f"{self.describe()} can be called only inside a kernel"
        raise compile_error([host_finding("invalid-operation", message, "decorate the function with @pl.jit()")])


class _PythonBuiltin(Builtin):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function.__name__, function.__doc__ or "")
        self._function = function
        signature = inspect.signature(function)
        self.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            problem = str(error)
        else:
            return self._function(walk, *args, **kwargs)
        walk.fail("invalid-argument", f"this call does not fit {self.describe()}: {problem}")


def builtin(function: Callable[..., Any]) -> Builtin:
    """Makes a function of the language from a Python function that takes the walk and then the call's arguments."""
    return _PythonBuiltin(function)


class Operation(Builtin):
    def __init__(self, record: _core.Record) -> None:
        super().__init__(record.short_name, record.doc)
        self.record = record

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return walk.emit(self.record.name, args, kwargs)

    def __repr__(self) -> str:
        return f"<operation {self.record.signature}>"


@dataclass
class Method(Symbolic):
    """An operation bound to its first argument, as `group.next` is before the call."""

    name: str
    owner: _core.Value

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return walk.emit(self.name, [self.owner, *args], kwargs)


def operations_in(prefix: str) -> dict[str, Operation]:
    """The operations of one namespace, by their names without `prefix`. The prefix "" gives those of `pl` itself."""
    return {
        name.rpartition(".")[2]: Operation(record)
        for name, record in RECORDS.items()
        if name.rpartition(".")[0] == prefix
    }


class Namespace:
    """The operations that share a prefix, as attributes. `pl.system` is one."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        vars(self).update(operations_in(name))
