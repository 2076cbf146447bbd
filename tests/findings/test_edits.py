"""A race carries its fix as data, and each edit names its file."""

import importlib
import json
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from kit.twins import launch, source_of
from tilepipe.report.data import from_data, to_data
from tools.edits import applied
from tools.kernel_text import findings_of

FAULTY = {
    "two pipes": "pl.load(a, x, [0, 0])\npl.add(b, a, a)",
    "one pipe": "pl.load(a, x, [0, 0])\npl.load(a, x, [1, 0])\nsync(MTE2, V)\npl.add(b, a, a)",
    "registers": "pl.load(a, x, [0, 0])\nsync(MTE2, V)\ncopy_through(a, b, c, False)",
    "the data cache": "pl.setval(work, 0, 1.0)\nsync(S, MTE2)\npl.load(a, work, [0, 0])",
    "two cores": """\
result = pl.make_tile(SQUARE, addr=0)
with pl.section_cube():
    acc = square_of(h)
    sync(M, FIX)
    pl.move(result, acc)
with pl.section_vector():
    pl.add(result, result, 1.0)""",
}


@pytest.mark.parametrize("body", FAULTY.values(), ids=FAULTY)
def test_the_edits_mend_the_race_and_the_help_spells_them_out(body):
    source = source_of(body)
    (finding,) = launch(source)
    assert finding.edits
    for edit in finding.edits:
        assert f"{edit.side} line {edit.line}" in finding.help
        assert all(line in finding.help for line in edit.lines)
        assert Path(edit.file).name not in finding.help
    assert launch(applied(source, finding.edits)) == []


def test_advice_that_adds_no_line_has_no_edits():
    (finding,) = launch(source_of("pl.expands(a, pl.get_block_idx())\nsync(V, MTE3)\npl.store(out, a, [0, 0])"), 2)
    assert "give each block its own part" in finding.help
    assert finding.edits == ()


def test_a_race_across_two_files_names_the_file_to_edit(tmp_path, monkeypatch):
    helper, kernel = tmp_path / "edited_helper.py", tmp_path / "edited_kernel.py"
    helper.write_text("import pypto_pro.language as pl\ndef double(tile):\n    pl.add(tile, tile, tile)\n")
    text = """\
        import pypto_pro.language as pl
        from edited_helper import double
        @pl.jit()
        def kernel(x: pl.Tensor[[1, 64], pl.DT_FP32]):
            with pl.section_vector():
                tile = pl.make_tile(pl.TileType([1, 64], pl.DT_FP32), addr=0)
                pl.load(tile, x, [0, 0])
                double(tile)
        """
    kernel.write_text(textwrap.dedent(text))
    monkeypatch.syspath_prepend(tmp_path)
    try:
        (finding,) = findings_of(lambda: importlib.import_module("edited_kernel").kernel(np.ones((1, 64), np.float32)))
    finally:
        for name in ("edited_helper", "edited_kernel"):
            sys.modules.pop(name, None)
    assert [(edit.file, edit.side, edit.line) for edit in finding.edits] == [(str(helper), "before", 3)]
    assert finding.help.startswith("add before line 3 of edited_helper.py:\n")


def test_edits_survive_json_and_the_first_release_s_findings_still_load():
    (finding,) = launch(source_of(FAULTY["two pipes"]))
    data = json.loads(json.dumps(to_data(finding)))
    assert from_data(data) == finding
    del data["edits"]
    assert (from_data(data).help, from_data(data).edits) == (finding.help, ())


HELPERS = """\
def fetch(tile, x):
    pl.load(tile, x, [0, 0])
    return tile
def double(target, tile):
    pl.add(target, tile, tile)
def poke(tensor):
    pl.setval(tensor, 0, 1.0)
"""


def mixed(cube, vector):
    start = "result = pl.make_tile(SQUARE, addr=0)\nwith pl.section_cube():\n    acc = square_of(h)\n    sync(M, FIX)"
    cube, vector = (textwrap.indent(textwrap.dedent(text).strip("\n"), "    ") for text in (cube, vector))
    return f"{start}\n{cube}\nwith pl.section_vector():\n{vector}"


HARD_TO_PLACE = {
    "a helper with two callers": "pl.expands(b, 0.0)\ndouble(c, b)\nfetch(a, x)\ndouble(c, a)",
    "a helper among the arguments": "pl.expands(b, 0.0)\npl.add(b, b, fetch(a, x))",
    "a scalar write in a helper": "poke(work)\nsync(S, MTE2)\npl.load(a, work, [0, 0])",
    "a reader's loop": mixed("pl.move(result, acc)", "for i in pl.range(n):\n    pl.add(a, result[0:1, 0:64], 1.0)"),
    "one vector core writes": mixed(
        "pl.load(pl.make_tile(pl.TileType([64, 64], pl.DT_FP32, Space.Mat), addr=0x8000), work, [0, 0])",
        """
        if pl.get_subblock_idx() == 0:
            pl.expands(a, 1.0)
            sync(V, MTE3)
            pl.store(work, a, [0, 0])
        """,
    ),
    "each vector core has its branch": mixed(
        "pass",
        """
        pl.expands(a, 1.0)
        sync(V, MTE3)
        if pl.get_subblock_idx() == 1:
            pl.store(work, a, [0, 0])
        if pl.get_subblock_idx() == 0:
            pl.load(b, work, [0, 0])
        """,
    ),
    "a buffer that is used again": mixed(
        """
        for i in pl.range(n):
            pl.move(result, acc)
            pl.system.set_cross_core(pipe=FIX, event_id=0)
        """,
        """
        for i in pl.range(n):
            pl.system.wait_cross_core(pipe=V, event_id=0)
            pl.add(a, result[0:1, 0:64], 1.0)
        """,
    ),
}


@pytest.mark.parametrize("body", HARD_TO_PLACE.values(), ids=HARD_TO_PLACE)
def test_edits_stand_where_both_sides_get_equally_often(body):
    source = source_of(body).replace("@pl.jit()", HELPERS + "@pl.jit()")
    races = [each for each in launch(source) if each.code == "race"]
    assert races and all(each.edits for each in races)
    assert [each for each in launch(applied(source, races[0].edits)) if each.code != "undefined-data"] == []


def test_a_loop_with_no_event_gets_one_in_each_direction():
    reader = "for i in pl.range(n):\n    pl.add(a, result[0:1, 0:64], 1.0)"
    source = source_of(mixed("for i in pl.range(n):\n    pl.move(result, acc)", reader))
    (finding,) = launch(source)
    assert [each for each in launch(applied(source, finding.edits)) if each.code != "undefined-data"] == []


COUNTER = "counter = pl.make_tensor(pl.make_ptr(h, dtype=pl.DT_INT32), [1], [1])\nme = pl.get_block_idx()\n"
HANDOVERS = {
    "a lock": """\
while pl.atomic_cas(counter, 0, 0, 1) != 0:
    pass
pl.load(a, out, [0, 0])
sync(MTE2, V)
pl.add(a, a, 1.0)
sync(V, MTE3)
pl.store(out, a, [0, 0])
pl.atomic_store(counter, 0, 0)""",
    "a flag": """\
if me == 0:
    pl.expands(a, 1.0)
    sync(V, MTE3)
    pl.store(work, a, [0, 0])
    pl.atomic_store(counter, 0, 1)
else:
    while pl.atomic_load(counter, 0) == 0:
        pass
    pl.load(b, work, [0, 0])""",
    "the last ticket": """\
pl.expands(a, 1.0)
sync(V, MTE3)
pl.store(work, a, [me, 0])
if pl.atomic_add(counter, 0, 1) == 2:
    pl.load(b, work, [(me + 1) % 3, 0])""",
}


@pytest.mark.parametrize("body", HANDOVERS.values(), ids=HANDOVERS)
def test_an_atomic_that_does_not_wait_for_a_store_gets_a_flag(body):
    start = "pl.atomic_store(counter, 0, 0)\npl.system.sync_all(core_type=Cores.AIV_ONLY)\n"
    source = source_of(COUNTER + start + body)
    (finding,) = launch(source, 3)
    assert "does not wait for MTE3" in finding.help
    assert launch(applied(source, finding.edits), 3) == []


def test_a_tile_too_large_for_each_block_s_part_is_only_an_overrun():
    body = "me = pl.get_block_idx()\npl.expands(a, me)\nsync(V, MTE3)\npl.store(out, a[0:1, 0:32], [0, 24 * me])"
    assert [each.code for each in launch(source_of(body), 2)] == ["race"]
    assert [each.code for each in launch(source_of(body), 3)] == ["out-of-bounds"]


def test_an_overrun_is_not_also_a_race():
    body = "me = pl.get_block_idx()\npl.expands(a, me)\nsync(V, MTE3)\npl.store(out, a, [me, 8 - 8 * me])"
    assert [each.code for each in launch(source_of(body), 2)] == ["out-of-bounds"]
