"""Needs `pytest --tilepipe`; test_device.py runs it so."""

import csv
import json

import pypto_pro.language as pl
import pytest
import torch
from torch_npu import profiler

import tilepipe

Floats = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]


@pl.jit()
def double(x: Floats, out: Floats):
    parts = pl.make_tile_group(type=pl.TileType([64, 64], pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for row in pl.range(64 * pl.get_block_idx(), x.shape[0], 64 * pl.get_block_num()):
            part = parts.next()
            pl.load(part, x, [row, 0])
            pl.add(part, part, part)
            pl.store(out, part, [row, 0])


def tensors():
    return torch.ones(4096, 64).npu(), torch.empty(4096, 64, device="npu")


def tables_in(folder):
    paths = sorted(folder.glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"))
    return [list(csv.DictReader(path.read_text().splitlines())) for path in paths]


def test_the_files_hold_the_predictions_and_say_so(tmp_path):
    x, out = tensors()
    config = profiler._ExperimentalConfig(profiler.ProfilerLevel.Level1, profiler.AiCMetrics.PipeUtilization)
    handler = profiler.tensorboard_trace_handler(tmp_path)
    with tilepipe.record(timeline=True) as run, profiler.profile(on_trace_ready=handler, experimental_config=config):
        for _ in range(2):
            double[None, 8](x, out)
    assert torch.equal(out.cpu(), torch.full((4096, 64), 2.0))
    (rows,) = tables_in(tmp_path)
    times = [round(launch.timeline.duration_us, 3) for launch in run.launches]
    assert [float(row["Duration(us)"]) for row in rows] == times and times[1] < times[0]
    for row in rows:
        assert (row["Name"], row["Block Dim"], row["Accelerator Core"]) == ("double", "8", "AI_VECTOR_CORE")
        assert "predicted" in row["Source"] and row["Format Version"] == "1"
        # 8 adds of 16 KiB for each core, at 1650 MHz.
        assert float(row["aiv_vec_time(us)"]) == pytest.approx(8 * (55 + 1.25 * 64) / 1650, rel=0.1)
    (trace,) = tmp_path.glob("*/*/trace_view.json")
    events = [event for event in json.loads(trace.read_text()) if event["ph"] == "X"]
    assert [event["dur"] for event in events] == times and "predicted" in events[0]["args"]["Source"]


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"wait": 1, "warmup": 1, "active": 2, "repeat": 1}, [[2, 3]]),
        ({"wait": 1, "active": 2}, [[1, 2], [4, 5], [7]]),
        ({"wait": 0, "active": 4, "skip_first": 4}, [[4, 5, 6, 7]]),
    ],
)
def test_a_schedule_picks_the_steps(tmp_path, settings, steps):
    x, out = tensors()
    handler = profiler.tensorboard_trace_handler(tmp_path)
    with profiler.profile(schedule=profiler.schedule(**settings), on_trace_ready=handler) as session:
        for _ in range(8):
            double[None, 8](x, out)
            session.step()
    tables = tables_in(tmp_path)
    assert [[int(row["Step Id"]) for row in rows] for rows in tables] == steps
    # The steps before have warmed L2.
    assert len({row["Duration(us)"] for rows in tables for row in rows}) == 1


def test_a_trace_can_be_exported_afterwards(tmp_path):
    with profiler.profile(activities=[profiler.ProfilerActivity.NPU]) as session:
        double[None, 8](*tensors())
    double[None, 8](*tensors())
    session.export_chrome_trace(tmp_path / "new" / "trace.json")
    events = json.loads((tmp_path / "new" / "trace.json").read_text())
    assert [event["name"] for event in events if event["ph"] == "X"] == ["double"]


def test_what_is_not_predicted_is_refused_at_the_users_line():
    with pytest.raises(tilepipe.Error, match="predicts no") as caught:
        profiler._ExperimentalConfig(aic_metrics=profiler.AiCMetrics.L2Cache)
    assert caught.value.findings[0].locations[0].file == __file__
    with pytest.raises(ValueError, match="active"):
        profiler.schedule(wait=1, active=0)
