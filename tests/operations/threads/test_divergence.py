"""Threads that run side by side give what each gives alone, wherever their paths part and meet."""

import random
import types

import numpy as np
import pytest

SIZE = 512

KERNEL = """
import pypto_pro.language as pl

@pl.vector_function(mode="simt", max_threads=512)
{function}

@pl.jit()
def kernel(x: pl.Tensor[[{size}], pl.DT_INT64], out: pl.Tensor[[{size}, 4], pl.DT_INT64],
           bins: pl.Tensor[[16], pl.DT_INT64], n: pl.DT_INT64):
    with pl.section_vector():
        body[{threads}](x, out, bins, n)
"""


class Writer:
    """Of random statements whose numbers stay small, so that Python's integers give the same."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.loops = 0

    def number(self, names, depth=2):
        rng = self.rng
        if depth == 0 or rng.random() < 0.25:
            return rng.choice([*names, "i", "n", str(rng.randint(0, 9))])
        a, b = self.number(names, depth - 1), self.number(names, depth - 1)
        divisor = rng.choice([2, 3, 32, 37])
        forms = [f"({a} {operator} {b})" for operator in "++-*&|^"] + [f"min({a}, {b})", f"max({a}, {b})"]
        forms += [f"({a} // {divisor})", f"({a} % {divisor})", f"({a} % ({b} % 5 + 1))", f"({a} << 2)", f"({a} >> 1)"]
        return rng.choice([*forms, f"x[({a}) % {SIZE}]", "x[i]", f"({a} if {self.condition(names, 0)} else {b})"])

    def condition(self, names, depth=1):
        comparison = self.rng.choice(["<", "<=", "==", "!=", ">"])
        return f"{self.rng.choice([*names, 'i', 'x[i]', 'i % 3'])} {comparison} {self.number(names, depth)}"

    def block(self, names, depth, in_loop=False):
        return [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(names, depth, in_loop)]

    def statement(self, names, depth, in_loop):
        rng = self.rng

        def inner(names, in_loop):
            return ["    " + line for line in self.block(names, depth - 1, in_loop)]

        kind = rng.choice(
            ["assign", "assign", "store", "count", "leave"] + ["if", "if", "for", "while"] * min(depth, 1)
        )
        if kind == "assign":
            return [f"{rng.choice('uv')} = ({self.number(names)} + i) % 1009 - 500"]
        if kind == "store":
            return [f"out[own, {rng.randint(2, 3)}] = {self.number(names)}"]
        if kind == "count":
            return [f"pl.simt.atomic_add(bins, [({self.number(names)}) % 16], u)"]
        if kind == "leave":
            return [
                f"if {self.condition(names)}:",
                "    " + rng.choice(["break", "continue"] * 3 * in_loop + ["return"]),
            ]
        if kind == "if":
            otherwise = ["else:", *inner(names, in_loop)] if rng.random() < 0.5 else []
            return [f"if {self.condition(names)}:", *inner(names, in_loop), *otherwise]
        self.loops += 1
        index = f"k{self.loops}"
        if kind == "while":
            head = [f"{index} = x[i] % 4", f"while {index} > 0:", f"    {index} = {index} - 1"]
        else:
            head = [f"for {index} in pl.range({rng.choice(['3', 'i % 11', 'i, 700, 200', 'x[i] % 4, 0, -1', 'n'])}):"]
        return [*head, *inner([*names, index], True)]

    def function(self):
        lines = ["i = pl.astype(pl.simt.thread_idx().x, pl.DT_INT64)", "u = x[i]", "v = i - n"]
        lines += [f"own = {self.rng.choice(['i', f'{SIZE - 1} - i', f'i * 37 % {SIZE}'])}"]
        lines += [*self.block(["u", "v"], 3), *self.block(["u", "v"], 2), "out[own, 0] = u", "out[own, 1] = v"]
        return "def body(x, out, bins, n):\n" + "".join(f"    {line}\n" for line in lines)


def one_by_one(function, threads, x, out, bins, n):
    def atomic_add(target, index, value):
        target[index[0]] += value

    thread = types.SimpleNamespace()
    simt = types.SimpleNamespace(thread_idx=lambda: thread, atomic_add=atomic_add)
    names = {"pl": types.SimpleNamespace(range=range, simt=simt, astype=lambda value, _: value, DT_INT64=None)}
    exec(function, names)
    for thread.x in range(threads):
        names["body"](x.tolist(), out, bins, n)


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_random_functions_equal_python(first_seed, load, with_and_without_checks):
    for seed in range(first_seed, first_seed + 50):
        function, threads = Writer(seed).function(), (512, 96, 33, 257, 1)[seed % 5]
        x = np.random.default_rng(seed).integers(-40, 41, SIZE)
        actual, expected = ((np.zeros((SIZE, 4), np.int64), np.zeros(16, np.int64)) for _ in range(2))
        load(KERNEL.format(function=function, size=SIZE, threads=threads)).kernel(x, *actual, 4)
        one_by_one(function, threads, x, *expected, 4)
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, f"{threads} threads of\n{function}")
