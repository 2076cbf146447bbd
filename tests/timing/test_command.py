"""`tilepipe run` with --profile and --trace."""

import collections
import io
import json
import re
import subprocess
import sys

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import tile
from tilepipe.cli import main
from tilepipe.report import chrome_trace, profile
from tools import ROOT

EXAMPLE = ROOT / "examples" / "double_buffering.py"


def run(*args, cwd):
    command = [sys.executable, "-m", "tilepipe", "run", *map(str, args)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    outputs = "--trace", "trace.json", "--report", "report.html", "--json", "run.json"
    result = run("--profile", *outputs, EXAMPLE, cwd=folder)
    assert (result.returncode, result.stderr) == (0, "")
    assert "double_buffer" in (folder / "report.html").read_text()
    return result.stdout, json.loads((folder / "trace.json").read_text()), folder / "run.json"


def test_the_profile_shows_the_gain_of_a_second_buffer(example):
    single, double, _ = example[0].split("\n\n")
    before, after = (float(re.search(r"predicted ([\d.]+) us", text)[1]) for text in (single, double))
    assert after < 0.8 * before
    assert "bound by waits between pipes" in single
    low, high = map(float, re.search(r"likely ([\d.]+) to ([\d.]+) us", single).groups())
    assert low < before < high
    # The kernel reads 2 MiB from memory, at 1.6 TB/s.
    assert f"memory {2**21 / 1.6e6:.2f} us" in single
    assert re.search(r"\n( +[\d.]+){3}  double_buffering.py:\d+  pl\.exp", single)
    assert re.search(r"vector MTE2 +#+\.+ +\d+%", single)
    assert re.search(r"pl\.load\(tile.*\n +MTE2 waits for `store` on MTE3 at double_buffering.py:\d+", single)
    assert "note[single-buffer]" in single and "single-buffer" not in double


def test_the_json_file_has_the_times_that_compare_reads(example, capsys):
    data = json.loads(example[2].read_text())
    assert data["version"] == 1
    for launch in data["launches"]:
        assert {"kernel", "block_dim", "findings"} < launch.keys()
        prediction = launch["prediction"]
        assert f"{launch['kernel']}: predicted {prediction['duration_us']:.2f} us" in example[0]
        source = EXAMPLE.read_text().splitlines()
        names = [re.search(r"pl\.(\w+)", source[line["line"] - 1])[1] for line in prediction["lines"]]
        assert names == ["load", "exp", "add", "div", "store"]
    slower = example[2].with_name("slower.json")
    data["launches"][1]["prediction"] = data["launches"][0]["prediction"]
    slower.write_text(json.dumps(data))
    assert [main(["compare", str(example[2]), str(new)]) for new in (example[2], slower)] == [0, 1]
    assert re.search("double_buffer .* too slow", capsys.readouterr().out)


def test_the_trace_has_a_track_for_each_pipe_and_arrows_from_signal_to_wait(example):
    trace = example[1]
    assert trace["otherData"] == {"format": "tilepipe-trace", "version": 1, "times": "predicted", "left_out": []}
    by_phase = collections.defaultdict(list)
    for event in trace["traceEvents"]:
        by_phase[event["ph"]].append(event)
    cores = {event["pid"]: event["args"]["name"] for event in by_phase["M"] if event["name"] == "process_name"}
    names = {e["tid"]: (cores[e["pid"]], e["args"]["name"]) for e in by_phase["M"] if e["name"] == "thread_name"}
    assert {(f"vector {core}", pipe) for core in range(4) for pipe in ("V", "MTE2", "MTE3")} < set(names.values())
    work = collections.Counter(event["name"] for event in by_phase["X"] if event["cat"] == "work")
    assert work == dict.fromkeys(("load", "exp", "add", "div", "store"), 2 * 32)
    syncs = {(event["cat"], event["name"]) for event in by_phase["X"] if event["cat"] in ("wait", "signal")}
    assert syncs == {("wait", "lock"), ("signal", "unlock")}

    def spans(tid, *categories):
        chosen = (event for event in by_phase["X"] if event["tid"] == tid and event["cat"] in categories)
        return [(round(1000 * event["ts"]), round(1000 * (event["ts"] + event["dur"]))) for event in chosen]

    for tid in names:
        each = spans(tid, "work", "wait", "launch")
        assert all(a[1] <= b[0] for a, b in zip(each, each[1:], strict=False))
    assert len({event["id"] for event in by_phase["s"]}) == len(by_phase["f"]) >= 3 * 28
    for tail, head in zip(by_phase["s"], by_phase["f"], strict=True):
        assert tail["id"] == head["id"] and tail["ts"] <= head["ts"] and tail["tid"] != head["tid"]
        for end, category in ((tail, "signal"), (head, "wait")):
            assert any(start <= round(1000 * end["ts"]) <= stop for start, stop in spans(end["tid"], category))


@pl.jit()
def reads(x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]):
    part = tile([512, 64], pl.DT_FP32)
    with pl.section_vector():
        for row in pl.range(512 * pl.get_block_idx(), x.shape[0], 512 * pl.get_block_num()):
            pl.load(part, x, [row, 0])


def launch_of(blocks, tiles):
    with tilepipe.options(check="off"), tilepipe.record(timeline=True) as recorded:
        reads[None, blocks](np.zeros((512 * tiles, 64), np.float32))
    return recorded.launches[0]


@pytest.mark.parametrize(
    ("blocks", "tiles", "bound"), [(1, 1, "fixed cost"), (1, 64, "vector MTE2 pipe"), (64, 256, "memory bandwidth")]
)
def test_the_profile_names_the_bound(blocks, tiles, bound):
    assert bound in profile.bound(launch_of(blocks, tiles).timeline)


@pytest.mark.parametrize(("limit", "kept", "text"), [(25, 20, "2 of the 4 blocks"), (7, 7, "the time from")])
def test_a_full_trace_file_says_what_it_left_out(monkeypatch, limit, kept, text):
    monkeypatch.setattr(chrome_trace, "MAX_EVENTS", limit)
    launch, file = launch_of(4, 40), io.StringIO()
    writer = chrome_trace.ChromeTrace(file.write)
    for _ in range(3):
        writer.add(launch, launch.timeline)
    writer.finish()
    trace = json.loads(file.getvalue())
    assert sum(event.get("cat") == "work" for event in trace["traceEvents"]) == kept
    events, launches = trace["otherData"]["left_out"]
    assert f"{40 - kept} of 40 events" in events and text in events and "2 launches" in launches


def test_a_script_that_fails_before_any_launch_still_gives_valid_files(tmp_path):
    (tmp_path / "script.py").write_text("raise SystemExit(3)")
    assert run("--trace", "t.json", "--report", "r.html", "script.py", cwd=tmp_path).returncode == 3
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"] == []
    assert '"launches":[]' in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("flags", [("--report", "./script.py"), ("--trace", "out", "--report", "./out")])
def test_no_output_overwrites_the_script_or_another_output(tmp_path, flags):
    (tmp_path / "script.py").write_text("print('ran')")
    result = run(*flags, "script.py", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "") and "would overwrite" in result.stderr
    assert (tmp_path / "script.py").read_text() == "print('ran')"
