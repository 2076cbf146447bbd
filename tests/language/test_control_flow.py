import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_refused, findings_of, grades_of, lines_of

HELPERS = """
def first_multiple(start, of):
    for i in pl.range(start, 100):
        if i % of == 0:
            return i, True
    return -1, False

def scaled(x, by=2, *, plus=0):
    return x * by + plus

def power(x, exponent):
    return 1 if exponent == 0 else x * power(x, exponent - 1)

def counted(out, value):
    out[7] += 1
    return value

TABLE = (5, 7, 11, 13)
"""

# Each body is also valid Python, which gives the expected values.
BODIES = {
    "elif": "if n < 0: out[0] = 1\nelif n == 0: out[0] = 2\nelif n < 3: out[0] = 3\nelse: out[0] = 4",
    "range": "for i in pl.range(n): out[0] += i\nfor i in pl.range(7, n, -2): out[1] = out[1] * 10 + i",
    "bounds are read once": "for i in pl.range(n):\n n = n + 1\n i = 9\n out[0] += 1",
    "loop variable afterwards": "i = -7\nfor i in pl.range(n): pass\nout[0] = i",
    "while": "k = 0\nwhile k * k < n: k += 1\nout[0] = k",
    "break and continue": "for i in pl.range(8):\n if i == n: continue\n if i > n + 2: break\n out[i] = i + 1",
    "inner break": "for i in pl.range(3):\n while True:\n  out[i] += 1\n  if out[i] > n: break\n out[7] += 1",
    "return": "for i in pl.range(8):\n if i == n: return\n out[i] = 1\nout[7] = 5",
    "rotation": "a, b, c = 1, 2, 3\nfor i in pl.range(n): a, b, c = b, c, a\nout[0] = a * 100 + b * 10 + c",
    "previous value": "now = 1\nfor i in pl.range(8):\n before = now\n now = now * 2 + n\n out[i] = before",
    "first assigned in both branches": "if n > 1: x = n\nelse: x = 9\nout[0] = x",
    "kept from an earlier iteration": "for i in pl.range(6):\n if i % 3 == 0: x = i + n\n out[i] = x",
    "kept past a loop that does not run": (
        "for i in pl.range(4):\n for j in pl.range(1 - i % 2): x = 5\n out[i] = x\n x = n"
    ),
    "reused for another type": "if n > 0: x = (1, 2)\nelse: x = 3\nx = n\nout[0] = x",
    "widened by a loop": "x = 1\nfor i in pl.range(n): x = x + 0.5\nout[0] = int(x * 2)",
    "short circuits": "out[0] = n != 0 and 12 // n > 3\nout[1] = n == 0 or counted(out, n) > 1\nout[2] = not n",
    "conditional expression": "out[0] = counted(out, 4) if n > 2 else 12 // (n + 9)",
    "chained comparison": "out[0] = 0 < counted(out, n) <= 3",
    "in": "out[0] = n in TABLE\nout[1] = n not in (0, 3)\nout[2] = 3 in (n, 1)\nout[3] = n in range(1, 6, 2)",
    "in a range": "for i in pl.range(8): out[i] = (i in pl.range(n, 7, 2)) + 2 * (i in pl.range(6, n, -3))",
    "return from a helper's loop": "out[0], out[1] = first_multiple(7, n + 3)\nout[2], out[3] = first_multiple(99, 7)",
    "defaults and keywords": "out[0] = scaled(n)\nout[1] = scaled(plus=n, x=3, by=n)\nout[2] = scaled(*(n, 5))",
    "recursion on a constant": "out[0] = power(n, 5)",
    "run-time index": "out[0] = TABLE[n % 4]\nout[1], out[2] = ((1, n), (n, 4))[n % 2]\nout[3] = [n, 8][n % 2]",
    "built-ins": "out[0] = min(n, 2, 4)\nout[1] = max(n, 1)\nout[2] = abs(n)\nout[3] = len((n, n)) + bool(n)",
}


@pytest.mark.parametrize("name", BODIES)
def test_a_kernel_follows_python(kernel_of, name):
    kernel = kernel_of(BODIES[name], HELPERS)
    function = kernel.__wrapped__
    as_python = type(function)(function.__code__, names := dict(function.__globals__))
    exec(HELPERS, names)
    names["pl"] = type("pl", (), {"range": range})
    for n in (-2, 0, 1, 2, 3, 5):
        out, expected = np.zeros(8, np.int64), [0] * 8
        kernel(out, n)
        as_python(expected, n)
        assert out.tolist() == expected, n


def test_a_branch_on_a_constant_compiles_one_side(kernel_of):
    out = np.zeros(8, np.int64)
    kernel_of("if pl.constexpr(WIDE > 2): out[0] = 1\nelse: missing()", "WIDE = 4")(out)
    assert out[0] == 1


def test_a_kernel_keeps_the_closure_that_it_was_defined_with():
    kernels = []
    for step in (1, 2, 3):

        @pl.jit
        def kernel(out: pl.Tensor[[1], pl.DT_INT64]):
            out[0] = out[0] * 10 + step + defined_later()  # noqa: B023

        kernels.append(kernel)

    def defined_later():
        return 1

    out = np.zeros(1, np.int64)
    for kernel in kernels:
        kernel(out)
    assert out[0] == 234


def test_each_kind_of_core_has_its_own_names(kernel_of):
    out = np.zeros((8,), np.int64)
    kernel = kernel_of(
        "x = 1\nwith pl.section_cube(): x = 2\nwith pl.section_vector():\n if pl.get_block_idx(): out[0] = x"
    )
    kernel(out)
    assert out[0] == 1


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("out[0] = (1, 2, 3)[n]", "out-of-bounds"),
        ("out[0] = (1, 2, 3)[n - 4]", "out-of-bounds"),
        ("out[0] = 1 // (n - 3)", "division-by-zero"),
        ("out[0] = pl.ceildiv(1, n - 3)", "division-by-zero"),
        ("for i in pl.range(0, 4, n - 3): out[0] = 1", "invalid-argument"),
    ],
)
def test_a_fault_of_scalar_code_stops_the_block_at_its_line(kernel_of, body, code):
    out = np.zeros(8, np.int64)
    (finding,) = findings_of(kernel_of(body + "\nout[1] = 1"), out)
    assert (finding.code, lines_of(finding)) == (code, [body])
    assert not out.any()


def test_an_error_in_a_helper_names_its_call(kernel_of):
    kernel = kernel_of("inner(n)", "def inner(x):\n    return x.rows")
    finding = assert_refused("type-mismatch", "x.rows", kernel, np.zeros(8, np.int64))
    assert finding.locations[0].caller.line == finding.locations[0].line + 3


def test_blocks_see_their_own_index():
    @pl.jit
    def kernel(out: pl.Tensor[[4, 8], pl.DT_INT64]):
        out[pl.get_block_idx(), 0] = 10 * pl.get_block_num() + pl.get_block_idx()

    out = np.zeros((4, 8), np.int64)
    with tilepipe.options(threads=2):
        assert grades_of(kernel[None, 4], out) == []
    assert out[:, 0].tolist() == [40, 41, 42, 43]
