"""How `not-portable` findings reach the user, and what `strict` does with them."""

import json
import subprocess
import sys
import warnings

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe

Row = pl.Tensor[[1, 64], pl.DT_FP32]


@pytest.fixture(autouse=True)
def nothing_ignored(monkeypatch):
    monkeypatch.delenv("TILEPIPE_IGNORE")


def row_at(address, mutex):
    kind = pl.TileType([1, 64], pl.DT_FP32)  # helper
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex]).current()


@pl.jit()
def lenient(x: Row, out: Row, n: pl.DT_INT64):  # heading
    with pl.section_vector():
        first, second = row_at(0, 0), row_at(256, 1)
        for _ in pl.range(3):
            pl.load(first, pl.make_tensor(x, [1, 64], [64, n]), [0, 0])  # strided
        if 5 < n < 9:  # chained
            pl.expands(row_at(address=512, mutex=2), 0.0)  # never runs
        pl.add(second, first, first)
        pl.store(out, second, [0, 0])


def line_of(comment):
    with open(__file__) as source:
        return next(number for number, text in enumerate(source, 1) if text.endswith(f"  # {comment}\n"))


def launch(step=1, blocks=1):
    x, out = np.arange(64, dtype=np.float32).reshape(1, 64), np.zeros((1, 64), np.float32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lenient[blocks](x, out, step)
    assert np.array_equal(out, 2 * x if step == 1 else 0 * x)
    return [each.message.finding for each in caught]


def lines(findings):
    return [finding.locations[0].line for finding in findings]


COMPILED = sorted(map(line_of, ("helper", "heading", "chained", "never runs")))


def test_one_launch_names_every_line_once_and_gives_the_right_values():
    findings = launch()
    assert lines(findings) == COMPILED
    assert {(each.code, each.severity, each.count) for each in findings} == {("not-portable", "warning", 1)}


def test_a_later_launch_repeats_them():
    launch()
    assert lines(launch()) == COMPILED


def test_the_help_gives_the_portable_spelling_of_each_form_on_the_line():
    by_line = {finding.locations[0].line: finding for finding in launch()}
    assert by_line[line_of("chained")].help == "write `5 < n and n < 9`"
    assert by_line[line_of("never runs")].help == "write `row_at(512, 2)`"
    assert by_line[line_of("helper")].help == "write `pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)`"
    assert "x: pl.Tensor[[1, 64], pl.DT_FP32]" in by_line[line_of("heading")].help


def test_a_rule_about_run_time_values_joins_them_once_for_all_blocks_and_iterations():
    findings = [each for each in launch(step=0, blocks=4) if each.locations[0].line == line_of("strided")]
    assert [each.count for each in findings] == [1]
    assert "moves 64 adjacent ones" in findings[0].message


def test_two_rules_on_one_line_make_one_finding():
    @pl.jit()
    def kernel(n: pl.DT_INT64):
        pl.make_tile(pl.TileType([8, 4], pl.DT_FP32), addr=0)

    with pytest.warns(tilepipe.KernelWarning) as caught:
        kernel(1)
    (finding,) = [each.message.finding for each in caught]
    assert {note.split(",")[0] for note in finding.notes} >= {"rule tile-type-by-keyword", "rule whole-blocks"}
    assert "[8, 8]" in finding.help and "shape=" in finding.help


def test_strict_runs_the_kernel_and_then_raises_with_every_finding():
    out = np.zeros((1, 64), np.float32)
    with tilepipe.options(strict=True), pytest.raises(tilepipe.KernelError) as raised:
        lenient(np.ones((1, 64), np.float32), out, 1)
    assert lines(each for each in raised.value.findings if each.severity == "error") == COMPILED
    assert (out == 2).all()


def test_strict_makes_other_warnings_errors_too():
    @pl.jit()
    def kernel(bits: pl.DT_INT64):
        with pl.section_vector():
            pl.set_vec_mask(0, bits)

    with tilepipe.options(strict=True), pytest.raises(tilepipe.KernelError, match=r"error\[vector-mask\]"):
        kernel(1)


@pytest.mark.parametrize("settings", [{"ignore": "not-portable"}, {"check": "off"}], ids=str)
def test_strict_has_nothing_to_raise_for_what_is_not_reported(settings):
    with tilepipe.options(strict=True, **settings):
        assert launch() == []


def test_a_comment_silences_its_line_alone():
    @pl.jit()
    def kernel(scale: pl.DT_FP32):
        first = second = scale  # tilepipe: ignore[not-portable]
        first = second = first + second  # loud

    with pytest.warns(tilepipe.KernelWarning) as caught:
        kernel(2)  # tilepipe: ignore[not-portable]
    assert lines([each.message.finding for each in caught]) == [line_of("loud")]


def test_a_finding_about_an_argument_is_at_the_launch():
    @pl.jit()
    def kernel(scale: pl.DT_FP32):
        pass

    with pytest.warns(tilepipe.KernelWarning, match="needs a Python float for `scale`") as caught:
        kernel(2)  # launch
    assert lines([each.message.finding for each in caught]) == [line_of("launch")]


@pytest.mark.parametrize("value", ["maybe", 2, None])
def test_strict_takes_only_true_or_false(value):
    with pytest.raises(ValueError, match="strict must be true or false"), tilepipe.options(strict=value):
        pass


SCRIPT = """
import pypto_pro.language as pl

@pl.jit()
def kernel(n: pl.DT_INT64):
    first = second = n

def test_kernel():
    kernel(1)

if __name__ == "__main__":
    test_kernel()
"""


@pytest.mark.parametrize(("flags", "status", "severity"), [([], 0, "warning"), (["--strict"], 1, "error")])
def test_the_command_fails_only_with_the_flag(tmp_path, flags, status, severity):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "tilepipe", "run", *flags, "--json", "out.json", "script.py"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == status
    (finding,) = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert (finding["code"], finding["severity"], finding["locations"][0]["line"]) == ("not-portable", severity, 6)


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--tilepipe-strict"], 1)])
def test_pytest_fails_only_with_the_flag(tmp_path, flags, status):
    (tmp_path / "test_script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "pytest", "--tilepipe", *flags, "test_script.py"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == status
