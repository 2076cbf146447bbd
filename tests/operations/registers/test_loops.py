"""Loops of a vector function give what one iteration after another gives, however many of them run at a step."""

import random
import types

import numpy as np
import pypto_pro.language as pl
import pytest
from pypto_pro.language import Vf as vf

import tilepipe
from kit import DTYPES, NUMPY

SIZE, LANES = 8192, 64

KERNEL = """
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

@pl.vector_function
{function}

@pl.jit()
def kernel(data: pl.Tensor[[3, {size}], pl.DT_FP32], n: pl.DT_INT32):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[1, {size}], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1, 2])
    with pl.section_vector():
        for row in pl.range(3):
            pl.load(tiles[row], data, [row, 0])
        body(tiles[0], tiles[1], tiles[2], n)
        for row in pl.range(3):
            pl.store(data, tiles[row], [row, 0])
"""


class NumpyRegisters:
    """The few instructions that the loops use."""

    def __getattr__(self, name):
        combine = {"add": np.add, "adds": np.add, "sub": np.subtract, "muls": np.multiply, "max": np.maximum}[name]
        return lambda a, b, mask: np.where(mask, combine(a, np.float32(b)), np.float32(0))

    create_mask = staticmethod(lambda: np.ones(LANES, bool))
    update_mask = staticmethod(lambda count: np.arange(LANES) < count)
    full = staticmethod(lambda value: np.full(LANES, value, np.float32))
    gt = staticmethod(lambda a, b, mask: (a > b) & mask)
    select = staticmethod(lambda a, b, mask: np.where(mask, a, b))

    @staticmethod
    def load_align(tile, offset, dist=None):
        return np.full(LANES, tile[offset]) if dist else tile[offset : offset + LANES].copy()

    @staticmethod
    def store_align(tile, register, mask, offset):
        np.copyto(tile[offset : offset + LANES], register, where=mask)


def random_function(rng):
    names = ["kept", "outer"]

    def place():
        usual = rng.random() < 0.75
        return "i * 64" if usual else rng.choice(["i * 64 + 64", "i * 32", "i * 96 + 8", "0", "(80 - i) * 64"])

    def mask():
        return rng.choice(["every"] * 6 + ["tail"])

    def expression():
        a, b = rng.choice(names), rng.choice(names)
        return rng.choice(
            [f"vf.load_align({rng.choice('aab')}, {place()})"] * 3
            + [f"vf.{name}({a}, {b}, {mask()})" for name in ("add", "sub", "max")]
            + [f"vf.adds({a}, 3.0, {mask()})", f"vf.muls({a}, -1.0, {mask()})"]
            + [f"vf.select({a}, {b}, vf.gt({a}, outer, every))", "vf.load_align(b, i, dist=pl.LoadDist.BRC_B32)"]
        )

    lines = ["tail = vf.update_mask(n * 64 - i * 64 - 13)"]
    for number in range(rng.randint(2, 7)):
        target = "kept" if rng.random() < 0.2 else f"r{number}"
        lines.append(f"{target} = {expression()}")
        names.append(target)
        if rng.random() < 0.25:
            lines.append(f"vf.store_align({rng.choice('abc')}, {rng.choice(names)}, {mask()}, {place()})")
    lines.append(f"vf.store_align({rng.choice('acc')}, {names[-1]}, {mask()}, {place()})")
    loop = "".join(f"        {line}\n" for line in lines)
    return f"""def body(a, b, c, n):
    every = vf.create_mask()
    kept = vf.full(1.0)
    outer = vf.load_align(b, 128)
    for i in pl.range({rng.choice(["n", "n", "1, n", "0, n, 2", "n - 1, -1, -1"])}):
{loop}    vf.store_align(c, kept, every, {SIZE - LANES})
"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("first_seed", range(0, 300, 50))
def test_random_loops_equal_numpy(first_seed, load, with_and_without_checks):
    for seed in range(first_seed, first_seed + 50):
        function = random_function(random.Random(seed))
        kernel = load(KERNEL.format(function=function, size=SIZE)).kernel
        in_python = {"vf": NumpyRegisters(), "pl": types.SimpleNamespace(range=range)}
        in_python["pl"].LoadDist = types.SimpleNamespace(BRC_B32=True)
        exec(function, in_python)
        for count in 0, 2, 7, 33, 80:
            data = np.random.default_rng(seed).integers(-9, 10, (3, SIZE)).astype(np.float32)
            expected = data.copy()
            in_python["body"](*expected, count)
            # The loops have no barriers.
            with tilepipe.options(ignore=["race", "not-portable"]):
                kernel(data, count)
            np.testing.assert_array_equal(data, expected, f"{count} iterations of\n{function}")


@pytest.mark.parametrize(
    ("source", "target", "layout"),
    [
        (pl.DT_FP32, pl.DT_INT32, 0),
        (pl.DT_INT32, pl.DT_FP32, 0),
        (pl.DT_INT32, pl.DT_INT16, 1),
        (pl.DT_FP16, pl.DT_INT8, 0),
        (pl.DT_INT8, pl.DT_FP16, 1),
        (pl.DT_FP32, pl.DT_FP8E4M3FN, 2),
        (pl.DT_UINT8, pl.DT_UINT32, 3),
        (pl.DT_INT32, pl.DT_INT64, 1),
    ],
    ids=str,
)
def test_conversions_in_a_loop(source, target, layout, with_and_without_checks):
    registers, source_lanes, target_lanes = 45, 2048 // source.bits(), 2048 // target.bits()
    part = list(pl.CastLayout)[layout]

    @pl.vector_function
    def convert(out, values):
        every = vf.create_mask(dtype=source)
        for i in pl.range(registers):
            converted = vf.astype(vf.load_align(values, i * source_lanes), every, dtype=target, layout=part)
            vf.store_align(out + i * target_lanes, converted, vf.create_mask(dtype=target))

    x = np.random.default_rng(0).integers(0, 100, (1, registers * source_lanes)).astype(NUMPY[source])
    expected = np.zeros((1, registers * target_lanes), NUMPY[target])
    if target_lanes >= source_lanes:
        expected[:, layout :: target_lanes // source_lanes] = x.astype(NUMPY[target])
    else:
        expected[:] = x[:, layout :: source_lanes // target_lanes].astype(NUMPY[target])
    np.testing.assert_array_equal(through_ub(convert, x, np.ones_like(expected)), expected)


def test_words_packed_to_bytes_in_a_loop(with_and_without_checks):
    @pl.vector_function
    def pack(out, values):
        every = vf.create_mask(dtype=pl.DT_INT32)
        for i in pl.range(40):
            small = vf.astype(vf.load_align(values, i * LANES), every, dtype=pl.DT_UINT8)
            vf.store_align(out + i * LANES, small, every, dist=pl.StoreDist.PACK4_B32)

    x = np.random.default_rng(0).integers(0, 256, (1, 40 * LANES), np.int32)
    np.testing.assert_array_equal(through_ub(pack, x, np.ones(x.shape, np.uint8)), x)


def through_ub(function, x, out):
    source, target = DTYPES[x.dtype], DTYPES[out.dtype]

    @pl.jit()
    def kernel(x: pl.Tensor[[1, pl.STATIC], source], out: pl.Tensor[[1, pl.STATIC], target]):
        values = pl.make_tile_group(type=pl.TileType(shape=x.shape, dtype=source), addrs=0, mutex_ids=[0]).next()
        results = pl.make_tile_group(type=pl.TileType(shape=out.shape, dtype=target), addrs=65536, mutex_ids=[1]).next()
        with pl.section_vector():
            pl.load(values, x, [0, 0])
            function(results, values)
            pl.store(out, results, [0, 0])

    with tilepipe.options(ignore=["not-portable"]):
        kernel(x, out)
    return out
