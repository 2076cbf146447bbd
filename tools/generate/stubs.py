"""The editor stubs of `pypto_pro.language`."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Iterator
from typing import Any

import tilepipe.language as pl
from tilepipe.frontend.operations import Builtin, Namespace, Operation
from tools.generate.names import NOTICE, group_methods, is_function, public_names, python_parameters


def parameter_list(function: Builtin) -> list[str]:
    """Untyped, as a kernel's values have no Python types; but an enum is named, so that editors offer its members."""
    if not isinstance(function, Operation):
        return python_parameters(function, ": Any")
    parts: list[str] = []
    for parameter in function.record.parameters:
        if parameter.is_keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        kind = f"{parameter.enum} | Any" if parameter.enum else "Any"
        parts.append(f"{'*' * parameter.is_variadic}{parameter.name}: {kind}{' = ...' * parameter.is_optional}")
    return parts


def function_stub(name: str, function: Builtin, indent: str = "") -> Iterator[str]:
    if indent:
        yield f"{indent}@staticmethod"
    yield f"{indent}def {name}({', '.join(parameter_list(function))}) -> Any:"
    yield f"{indent}    {function.__doc__!r}"


def stub_of(name: str, value: Any) -> Iterator[str]:
    if is_function(value):
        yield from function_stub(name, value)
    elif isinstance(value, Namespace):
        yield f"class {name}:"
        for member, function in public_names(value):
            if is_function(function):
                yield from function_stub(member, function, "    ")
            elif inspect.isclass(function):
                yield f"    class {member}:"
                for method, meaning in group_methods(function):
                    yield from function_stub(method, meaning, "        ")
            else:
                yield f"    {member}: Any"
    elif isinstance(value, enum.EnumMeta):
        yield f"class {name}({'_DType' if name == 'DataType' else '_enum.Enum'}):"
        yield from (f"    {member} = ..." for member in value.__members__)
    elif isinstance(value, enum.Enum) and not name.startswith("DT_"):
        yield f"{name}: {type(value).__name__ if hasattr(pl, type(value).__name__) else 'Any'}"
    elif (inspect.isclass(value) or inspect.isfunction(value)) and not hasattr(value, "__class_getitem__"):
        yield f"from {value.__module__} import {value.__name__} as _{name}"
        yield f"{name} = _{name}"
    else:
        # Dtypes and `Tensor[...]` stand in annotations, where a checker accepts only types and Any.
        yield f"{name}: TypeAlias = Any"


def language_stub() -> str:
    lines = [
        f"# {NOTICE}",
        "import enum as _enum",
        "from typing import Any, TypeAlias",
        "from tilepipe.frontend.enums import DType as _DType",
    ]
    for name, value in public_names(pl):
        lines += ["", *stub_of(name, value)]
    return "\n".join(lines) + "\n"
