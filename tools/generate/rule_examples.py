"""Makes a whole script of each form in a portability rule's example.

docs/portability.md tells its reader which names an example may use. Keep the two in step.
"""

from __future__ import annotations

import ast
import textwrap

_IMPORTS = """\
import dataclasses
import math

import numpy as np
import pypto_pro.language as pl
import torch
from pypto_pro.language import Vf as vf

Vec, Mat, Acc = pl.MemorySpace.Vec, pl.MemorySpace.Mat, pl.MemorySpace.Acc


def tile(shape, dtype, memory=Vec, layout=pl.ND, addr=0):
    return pl.make_tile(pl.TileType(shape=shape, dtype=dtype, target_memory=memory, layout=layout), addr=addr)
"""

_KERNEL = """
@pl.jit()
def kernel(x: pl.Tensor[[64, 64], pl.DT_FP32], p: pl.Ptr[pl.DT_UINT8], n: pl.DT_INT64, f: pl.DT_FP32):
{body}


kernel[None, 1](np.ones((64, 64), np.float32), np.zeros(1 << 16, np.uint8), 1, 2.0)
"""

_VECTOR_SECTION = """\
with pl.section_vector():
    a = tile([16, 64], pl.DT_FP32, Vec, pl.ND, 0x10000)
    b = tile([16, 64], pl.DT_FP32, Vec, pl.ND, 0x11000)
"""

_CUBE_SECTION = """\
with pl.section_cube():
    left = tile([32, 32], pl.DT_FP16, pl.MemorySpace.Left, pl.NZ)
    right = tile([32, 32], pl.DT_FP16, pl.MemorySpace.Right, pl.ZN)
    acc = tile([32, 32], pl.DT_FP32, Acc, pl.NZ)
    pl.matmul(acc, left, right)
"""

_VECTOR_FUNCTION = """
@pl.vector_function
def body(a, b, n, f):
    m = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    r = vf.load_align(a, 0)
"""

_PIPELINE = """
@pl.pipeline.stage
def produce(shared, parts):
    slot = shared.next()
    pl.insert(slot, parts.current(), [0, 0])


@pl.pipeline.stage
def consume(shared, lefts):
    slot = shared.next()
    left = lefts.current()
    pl.move(left, slot)


@pl.pipeline.stage
def idle(task):
    pass


@pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=1))
def kernel(n: pl.DT_INT64):
    fractal = pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, layout=pl.NZ)
    parts = pl.make_tile_group(type=fractal, addrs=0, mutex_ids=[2])
    lefts = pl.make_tile_group(
        type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Left), addrs=0, mutex_ids=[3]
    )
{body}

kernel[None, 1](2)
"""

# A function and a launch of it, as each release writes them.
_SIMT_FUNCTION = {
    "2026-10": ('\n@pl.vector_function(mode="simt", max_threads=32)\ndef body(a, x, n, f):\n', "body[1](a, x, n, f)"),
    "2026-08": (
        "\n@pl.simt.function(max_threads=32)\ndef body(a, x, n, f):\n",
        "pl.simt.launch(body, threads=1, args=(a, x, n, f))",
    ),
}


def form_of(example: str, portable: bool) -> str:
    """An example is a diff: `-` lines are in the refused form alone, and `+` lines in the portable one."""
    other = "-" if portable else "+"
    lines = (line for line in example.splitlines() if not line.startswith(other))
    return "".join(f"{line if line.startswith('#') else line[1:]}\n" for line in lines)


def _stands_in_the_module(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return isinstance(target := statement.targets[0], ast.Name) and target.id[0].isupper()
    return isinstance(statement, (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom))


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def script_of(form: str, dialect: str) -> str:
    """A first line that is a comment says where the form stands. Without one, that is a vector section."""
    place = form.partition("\n")[0]
    if place == "# on the host":
        return f"{_IMPORTS}\n{form}"
    if dialect == "2026-08":
        form = form.replace('@pl.vector_function(mode="simt")', "@pl.simt.function")
    statements = ast.parse(form).body
    module = "".join(f"\n{ast.unparse(each)}\n" for each in statements if _stands_in_the_module(each))
    code = "".join(f"{ast.unparse(each)}\n" for each in statements if not _stands_in_the_module(each))
    if place == "# in a pipeline":
        return _IMPORTS + module + _PIPELINE.format(body=_indented(code))
    if place == "# in a vector function":
        module, code = module + _VECTOR_FUNCTION + _indented(code), "body(a, b, n, f)\n"
    elif place == "# in a SIMT function":
        head, launch = _SIMT_FUNCTION[dialect]
        module, code = module + head + _indented(code), launch
    section = _CUBE_SECTION if place == "# in a cube section" else _VECTOR_SECTION
    return _IMPORTS + module + _KERNEL.format(body=_indented(section + _indented(code)))
