"""Small kernels as text. Lines that start with `-` are only in the faulty twin, and with `+` only in the repaired."""

import re
import textwrap

import numpy as np

import tilepipe
from tools.kernel_text import findings_of, module_of

PRELUDE = """\
import pypto_pro.language as pl
S, V, M, MTE1, MTE2, MTE3, FIX = (pl.PipeType[name] for name in ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"))
Space, Mode, Cores = pl.MemorySpace, pl.CrossCoreSyncMode, pl.SyncCoreType
Floats, Halves = pl.Tensor[[64, 64], pl.DT_FP32], pl.Tensor[[64, 64], pl.DT_FP16]
ROW, SQUARE = pl.TileType([1, 64], pl.DT_FP32), pl.TileType([64, 64], pl.DT_FP32)
L1, L0A, L0B = (pl.TileType([64, 64], pl.DT_FP16, space) for space in (Space.Mat, Space.Left, Space.Right))
L0C = pl.TileType([64, 64], pl.DT_FP32, Space.Acc)
def sync(source, target, event_id=0):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event_id)
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event_id)
def square_of(h, phase=None):
    mat, acc = pl.make_tile(L1, addr=0), pl.make_tile(L0C, addr=0)
    left, right = pl.make_tile(L0A, addr=0), pl.make_tile(L0B, addr=0)
    pl.load(mat, h, [0, 0])
    sync(MTE2, MTE1)
    pl.move(left, mat)
    pl.move(right, mat)
    sync(MTE1, M)
    pl.matmul(acc, left, right, phase=phase)
    return acc
vf = pl.Vf
@pl.vector_function
def copy_through(source, middle, target, barrier):
    every = vf.create_mask()
    vf.store_align(middle, vf.load_align(source), every)
    if barrier:
        vf.mem_bar(mode=pl.MemBarMode.VST_VLD)
    vf.store_align(target, vf.load_align(middle), every)
@pl.jit()
def kernel(x: Floats, h: Halves, out: Floats, work: Floats, n: pl.DT_INT64):
    a = pl.make_tile(ROW, addr=0x10000)
    b = pl.make_tile(ROW, addr=0x10100)
    c = pl.make_tile(ROW, addr=0x10200)
"""


def twin(diff, repaired):
    """The text of one twin. Without markers both are the same."""
    lines = textwrap.dedent(diff).strip("\n").splitlines()
    if any(line.startswith(("-", "+")) for line in lines):
        lines = [line[1:] for line in lines if not line.startswith("-" if repaired else "+")]
    return textwrap.dedent("\n".join(lines))


def source_of(body):
    """A body without a section runs on the vector cores."""
    if "pl.section_" not in body:
        body = "with pl.section_vector():\n" + textwrap.indent(body, "    ")
    return PRELUDE + textwrap.indent(body, "    ") + "\n"


def launch(source, blocks=1, n=4, notes=False, **options):
    x = np.arange(4096, dtype=np.float32).reshape(64, 64)
    arguments = x, (x % 5).astype(np.float16), np.zeros_like(x), np.zeros_like(x), n
    with module_of(source) as names, tilepipe.options(**options):
        findings = findings_of(lambda: names["kernel"][None, blocks](*arguments))
    return [each for each in findings if notes or each.severity != "note"]


def run(body, **settings):
    return launch(source_of(twin(body, True)), **settings)


def story_of(finding, source):
    """All its words, with the lines that it blames."""
    with module_of(source):
        return str(finding)


def assert_twins(diff, grade, *words, **settings):
    """The faulty twin gets one finding, such as "error[race]", that holds the words. The repaired twin gets none."""
    repaired = source_of(twin(diff, True))
    assert [story_of(each, repaired) for each in launch(repaired, **settings)] == []
    faulty = source_of(twin(diff, False))
    findings = launch(faulty, **settings)
    stories = [story_of(each, faulty) for each in findings]
    assert [f"{each.severity}[{each.code}]" for each in findings] == [grade], "\n".join(stories)
    for word in words:
        assert word in stories[0], stories[0]
    return findings[0]


def with_help_applied(source, findings):
    lines = source.splitlines()
    additions = [
        (int(number) - (side == "before"), int(number), added)
        for finding in findings
        for side, number, added in re.findall(r"add (before|after) line (\d+):((?:\n    .*)+)", finding.help)
    ]
    assert additions, findings
    indents = [re.match(" *", line)[0] for line in lines]
    for position, number, added in sorted(additions, reverse=True):
        lines[position:position] = [indents[number - 1] + line.strip() for line in added.strip().splitlines()]
    return "\n".join(lines) + "\n"
