"""Rules for SIMT kernels and AI CPU kernels."""

from __future__ import annotations

import ast

from tilepipe.frontend.annotations import Extent
from tilepipe.frontend.source import parameters_of
from tilepipe.frontend.symbolic import is_kind
from tilepipe.portability.calls import language_name
from tilepipe.portability.review import Review, Role
from tilepipe.portability.rules import TODAY, Breach, Breaches, rule
from tilepipe.portability.signatures import annotation_of


@rule(
    "static-shapes-in-simt-kernel",
    ast.FunctionDef,
    dialects=TODAY,
    is_about_later_form=True,
    evidence="P",
    statement="`pl.DYNAMIC` in a parameter of a SIMT kernel.",
    help="write pl.STATIC or a number",
    example="""
    # on the host
     @pl.jit(mode="simt", max_threads=8)
    -def kernel(x: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32]):
    +def kernel(x: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
         x[pl.simt.linear_thread_idx()] = 1.0
     kernel[1, 8](torch.zeros(8))
    """,
)
def _static_shapes(review: Review, node: ast.FunctionDef) -> Breaches:
    for parameter in parameters_of(node) if review.frame.role is Role.KERNEL and review.is_in_threads else ():
        items = getattr(annotation_of(review, parameter.arg), "items", ())
        if items and isinstance(items[0], (list, tuple)) and Extent.DYNAMIC in items[0]:
            yield Breach(
                f"the device's compiler needs static extents for `{parameter.arg}` in a SIMT kernel", parameter
            )


@rule(
    "tensor-on-ai-cpu",
    ast.Subscript,
    ast.Attribute,
    ast.Call,
    ast.Assign,
    ast.AugAssign,
    dialects=TODAY,
    is_about_later_form=True,
    evidence="P",
    statement="In an AI CPU kernel, a subscript, an attribute, a view, an atomic or a dump of a tensor.",
    help="use pl.numel, pl.getval and pl.setval, and pass extents as scalars",
    example="""
    # on the host
     @pl.jit(mode="aicpu_kernel")
     def kernel(table: pl.Tensor[[8], pl.DT_INT64]):
    -    table[0] = 1
    +    pl.setval(table, 0, 1)
     kernel(torch.zeros(8, dtype=torch.int64))
    """,
)
def _tensor_use(review: Review, node: ast.AST) -> Breaches:
    if review.is_on_ai_cpu and any(is_kind(review.value(each), "tensor") for each in _used_by(review, node)):
        yield Breach(f"the device's compiler refuses `{ast.unparse(node)}` in an AI CPU kernel")


def _used_by(review: Review, node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        name = language_name(review.value(node.func))
        return node.args if name and name not in ("numel", "getval", "setval") else []
    # The front end walks the parts of an assignment's target, but not the target itself.
    parts = [node, *getattr(node, "targets", ()), getattr(node, "target", None)]
    return [each.value for each in parts if isinstance(each, (ast.Subscript, ast.Attribute))]
