"""AI CPU kernels on arrays of the host. tests/host/launch_cases.py has those on the device."""

import dataclasses

import numpy as np
import pypto_pro.language as pl
import pytest
from pypto_pro._errors import NotSupported

import tilepipe
from kit import assert_blames, assert_refused, findings_of, tile

I32, I64, F32 = pl.DT_INT32, pl.DT_INT64, pl.DT_FP32
Counts, Table = pl.Tensor[[pl.DYNAMIC], I32], pl.Tensor[[pl.DYNAMIC], I64]
ai_cpu = pl.jit(mode="aicpu_kernel")


@ai_cpu
def offsets(lengths: Counts, caps: Counts, table: Table, step: I64):
    """The start of each sequence, once each is capped and rounded up to `step`."""
    if step <= 0:
        return 1
    total = 0
    for i in pl.range(pl.numel(lengths)):
        pl.setval(table, i, total)
        length = pl.getval(lengths, i)
        if caps is not None:
            length = min(length, pl.getval(caps, i))
        while length > 0:
            total += step
            length -= step
    return 0


@pytest.mark.usefixtures("with_and_without_checks")
def test_one_kernel_fills_a_table_with_and_without_its_optional_input():
    lengths, caps = np.random.default_rng(0).integers(0, 90, (2, 40), np.int32)
    for given in (None, caps, None, caps):
        table = np.zeros(40, np.int64)
        assert findings_of(offsets, lengths, given, table, 16, notes=True) == []
        padded = -(-(lengths if given is None else np.minimum(lengths, caps)) // 16) * 16
        np.testing.assert_array_equal(table, np.cumsum(padded) - padded)


def test_august_runs_it_too():
    table = np.zeros(3, np.int64)
    with tilepipe.options(dialect="2026-08"):
        offsets(np.array([3, 9, 1], np.int32), None, table, 4)
    assert table.tolist() == [0, 4, 16]


@pytest.mark.parametrize("shape", [(3, 5), (1, 1), (0, 4), None])
def test_an_empty_tensor_is_not_an_absent_one(shape):
    @ai_cpu
    def kernel(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], F32], out: Table):
        if x is None:
            pl.setval(out, 0, -1)
            return
        pl.setval(out, 0, pl.numel(x) << 32)

    out = np.zeros(1, np.int64)
    kernel[None](shape and np.zeros(shape, np.float32), out)
    assert out[0] == (shape[0] * shape[1] << 32 if shape else -1)


def test_floats_casts_and_flat_indices_of_a_matrix():
    @ai_cpu
    def kernel(x: pl.Tensor[[3, 4], F32], out: Counts, scale: F32):
        for i in pl.range(11, -1, -1):
            pl.setval(out, i, pl.astype(pl.getval(x, i) * scale, I32))

    x, out = np.arange(-6, 6, dtype=np.float32).reshape(3, 4), np.zeros(12, np.int32)
    kernel(x, out, 3.0)
    np.testing.assert_array_equal(out, 3 * x.ravel())


def test_it_reads_its_own_writes_without_barriers_also_through_another_parameter():
    @ai_cpu
    def kernel(source: Table, target: Table):
        for i in pl.range(2, pl.numel(target)):
            pl.setval(target, i, pl.getval(source, i - 1) + pl.getval(target, i - 2))

    table, expected = np.ones(30, np.int64), [1, 1]
    while len(expected) < 30:
        expected.append(sum(expected[-2:]))
    assert findings_of(kernel, table, table, notes=True) == []
    assert table.tolist() == expected


@pytest.mark.usefixtures("with_and_without_checks")
@pytest.mark.parametrize("status", [1, 7, -1])
def test_a_failing_status_ends_the_task_and_is_raised_at_once(status):
    @ai_cpu
    def kernel(out: Table, status: I32):
        for i in pl.range(4):
            if i == 2:
                return status
            pl.setval(out, i, 5)

    out = np.zeros(4, np.int64)
    kernel(out, 0)
    assert out.tolist() == [5, 5, 0, 0]
    with pytest.raises(RuntimeError, match=f"status {status}") as caught:
        kernel(out, status)
    assert_blames(caught.value.findings[0], "return status")
    assert out.tolist() == [5, 5, 0, 0]


@pytest.mark.parametrize(("caps", "table", "blamed"), [(3, 4, "getval(caps"), (4, 3, "setval(table")])
def test_bounds(caps, table, blamed):
    (finding,) = findings_of(offsets, np.ones(4, np.int32), np.ones(caps, np.int32), np.zeros(table, np.int64), 1)
    assert finding.code == "out-of-bounds" and finding.locations[0].detail.startswith("AI CPU, i = 3")
    assert_blames(finding, blamed)


def test_reading_an_absent_tensor_is_out_of_bounds():
    @ai_cpu
    def kernel(x: Table, out: Table):
        pl.setval(out, 0, pl.getval(x, 0))

    assert [each.code for each in findings_of(kernel, None, np.zeros(1, np.int64))] == ["out-of-bounds"]


@pytest.mark.parametrize(
    ("case", "blamed"), list(enumerate(["section_vector", "section_cube", "pl.make_tile", "bar_all", "sync_all"]))
)
def test_it_has_no_sections_tiles_or_pipes(case, blamed):
    @ai_cpu
    def kernel(out: Table):
        if case == 0:
            with pl.section_vector():
                pl.setval(out, 0, 1)
        elif case == 1:
            with pl.section_cube():
                pl.setval(out, 0, 1)
        elif case == 2:
            tile([1, 8], F32)
        elif case == 3:
            pl.system.bar_all()
        else:
            pl.system.sync_all()

    with pytest.raises(tilepipe.CompileError, match="AI CPU") as caught:
        kernel(np.zeros(1, np.int64))
    assert_blames(caught.value.findings[0], blamed)


@dataclasses.dataclass
class Sizes:
    rows: int


def test_it_takes_no_tiling():
    @ai_cpu
    def kernel(out: Table, sizes: Sizes):
        pl.setval(out, 0, sizes.rows)

    assert_refused("unsupported", "sizes: Sizes", kernel, np.zeros(1, np.int64), Sizes(1))


@pytest.mark.parametrize("settings", [(None, 1), 4])
def test_it_takes_no_block_count(settings):
    with pytest.raises(tilepipe.LaunchError, match="without blocks"):
        offsets[settings]


@pytest.mark.parametrize(
    "option",
    [
        {"pipeline": pl.pipeline.PipelineConfig(preload=1)},
        {"tiling_key": Sizes},
        {"datatype": {"out": "T"}},
        {"sanitizer": True},
        {"sk_cap": pl.SkCap.CAP_0_SK_ONLY},
        {"schedmode": 0},
    ],
)
def test_options_of_the_ai_core_are_refused_at_the_decorator(option):
    with pytest.raises(NotSupported, match=next(iter(option))):
        pl.jit(mode="aicpu_kernel", **option)


def test_the_other_options_change_nothing():
    @pl.jit(mode="aicpu_kernel", arch="3510", name="other", compile_timeout=5, max_threads=64, auto_mutex=False)
    def kernel(out: Table):
        pl.setval(out, 0, pl.getval(out, 0) + 1)

    out = np.zeros(1, np.int64)
    kernel(out)
    assert out[0] == 1


def test_views_and_atomics_run_but_are_not_portable(monkeypatch):
    @ai_cpu
    def kernel(out: pl.Tensor[[4], pl.DT_INT64]):
        pl.setval(pl.tensor_view(out, [2], [2]), 1, 7)
        pl.atomic_add(out, 0, 3)

    monkeypatch.delenv("TILEPIPE_IGNORE")
    out = np.ones(4, np.int64)
    assert [each.code for each in findings_of(kernel, out)] == ["not-portable"] * 2
    assert out.tolist() == [4, 1, 1, 7]
