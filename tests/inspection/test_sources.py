"""`.sources` on generated kernels: it equals what a model of the program gives, and no other input changes the element.

The model holds, for each byte of each tile, the set of input elements as the bits of an integer.
"""

import random
import textwrap

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, S, V, sync, tile
from tools.kernel_text import module_of

ROWS, COLS = 8, 64
INPUT = (2 * ROWS, 2 * COLS)
NAMES = {"pl": pl, "vf": pl.Vf, "tile": tile, "sync": sync, "S": S, "V": V, "MTE2": MTE2, "MTE3": MTE3}
any_of = np.bitwise_or.reduce


def identities(number, shape):
    count = int(np.prod(shape))
    return np.array([1 << number * count + each for each in range(count)], object).reshape(shape)


def named(bits, names, shape):
    count = int(np.prod(shape))
    found = (at for at in range(bits.bit_length()) if bits >> at & 1)
    return {(names[at // count], tuple(map(int, np.unravel_index(at % count, shape)))) for at in found}


def elements(held, width=4):
    """From the sets of bytes to those of elements."""
    return any_of(held.reshape(*held.shape[:-1], -1, width), axis=-1)


def spread(sets, width=4):
    return np.repeat(sets, width, axis=-1)


class Program:
    """Three tiles, which random statements work on, and a fourth that only decides masks."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.inputs = dict(zip("ab", np.random.default_rng(seed).standard_normal((2, *INPUT), np.float32), strict=True))
        self.sets = {"a": identities(0, INPUT), "b": identities(1, INPUT)}
        self.held, self.lines, self.functions = {}, [], []
        for name in "t0", "t1", "t2":
            self.held[name] = np.zeros((ROWS, COLS * 4), object)
            self.load(name, ROWS, COLS)
        self.say("pl.load(key, b, [0, 0])")
        self.is_positive, self.key = self.inputs["b"][:ROWS, :COLS] > 0, self.sets["b"][:ROWS, :COLS]

    def say(self, *lines):
        self.lines += [each for line in lines for each in (line, "pl.system.bar_all()")]

    def three(self):
        return self.dice.sample(sorted(self.held), 3)

    def load(self, name, rows, cols):
        source, row, col = self.dice.choice("ab"), self.dice.randrange(ROWS + 1), self.dice.randrange(COLS + 1)
        self.say(f"pl.load({name}[0:{rows}, 0:{cols}], {source}, [{row}, {col}])")
        self.held[name][:rows, : cols * 4] = spread(self.sets[source][row : row + rows, col : col + cols])

    def partial_load(self):
        self.load(self.three()[0], self.dice.randint(1, ROWS), 8 * self.dice.randint(1, 8))

    def arithmetic(self):
        out, (left, right) = self.three()[0], self.dice.choices(sorted(self.held), k=2)
        rows, cols = self.dice.randint(1, ROWS), self.dice.randint(1, COLS)
        part = f"[0:{rows}, 0:{cols}]"
        self.say(f"pl.{self.dice.choice(['add', 'mul', 'sub', 'maximum'])}({out}{part}, {left}{part}, {right}{part})")
        self.held[out][:rows, : cols * 4] = spread(elements(self.held[left] | self.held[right]))[:rows, : cols * 4]

    def scalar(self):
        out, source, _ = self.three()
        row, col = self.dice.randrange(ROWS), self.dice.randrange(COLS)
        self.say(f"factor = {source}[{row}, {col}] * 2.0 + a[3, 5]", f"pl.mul({out}, {out}, factor)")
        self.held[out] = spread(elements(self.held[out]) | elements(self.held[source])[row, col] | self.sets["a"][3, 5])

    def reduction(self):
        out, source, _ = self.three()
        rows, cols, dim = self.dice.randint(1, ROWS), self.dice.randint(1, COLS), self.dice.randrange(2)
        line, part = ("column", f"[0:{ROWS}, 0:{cols}]") if dim == 0 else ("row", f"[0:{rows}, 0:{COLS}]")
        self.say(f"pl.sum({line}, {source}{part}, tmp, dim={dim})", f"pl.expand_sub({out}, {out}, {line}, dim={dim})")
        sets = elements(self.held[source])
        totals = any_of(sets[:, :cols], axis=1)[:, None] if dim == 0 else any_of(sets[:rows], axis=0)
        self.held[out] = spread(elements(self.held[out]) | totals)

    def select(self):
        out, left, right = self.three()
        self.say("pl.gt(bits, key, 0.0)", f"pl.select({out}, bits, {left}, {right}, tmp)")
        self.held[out] = np.where(spread(self.is_positive), self.held[left], self.held[right]) | spread(self.key)

    def halves(self):
        """Through FP16 views, so that each new element has the halves of two old ones."""
        out, source, _ = self.three()
        self.say(
            f"pl.gathermask(narrow, {source}_halves, pattern_mode=2)", f"pl.move({out}_halves[:, 0:{COLS}], narrow)"
        )
        self.held[out][:, : COLS * 2] = self.held[source].reshape(ROWS, COLS, 4)[:, :, 2:].reshape(ROWS, -1)

    def workspace(self):
        out, source, _ = self.three()
        shift = self.dice.randint(1, ROWS - 1)
        self.say(f"pl.store(work, {source}, [0, 0])", f"pl.load({out}[0:{ROWS - shift}, :], work, [{shift}, 0])")
        self.held[out][: ROWS - shift] = self.held[source][shift:]

    def vector_function(self):
        out, left, right = self.three()
        count, stored = self.dice.randint(1, COLS), self.dice.randint(1, COLS)
        body, steps = [], self.dice.choices(range(9), k=self.dice.randint(1, 4))
        x, y = self.held[left].copy(), self.held[right].copy()
        is_on = spread(np.arange(COLS) < count)
        for step in steps:
            line, x = self.on_registers(step, x, y, is_on)
            body += line.splitlines()
        mask = self.dice.choice(["head", "positive"])
        is_stored = spread(self.is_positive if mask == "positive" else np.tile(np.arange(COLS) < stored, (ROWS, 1)))
        self.held[out] = np.where(is_stored, x, self.held[out]) | (spread(self.key) if mask == "positive" else 0)
        name = f"function_{len(self.functions)}"
        self.functions.append(
            FUNCTION.format(name=name, count=count, stored=stored, mask=mask, body="\n        ".join(body))
        )
        self.say(f"{name}({out}, {left}, {right}, key)")

    def on_registers(self, step, x, y, is_on):
        """A line that changes the register `x`, and the sets of its bytes afterwards, in each row."""
        lanes_x, lanes_y = x.reshape(ROWS, COLS, 4), y.reshape(ROWS, COLS, 4)
        both = spread(elements(x | y))
        if step == 0:
            return "x = vf.add(x, y, some)", np.where(is_on, both, 0)
        if step == 1:
            return "x = vf.max(x, y, some, mode=pl.MergeMode.MERGING)", np.where(is_on, both, x)
        if step == 2:
            return "x = vf.select(x, y, positive)", np.where(spread(self.is_positive), x, y) | spread(self.key)
        if step == 3:
            total = any_of(np.where(is_on, x, 0), axis=1)
            reduction = self.dice.choice(["sum", "max", "min"])
            return f"x = vf.reduce_{reduction}(x, some)\nx = vf.full(x, every)", np.tile(total[:, None], COLS * 4)
        if step == 4:
            zipped = np.stack([lanes_x, lanes_y], axis=2).reshape(ROWS, -1)
            return "_, x = vf.interleave(x, y)", zipped[:, COLS * 4 :]
        if step == 5:
            line = "half = vf.astype(x, some, dtype=pl.DT_FP16)\nx = vf.astype(half, every, dtype=pl.DT_FP32)"
            return line, np.where(is_on, spread(elements(x)), 0)
        if step == 6:
            line = "order = vf.arange(0, dtype=pl.DT_INT32, index_order=pl.IndexOrder.DECREASE_ORDER)"
            return f"{line}\nx = vf.gather(x, order)", lanes_x[:, ::-1].reshape(ROWS, -1)
        if step == 7:
            line = f"one = vf.load_align(right, i * {COLS} + 9, dist=pl.LoadDist.BRC_B32)\nx = vf.mul(x, one, positive)"
            product = spread(elements(x) | elements(y)[:, 9:10])
            return line, np.where(spread(self.is_positive), product, 0) | spread(self.key)
        sums = np.zeros((ROWS, COLS), object)
        sums[:, :8] = any_of(elements(x).reshape(ROWS, 8, 8), axis=2)
        return "x = vf.reduce_sum(x, every, datablock=True)", spread(sums)

    def source(self):
        statements = [self.partial_load, self.arithmetic, self.scalar, self.reduction, self.select, self.halves]
        for statement in self.dice.choices([*statements, self.workspace, *[self.vector_function] * 4], k=5):
            statement()
        self.say(*(f"pl.store(out, t{number}, [{number * ROWS}, 0])" for number in range(3)))
        return "".join(self.functions) + KERNEL + textwrap.indent("\n".join(self.lines), " " * 8) + "\n"


FUNCTION = """
@pl.vector_function
def {name}(out, left, right, key):
    every, some, head = vf.create_mask(), vf.update_mask({count}), vf.update_mask({stored})
    for i in pl.range(8):
        x, y = vf.load_align(left, i * 64), vf.load_align(right, i * 64)
        positive = vf.gt(vf.load_align(key, i * 64), 0.0, every)
        {body}
        vf.store_align(out + i * 64, x, {mask})
"""

KERNEL = """
Floats = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]

@pl.jit()
def kernel(a: Floats, b: Floats, work: Floats, out: Floats):
    t0, t1, t2 = tile([8, 64], pl.DT_FP32, 0), tile([8, 64], pl.DT_FP32, 0x1000), tile([8, 64], pl.DT_FP32, 0x2000)
    t0_halves, t1_halves = tile([8, 128], pl.DT_FP16, 0), tile([8, 128], pl.DT_FP16, 0x1000)
    t2_halves, narrow = tile([8, 128], pl.DT_FP16, 0x2000), tile([8, 64], pl.DT_FP16, 0x3000)
    key, tmp = tile([8, 64], pl.DT_FP32, 0x4000), tile([8, 64], pl.DT_FP32, 0x5000)
    column, row = tile([8, 1], pl.DT_FP32, 0x6000, layout=pl.DN), tile([1, 64], pl.DT_FP32, 0x7000)
    bits = tile([8, 32], pl.DT_UINT8, 0x8000)
    with pl.section_vector():
"""


def assert_only_sources_matter(launch_with, inputs, result, index, sources, seed):
    """All other elements get random bits, NaNs among them."""
    rng = np.random.default_rng(seed)
    changed = {name: rng.integers(0, 256, each.nbytes, np.uint8).view(each.dtype) for name, each in inputs.items()}
    changed = {name: each.reshape(inputs[name].shape) for name, each in changed.items()}
    for name, at in sources:
        changed[name][at] = inputs[name][at]
    assert launch_with(changed)[index].tobytes() == result[index].tobytes()


@pytest.mark.parametrize("seed", range(60))
def test_tile_operations_and_vector_functions(seed):
    program = Program(seed)
    with module_of(program.source(), given=NAMES) as names, tilepipe.options(check="off"):

        def launch_with(inputs):
            out = np.zeros((3 * ROWS, COLS), np.float32)
            names["kernel"](inputs["a"], inputs["b"], np.zeros((ROWS, COLS), np.float32), out)
            return out

        with tilepipe.record(replay=True) as run:
            result = launch_with(program.inputs)
        expected = elements(np.concatenate(list(program.held.values())))
        for _ in range(8):
            index = program.dice.randrange(3 * ROWS), program.dice.randrange(COLS)
            sources = run.launches[0].why("out", index).sources
            assert sources == named(expected[index], "ab", INPUT), index
            assert_only_sources_matter(launch_with, program.inputs, result, index, sources, seed)


MATMUL = """
Halves = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]
Space = pl.MemorySpace

@pl.jit()
def kernel(a: Halves, b: Halves, out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
    a_l1 = tile([64, 32], pl.DT_FP16, 0, Space.Mat, {a_layout}, 1)
    b_l1 = tile([32, 64], pl.DT_FP16, 0x4000, Space.Mat, {b_layout}, 1)
    left = tile([64, 32], pl.DT_FP16, 0, Space.Left, None, 1)
    right = tile([32, 64], pl.DT_FP16, 0, Space.Right, None, 1)
    sums = tile([64, 64], pl.DT_FP32, 0, Space.Acc, None, 1)
    with pl.section_cube():
        pl.set_validshape(sums, [{m}, {n}])
        start = pl.get_block_idx() * 32
        for first in pl.range(start, {k}, 32 * pl.get_block_num()):
            k = min(32, {k} - first)
            pl.set_validshape(a_l1, [{m}, k])
            pl.set_validshape(left, [{m}, k])
            pl.set_validshape(b_l1, [k, {n}])
            pl.set_validshape(right, [k, {n}])
            pl.load(a_l1, a, {a_offsets})
            pl.load(b_l1, b, {b_offsets})
            pl.system.bar_all()
            pl.move(left, a_l1)
            pl.move(right, b_l1)
            pl.system.bar_all()
            if first == start:
                pl.matmul(sums, left, right)
            else:
                pl.matmul_acc(sums, sums, left, right)
            pl.system.bar_all()
        pl.store(out, sums, [0, 0], atomic=pl.AtomicType.{atomic})
"""


@pytest.mark.parametrize("seed", range(24))
def test_matmuls_with_tails_transposes_and_blocks_that_add_up(seed):
    dice = random.Random(seed)
    m, n, k, blocks = dice.randint(1, 64), dice.randint(1, 64), dice.randint(65, 160), dice.choice([1, 1, 2, 3])
    flips = {name: dice.random() < 0.5 for name in "ab"}
    text = MATMUL.format(
        m=m,
        n=n,
        k=k,
        a_layout="pl.ZN" if flips["a"] else "pl.NZ",
        b_layout="pl.ZN" if flips["b"] else "pl.NZ",
        a_offsets="[first, 0], order=[1, 0]" if flips["a"] else "[0, first]",
        b_offsets="[0, first], order=[1, 0]" if flips["b"] else "[first, 0]",
        atomic="AtomicAdd" if blocks > 1 else "AtomicNone",
    )
    rng = np.random.default_rng(seed)
    shapes = {"a": (k, m) if flips["a"] else (m, k), "b": (n, k) if flips["b"] else (k, n), "out": (m, n)}
    inputs = {
        name: rng.standard_normal(shape).astype("f4" if name == "out" else "f2") for name, shape in shapes.items()
    }
    with module_of(text, given=NAMES) as names:

        def launch_with(inputs):
            out = inputs["out"].copy()
            names["kernel"][None, blocks](inputs["a"], inputs["b"], out)
            return out

        with tilepipe.record(replay=True) as run:
            result = launch_with(inputs)
        for _ in range(3):
            index = row, col = dice.randrange(m), dice.randrange(n)
            expected = {("a", (each, row) if flips["a"] else (row, each)) for each in range(k)}
            expected |= {("b", (col, each) if flips["b"] else (each, col)) for each in range(k)}
            sources = run.launches[0].why("out", index).sources
            assert sources == expected | ({("out", index)} if blocks > 1 else set())
            assert_only_sources_matter(launch_with, inputs, result, index, sources, seed)
