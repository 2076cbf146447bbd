"""Data that looks plausible and is wrong: what a short write leaves over, and what another tile has overwritten."""

import textwrap

import numpy as np
import pytest

from kit import findings_of
from kit.twins import assert_twins, launch, run, source_of, twin
from tools.kernel_text import module_of

BAR = "pl.system.bar_all()"


def stepwise(diff):
    """With a barrier after each line, so that only the data can be wrong."""
    lines = diff.strip("\n").splitlines()
    barriers = ["" if line.endswith(":") else f"\n{line[: len(line) - len(line.lstrip('-+ '))]}{BAR}" for line in lines]
    return "\n".join(map(str.__add__, lines, barriers))


SHORT_LOAD = """
 pl.load(a, x, [0, 0])
 pl.add(b, a, a)
{cure}
 pl.set_validshape(a, [1, 40])
 pl.load(a, x, [1, 0])
 pl.set_validshape(a, [1, 64])
{late_cure}
 pl.add(b, b, a)
 pl.store(out, b, [0, 0])
"""


@pytest.mark.parametrize(
    "cure, late_cure", [("+pl.expands(a, 0.0)", " pass"), (" pass", "+pl.set_validshape(b, [1, 40])")]
)
def test_the_rest_of_a_short_load_is_stale(cure, late_cure):
    diff = stepwise(SHORT_LOAD.format(cure=cure, late_cure=late_cure))
    assert_twins(diff, "warning[undefined-data]", "stale data", "pl.load(a, x, [1, 0])", "writes only part of `a`")


FUNCTIONS = """\
@pl.vector_function
def in_registers(target, source, count):
    vf.store_align(target, vf.load_align(source), vf.update_mask(count))
@pl.vector_function(mode="simt", max_threads=64)
def in_threads(target, source, count):
    i = pl.simt.linear_thread_idx()
    if i < count:
        target[0, i] = source[0, i]
@pl.vector_function(mode="simt", max_threads=64)
def update_some(target, source, step):
    i = pl.simt.linear_thread_idx()
    if i * i % 7 < 7 - 5 * step:
        target[0, i] = source[0, i]
@pl.vector_function
def add_in_registers(target, left, right):
    every = vf.create_mask()
    vf.store_align(target, vf.add(vf.load_align(left), vf.load_align(right), every), every)
"""


def messages(body):
    source = source_of(twin(stepwise(body), True)).replace("@pl.jit()", FUNCTIONS + "@pl.jit()")
    return [each.message for each in launch(source)]


STALE = ["`out` gets values that were computed from stale data"]
SHORT_WRITES = {
    "a vector function": "in_registers(a, c, {count})",
    "threads": "in_threads[64](a, c, {count})",
    "a slice": "pl.load(a[0:1, 0:{count}], x, [1, 0])",
}


@pytest.mark.parametrize("write", SHORT_WRITES.values(), ids=SHORT_WRITES)
@pytest.mark.parametrize("tail", [40, 64])
def test_a_line_that_writes_less_than_before_leaves_a_stale_tail(write, tail):
    step = f"    {write.format(count=f'64 - {64 - tail} * i')}\n    pl.add(b, b, a)"
    body = f"pl.load(c, x, [0, 0])\npl.expands(b, 0.0)\nfor i in pl.range(2):\n{step}\npl.store(out, b, [0, 0])"
    assert messages(body) == STALE * (tail < 64)


def test_threads_that_update_scattered_elements_leave_the_rest_good():
    steps = "".join(f"update_some[64](a, c, {step})\npl.store(out, a, [{step}, 0])\n" for step in (0, 1))
    assert messages(f"pl.load(c, x, [0, 0])\n{steps}") == []


@pytest.mark.parametrize("filled", [40, 64])
def test_a_fill_cures_only_what_it_covers(filled):
    cure = f" pl.set_validshape(a, [1, {filled}])\n pl.expands(a, 0.0)"
    assert messages(SHORT_LOAD.format(cure=cure, late_cure=" pass")) == STALE * (filled < 64)


@pytest.mark.parametrize("stored", [32, 48])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_causal_mask_keeps_a_stale_tail_out_of_the_valid_results(side, stored):
    tail, result = ("[32, 64]", f"0:{stored}, :") if side == "right" else ("[64, 32]", f":, 0:{stored}")
    mask, data = ("left", "right") if side == "right" else ("right", "left")
    body = f"""
mask, data, acc = pl.make_tile(L1, addr=0), pl.make_tile(L1, addr=0x2000), pl.make_tile(L0C, addr=0)
left, right = pl.make_tile(L0A, addr=0), pl.make_tile(L0B, addr=0)
pl.load(mask, h, [0, 0])
pl.load(data, h, [0, 0])
pl.move({data}, data)
pl.set_validshape(data, {tail})
pl.load(data, h, [0, 0])
pl.set_validshape(data, [64, 64])
pl.move({data}, data)
pl.move({mask}, mask)
pl.matmul(acc, left, right)
pl.store(out, acc[{result}], [0, 0])
"""
    ones, floats = np.ones((64, 64), np.float16), [np.zeros((64, 64), np.float32) for _ in range(3)]
    with module_of(source_of("with pl.section_cube():\n" + textwrap.indent(stepwise(body), "    "))) as names:
        triangle = np.tril(ones) if side == "right" else np.triu(ones)
        findings = findings_of(names["kernel"], floats[0], triangle, *floats[1:], 0)
    assert [each.message for each in findings] == STALE * (stored > 32)


def test_a_second_call_of_one_function_leaves_a_stale_tail():
    calls = "in_registers(a, c, 64)\npl.add(b, a, a)\nin_registers(a, c, 40)\npl.add(b, b, a)"
    assert messages(f"pl.load(c, x, [0, 0])\n{calls}\npl.store(out, b, [0, 0])") == STALE


def test_a_second_tile_at_the_same_address_has_a_stale_tail():
    start = "d = pl.make_tile(ROW, addr=0x10000)\npl.load(a, x, [0, 0])\npl.add(b, a, a)"
    tail = "pl.set_validshape(d, [1, 40])\npl.load(d, x, [1, 0])\npl.set_validshape(d, [1, 64])"
    assert messages(f"{start}\n{tail}\npl.add(b, b, d)\npl.store(out, b, [0, 0])") == STALE


@pytest.mark.parametrize("add", ["pl.add", "add_in_registers"])
@pytest.mark.parametrize("mask", [-1e4, -65504.0, -1e30, -1.0])
def test_an_attention_mask_removes_a_stale_tail(add, mask):
    masked = f"pl.expands(c, {mask})\npl.expands(c[0:1, 0:40], 0.0)\n{add}(b, a, c)\npl.exp(b, b)"
    body = SHORT_LOAD.format(cure=" pass", late_cure=" pass").replace("\n ", "\n").replace("pl.add(b, b, a)", masked)
    assert messages(body) == STALE * (mask == -1)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(
            " pl.load(a, x, [0, 0])\n pl.add(b, a, a)\n pl.add(c, b, b)\n pl.set_validshape(a, [1, 40])\n"
            " pl.add(a, c, 1.0)\n pl.set_validshape(a, [1, 64])\n pl.store(out, a, [0, 0])",
            id="an update through other tiles",
        ),
        pytest.param(
            " pl.load(a, x, [0, 0])\n pl.set_validshape(a, [1, 40])\n pl.set_validshape(c, [1, 40])\n"
            " pl.add(c, a, 1.0)\n pl.exp(a, a)\n pl.add(a, c, 1.0)\n"
            " pl.set_validshape(a, [1, 64])\n pl.store(out, a, [0, 0])",
            id="a state that is its own scratch meanwhile",
        ),
        pytest.param(
            " pl.load(a, x, [0, 0])\n pl.add(b, a, a)\n pl.set_validshape(a, [1, 16])\n pl.expands(a, 0.0)\n"
            " pl.set_validshape(a, [1, 64])\n pl.store(out, a, [0, 0])",
            id="a fill of its first columns",
        ),
        pytest.param(
            " pl.load(a, x, [0, 0])\n pl.set_validshape(a, [1, 40])\n pl.load(a, x, [1, 0])\n"
            " pl.set_validshape(a, [1, 64])\n pl.store(out, a, [0, 0])",
            id="a background that was never read",
        ),
        pytest.param(
            " pl.load(a, x, [0, 0])\n pl.add(b, a, a)\n pl.set_validshape(a, [1, 40])\n pl.add(a, a, b)\n"
            " pl.set_validshape(a, [1, 64])\n pl.store(out, a, [0, 0])",
            id="an update in place",
        ),
        pytest.param(
            " pl.load(a, x, [0, 0])\n pl.add(b, a, a)\n pl.load(a[0:1, 0:32], x, [1, 0])\n pl.store(out, a, [0, 0])",
            id="a write through a slice",
        ),
    ],
)
def test_a_tile_that_is_changed_in_part_on_purpose(body):
    assert launch(source_of(twin(stepwise(body) + "\n+pass", True))) == []


@pytest.mark.parametrize("shape", ["ROW", "pl.TileType([2, 64], pl.DT_FP32)"])
def test_a_tile_that_is_overwritten_through_another_while_still_needed(shape):
    diff = f"""
-d = pl.make_tile({shape}, addr=0x10100)
+d = pl.make_tile({shape}, addr=0x10300)
 pl.set_validshape(d, [1, 64])
 pl.load(a, x, [0, 0])
 pl.add(b, a, a)
 pl.mul(d, a, a)
 pl.add(c, d, b)
 pl.store(out, c, [0, 0])
"""
    assert_twins(stepwise(diff), "warning[tile-overlap]", "the read of `b`", "written through `d`")


def test_a_view_of_the_intruder_does_not_hide_it():
    diff = """
-d = pl.make_tile(ROW, addr=0x10100)
-view = pl.make_tile(pl.TileType([8, 8], pl.DT_FP32), addr=0x10100)
+d = pl.make_tile(ROW, addr=0x10300)
+view = pl.make_tile(pl.TileType([8, 8], pl.DT_FP32), addr=0x10300)
 pl.load(a, x, [0, 0])
 pl.add(b, a, a)
 pl.mul(d, a, a)
 pl.add(view, view, view)
 pl.add(c, b, d)
 pl.store(out, c, [0, 0])
"""
    assert_twins(stepwise(diff), "warning[tile-overlap]", "the read of `b`", "written through `d`")


def test_tiles_from_a_helper_have_the_names_that_the_kernel_gives_them():
    helper = """\
def row_at(address):
    group = pl.make_tile_group(type=ROW, addrs=address, mutex_ids=[0])
    return group.current()
"""
    body = "gate, up = row_at(0), row_at(0)\npl.expands(gate, 1.0)\npl.expands(up, 2.0)\npl.add(c, gate, up)"
    (finding,) = launch(source_of(body).replace("@pl.jit()", helper + "@pl.jit()"))
    assert "the read of `gate` sees bytes last written through `up`" in finding.message


def test_a_constant_that_a_tile_of_another_type_overwrites_in_a_loop():
    diff = """
-d = pl.make_tile(pl.TileType([1, 64], pl.DT_INT32), addr=0x10000)
+d = pl.make_tile(pl.TileType([1, 64], pl.DT_INT32), addr=0x10300)
 pl.load(a, x, [0, 0])
 sync(MTE2, V)
 for i in pl.range(2):
     pl.add(b, a, 1.0)
     pl.cast(d, b)
     pl.cast(c, d)
"""
    assert_twins(diff, "warning[tile-overlap]", "the read of `a`", "written through `d`")


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("pl.add(b, a, a)\npl.add(c, b, b)\npl.mul(d, a, a)\npl.add(c, c, d)", id="reuse"),
        pytest.param("pl.add(b, a, a)\npl.add(d, d, d)\npl.add(c, b, b)", id="a view that changes it"),
        pytest.param("pl.add(b, a, a)\npl.add(d, b, b)\npl.add(c, d, d)", id="a result over its source"),
        pytest.param("pl.add(b, a, a)\npl.add(c, d, d)\npl.mul(b, a, a)\npl.add(c, c, d)", id="two names"),
    ],
)
def test_tiles_that_share_an_address_on_purpose(body):
    start = "d = pl.make_tile(ROW, addr=0x10100)\npl.load(a, x, [0, 0])"
    assert run(stepwise(f"{start}\n{body}\npl.store(out, c, [0, 0])")) == []


def test_a_scratch_tile_holds_nothing_afterwards(monkeypatch):
    monkeypatch.delenv("TILEPIPE_IGNORE")
    diff = """
 sums = pl.make_tile(pl.TileType([1, 1], pl.DT_FP32), addr=0)
 pl.load(a, x, [0, 0])
 pl.add(b, a, a)
-pl.row_sum(sums, a, b)
+pl.row_sum(sums, a, c)
 pl.store(out, b, [0, 0])
"""
    lost = [
        [each for each in launch(source_of(twin(stepwise(diff), repaired))) if "device overwrites" in each.message]
        for repaired in (False, True)
    ]
    assert [[each.code for each in findings] for findings in lost] == [["not-portable"], []]


def test_an_ignored_error_hides_no_warning():
    source = source_of("pl.add(b, a, a)\npl.store(out, b, [0, 0])")
    assert [each.code for each in launch(source)] == ["race"]
    assert [each.code for each in launch(source, ignore=["race", "not-portable"])] == ["undefined-data"]


@pytest.mark.parametrize("reads_padding", [False, True])
def test_padding_may_pass_through_a_workspace(reads_padding):
    body = f"""
pl.set_validshape(a, [1, 40])
pl.load(a, x, [0, 0])
pl.add(b, a, a)
pl.store(work, b, [0, 0])
pl.set_validshape(c, [1, {48 if reads_padding else 40}])
pl.load(c, work, [0, 0])
pl.store(out, c, [0, 0])
"""
    assert [each.message.split()[0] for each in run(stepwise(body))] == ["`out`"] * reads_padding


K_TAIL = """
 with pl.section_cube():
     mats = pl.make_tile_group(type=L1, addrs=0, mutex_ids=[0, 1])
     rows, cols = mats[0], mats[1]
     left = pl.make_tile_group(type=L0A, addrs=0, mutex_ids=[2]).current()
     right = pl.make_tile_group(type=L0B, addrs=0, mutex_ids=[3]).current()
     acc = pl.make_tile_group(type=L0C, addrs=0, mutex_ids=[4]).current()
     for k in pl.range(2):
         pl.load(rows, h, [0, 0])
+        pl.expands(cols, 0.0)
+        pl.system.bar_mte2()
         pl.set_validshape(cols, [64 - 32 * k, 64])
         pl.load(cols, h, [0, 0])
         pl.move(left, rows)
         pl.move(right, cols)
         pl.matmul(acc, left, right)
     pl.store(out, acc, [0, 0])
"""


def test_the_help_for_a_stale_tail_in_l1_cures_it():
    assert_twins(K_TAIL, "warning[undefined-data]", "stale data", "pl.expands and then pl.system.bar_mte2()")
