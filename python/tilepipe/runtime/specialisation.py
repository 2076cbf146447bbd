"""Tiling keys and dtype variables: the constants that a launch's brackets compile into a kernel."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from tilepipe.errors import compile_error, host_finding, launch_error
from tilepipe.frontend.enums import DType

KEY_BITS = 64

#: Names and their values, in the order of their declaration.
Constants = tuple[tuple[str, Any], ...]


def _refuse(message: str, help: str = "") -> NoReturn:
    raise compile_error([host_finding("invalid-argument", message, help)])


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _quoted(names: Iterable[Any]) -> str:
    return ", ".join(f"`{name}`" for name in names)


class TilingKeyField:
    """A compile-time constant that each launch chooses from `values`. There can be at most 2**bits values."""

    def __init__(self, bits: int, values: Iterable[int]) -> None:
        if not _is_integer(bits) or not 1 <= bits <= KEY_BITS:
            _refuse(f"a field of a tiling key has 1 to {KEY_BITS} bits, not {bits!r}")
        listed = list(values) if isinstance(values, Iterable) else []
        if not listed or not all(map(_is_integer, listed)):
            _refuse(f"a field of a tiling key needs a list of integers as its values, not {values!r}")
        if len(set(listed)) != len(listed):
            _refuse(f"the values of a field of a tiling key must differ, but they are {listed}")
        self.bits = int(bits)
        self.values = tuple(map(int, listed))

    def __repr__(self) -> str:
        return f"TilingKeyField(bits={self.bits}, values={list(self.values)})"


def _require_keys(what: str, given: Any, names: Iterable[str]) -> None:
    if not isinstance(given, Mapping):
        raise launch_error(f"{what} must be a dict with the keys {_quoted(names)}, not {type(given).__name__}")
    if missing := [name for name in names if name not in given]:
        raise launch_error(f"{what} lacks {_quoted(missing)}")
    if unknown := [name for name in given if name not in names]:
        raise launch_error(f"{what} has no field {_quoted(unknown)}", f"it has {_quoted(names)}")


class _TilingKey:
    label = "tiling_key"

    def __init__(self, schema: Any) -> None:
        if not isinstance(schema, type):
            _refuse(f"`tiling_key` must be a class, not {type(schema).__name__}")
        members = {name: value for base in reversed(schema.__mro__) for name, value in vars(base).items()}
        self._schema = schema
        self._fields = {name: field for name, field in members.items() if isinstance(field, TilingKeyField)}
        self.names = list(self._fields)
        if not self._fields:
            _refuse(f"the tiling key `{schema.__name__}` has no TilingKeyField")
        for name, field in self._fields.items():
            if len(field.values) > 2**field.bits:
                _refuse(f"`{name}` has {len(field.values)} values, but bits={field.bits} numbers only {2**field.bits}")
        if (bits := sum(field.bits for field in self._fields.values())) > KEY_BITS:
            _refuse(f"the fields of `{schema.__name__}` have {bits} bits, and a tiling key has {KEY_BITS}")
        if "is_valid" in members and not callable(schema.is_valid):  # type: ignore[attr-defined]
            _refuse(f"`{schema.__name__}.is_valid` must be a method")

    def constants(self, given: Any) -> Constants:
        _require_keys("the tiling key", given, self._fields)
        for name, field in self._fields.items():
            if not isinstance(given[name], numbers.Integral) or given[name] not in field.values:
                raise launch_error(f"`{name}` must be one of {list(field.values)}, not {given[name]!r}")
        chosen = {name: int(given[name]) for name in self._fields}
        if hasattr(self._schema, "is_valid") and not self._schema().is_valid(tuple(chosen.values())):
            raise launch_error(f"`{self._schema.__name__}.is_valid` refuses the tiling key {chosen}")
        return tuple(chosen.items())


class _DTypeVariables:
    label = "datatype"

    def __init__(self, variables: Any, parameters: Sequence[str]) -> None:
        if not isinstance(variables, Mapping) or not variables:
            _refuse("`datatype` must be a dict that gives parameters the names of dtype variables")
        for parameter, name in variables.items():
            if parameter not in parameters:
                _refuse(f"`datatype` names `{parameter}`, which is no parameter of the kernel")
            if not (isinstance(name, str) and name.isidentifier()):
                _refuse(f"the dtype variable of `{parameter}` must be an identifier, not {name!r}")
        self._variables = dict(variables)
        self.names = list(dict.fromkeys(variables.values()))

    def constants(self, given: Any) -> Constants:
        _require_keys("the datatype dict", given, self._variables)
        chosen: dict[str, DType] = {}
        for parameter, name in self._variables.items():
            dtype = given[parameter]
            if not isinstance(dtype, DType):
                raise launch_error(f"the datatype of `{parameter}` must be one such as pl.DT_FP16, not {dtype!r}")
            if chosen.setdefault(name, dtype) is not dtype:
                raise launch_error(f"`{name}` is {chosen[name].name}, so `{parameter}` cannot be {dtype.name}")
        return tuple(chosen.items())


class Specialisation:
    """What a kernel takes in its brackets after the stream and block_dim."""

    def __init__(self, kernel: str, parameters: Sequence[str], tiling_key: Any, datatype: Any) -> None:
        self._kernel = kernel
        self._parts: list[_TilingKey | _DTypeVariables] = []
        if tiling_key is not None:
            self._parts.append(_TilingKey(tiling_key))
        if datatype is not None:
            self._parts.append(_DTypeVariables(datatype, parameters))
        names = [*parameters, *(name for part in self._parts for name in part.names)]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            _refuse(f"the parameters, key fields and dtype variables of `{kernel}` share the name {_quoted(twice)}")

    def constants(self, given: Sequence[Any]) -> Constants:
        given = [each for each in given if each is not None]
        if len(given) != len(self._parts):
            form = ", ".join(["stream", "block_dim", *(part.label for part in self._parts)])
            raise launch_error(f"`{self._kernel}` is launched as {self._kernel}[{form}](...)")
        return tuple(pair for part, each in zip(self._parts, given, strict=True) for pair in part.constants(each))
