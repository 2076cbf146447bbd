"""Rules for the names that only one release of the language has."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from tilepipe import _core
from tilepipe.frontend import simt
from tilepipe.frontend.operations import Namespace
from tilepipe.frontend.source import parameters_of
from tilepipe.portability.host_values import dotted_name, host_value
from tilepipe.portability.review import Review, Role
from tilepipe.portability.rules import AUGUST, TODAY, Breach, Breaches, rule

#: The names that have been removed since August, each with what to write today.
REMOVED = {
    "addc": "two calls of pl.add",
    "inline": "a plain function",
    "kernel": "pl.jit",
    "simt.function": '@pl.vector_function(mode="simt")',
    "simt.launch": "function[threads](arguments)",
    "SyncAllMode": "pl.system.sync_all without `mode`",
    "Tile": "the parameter without an annotation",
    "vf.subs": "vf.adds with the negated scalar",
}

#: The names that came after August.
ADDED = frozenset(
    """
    array astype atomic_add atomic_and atomic_cas atomic_dec atomic_exch atomic_inc atomic_load atomic_max atomic_min
    atomic_or atomic_store atomic_sub atomic_xor ceil ceildiv expand_add expand_expdif floor gemm gemm_mx get_ctrl_spr
    get_cycle get_saturation_flag init_output mark_stamp not_ or_ prod reinterpret reset_ctrl_spr scalar_abs
    set_ctrl_spr set_saturation_flag tensor_view dynamic_input_dim dynamic_input_ptr img2col numel

    system.disable_hf32 system.dsb system.enable_hf32 system.icache_preload system.nop system.set_hf32_round_mode
    system.set_next_task_start system.wait_pre_task_end

    vf.axpy_acc vf.histogram_acc vf.move_merg vf.mul_add_dst_acc vf.mul_dst_add_acc vf.squeeze_store_unalign
    vf.squeeze_store_unalign_post

    HF32RoundMode Input Layout MemDsb Output SaturationFlagMode SkCap TLoadL2Hint TStoreL2Hint
    CompareMode ReduceMode Img2ColConfig FRACTAL_Z FRACTAL_Z_3D NC1HWC0 NCDHW NCHW NDC1HWC0

    MemorySpace.SSBUF ReluPreMode.NoRelu StoreDist.INTLV_B16 StoreDist.INTLV_B8 StoreDist.NORM_B32 StoreDist.NORM_B8
    StoreDist.PACK4_B32 StoreDist.PACK_B16 StoreDist.PACK_B32 StoreDist.PACK_B64 StoreDist.FIRST_ELEMENT_B8
    StoreDist.FIRST_ELEMENT_B16 StoreDist.FIRST_ELEMENT_B32
    """.split()
)

#: August has no other name in `pl.simt`.
AUGUST_SIMT = frozenset("block_dim block_idx function grid_dim launch linear_thread_idx thread_idx warp_size".split())


def _qualified(owner: Any, attribute: str) -> str:
    """The attribute's name as the tables above spell it. Empty if the owner is no part of the language."""
    if isinstance(owner, ModuleType) and owner.__name__ == "tilepipe.language":
        return attribute
    is_enum = isinstance(owner, enum.EnumMeta) and hasattr(owner, "_enum_name")
    return f"{owner.__name__}.{attribute}" if is_enum or isinstance(owner, Namespace) else ""


def _names_in_heading(review: Review, node: ast.FunctionDef) -> Iterator[tuple[str, ast.AST]]:
    """The language's names in a `def`'s decorators and annotations, which the front end does not walk."""
    for part in filter(None, (*node.decorator_list, *(each.annotation for each in parameters_of(node)))):
        for each in ast.walk(part):
            if isinstance(each, ast.Attribute) and (names := dotted_name(each.value)):
                owner = host_value(review, names[0])
                for name in names[1:]:
                    owner = getattr(owner, name, None)
                yield _qualified(owner, each.attr), each


def _names_in(review: Review, node: ast.Attribute | ast.FunctionDef) -> Iterator[tuple[str, ast.AST]]:
    if isinstance(node, ast.FunctionDef):
        yield from _names_in_heading(review, node)
    else:
        yield _qualified(review.value(node.value), node.attr), node


@rule(
    "removed-name",
    ast.Attribute,
    ast.FunctionDef,
    dialects=TODAY,
    evidence="P",
    statement=f"A name that has been removed since August: {', '.join(f'`{name}`' for name in REMOVED)}.",
    help="write what took its place",
    example="""
    # in a vector function
    -s = vf.subs(r, 1.0, m)
    +s = vf.adds(r, -1.0, m)
    """,
)
def _removed(review: Review, node: ast.Attribute | ast.FunctionDef) -> Breaches:
    for name, place in _names_in(review, node):
        if name in REMOVED:
            yield Breach(f"today's language no longer has `{ast.unparse(place)}`", place, f"write {REMOVED[name]}")


@rule(
    "later-name",
    ast.Attribute,
    ast.FunctionDef,
    dialects=AUGUST,
    evidence="A",
    statement="An operation, an enum or a member that came after August, such as `pl.gemm`, `pl.reinterpret`, "
    "`pl.Layout` and most of `pl.simt`.",
    help="write it with August's operations, or use today's dialect and release",
    example="""
    -blocks = pl.ceildiv(n, 16)
    +blocks = (n + 15) // 16
    """,
)
def _later(review: Review, node: ast.Attribute | ast.FunctionDef) -> Breaches:
    for name, place in _names_in(review, node):
        if name in ADDED or (name.startswith("simt.") and name.removeprefix("simt.") not in AUGUST_SIMT):
            yield Breach(f"August's language does not have `{ast.unparse(place)}`", place)


@rule(
    "later-simt-form",
    ast.Call,
    ast.FunctionDef,
    dialects=AUGUST,
    evidence="A",
    statement="`mode=` of `pl.vector_function` and of `pl.jit`, and `function[threads](...)`, which came after August.",
    help="write @pl.simt.function and pl.simt.launch(function, threads=..., args=(...))",
    example="""
     @pl.simt.function(max_threads=32)
     def clear(tile):
         tile[0, 0] = 0.0
    -clear[1](a)
    +pl.simt.launch(clear, threads=1, args=(a,))
    """,
)
def _later_simt(review: Review, node: ast.Call | ast.FunctionDef) -> Breaches:
    if isinstance(node, ast.Call):
        if isinstance(review.value(node.func), simt.Launcher):
            yield Breach("August's compiler does not launch a SIMT function with brackets")
        return
    if review.frame.role is Role.KERNEL and review.walk.builder.kernel_kind is not _core.KernelKind.TILES:
        yield Breach("August's `jit` has no `mode`", help="use today's dialect and release")
    for decorator in node.decorator_list if review.frame.role is not Role.KERNEL else ():
        if isinstance(decorator, ast.Call) and dotted_name(decorator.func)[-1:] == ["vector_function"]:
            yield Breach("August's `vector_function` takes no arguments", decorator)
