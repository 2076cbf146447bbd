"""Forms that the device takes, although a rule refuses one much like them; and more forms of some rules."""

import runpy

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from tools.generate.rule_examples import script_of

GROUP = "group = pl.make_tile_group(type=pl.TileType(shape=[8, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids={})\n"
VIEW = "bits = pl.reinterpret({}, dtype=pl.DT_INT32, shape=[8, 8])"
HALVES = "halves = pl.make_tensor(pl.make_ptr(p, dtype=pl.DT_FP16), [32, 32], [32, 1])\n"
IN_TWO_LOOPS = (
    "# in a vector function\nfor i in pl.range(2):\n    for j in pl.range(2):\n"
    "        s = vf.load_align(a, vf.create_addr_reg({}, dtype=pl.DT_FP32))"
)

IN_BOTH = {
    "names in an annotation": "N = 64\nD = pl.DT_FP32\ndef use(t: pl.Tensor[[N, N], D]):\n    pass\nuse(x)",
    "a helper's default": "def fill(t, value=0.0):\n    pl.expands(t, value)\nfill(a)",
    "a type from a helper": "def kind():\n    return pl.TileType(shape=[8, 8], dtype=pl.DT_FP32)\n"
    "c = pl.make_tile(kind(), addr=0)",
    "numbers from host objects": 'D = {"rows": 8}\nclass C:\n    cols = 8\nc = tile([D["rows"], C.cols], pl.DT_FP32)',
    "constants": "T = (1, 2)\nk = len(T) + sum(T) + 2**3 + float(3) + math.pi + int(math.sqrt(16))",
    "an enum from a host tuple": "TYPES = (pl.DT_FP32, pl.DT_FP16)\nc = tile([8, 16], TYPES[1])",
    "a host string": 'MODE = "fast"\nif MODE in ("fast", "quick") and MODE != "slow":\n    pl.expands(a, 0.0)',
    "None on the host": "BIAS = None\nif BIAS is None and p is not None:\n    pl.expands(a, 0.0)",
    "a helper that Python computes": "def twice(k: int):\n    return k**2\nk = twice(3)",
    "computed mutex ids": GROUP.format("[0] + list(range(1, 3))"),
    "a dead branch": "OLD = False\nif OLD:\n    k = 0 < n < 2",
    "a column of whole blocks": "column = pl.make_tile(pl.TileType(shape=[16, 1], dtype=pl.DT_FP32), addr=0)\n"
    "pl.load(column, pl.make_tensor(x, [16, 1], [1, 1]), [0, 0])",
    "offsets by keyword": "pl.load(a, x, offsets=[0, 0])\npl.store(x, a, offsets=[0, 0])",
    "a mask carried through logic": "# in a vector function\nk = vf.gt(r, 0.0, m)\nfor i in pl.range(2):\n"
    "    k = vf.and_(k, m, m)",
    "any row stride": "pl.load(a, pl.make_tensor(x, [16, 64], [200, 1]), [0, 0])",
    "a transposing load": "pl.load(tile([16, 64], pl.DT_FP32, Vec, pl.DN), x, [0, 0], order=[1, 0])",
    "an open valid shape": "kind = pl.TileType(shape=[8, 8], dtype=pl.DT_FP32, valid_shape=[-1, -1])\n"
    "pl.set_validshape(pl.make_tile(kind, addr=0), [n, 8])",
    "65 rows in UB": "c = tile([65, 32], pl.DT_FP16, Vec, pl.NZ)\npl.set_validshape(c, [64, 32])\n"
    "pl.insert(tile([64, 32], pl.DT_FP16, Mat, pl.NZ), c, [0, 0])",
    "NZ into ZN": "pl.insert(tile([32, 32], pl.DT_FP16, Mat, pl.ZN), tile([16, 16], pl.DT_FP16, Vec, pl.NZ), [0, 16])",
    "any row of an insert": "part = tile([16, 16], pl.DT_FP16, Vec, pl.NZ)\n"
    "pl.insert(tile([32, 32], pl.DT_FP16, Mat, pl.NZ), part, [3, 0])",
    "a scaled store of FP32": "# in a cube section\npl.store(x, acc, [0, 0], scale=0.5)",
    "an unscaled store of sums": "# in a cube section\n"
    + HALVES
    + "pl.store(halves, tile([32, 32], pl.DT_INT32, Acc, pl.NZ), [0, 0])",
    "ReLU to one core": "# in a cube section\n"
    "pl.move(tile([32, 32], pl.DT_FP32), acc, relu_pre_mode=pl.ReluPreMode.NormalRelu)",
    "a vector function in another": "# in a vector function\n@pl.vector_function\ndef put(t, v, k):\n"
    "    vf.store_align(t, v, k)\nput(b, r, m)",
    "counts in a mask's own dtype": "# in a vector function\nk = vf.update_mask(n, dtype=pl.DT_UINT32)\n"
    "s = vf.unsqueeze(k)",
    "a nested mask": "# in a vector function\ns = vf.add(r, r, vf.update_mask(n, dtype=pl.DT_FP32))",
    "a scalar that changes type": "# in a vector function\nk = n\nk = f * 2.0\nk = n // 2 + n % 2",
    "masks in a tuple": "# in a vector function\nu, k = vf.load_unalign_init(), vf.create_mask()",
    "a literal None for a depth": GROUP.format("[0], depth=None"),
    "a carried register": "# in a vector function\nfor i in pl.range(2):\n    r = vf.add(r, r, m)",
}
ONLY_TODAY = {
    "a view of a group": GROUP.format("[0, 1]") + VIEW.format("group"),
    "a view of an only slot": GROUP.format("[0]") + VIEW.format("group.next()"),
    "a view of a constant slot": GROUP.format("[0, 1]") + VIEW.format("group[1]"),
    "a scale to BF16": "# in a cube section\n"
    + HALVES.replace("FP16", "BF16")
    + "pl.store(halves, acc, [0, 0], scale=2.0)",
    "a constant quotient": "# in a vector function\nN = 64\ns = vf.muls(r, 1.0 / N, m)",
    "abs": "k = abs(n)",
    "a run-time stride of an address register": IN_TWO_LOOPS.format("n * 0, 64"),
}
REFUSED = {
    "a slot by a run-time index": ("view-of-rotating-slot", GROUP.format("[0, 1]") + VIEW.format("group[n]")),
    "a slot through a helper": (
        "view-of-rotating-slot",
        GROUP.format("[0, 1]") + f"def view(t):\n    {VIEW.format('t')}\nview(group.current())",
    ),
    "a column stride by set_stride": ("contiguous-rows", "pl.set_stride(x, [1, 64])\npl.store(x, a, [0, 0])"),
    "a run-time column stride": ("contiguous-rows", "pl.load(a, pl.make_tensor(x, [16, 64], [128, n + 1]), [0, 0])"),
    "a run-time loop bound": (
        "loop-bounds-in-16-bits",
        "# in a vector function\nfor i in pl.range(n - 2):\n    vf.store_align(b, r, m)",
    ),
    "a fixed valid shape of a group": (
        "fixed-valid-shape",
        GROUP.format("[0]").replace("FP32", "FP32, valid_shape=[8, 8]") + "pl.set_validshape(group.next(), [n, 8])",
    ),
    "a host type in a tuple": (
        "host-value",
        "KINDS = (pl.TileType(shape=[8, 8], dtype=pl.DT_FP32),)\nc = pl.make_tile(KINDS[0], addr=0)",
    ),
    "a local None": ("identity-test", "def fill(t, value=None):\n    if value is None:\n        pass\nfill(a)"),
    "a constant chain in a computed helper": (
        "chained-comparison",
        "def small(k):\n    return 0 < k < 3\nk = small(2)",
    ),
    "an index where a stride would fit": ("address-register-with-strides", IN_TWO_LOOPS.format("j, 0")),
    "a built-in that the parser lacks": ("python-function", "k = pow(2, 3)"),
}
REFUSED_IN_AUGUST = {
    "address registers in a tuple": (
        "sequence-of-address-registers",
        "# in a vector function\nfor i in pl.range(2):\n    u, w = vf.create_addr_reg(i, 64), vf.create_addr_reg(i, 8)",
    ),
    "is_reg": ("implicit-argument", "# in a vector function\nk = vf.load_align(a, 0, is_reg=False)"),
    "a run-time count": ("constant-stride-keywords", "# in a vector function\ns = vf.load(a, count=n)"),
    "a run-time stride": ("constant-stride-keywords", "# in a vector function\nvf.store(b, r, 3, repeat_stride=n)"),
    "a depth that holds None": ("none-as-an-argument", "depth = None\n" + GROUP.format("[0], depth=depth")),
    "a partner under another name": (
        "partner-from-a-group",
        "# in a pipeline\n@pl.pipeline.stage\ndef take(shared, group):\n    slot = shared.next()\n"
        "    left = group.current()\n    pl.move(left, slot)\n"
        "shared = pl.make_tile_group(type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, "
        "target_memory=pl.MemorySpace.Mat), addrs=0, mutex_ids=[0, 1], fwd_ids=[0, 1], bwd_ids=[2, 3])\n"
        "for i in pl.range(n):\n    with pl.section_vector():\n        produce(shared, parts)\n"
        "    with pl.section_cube():\n        take(shared, lefts)",
    ),
}


def rules_broken(form, dialect, folder):
    (folder / "form.py").write_text(script_of(form + "\n", dialect))
    ignored = ["race", "undefined-data", "tile-overlap"]
    with tilepipe.options(dialect=dialect, ignore=ignored, strict=True):
        try:
            runpy.run_path(str(folder / "form.py"))
        except tilepipe.KernelError as error:
            return [note for finding in error.findings for note in finding.notes or [finding.code]]
    return []


@pytest.mark.parametrize("dialect", ["latest", "2026-08"])
@pytest.mark.parametrize("name", IN_BOTH)
def test_clean_in_both_dialects(name, dialect, tmp_path):
    assert rules_broken(IN_BOTH[name], dialect, tmp_path) == []


@pytest.mark.parametrize("name", ONLY_TODAY)
def test_clean_today(name, tmp_path):
    assert rules_broken(ONLY_TODAY[name], "latest", tmp_path) == []


@pytest.mark.parametrize("name", REFUSED)
def test_another_form_of_a_rule_is_found(name, tmp_path):
    rule, form = REFUSED[name]
    assert any(note.startswith(f"rule {rule},") for note in rules_broken(form, "latest", tmp_path))


@pytest.mark.parametrize("name", REFUSED_IN_AUGUST)
def test_a_form_that_augusts_compiler_refuses(name, tmp_path):
    rule, form = REFUSED_IN_AUGUST[name]
    for dialect in ("2026-08", "latest"):
        is_found = any(note.startswith(f"rule {rule},") for note in rules_broken(form, dialect, tmp_path))
        assert is_found == (dialect == "2026-08")


def test_a_pointer_is_none_when_the_launch_passes_none(strict):
    @pl.jit()
    def kernel(bias: pl.Ptr[pl.DT_FP32], out: pl.Tensor[[1], pl.DT_FP32]):
        out[0] = -1.0
        if bias is not None:
            out[0] = pl.make_tensor(bias, [1], [1])[0]

    out = np.zeros(1, np.float32)
    for bias, expected in [(None, -1), (np.float32([7]), 7), (None, -1)]:
        kernel(bias, out)
        assert out[0] == expected


def test_fillpad_in_l1_still_refuses_tiles_that_declare_different_valid_shapes(tmp_path):
    placed = "pl.make_tile(pl.TileType(shape=[32, 32], dtype=pl.DT_FP16, target_memory=Mat, valid_shape={}), addr=0)"
    form = f"# in a cube section\npl.fillpad({placed.format([32, 32])}, {placed.format([16, 32])})"
    with pytest.raises(tilepipe.CompileError, match="one TileType"):
        rules_broken(form, "latest", tmp_path)
