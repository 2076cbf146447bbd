import re

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_refused
from tilepipe import unsupported
from tools import ROOT


def refused(kernel_of, code, body, helpers="", blamed=None):
    kernel = kernel_of(body, helpers)
    return assert_refused(code, blamed or body.splitlines()[0], kernel, np.zeros(8, np.int64))


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("x = lambda: 1", "`lambda`"),
        ("x = [i for i in (1, 2)]", "a comprehension"),
        ("x = {i for i in (1, 2)}", "a comprehension"),
        ("x = {i: 1 for i in (1, 2)}", "a comprehension"),
        ("x = sum(i for i in (1, 2))", "a generator expression"),
        ("x = {1: 2}", "a dict"),
        ("x = {1, 2}", "a set"),
        ("x = f'{n}'", "an f-string"),
        ("x = (y := n)", "`:=`"),
        ("yield n", "`yield`"),
        ("yield from n", "`yield from`"),
        ("assert n", "`assert`"),
        ("raise ValueError", "`raise`"),
        ("del n", "`del`"),
        ("global g", "`global`"),
        ("import math", "`import`"),
        ("from math import pi", "`import`"),
        ("try: pass\nexcept ValueError: pass", "`try`"),
        ("match n:\n case 1: pass", "`match`"),
        ("def inner(): pass", "a nested `def`"),
        ("class Inner: pass", "a class definition"),
        ("for i in pl.range(n): pass\nelse: pass", "`else` after a loop"),
        ("while n: break\nelse: pass", "`else` after a loop"),
        ("for i in range(3): pass", "pl.range"),
        ("for i in (1, 2): pass", "pl.range"),
        ("a, *b = 1, 2, 3", "`*` target"),
        ("pl.min(**OPTIONS)", "`**` unpacking"),
        ("x = n ** 2", "`**`"),
        ("x = n @ n", "`@`"),
        ("print(n)", "`print`"),
        ("x = round(n)", "`round`"),
        ("[1].append(n)", "methods of a list"),
        ("x = (n, 1) == (1, n)", "compared"),
        ("with n: pass", "`with`"),
    ],
)
def test_unsupported_syntax_is_refused_by_name_at_its_line(kernel_of, body, name):
    assert name in refused(kernel_of, "unsupported", body).message


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("undefined-name", "out[0] = missing"),
        ("undefined-name", "pl.no_such_operation(n)"),
        ("undefined-name", "for i in pl.range(2): x = x + 1"),
        ("syntax", "return n"),
        ("syntax", "for i, j in pl.range(2): pass"),
        ("invalid-argument", "for i in pl.range(0, 4, 0): pass"),
        ("invalid-argument", "for i in pl.range(stop=4): pass"),
        ("invalid-argument", "pl.constexpr(n > 0)"),
        ("type-mismatch", "for i in pl.range(2.5): pass"),
        ("type-mismatch", "x = (1, 2) if n else 3"),
        ("type-mismatch", "x = out if n else n"),
        ("type-mismatch", "x = (1, (2, 3))[n]"),
        ("type-mismatch", "a, b = n, n, n"),
        ("type-mismatch", "x = n & 1.0"),
        ("type-mismatch", "if out: pass"),
        ("type-mismatch", "n()"),
        ("type-mismatch", "x = __import__('numpy').ones(3) if n else ()"),
        ("invalid-argument", "pl.printf('\\ud800')"),
        ("out-of-bounds", "x = (n, 2)[2]"),
        ("out-of-bounds", "out[0] = 1 << 64"),
        ("division-by-zero", "x = n % 0"),
        ("division-by-zero", "x = 1 // 0"),
    ],
)
def test_a_mistake_is_refused_at_its_line(kernel_of, code, body):
    refused(kernel_of, code, body)


DOUBLING = "def f0(x): return x + 1\n" + "".join(f"def f{i + 1}(x): return f{i}(f{i}(x))\n" for i in range(35))


@pytest.mark.parametrize(
    ("body", "helpers", "blamed", "words"),
    [
        ("down(n)", "def down(x): return down(x - 1) if x else 0", "def down", "deep"),
        ("f35(n)", DOUBLING, "def f", "statements"),
        ("x = " + "n + " * 900 + "n", "", "x = n", "nested"),
        ("x = [0] * 10**10", "", "x =", "items"),
        ("x = 'x' * 10**10", "", "x =", "items"),
        ("x = (n,)\n" + "x = (x, x)\n" * 60, "", "x = (x, x)", "items"),
        ("x = (n,)\n" + "x = x + x\n" * 60, "", "x = x + x", "items"),
        ("x = 9 ** 9 ** 9", "", "x =", "bits"),
        ("x = 3\n" + "x = x * x\n" * 60, "", "x = x * x", "bits"),
        ("x = pl.array(10**9, dtype=pl.DT_INT32)", "", "x =", "scalars"),
        ("x = pl.struct_array(2**62, 'S', a=[0, 0, 0])", "", "x =", "scalars"),
    ],
    ids=lambda value: value[:16],
)
def test_a_source_past_a_limit_is_refused(kernel_of, body, helpers, blamed, words):
    assert words in refused(kernel_of, "limit", body, helpers, blamed).message


def test_long_chains_of_branches_compile(kernel_of):
    out = np.zeros(8, np.int64)
    chain = "if n == 0: x = 0\n" + "".join(f"elif n == {i}: x = {i * i}\n" for i in range(1, 150))
    kernel_of(chain + "y = 0\n" + "".join(f"if n > {i}: y = {i}\n" for i in range(150)) + "out[0] = x\nout[1] = y")(
        out, 140
    )
    assert out[:2].tolist() == [140 * 140, 139]


@pytest.mark.parametrize("name", unsupported.NAMES)
def test_what_tilepipe_lacks_is_refused_by_name(kernel_of, name):
    for body in (f"pl.{name}(n)", f"pl.TileType([16, 16], pl.DT_FP16, layout=pl.{name})"):
        assert f"`pl.{name}` is not supported" in refused(kernel_of, "unsupported", body).message
    with pytest.raises(NotImplementedError, match=f"pl.{name}") as caught:
        getattr(pl, name)()
    assert caught.value.findings[0].locations[0].file == __file__


def test_the_docs_list_all_that_is_refused():
    page = (ROOT / "docs/language.md").read_text()
    section = page.partition("## Not supported")[2].partition("\n## ")[0]
    listed = {name for line in section.splitlines() if line[:1] == "|" for name in re.findall("`(.+?)`", line)}
    assert listed == set(unsupported.NAMES)


def test_the_language_cannot_be_called_on_the_host():
    for call in (lambda: pl.range(3), lambda: pl.struct("S", x=1), lambda: pl.printf("")):
        with pytest.raises(tilepipe.CompileError, match="only inside a kernel"):
            call()
