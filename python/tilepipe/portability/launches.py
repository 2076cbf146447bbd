"""Rules for the arguments of a launch."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilepipe.errors import host_finding
from tilepipe.findings import Finding
from tilepipe.frontend.parameters import Parameter
from tilepipe.portability.rules import AUGUST, Breach, Breaches, rule, rules_for


class Argument(NamedTuple):
    """One argument of a launch, which has already passed Tilepipe's own checks."""

    parameter: Parameter
    value: Any


class Arguments(NamedTuple):
    """All arguments of a launch."""

    parameters: Sequence[Parameter]
    values: Sequence[Any]


def judge_launch(parameters: Sequence[Parameter], values: Sequence[Any], dialect: str) -> list[Finding]:
    findings = []
    for argument in (*map(Argument, parameters, values), Arguments(parameters, values)):
        for each in rules_for(argument, dialect):
            for breach in each.check(*argument):
                finding = host_finding("not-portable", breach.message, each.help_for(breach))
                findings.append(dataclasses.replace(finding, severity="warning", notes=(each.note,)))
    return findings


@rule(
    "python-scalar",
    Argument,
    evidence="A",
    statement="An integer for a float or bool parameter, or a NumPy scalar or a tensor for any scalar.",
    help="pass a Python int, float or bool of the parameter's kind",
    example="""
    # on the host
     @pl.jit()
     def kernel(scale: pl.DT_FP32):
         pass
    -kernel[None, 1](2)
    +kernel[None, 1](2.0)
    """,
)
def _python_scalar(parameter: Parameter, value: Any) -> Breaches:
    if parameter.kind != "scalar":
        return
    wanted = float if parameter.dtype.is_float() else int if parameter.dtype.is_int() else bool
    if not isinstance(value, wanted):
        message = f"the device's launcher needs a Python {wanted.__name__} for `{parameter.name}`"
        yield Breach(f"{message}, not {type(value).__name__}", help=f"pass {wanted.__name__}(...)")


@rule(
    "tensors-on-the-device",
    Arguments,
    enforcer="chip",
    evidence="M P",
    statement="An array in the host's memory, in a launch that has tensors on the device too.",
    help="move it to the device, as with .npu()",
    example="""
    # on the host
     import tilepipe
     tilepipe.enable_npu()
     @pl.jit()
     def kernel(x: pl.Tensor[[8], pl.DT_FP32], out: pl.Tensor[[8], pl.DT_FP32]):
         pass
    -kernel[None, 1](torch.zeros(8), torch.zeros(8).npu())
    +kernel[None, 1](torch.zeros(8).npu(), torch.zeros(8).npu())
    """,
)
def _on_the_device(parameters: Sequence[Parameter], values: Sequence[Any]) -> Breaches:
    if not any(hasattr(value, "_tilepipe_host") for value in values):
        return
    on_device: list[str] = []
    on_host: list[str] = []
    for parameter, value in zip(parameters, values, strict=True):
        # A tiling that is no array is copied to the device, and nothing is read of an empty array.
        if parameter.kind != "scalar" and hasattr(value, "__dlpack__") and 0 not in value.shape:
            (on_device if hasattr(value, "_tilepipe_host") else on_host).append(f"`{parameter.name}`")
    if on_device and on_host:
        lie = "lies" if len(on_host) == 1 else "lie"
        yield Breach(
            f"{', '.join(on_host)} {lie} in the host's memory, which the chip cannot reach, while {on_device[0]} is on "
            "the device"
        )


@rule(
    "empty-tensor",
    Argument,
    evidence="A",
    statement="A tensor with an extent of 0.",
    help="skip the launch on the host",
    example="""
    # on the host
     @pl.jit()
     def kernel(x: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32]):
         pass
    -kernel[None, 1](torch.zeros(0))
    +kernel[None, 1](torch.zeros(8))
    """,
)
def _empty_tensor(parameter: Parameter, value: Any) -> Breaches:
    if parameter.kind == "tensor" and value is not None and 0 in value.shape:
        yield Breach(f"the device's launcher needs positive extents, and `{parameter.name}` is {list(value.shape)}")


#: By a parameter's dtype, the host dtype that Tilepipe also accepts and August's launcher does not.
_OTHER_VIEWS = {"BOOL": "uint8", "INT16": "uint16", "UINT64": "int64"}


@rule(
    "tensor-of-its-own-dtype",
    Argument,
    dialects=AUGUST,
    evidence="A",
    statement="A tensor of uint8 for BOOL, of uint16 for INT16, or of int64 for UINT64.",
    help="pass a view with the parameter's own dtype",
    example="""
    # on the host
     @pl.jit()
     def kernel(flags: pl.Tensor[[8], pl.DT_BOOL]):
         pass
    -kernel[None, 1](torch.zeros(8, dtype=torch.uint8))
    +kernel[None, 1](torch.zeros(8, dtype=torch.uint8).view(torch.bool))
    """,
)
def _own_dtype(parameter: Parameter, value: Any) -> Breaches:
    other = _OTHER_VIEWS.get(parameter.dtype.name) if parameter.kind == "tensor" and value is not None else None
    if other and str(value.dtype).removeprefix("torch.") == other:
        yield Breach(f"August's launcher does not take {other} for `{parameter.name}`, which is {parameter.dtype.name}")


@rule(
    "pairs-of-short-elements",
    Argument,
    dialects=AUGUST,
    evidence="A",
    statement="A tensor of 4-bit elements whose annotation counts its last extent in elements, and not in bytes.",
    help="halve the last extent",
    example="""
    # on the host
     @pl.jit()
    -def kernel(x: pl.Tensor[[8, 64], pl.DT_FP4E2M1]):
    +def kernel(x: pl.Tensor[[8, 32], pl.DT_FP4E2M1]):
         pass
     kernel[None, 1](torch.zeros(8, 32, dtype=torch.uint8))
    """,
)
def _pairs(parameter: Parameter, value: Any) -> Breaches:
    if parameter.kind != "tensor" or value is None or parameter.dtype.bits() != 4:
        return
    if value.shape and parameter.shape[-1:] == (2 * value.shape[-1],):
        yield Breach(
            f"August's launcher compares the last extent of `{parameter.name}` with its {value.shape[-1]} bytes"
        )
