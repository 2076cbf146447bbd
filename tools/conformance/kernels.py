"""Compiles a kernel that comes without arguments, or a function of upstream's IR as if it were a kernel."""

from __future__ import annotations

import ast
import contextlib
import copy
import dataclasses
import runpy
import tempfile
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

import tilepipe
from tilepipe import language
from tilepipe.frontend.parameters import Parameter
from tilepipe.runtime.arguments import _HOST_DTYPES
from tilepipe.runtime.kernel import Kernel
from tilepipe.runtime.specialisation import Specialisation

_OPEN_EXTENT = 128
_POINTER_BYTES = 1 << 16


def _argument_for(parameter: Parameter) -> Any:
    import torch

    if parameter.tiling:
        fields = parameter.tiling.fields
        return types.SimpleNamespace(**{each.name: [0] * each.length if each.length else 0 for each in fields})
    if parameter.kind == "scalar":
        return 0.0 if parameter.dtype.is_float() else 0
    if parameter.kind == "pointer":
        return np.zeros(_POINTER_BYTES, np.uint8)
    shape = [extent if isinstance(extent, int) else _OPEN_EXTENT for extent in parameter.shape]
    return torch.zeros(shape, dtype=getattr(torch, _HOST_DTYPES.get(parameter.dtype.name, ("uint8",))[0]))


def _with_body(kernel: Kernel, node: ast.FunctionDef) -> Kernel:
    """The nodes keep their places in the test's file, so findings point there."""
    result = copy.copy(kernel)
    result._source = dataclasses.replace(kernel._source, node=ast.fix_missing_locations(node))
    result._parameters_by_constants, result._kernel_def_by_static_signature, result._compiled_by_signature = {}, {}, {}
    return result


def _in_section(kernel: Kernel, section: str) -> Kernel:
    node = copy.deepcopy(kernel._source.node)
    opening = ast.Call(ast.Attribute(ast.Name("pl", ast.Load()), section, ast.Load()), [], [])
    node.body = [ast.With([ast.withitem(opening)], node.body)]
    return _with_body(kernel, node)


def compile_kernel(kernel: Kernel) -> None:
    """Launches it on zeros, as only a launch reports `not-portable`.

    Upstream's parser does not ask which core an operation runs on, so a body without sections gets the one it needs.
    """
    has_sections = any(isinstance(node, ast.With) for node in ast.walk(kernel._source.node))
    sections = [] if has_sections else ["section_cube", "section_vector"]
    attempt = kernel
    while True:
        try:
            # A fault that shows while it runs says more about the zeros than about the kernel.
            with contextlib.suppress(tilepipe.KernelError):
                attempt(*map(_argument_for, attempt._parameters(())))
            return
        except tilepipe.CompileError as error:
            if error.findings[0].code != "wrong-core" or not sections:
                raise
        attempt = _in_section(kernel, sections.pop())


def as_kernel(function: Any, names: Mapping[str, Any]) -> Kernel:
    """Leaves out what an IR function may have and a kernel may not: `self`, a result and its annotation."""
    kernel = Kernel(function, names, Specialisation(function.__name__, [], None, None), False, None)
    node = copy.deepcopy(kernel._source.node)
    node.decorator_list, node.returns = [], None
    node.args.args = [each for each in node.args.args if each.arg != "self"]
    last = node.body[-1]
    if isinstance(last, ast.Return) and last.value:
        node.body[-1] = ast.copy_location(ast.Assign([ast.Name("_", ast.Store())], last.value), last)
    return _with_body(kernel, node)


def run_text(text: str, names: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Runs it from a file in the working folder, where Tilepipe can read a kernel's source. Gives its globals."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=".", delete=False, encoding="utf-8") as file:
        file.write(text)
    return runpy.run_path(file.name, {"pl": language, **(names or {})})


def kernel_taking(annotations: Mapping[str, str], names: Mapping[str, Any] | None = None) -> Kernel:
    """An empty kernel. Its annotations are postponed, so that it is Tilepipe that evaluates them."""
    parameters = ", ".join(f"{name}: {annotation}" for name, annotation in annotations.items())
    text = f"from __future__ import annotations\ndef kernel({parameters}):\n    pass\n"
    return as_kernel(run_text(text, names)["kernel"], {})
