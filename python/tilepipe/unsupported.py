"""What PyPTO Pro has and Tilepipe refuses. docs/language.md lists this table."""

from __future__ import annotations

from typing import Any, NoReturn

from tilepipe.errors import unsupported

_CONVOLUTION = "convolution is not modelled"
_TENSOR_LISTS = "a tensor list holds raw addresses, and a kernel here reaches only its arguments"
_AI_CPU = "AI CPU kernels are not modelled"
_IR = "Tilepipe does not have PyPTO Pro's IR"

CONVOLUTION_LAYOUTS = ("NC1HWC0", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D", "NCHW", "NCDHW")

#: Names in `pl`, and why each is refused.
NAMES = {
    **dict.fromkeys(("img2col", "Img2ColConfig", *CONVOLUTION_LAYOUTS), _CONVOLUTION),
    "distribute": "Tilepipe models one chip",
    "numel": _AI_CPU,
    **dict.fromkeys(("dynamic_input_ptr", "dynamic_input_dim", "make_list_tensor_desc"), _TENSOR_LISTS),
    **dict.fromkeys(("function", "program", "parse", "parse_program", "loads", "loads_program"), _IR),
    **dict.fromkeys(("FunctionType", "MemRef"), _IR),
}

#: Values of `mode` in `pl.jit` and `pl.vector_function`, and why each is refused.
MODES = {
    'jit(mode="simt")': "SIMT code runs only in a vector function",
    'jit(mode="aicpu_kernel")': _AI_CPU,
    'vector_function(mode="simd_tile")': "its meaning is not documented",
}


def mode_refusal(form: str) -> str:
    return f"`pl.{form}` is not supported: {MODES[form]}"


class Unsupported:
    """Stands in for a refused name. Importing it works, so the rest of a file runs; using it is an error."""

    def __init__(self, name: str, reason: str) -> None:
        self._name = name
        self._reason = reason

    def __getattr__(self, name: str) -> Unsupported:
        if name.startswith("_"):
            raise AttributeError(name)
        return Unsupported(f"{self._name}.{name}", self._reason)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise unsupported(str(self))

    def _as_operand(self, builder: Any) -> Any:
        builder.fail("unsupported", str(self), "")

    def __str__(self) -> str:
        return f"`{self._name}` is not supported: {self._reason}"

    def __repr__(self) -> str:
        return f"<unsupported {self._name}>"
