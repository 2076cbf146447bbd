"""Stand-ins for the private entry points of upstream that its unit tests call. Each leads to a kernel or a launch."""

from __future__ import annotations

import ast
import dataclasses
import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import tilepipe
from tilepipe import language
from tilepipe.compat.modules import PYPTO_PRO
from tilepipe.frontend.annotations import Extent
from tilepipe.frontend.enums import DataType
from tilepipe.frontend.symbolic import Symbolic
from tilepipe.runtime.jit import jit
from tilepipe.runtime.kernel import Kernel
from tilepipe.runtime.specialisation import Specialisation
from tools.conformance.kernels import as_kernel, compile_kernel, kernel_taking, run_text


@dataclasses.dataclass
class State:
    #: Whether the test is where it expects a refusal. Elsewhere, nothing needs to be compiled.
    expects_refusal: bool = False
    #: The names of upstream's that have been called there, and that do nothing here.
    skipped: list[str] = dataclasses.field(default_factory=list)


state = State()


class Internal:
    """Any name without a stand-in. It lets a file be imported."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return _look_up(self._name, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Internal:
        state.skipped.append(self._name)
        return self


class _TensorOperation(Symbolic):
    """`pl.tensor.*`, which exists only in the IR. Its arguments are compiled, and it gives the first."""

    def call(self, walk: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        state.skipped.append("pl.tensor")
        return args[0]


def _function(function: Any = None, **options: Any) -> Any:
    names = dict(sys._getframe(1).f_locals)

    def decorate(function: Any) -> Kernel:
        kernel = as_kernel(function, names)
        if state.expects_refusal:
            compile_kernel(kernel)
        return kernel

    return decorate(function) if function else decorate


def _generate_code(kernel: Kernel, arch: str, *rest: Any) -> tuple[None, None]:
    jit(arch=arch)
    compile_kernel(kernel)
    return None, None


def _parse_target(kernel: Kernel, section: Any) -> tuple[Internal, Internal]:
    compile_kernel(kernel)
    return Internal("program"), Internal("program")


class _TypeResolver:
    def __init__(self, expr_evaluator: Any, scope_lookup: Any = None) -> None:
        self._names = expr_evaluator.closure_vars

    def _annotate(self, annotation: str) -> Any:
        if state.expects_refusal:
            compile_kernel(kernel_taking({"parameter": annotation}, self._names))

    def resolve_type(self, node: ast.expr) -> Any:
        self._annotate(ast.unparse(node))

    def parse_shape(self, node: ast.expr) -> Any:
        self._annotate(f"pl.Tensor[{ast.unparse(node)}, pl.DT_FP32]")

    def resolve_dtype(self, node: ast.expr) -> Any:
        self._annotate(f"pl.Tensor[[8], {ast.unparse(node)}]")
        return eval(ast.unparse(node), {"pl": language}, self._names)


def _tiling_kernel(cls: Any) -> Kernel:
    for field in dataclasses.fields(cls):  # A test may have changed an annotation since.
        field.type = cls.__annotations__[field.name]
    return kernel_taking({"tiling": "Tiling"}, {"Tiling": cls})


def _is_tiling_class(cls: Any) -> bool:
    try:
        compile_kernel(_tiling_kernel(cls))
    except tilepipe.Error:
        if state.expects_refusal:
            raise
        return False
    return True


class _Parameter(NamedTuple):
    name: str
    kind: str
    dtype: Any
    shape: Any

    def annotation(self, index: int) -> str:
        dtype = f"pl.DT_{self.dtype.name}"
        return {"tensor": f"pl.Tensor[shapes[{index}], {dtype}]", "pointer": f"pl.Ptr[{dtype}]"}.get(self.kind, dtype)


def _kernel_of(parameters: Sequence[_Parameter]) -> Kernel:
    annotations = {each.name: each.annotation(index) for index, each in enumerate(parameters)}
    return kernel_taking(annotations, {"shapes": [each.shape for each in parameters]})


def _launch(args: Sequence[Any], parameters: Sequence[_Parameter]) -> None:
    """A test's mock of a tensor becomes an array of its shape and dtype."""
    arrays = [np.zeros(a.shape, str(a.dtype).removeprefix("torch.")) if hasattr(a, "shape") else a for a in args]
    _kernel_of(parameters)(*arrays)


def _tensor_parameter(name: str, index: int, shape: Any) -> _Parameter:
    parameter = _Parameter(name, "tensor", DataType.FP32, shape)
    if state.expects_refusal:
        compile_kernel(_kernel_of([parameter]))
    return parameter


class _Signature(NamedTuple):
    parameters: Sequence[_Parameter]

    def bind_static_shapes(self, shapes: Mapping[str, Sequence[int]]) -> Any:
        _launch([np.zeros(shapes[each.name], np.float32) for each in self.parameters], self.parameters)
        return SimpleNamespace(tensor=lambda name: SimpleNamespace(dimensions=tuple(shapes[name])))


#: By name alone, whichever private module a test takes it from.
_NAMES: dict[str, Any] = {
    "DataType": SimpleNamespace(**DataType.__members__, INDEX=DataType.INT64),
    "DYNAMIC": Extent.DYNAMIC,
    "STATIC": Extent.STATIC,
    "Function": Kernel,
    "ParserError": tilepipe.CompileError,
    "_parse_and_codegen_targets": _generate_code,
    "ExprEvaluator": SimpleNamespace,
    "TypeResolver": _TypeResolver,
    "get_tiling_fields": lambda cls: compile_kernel(_tiling_kernel(cls)),
    "is_tiling_class": _is_tiling_class,
    "tiling_instance_to_bytes": lambda tiling: _tiling_kernel(type(tiling))(tiling),
    "TilingKeySchema": lambda cls: Specialisation("kernel", [], cls, None),
    "_validate_datatype_key": lambda specialisation, dtypes: specialisation.constants([dtypes]),
    "ParamKind": SimpleNamespace(TENSOR="tensor", PTR="pointer", SCALAR="scalar"),
    "ParamSpec": _Parameter,
    "_validate_args": _launch,
    "TensorShapeSpec": SimpleNamespace(from_annotation=_tensor_parameter),
    "KernelSignatureSpec": _Signature,
}

_IN_LANGUAGE = {
    "function": _function,
    "program": lambda cls: cls,
    "parse": run_text,
    "loads": lambda path: run_text(Path(path).read_text(encoding="utf-8")),
    "FunctionType": Internal("pl.FunctionType"),
    "tensor": SimpleNamespace(add=_TensorOperation(), cast=_TensorOperation()),
}

_IN_KERNEL = {
    "parse_target_program": _parse_target,
    "to_kernel_def": lambda kernel: kernel,
    "_parse_launch_key": Kernel.__getitem__,
    "datatype_schema": property(lambda kernel: kernel._specialisation),
}


def _look_up(owner: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return _NAMES[name] if name in _NAMES else Internal(f"{owner}.{name}")


def _fill_in(module: ModuleType) -> None:
    """What Tilepipe itself serves comes first."""
    served = vars(module).get("__getattr__")

    def attribute(name: str) -> Any:
        try:
            return served(name) if served else _look_up(module.__name__, name)
        except AttributeError:
            return _look_up(module.__name__, name)

    vars(module)["__getattr__"] = attribute


class _PrivateModules(Loader):
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in ("pypto", "pypto_pro") else None

    def exec_module(self, module: ModuleType) -> None:
        _fill_in(module)


def install() -> None:
    """For a process that does nothing else afterwards."""
    for name in [*PYPTO_PRO._table, "pypto"]:
        if (module := importlib.import_module(name)) is not language:
            _fill_in(module)
    sys.meta_path.insert(0, _PrivateModules())
    vars(language).update(_IN_LANGUAGE)
    # The real one lacks the compiler's INDEX.
    vars(sys.modules["pypto_pro"])["DataType"] = _NAMES["DataType"]
    for name, value in _IN_KERNEL.items():
        setattr(Kernel, name, value)
