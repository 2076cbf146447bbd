"""The examples of docs/findings.md give what it says."""

import ast
import re
from pathlib import Path

import pypto_pro.language as pl
import pytest

import tilepipe
from race_kit import launch, source_of, story_of, twin
from tilepipe.findings import CODES

PAGE = (Path(__file__).parents[2] / "docs" / "findings.md").read_text()
EXAMPLES = {
    code: (language, settings, text)
    for code, language, settings, text in re.findall(r"### `([a-z-]+)`.*?```(\w+)([^\n]*)\n(.*?)```", PAGE, re.S)
}


def test_every_code_has_an_example():
    assert sorted(EXAMPLES) == sorted(CODES)


@pytest.mark.parametrize("code", [code for code, example in EXAMPLES.items() if example[0] == "diff"])
def test_the_fault_gets_its_code_and_the_repair_nothing(code):
    _, settings, diff = EXAMPLES[code]
    settings = {name: ast.literal_eval(value) for name, value in re.findall(r"(\w+)=(\S+)", settings)}
    faulty, repaired = (source_of(twin(diff, repaired)) for repaired in (False, True))
    assert [each.code for each in launch(faulty, **settings)] == [code]
    settings.pop("timeout", None)
    assert [story_of(each, repaired) for each in launch(repaired, **settings)] == []


def test_a_kernel_without_text():
    names = {"pl": pl}
    exec(EXAMPLES["no-source"][2], names)
    with pytest.raises(tilepipe.CompileError) as caught:
        pl.jit(names["kernel"])(1)
    assert [each.code for each in caught.value.findings] == ["no-source"]
