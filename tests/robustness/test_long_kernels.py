"""Kernels of thousands of statements compile, give the right values, and have their races found."""

import textwrap

import numpy as np
import pytest

from kit import assert_blames, findings_of

LENGTH = 1500

SCALARS = """
import pypto_pro.language as pl

@pl.jit()
def kernel(out: pl.Tensor[[1], pl.DT_INT64], n: pl.DT_INT64):
    with pl.section_vector():
{body}
        out[0] = total
"""

REGISTERS = """
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

@pl.vector_function
def function(a, b, c):
    every = vf.create_mask()
{body}

@pl.jit()
def kernel(data: pl.Tensor[[3, 64], pl.DT_FP32]):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1, 2])
    with pl.section_vector():
        for row in pl.range(3):
            pl.load(tiles[row], data, [row, 0])
        function(tiles[0], tiles[1], tiles[2])
        for row in pl.range(3):
            pl.store(data, tiles[row], [row, 0])
"""


def repeated(piece):
    return "".join(piece.format(i=i) + "\n" for i in range(LENGTH))


@pytest.mark.parametrize(
    "piece",
    [
        "if n > {i}:\n    total = {i}",
        "v{i} = {i}\nif n > {i}:\n    v{i} = n\ntotal = total + v{i}",
        "for k in range(min(n - {i}, 2)):\n    total = k + {i}",
    ],
)
def test_thousands_of_branches_and_loops_equal_python(piece, load):
    body = "total = -1\n" + repeated(piece)
    kernel = load(SCALARS.format(body=textwrap.indent(body.replace("range", "pl.range"), " " * 8))).kernel
    for n in 0, 700, 2 * LENGTH:
        out, in_python = np.zeros(1, np.int64), {"n": n}
        kernel(out, n)
        exec(body, in_python)
        assert out[0] == in_python["total"]


def launch_registers(load, body):
    data = np.ones((3, 64), np.float32)
    return findings_of(load(REGISTERS.format(body=textwrap.indent(body, " " * 4))).kernel, data), data


IN_ONE_REGISTER = "r = vf.load_align(a)\nr = vf.adds(r, 1.0, every)\nvf.store_align(a, r, every)"
WITH_BARRIERS = (
    "r{i} = vf.load_align(a)\ns{i} = vf.adds(r{i}, 1.0, every)\nvf.store_align(a, s{i}, every)\nvf.mem_bar()"
)


@pytest.mark.parametrize("piece", [IN_ONE_REGISTER, WITH_BARRIERS])
def test_a_long_vector_function_in_order_is_silent(piece, load):
    findings, data = launch_registers(load, repeated(piece))
    assert findings == []
    assert (data[0] == 1 + LENGTH).all()


@pytest.mark.parametrize(
    ("first", "last", "mode", "severity"),
    [
        ("vf.store_align(b, vf.full(2.0), every)", "vf.store_align(c, vf.load_align(b), every)", "VST_VLD", "error"),
        ("vf.store_align(b, vf.full(2.0), every)", "vf.store_align(b, vf.full(3.0), every)", "VST_VST", "error"),
        ("vf.store_align(c, vf.load_align(b), every)", "vf.store_align(b, vf.full(3.0), every)", "VLD_VST", "warning"),
    ],
)
def test_a_race_from_end_to_end_of_a_long_vector_function_is_found(first, last, mode, severity, load):
    middle = repeated(IN_ONE_REGISTER)
    (finding,), _ = launch_registers(load, f"{first}\n{middle}{last}")
    assert (finding.code, finding.severity) == ("race", severity)
    assert mode in finding.help
    assert_blames(finding, first, last)
    assert launch_registers(load, f"{first}\n{middle}vf.mem_bar(pl.MemBarMode.{mode})\n{last}")[0] == []
