import numpy as np
import pypto_pro.language as pl
import pytest

from kit import S, assert_blames, assert_refused, findings_of, grades_of, lines_of, tile

HELPERS = """
def bump(s, by):
    s.x += by

def made(flag, base):
    if flag:
        return pl.struct("S", x=base, items=[1, 2]), pl.make_tuple(a=base, b=1)
    return pl.struct("S", x=-base, items=[3, 4]), pl.make_tuple(a=0, b=base)

def same(flag, s):
    if flag:
        return s, 1
    return s, 2
"""
TWO = "a = pl.struct('S', x=1)\nb = pl.struct('S', x=2)\n"
RING = "ring = pl.struct_array(4, 'S', x=1, items=[5, 6, 7])\n"

# With n = 3.
CASES = {
    "a read is a snapshot": (TWO + "old = a.x\na.x = 7\nout[0], out[1] = old, a.x", [1, 7]),
    "names and helpers alias": (TWO + "c = a\nfor i in pl.range(n): bump(c, i)\nout[0] = a.x", [4]),
    "a field keeps its dtype": (
        "s = pl.struct('S', i=0, f=0.0, b=False, u=pl.const(0, pl.DT_UINT8))\n"
        "s.i, s.f, s.b, s.u = 2.75, 2.75, n, 254 + n\nout[0], out[1], out[2], out[3] = s.i, s.f * 4, s.b, s.u",
        [2, 11, 1, 1],
    ),
    "made anew in each iteration": (
        "for i in pl.range(n):\n s = pl.struct('S', x=1)\n s.x += i\n out[i] = s.x",
        [1, 2, 3],
    ),
    "array fields": (
        "s = pl.struct('S', v=[1, 2, 3, 4])\ns.v[n] = 9\nv = s.v\ns.v = [s.v[1], s.v[0], v[n], n]\n"
        "out[0], out[1], out[2], out[3] = v",
        [2, 1, 9, 3],
    ),
    "a reference keeps its index": (
        RING + "i = n\nslot = ring[i]\ni = 0\nslot.x = 8\nslot.items[n - 1] = 9\n"
        "out[0], out[1], out[2], out[3] = ring[3].x, ring[0].x, ring[3].items[2], ring[2].items[2]",
        [8, 1, 9, 7],
    ),
    "a reference outlives its loop": (
        RING + "for i in pl.range(n + 1):\n if i == 2: break\n slot = ring[i]\n"
        "slot.x = 5\nout[0], out[1] = ring[1].x, ring[2].x",
        [5, 1],
    ),
    "assigning an item copies": (RING + "ring[n].x = 4\nring[0] = ring[n]\nring[n].x = 5\nout[0] = ring[0].x", [4]),
    "a run-time index refers": (
        TWO + "(a, b)[n % 2].x = 9\nbump((a, b)[n // 4], 2)\nout[0], out[1] = a.x, b.x",
        [3, 9],
    ),
    "a run-time index over references and arrays": (
        RING + "other = pl.struct_array(4, 'S', x=2, items=[0, 0, 0])\n"
        "(ring[0], other[n])[n % 2].items[1] = 8\n(ring, other)[n % 2][n - 1].x = 6\n"
        "out[0], out[1], out[2] = other[3].items[1], other[2].x, ring[2].x",
        [8, 6, 1],
    ),
    "paths that meet copy": (TWO + "c = a if n < 0 else b\nb.x = 5\nc.x += 10\nout[0], out[1] = b.x, c.x", [5, 12]),
    "one struct on all paths stays itself": (TWO + "c, k = same(n > 0, a)\nc.x = k + 6\nout[0] = a.x", [7]),
    "swapped in a loop": (TWO + "for i in pl.range(n):\n a, b = b, a\n a.x *= 3\nout[0], out[1] = a.x, b.x", [18, 3]),
    "changed where it is not assigned": (
        TWO + "for i in pl.range(4):\n a.x += 1\n if i != 1: continue\n a = pl.struct('S', x=a.x * 10)\nout[0] = a.x",
        [32],
    ),
    "returned from branches": (
        "for i in pl.range(2):\n s, t = made(i == 0, n)\n out[2 * i], out[2 * i + 1] = s.x + s.items[i], t.a - t.b",
        [4, 2, 1, -3],
    ),
    "named tuples": (
        TWO + "t = pl.make_tuple(s=a, inner=pl.make_tuple(k=n, pair=(4, 5)), target=out)\na.x = 6\n"
        "k, pair = t.inner\nt.target[0], out[1], out[2] = t.s.x, pair[k % 2], t.inner[0]",
        [6, 5, 3],
    ),
    "arrays": (
        "a = pl.array(2048, dtype=pl.DT_INT16)\nb = a\nfor i in pl.range(2048): b[i] = i * 17\n"
        "out[0], out[1] = a[n], a[2047]",
        [51, 2047 * 17 - 65536],
    ),
    "an array starts with all bits set": ("out[0] = pl.array(4, dtype=pl.DT_INT32)[n]", [-1]),
}


@pytest.mark.parametrize("name", CASES)
def test_aggregates(kernel_of, name):
    body, expected = CASES[name]
    out = np.zeros(8, np.int64)
    kernel_of(body, HELPERS)(out)
    assert out[: len(expected)].tolist() == expected


@pytest.mark.parametrize(
    "line",
    [
        "out[0] = ring[n + 1].x",
        "ring[n - 4].x = 1",
        "ring[0].items[n] = 1",
        "out[0] = ring[n - 1].items[n]",
        "ring[n << 61].items[n - 1] = 1",
        "(ring, ring)[n - 3][n + 1].x = 1",
        "pl.array(3, dtype=pl.DT_FP32)[n] = 1",
    ],
)
def test_a_run_time_index_is_checked(kernel_of, line):
    (finding,) = findings_of(kernel_of(RING + line), np.zeros(8, np.int64))
    assert (finding.code, lines_of(finding)) == ("out-of-bounds", [line])


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("out-of-bounds", "ring[4].x = 1"),
        ("out-of-bounds", "x = ring[-1]"),
        ("out-of-bounds", "ring[0].items[3] = 1"),
        ("type-mismatch", "x = ring[0:2]"),
        ("type-mismatch", "x = ring[n * 0.5]"),
        ("type-mismatch", "ring[0].items = [1, 2]"),
        ("type-mismatch", "ring[0].x = out"),
        ("type-mismatch", "ring[0] = pl.struct('T', x=1)"),
        ("type-mismatch", "s = ring[0] if n else pl.struct('T', x=1)"),
        ("type-mismatch", "pl.struct('T', x=out)"),
        ("type-mismatch", "pl.struct('T', x=[])"),
        ("type-mismatch", "pl.ssbuf_store(ring, 0)"),
        ("undefined-name", "ring[0].y = 1"),
        ("undefined-name", "x = pl.make_tuple(a=1).b"),
        ("invalid-operation", "pl.make_tuple(a=1).a = 2"),
        ("invalid-argument", "pl.struct('T')"),
        ("invalid-argument", "pl.struct('no name', x=1)"),
        ("invalid-argument", "pl.struct_array(n, 'T', x=1)"),
        ("invalid-argument", "pl.struct_array(0, 'T', x=1)"),
        ("invalid-argument", "pl.make_tuple(1, 2)"),
        ("dtype-mismatch", "pl.array(2, dtype=pl.DT_HF8)"),
    ],
)
def test_misuse_is_refused(kernel_of, code, line):
    assert_refused(code, line, kernel_of(RING + line), np.zeros(8, np.int64))


def test_undefined_data_is_followed_through_each_cell_alone():
    @pl.jit
    def kernel(out: pl.Tensor[[1], pl.DT_INT64], written: pl.DT_INT64, read: pl.DT_INT64):
        s = pl.struct("S", items=[1, 1, 1])
        s.items[written] = s.items[0] = tile([1, 8], pl.DT_INT32)[0, 0]
        s.items[written - 1] = 1
        if s.items[read] > 0:
            out[0] = 1

    codes = [[each.code for each in findings_of(kernel, np.zeros(1, np.int64), 1, read)] for read in range(3)]
    assert codes == [[], ["undefined-data"], []]


@pytest.mark.parametrize("line", ["slot.x = 2", "ring[0].x += 2"])
def test_a_vector_function_cannot_change_a_struct_of_its_caller(kernel_of, line):
    kernel = kernel_of(RING + "change(ring, ring[n])", f"@pl.vector_function\ndef change(ring, slot):\n    {line}")
    assert_refused("invalid-operation", line, kernel, np.zeros(8, np.int64))


def passing_kernel(synchronised):
    @pl.jit
    def kernel(out: pl.Tensor[[7], pl.DT_INT64], offset: pl.DT_INT64):
        with pl.section_vector():
            sent = pl.struct("Message", flag=True, count=-5, scale=1.5, pair=[pl.const(-2, pl.DT_INT16)] * 2)
            if pl.get_subblock_idx() == 0:
                pl.ssbuf_store(sent, offset)
            if synchronised:
                pl.system.set_cross_core(pipe=S, event_id=1)
        with pl.section_cube():
            got = pl.struct("Message", flag=False, count=0, scale=0.0, pair=[pl.const(0, pl.DT_INT16)] * 2)
            words = pl.struct("Words", all=[0, 0, 0])
            if synchronised:
                pl.system.wait_cross_core(pipe=S, event_id=1)
                pl.ssbuf_load(words, offset)
            pl.ssbuf_load(got, offset)
            out[0], out[1], out[2], out[3] = got.flag, got.count, got.scale * 2, got.pair[1]
            out[4], out[5], out[6] = words.all

    return kernel


def test_ssbuf_passes_a_struct_between_cores_in_the_layout_of_c():
    out = np.zeros(7, np.int64)
    passing_kernel(True)(out, 3072 - 24)
    layout = np.dtype([("flag", "?"), ("count", "i8"), ("scale", "f4"), ("pair", "i2", 2)], align=True)
    in_c = np.zeros(1, layout)
    for name, value in zip(layout.names, (True, -5, 1.5, -2), strict=True):
        in_c[name] = value
    assert out.tolist() == [1, -5, 3, -2, *in_c.view(np.int64)]


def test_ssbuf_without_synchronisation_is_a_race():
    (race,) = [each for each in findings_of(passing_kernel(False), np.zeros(7, np.int64), 0) if each.code == "race"]
    assert_blames(race, "ssbuf_store", "ssbuf_load")


@pytest.mark.parametrize(("offset", "code"), [(3052, "out-of-bounds"), (-4, "out-of-bounds"), (2, "misaligned")])
def test_ssbuf_offsets_are_checked(offset, code):
    assert set(grades_of(passing_kernel(True), np.zeros(7, np.int64), offset)) == {("error", code)}
