"""Undefined data in device tensors. Needs `pytest --tilepipe`; test_undefined_data.py runs it so."""

import pypto_pro.language as pl
import pytest
import torch
import torch_npu  # noqa: F401

import tilepipe

Rows = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]


@pl.jit()
def double(x: Rows, out: Rows, rows: pl.DT_INT64):
    with pl.section_vector():
        row = pl.make_tile_group(type=pl.TileType([1, 64], pl.DT_FP32), addrs=0, mutex_ids=[0]).current()
        for i in pl.range(rows):
            pl.load(row, x, [i, 0])
            pl.add(row, row, row)
            pl.store(out, row, [i, 0])


def empty():
    return torch.empty(4, 64, device="npu")


def ones():
    return torch.ones(4, 64, device="npu")


def findings(x, out, rows=4):
    with tilepipe.record() as run, pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *args, **kwargs: None)
        double[None, 1](x, out, rows)
    return [each for each in run.launches[0].findings if each.code == "undefined-data"]


@pytest.mark.parametrize(
    "write, sound_rows",
    [
        (lambda x: None, 0),
        (lambda x: x.t_().t_(), 0),
        (lambda x: x.zero_(), 4),
        (lambda x: x.copy_(torch.ones(4, 64)), 4),
        (lambda x: torch.add(ones(), 1, out=x), 4),
        (lambda x: x[:2].fill_(1), 2),
        (lambda x: x[::2].fill_(1), 1),
        (lambda x: x[:, :63].fill_(1), 0),
        (lambda x: (x[:, ::2].fill_(1), x[:3, 1::2].fill_(1)), 3),
        (lambda x: x.view(torch.int8).t().zero_(), 4),
        (lambda x: double(ones(), x, 3), 3),
        (lambda x: x.untyped_storage()[:512].fill_(0), 2),
    ],
)
def test_empty_is_undefined_until_it_is_written(write, sound_rows):
    x = empty()
    write(x)
    assert findings(x, ones(), sound_rows) == []
    if sound_rows < 4:
        (finding,) = findings(x, ones(), sound_rows + 1)
        assert finding.severity == "warning" and "since torch allocated them" in finding.notes[0]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_plain_copy_is_a_warning_unless_it_goes_back_where_it_was(in_place):
    @pl.jit()
    def copy(x: Rows, out: Rows):
        with pl.section_vector():
            row = pl.make_tile_group(type=pl.TileType([1, 64], pl.DT_FP32), addrs=0, mutex_ids=[0]).current()
            pl.load(row, x, [0, 0])
            pl.store(x if in_place else out, row, [0, 0])

    with tilepipe.record() as run, pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *args, **kwargs: None)
        copy[None, 1](empty(), ones())
    severities = [each.severity for each in run.launches[0].findings if each.code == "undefined-data"]
    assert severities == ["note" if in_place else "warning"]


def test_a_view_has_the_marks_of_its_own_part():
    x = empty()
    x[2:].zero_()
    assert findings(x[2:], ones(), 2) == []
    assert len(findings(x[1:], ones(), 2)) == 1


def test_an_output_that_is_written_in_part_gets_a_note():
    assert findings(ones(), empty()) == []
    (finding,) = findings(ones(), empty(), 3)
    assert finding.severity == "note" and "64 of its 256 elements, from [3, 0] to [3, 63]" in finding.message


def test_it_passes_from_one_launch_to_the_next():
    middle = ones()
    assert len(findings(empty(), middle)) == 1
    (finding,) = findings(middle, ones())
    assert finding.notes[0].startswith("in an earlier launch")
    middle.zero_()
    assert findings(middle, ones()) == []


def test_what_an_unchecked_launch_may_write_counts_as_defined():
    x = empty()
    with tilepipe.options(check="off"):
        double[None, 1](ones(), x, 4)
    assert findings(x, ones()) == []
