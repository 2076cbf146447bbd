"""Source as people save it."""

import ast
import linecache
import os
import sys
import textwrap

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_refused

SOURCE = """\
import pypto_pro.language as pl

def 加倍(数):  # 辅助函数
    return 2 * 数

@pl.jit(
    auto_mutex=True,
)
def kernel(out: pl.Tensor[[4], pl.DT_INT64]):
    '''说明
that goes on at the margin'''
    for 序号 in pl.range(4):
# 顶格的注释
        out[序号] = 加倍(序号) + \\
1
"""


def indented(text):
    return textwrap.indent(text, "    ")


def nested(header, footer):
    imports, _, rest = SOURCE.partition("@pl.jit")
    return f"{imports}{header}\n{indented('@pl.jit' + rest)}{footer}\n"


POSTPONED = "from __future__ import annotations\n"
FACTORY = nested("def make(size):", "    return kernel\nkernel = make(4)").replace("[[4]", "[[size]")
SPELLINGS = {
    "plain": SOURCE,
    "CRLF": SOURCE.replace("\n", "\r\n"),
    "CR": SOURCE.replace("\n", "\r"),
    "BOM": "\ufeff" + SOURCE,
    "GBK": ("# -*- coding: gbk -*-\r\n" + SOURCE).encode("gbk"),
    "tabs": SOURCE.replace("    ", "\t"),
    "no last newline": SOURCE.rstrip(),
    "form feed and line separator": "\f\n# \u2028 \x1c\n" + SOURCE,
    "alias": SOURCE.replace("as pl", "as 语言").replace("pl.", "语言."),
    "full name": SOURCE.replace(" as pl", "").replace("pl.", "pypto_pro.language."),
    "from the package": SOURCE.replace("import pypto_pro.language", "from pypto_pro import language"),
    "single names": SOURCE.replace("import pypto_pro.language as pl", "from pypto_pro.language import *").replace(
        "pl.", ""
    ),
    "postponed": POSTPONED + SOURCE,
    "quoted and postponed": POSTPONED + SOURCE.replace("pl.Tensor[[4], pl.DT_INT64]", "'pl.Tensor[[4], pl.DT_INT64]'"),
    "in a function": FACTORY,
    "in a function, postponed": POSTPONED + FACTORY,
    "in a class": POSTPONED + nested("class Ops:\n    SIZE = 4", "kernel = Ops().kernel").replace("[[4]", "[[SIZE]"),
    "static method": nested("class Ops:\n    @staticmethod", "kernel = Ops.kernel"),
    "in try and if": nested("try:\n  if True:", "except ImportError: pass"),
    "redefined": SOURCE.replace("2 * ", "3 * ") + SOURCE,
}


def assert_runs(kernel):
    kernel(out := np.zeros(4, np.int64))
    assert out.tolist() == [1, 3, 5, 7]


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_result(load, name):
    source = SPELLINGS[name]
    assert_runs(load(source if isinstance(source, bytes) else source.encode(), "算子 文件").kernel)


@pytest.mark.parametrize("name", ["plain", "CRLF", "BOM", "GBK", "tabs"])
def test_carets_line_up_under_chinese_text(load, name):
    source = SPELLINGS[name]
    encoding = "gbk" if isinstance(source, bytes) else "utf-8"
    source = source if isinstance(source, bytes) else source.encode()
    kernel = load(source.replace("加倍(序号)".encode(encoding), "加倍(未知)".encode(encoding)), "算子").kernel
    place, text, carets = str(assert_refused("undefined-name", "未知", kernel, None)).splitlines()[1:4]
    assert "算子.py" in place
    # A Chinese character takes two columns, as it takes two bytes in GBK.
    assert carets == " " * len(text.partition("未知")[0].encode("gbk")) + "^^^^"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode paths")
def test_a_path_in_another_encoding(load):
    assert_runs(load(SOURCE.encode(), os.fsdecode("算子".encode("gbk"))).kernel)


def test_a_helper_sees_the_names_of_its_own_module(load, monkeypatch, tmp_path):
    (tmp_path / "doubling_helpers.py").write_text("FACTOR = 2\ndef scale(x):\n    return FACTOR * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    source = "import doubling_helpers\nFACTOR = 9\n" + SOURCE.replace("2 * 数", "doubling_helpers.scale(数)")
    assert_runs(load(source.encode()).kernel)


def test_a_kernel_is_what_its_file_said_when_it_was_defined(load, tmp_path):
    first = load(SOURCE.encode(), "edited")
    (tmp_path / "edited.py").write_text(SOURCE.replace("2 * ", "300 * ").replace("range(4)", "range(1)"))
    linecache.checkcache()
    assert_runs(first.kernel)


def test_kernels_and_helpers_can_be_in_notebook_cells(monkeypatch):
    """As IPython does it: each statement is compiled alone, and only `linecache` has the text."""
    names = {}
    helper, _, kernel = SOURCE.partition("@pl.jit")
    for number, cell in enumerate([helper, "@pl.jit" + kernel]):
        file = f"<ipython-input-{number}-0123456789ab>"
        monkeypatch.setitem(linecache.cache, file, (len(cell), None, cell.splitlines(keepends=True), file))
        for statement in ast.parse(cell).body:
            exec(compile(ast.Module([statement], []), file, "exec"), names)
    assert_runs(names["kernel"])


def test_a_kernel_without_source_says_so():
    exec(compile(SOURCE, "<stdin>", "exec"), names := {})
    with pytest.raises(tilepipe.CompileError, match="source of `kernel` cannot be read") as caught:
        names["kernel"](None)
    assert caught.value.findings[0].code == "no-source"


def test_a_lambda_is_no_helper():
    double = lambda x: 2 * x  # noqa: E731

    @pl.jit
    def kernel(n: pl.DT_INT32):
        double(n)

    assert_refused("unsupported", "lambda x", kernel, 1)


@pytest.mark.parametrize(
    ("code", "parameters"),
    [
        ("type-mismatch", "x"),
        ("type-mismatch", "x: int"),
        ("type-mismatch", "x: pl.Tensor[pl.DT_FP16]"),
        ("shape-mismatch", "x: pl.Tensor[[0], pl.DT_FP16]"),
        ("shape-mismatch", "x: pl.Tensor[[..., 4], pl.DT_FP16]"),
        ("layout-mismatch", "x: pl.Tensor[[4, 4], pl.DT_FP16, pl.ZZ]"),
        ("dtype-mismatch", "x: pl.DT_FP8E5M2"),
        ("undefined-name", "x: 'Missing'"),
        ("unsupported", "*x"),
    ],
)
def test_a_bad_parameter_is_refused_at_its_line(load, code, parameters):
    module = load(f"import pypto_pro.language as pl\n@pl.jit\ndef kernel({parameters}):\n    pl.trap()")
    assert_refused(code, parameters, module.kernel, 1)
