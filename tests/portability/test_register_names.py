"""Two names for one register: the forms that the device computes differently, and their harmless lookalikes.

A form is the body of a vector function. `# shared` and `# chosen` mark the lines that break those rules.
"""

import runpy
import textwrap
import warnings

import numpy as np
import pytest

import tilepipe

SCRIPT = """\
import numpy as np
import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

OFF, SCALE = False, 2.0


@pl.vector_function
def put(tile, value, mask):
    vf.store_align(tile, value, mask)


@pl.vector_function
def put_exp(tile, value, mask):
    value = vf.exp(value, mask)  # in put_exp
    vf.store_align(tile, value, mask)


@pl.vector_function
def body(a, n):
    m = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    r = vf.load_align(a, 0)
{}

@pl.jit()
def kernel(x: pl.Tensor[[1, 64], pl.DT_FP32], n: pl.DT_INT64):
    group = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0])
    with pl.section_vector():
        a = group.current()
        pl.load(a, x, [0, 0])
        body(a, n)
        pl.store(x, a, [0, 0])


x = np.ones((1, 64), np.float32)
kernel(x, 2)
"""
RULES = {"shared": "shared-register", "chosen": "register-chosen-while-running"}

FAULTY = {
    "the second name is assigned": "s = r; s = vf.exp(s, m)  # shared\nput(a, r, m)",
    "the first name is assigned": "s = r; r = vf.exp(r, m)  # shared\nvf.store_align(a, s, m)",
    "two accumulators": """
        s = r
        t = r
        for i in pl.range(n):
            s = vf.adds(s, 1.0, m)  # shared
            t = vf.adds(t, 2.0, m)  # shared
    """,
    "the previous value": """
        previous = vf.move(r)
        for i in pl.range(n):
            current = vf.load_align(a, 0)  # shared
            step = vf.sub(current, previous, m)
            previous = current
    """,
    "a value from two iterations back": """
        older = vf.move(r)
        old = vf.move(r)
        for i in pl.range(n):
            put(a, older, m)
            new = vf.exp(r, m)  # shared
            older = old
            old = new
    """,
    "a start that each iteration needs": "for i in pl.range(2):\n    s = r\n    s = vf.exp(s, m)  # shared",
    "a chain": "s = r; t = s; s = m; t = vf.exp(t, m)  # shared\nput(a, r, m)",
    "two targets": "s = t = r\ns = vf.exp(s, m)  # shared\nput(a, t, m)",
    "two targets of a result": "s = t = vf.abs(r, m)\ns = vf.exp(s, m)  # shared\nput(a, t, m)",
    "a tuple assignment": "s, t = r, r\ns = vf.exp(s, m)  # shared\nput(a, t, m)",
    "a swap": "s = vf.abs(r, m); t = r; r, s = s, r\ns = vf.exp(s, m)  # shared\nput(a, t, m)",
    "a tuple's item": "s = vf.abs(r, m); both = (r, s)\nr = vf.exp(r, m)  # shared\nput(a, both[0], m)",
    "a field": "both = pl.make_tuple(value=r, mask=m)\nr = vf.exp(r, m)  # shared\nput(a, both.value, m)",
    "a constant choice": "s = m if OFF else r\ns = vf.exp(s, m)  # shared\nput(a, r, m)",
    "a mask": "k = m\nk = vf.gt(r, 0.0, m)  # shared\nput(a, r, m)",
    "two results": "s = r\ns, t = vf.interleave(r, r)  # shared\nput(a, r, m)",
    "a target that is read": "s = r; t = vf.abs(r, m)\ns = vf.exp(s, m)  # shared\nr = vf.axpy(t, 2.0, m)",
    "a copy onto the same register": "s = r; s = vf.move(r)\ns = vf.exp(s, m)  # shared\nput(a, r, m)",
    "a lost value under a third name": "s = r\ns = vf.exp(s, m)  # shared\nt = r; put(a, t, m)",
    "inside an arm": "if n > 0:\n    s = r\n    s = vf.exp(s, m)  # shared\nput(a, r, m)",
    "a name from the other arm": "if n > 0:\n    s = r\nelse:\n    s = vf.exp(r, m)  # shared\nput(a, r, m)",
    "after a break": """
        s = r
        while True:
            if n > 0:
                s = vf.exp(s, m)  # shared
                break
        put(a, r, m)
    """,
    "after a continue": """
        s = r
        for i in pl.range(n):
            if i == 0:
                s = vf.exp(s, m)  # shared
                continue
            put(a, r, m)
    """,
    "one arm": "s = vf.abs(r, m)\nif n > 0:\n    s = r  # chosen\nput(a, s, m)",
    "the second arm": "if n > 0:\n    s = vf.abs(r, m)\nelse:\n    s = r  # chosen\nput(a, s, m)",
    "both arms": "t = vf.abs(r, m)\nif n > 0:\n    s = r  # chosen\nelse:\n    s = t  # chosen\nput(a, s, m)",
    "a mask in one arm": "k = vf.gt(r, 0.0, m)\nif n > 0:\n    k = m  # chosen\nput(a, r, k)",
    "a conditional expression": "t = vf.abs(r, m)\ns = r if n > 0 else t  # chosen\nput(a, s, m)",
}
HARMLESS = {
    "a second name that is only read": "s = r; t = vf.add(s, r, m); put(a, s, m); put(a, r, m)",
    "a first name that is done with": "s = r\nfor i in pl.range(n):\n    s = vf.exp(s, m)\nput(a, s, m)",
    "a copy": "s = vf.move(r); s = vf.exp(s, m); put(a, r, m)",
    "a copy in a tuple": "s = vf.move(r); t, u = r, s; u = vf.exp(u, m); put(a, t, m); put(a, r, m)",
    "a copy onto the same register": "s = r; s = vf.move(r); put(a, r, m); put(a, s, m)",
    "a cast": "s = vf.bit_cast(r, dtype=pl.DT_INT32); s = vf.adds(s, 1, m); put(a, r, m)",
    "a new value before the read": "s = r; s = vf.exp(s, m); put(a, s, m); r = vf.load_align(a, 0); put(a, r, m)",
    "a new binding before the read": "s = r; s = vf.exp(s, m); r = s; put(a, r, m)",
    "a new binding before the result": "t = vf.abs(r, m); s = r; s = t; s = vf.exp(s, m); put(a, r, m)",
    "a new mask": "k = m; k = vf.update_mask(n, dtype=pl.DT_FP32); k = vf.not_(k, m); put(a, r, m)",
    "a swap": "s = vf.abs(r, m); r, s = s, r; r = vf.exp(r, m); put(a, s, m)",
    "a tuple's other item": "s = vf.abs(r, m); both = (r, s); r = vf.exp(r, m); put(a, both[1], m)",
    "a dead alias": "s = vf.abs(r, m)\nif OFF:\n    s = r\ns = vf.exp(s, m); put(a, r, m)",
    "a dead read": "s = r; s = vf.exp(s, m)\nif OFF:\n    put(a, r, m)",
    "a constant branch": "s = vf.abs(r, m)\nif not OFF:\n    s = r\nput(a, s, m)",
    "a read in the other arm": "s = r\nif n > 0:\n    s = vf.exp(s, m)\nelse:\n    put(a, r, m)",
    "an alias that stays in its arm": "s = vf.abs(r, m)\nif n > 0:\n    s = r\n    put(a, s, m)\nput(a, r, m)",
    "a name that only one arm binds": "if n > 0:\n    s = r\nif n > 1:\n    put(a, s, m)",
    "results in both arms": "s = r\nif n > 0:\n    s = vf.exp(s, m)\nelse:\n    s = vf.abs(s, m)\nput(a, s, m)",
    "a single iteration": "for i in pl.range(1):\n    s = r\n    s = vf.exp(s, m)",
    "a loop that always breaks": "for i in pl.range(n):\n    s = r\n    s = vf.exp(s, m)\n    break",
    "a start that each iteration loads": """
        for i in pl.range(n):
            r = vf.load_align(a, 0)
            s = r
            s = vf.exp(s, m)
            put(a, s, m)
    """,
    "a name that each iteration declares": """
        for i in pl.range(n):
            s = vf.abs(r, m)
            put(a, s, m)
            s = r
            put(a, s, m)
    """,
    "a parameter that is only read": "put(a, r, m); r = vf.exp(r, m); put(a, r, m)",
    "an argument that is done with": "for i in pl.range(n):\n    s = vf.abs(r, m)\n    put_exp(a, s, m)",
    "scalars": "i = n; j = i; j = j + 1; s = vf.adds(r, i, m)",
}


def run(form, folder, dialect="latest"):
    """The script's lines, its `not-portable` findings, and what the kernel leaves in `x`."""
    script = SCRIPT.format(textwrap.indent(textwrap.dedent(form), "    "))
    (folder / "form.py").write_text(script)
    with (
        tilepipe.options(dialect=dialect, check="warn", ignore=["race"]),
        tilepipe.record() as record,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", tilepipe.KernelWarning)
        x = runpy.run_path(str(folder / "form.py"))["x"]
    return script.splitlines(), [each for each in record.launches[0].findings if each.code == "not-portable"], x


def lines_breaking(rule, findings):
    return [each.locations[0].line for each in findings if any(f"rule {rule}," in note for note in each.notes)]


def lines_ending(text, lines):
    return [number for number, line in enumerate(lines, 1) if line.endswith(text)]


@pytest.mark.parametrize("dialect", ["latest", "2026-08"])
@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_form_is_found_at_its_lines(name, dialect, tmp_path):
    lines, findings, _ = run(FAULTY[name], tmp_path, dialect)
    for mark, rule in RULES.items():
        assert lines_breaking(rule, findings) == lines_ending(f"# {mark}", lines)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_form_is_silent(name, tmp_path):
    assert run(HARMLESS[name], tmp_path)[1] == []


def test_the_finding_names_both_names_and_the_values_stay_pythons(tmp_path):
    lines, (finding,), x = run("s = r\ns = vf.adds(s, 2.0, m)\nt = vf.add(s, r, m)\nput(a, t, m)", tmp_path)
    (alias,) = lines_ending("s = r", lines)
    assert finding.message == (
        f"on the device line {alias} makes `s` and `r` one register, so this also overwrites `r`, "
        f"whose value line {alias + 2} needs"
    )
    assert finding.help == f"write `s = vf.move(r)` on line {alias}"
    assert np.all(x == 4)


@pytest.mark.parametrize(
    "form",
    [
        "put_exp(a, r, m)\nput(a, r, m)",
        "put_exp(a, mask=m, value=r)\nput(a, r, m)",
        "for i in pl.range(n):\n    put_exp(a, r, m)",
    ],
)
def test_a_result_assigned_to_a_parameter_overwrites_the_argument(form, tmp_path):
    lines, findings, _ = run(form, tmp_path)
    assert lines_breaking("shared-register", findings) == lines_ending("# in put_exp", lines)
    assert "`value` and `r` of `body`" in findings[0].message


@pytest.mark.parametrize(
    "form",
    [
        "k = 2.0\nk = vf.full(k, m, dtype=pl.DT_FP32)  # hides",
        "k = n + 1\nk = vf.full(k, m, dtype=pl.DT_INT32)  # hides",
        "n = vf.full(n, m, dtype=pl.DT_INT32)  # hides",
        "for i in pl.range(n):\n    i = vf.full(i, m, dtype=pl.DT_INT32)  # hides",
        "SCALE = vf.full(SCALE, m, dtype=pl.DT_FP32)  # hides",
    ],
)
def test_a_register_cannot_take_the_name_of_a_scalar(form, tmp_path):
    lines, findings, _ = run(form, tmp_path)
    assert lines_breaking("register-keeps-its-type", findings) == lines_ending("# hides", lines)


def test_deep_loops_do_not_multiply_the_passes(tmp_path):
    loops = "".join(f"{'    ' * depth}for i{depth} in pl.range(n - 1):\n" for depth in range(18))
    body = textwrap.indent("s = r\ns = vf.exp(s, m)  # shared", "    " * 18)
    lines, findings, _ = run(loops + body, tmp_path)
    assert lines_breaking("shared-register", findings) == lines_ending("# shared", lines)
