"""The examples of docs/findings.md give what it says."""

import ast
import re
import textwrap

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit.twins import twin
from tilepipe.findings import CODES
from tools import ROOT
from tools.kernel_text import findings_of, module_of

PAGE = (ROOT / "docs" / "findings.md").read_text()
EXAMPLES = {
    code: (language, settings, text)
    for code, language, settings, text in re.findall(r"### `([a-z-]+)`.*?```(\w+)([^\n]*)\n(.*?)```", PAGE, re.S)
}
KERNEL = re.search(r"## The examples.*?```python\n(.*?)```", PAGE, re.S)[1]
NAMES = {"pl": pl, "Space": pl.MemorySpace, "Cores": pl.SyncCoreType, **pl.PipeType.__members__}

pytestmark = pytest.mark.usefixtures("strict")


def source_of(body):
    if "pl.section_" not in body:
        body = "with pl.section_vector():\n" + textwrap.indent(body, "    ")
    return KERNEL + textwrap.indent(body, "    ") + "\n"


def launch(source, blocks=1, **options):
    x = np.arange(4096, dtype=np.float32).reshape(64, 64)
    with module_of(source, given=NAMES) as names, tilepipe.options(**options):
        findings = findings_of(lambda: names["kernel"][None, blocks](x, (x % 5).astype(np.float16), 0 * x, 4))
    return [each for each in findings if each.severity != "note"]


def settings_of(text):
    return {name: ast.literal_eval(value) for name, value in re.findall(r"(\w+)=(\S+)", text)}


def test_every_code_has_an_example():
    assert sorted(EXAMPLES) == sorted(CODES)


@pytest.mark.parametrize("code", [code for code, example in EXAMPLES.items() if example[0] == "diff"])
def test_the_fault_gets_its_code_and_the_repair_nothing(code):
    _, settings, diff = EXAMPLES[code]
    settings = settings_of(settings)
    faulty, repaired = (source_of(twin(diff, repaired)) for repaired in (False, True))
    assert [each.code for each in launch(faulty, **settings)] == [code]
    settings.pop("timeout", None)
    assert launch(repaired, **settings) == []


@pytest.mark.parametrize("code", re.findall(r"### `([a-z-]+)`", PAGE.partition("## Advice")[2]))
def test_an_example_of_advice_earns_its_note_and_no_finding(code):
    _, settings, text = EXAMPLES[code]
    with tilepipe.record(timeline=True) as run:
        assert launch(source_of(text), **settings_of(settings)) == []
    assert code in [note.code for note in run.launches[0].timeline.advice]


def test_a_kernel_without_text():
    names = {"pl": pl}
    exec(EXAMPLES["no-source"][2], names)
    with pytest.raises(tilepipe.CompileError) as caught:
        pl.jit(names["kernel"])(1)
    assert [each.code for each in caught.value.findings] == ["no-source"]
