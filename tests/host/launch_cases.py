"""Core limits, graphs, tensor lists and AI CPU tasks. Needs `pytest --tilepipe`; test_host_interface.py runs it so."""

import contextlib
import dataclasses
import gc

import pypto_pro.language as pl
import pytest
import torch
import torch_npu  # noqa: F401
from npugraph_ex.scope import limit_core_num

import tilepipe

F32, I64 = pl.DT_FP32, pl.DT_INT64
BETWEEN_VECTOR_CORES = pl.CrossCoreSyncMode.INTER_SUBBLOCK
pytestmark = pytest.mark.filterwarnings("error::tilepipe.KernelWarning")


@pytest.fixture(autouse=True)
def whole_chip():
    yield
    torch.npu.set_device_limit(0, 32, 64)
    torch.npu.reset_stream_limit(torch.npu.current_stream())


def row(value=0.0):
    return torch.full((1, 64), float(value), device="npu")


def words(*values):
    return torch.tensor(values, dtype=torch.int64, device="npu")


def launch_of(kernel, *args):
    with tilepipe.record() as run, contextlib.suppress(tilepipe.KernelError, tilepipe.KernelWarning):
        kernel(*args)
    return run.launches[0]


def errors_of(kernel, *args):
    return [each.code for each in launch_of(kernel, *args).findings if each.severity == "error"]


@pl.jit
def count_vector(out: pl.Tensor[[pl.DYNAMIC], I64]):
    with pl.section_vector():
        pl.atomic_add(out, 0, 1)


@pl.jit
def count_cube(out: pl.Tensor[[pl.DYNAMIC], I64]):
    with pl.section_cube():
        pl.atomic_add(out, 0, 1)


@pl.jit
def count_mixed(out: pl.Tensor[[pl.DYNAMIC], I64]):
    with pl.section_cube():
        pl.atomic_add(out, 0, 1)
    with pl.section_vector():
        pl.atomic_add(out, 1, 1)


def blocks_of(kernel, device="npu"):
    out = torch.zeros(2, dtype=torch.int64, device=device)
    kernel(out)
    return out[0].item()


def all_blocks():
    return [blocks_of(kernel) for kernel in (count_cube, count_vector, count_mixed)]


@pl.jit
def double(x: pl.Tensor[[1, 64], F32], out: pl.Tensor[[1, 64], F32]):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=F32), addrs=0, mutex_ids=[0])
    with pl.section_vector():
        tile = tiles.next()
        pl.load(tile, x, [0, 0])
        pl.add(tile, tile, tile)
        pl.store(out, tile, [0, 0])


@pytest.mark.parametrize(("cube", "vector"), [(32, 64), (3, 20), (8, 5)])
def test_a_launch_without_brackets_takes_the_budget(cube, vector):
    torch.npu.set_device_limit(0, cube, vector)
    assert all_blocks() == [cube, vector, min(cube, vector // 2)]


def test_it_takes_one_block_on_cpu_tensors_and_in_august():
    assert blocks_of(count_vector, "cpu") == 1
    with tilepipe.options(dialect="2026-08", ignore=["not-portable"]):
        assert all_blocks() == [1, 1, 1]
    with tilepipe.options(dialect="2026-10", chip="950-28"):
        assert all_blocks() == [28, 56, 28]


@pl.jit
def squares(out: pl.Tensor[[pl.DYNAMIC], I64]):
    with pl.section_vector():
        for i in pl.range(out.shape[0]):
            out[i] = i * i


@pytest.mark.parametrize("threads", [1, 2])
def test_cores_that_all_write_the_same_values_get_at_most_notes(threads):
    out, table = torch.empty(1, 64, device="npu"), torch.empty(20, dtype=torch.int64, device="npu")
    with tilepipe.options(threads=threads, strict=True):
        launches = [launch_of(double, row(3), out), launch_of(squares, table)]
    assert [each.block_dim for each in launches] == [64, 64]
    assert {finding.severity for each in launches for finding in each.findings} <= {"note"}
    assert (out == 6).all() and table.tolist() == [i * i for i in range(20)]


def test_an_update_in_place_is_a_race_whose_help_is_the_brackets():
    x = row(1)
    races = [each for each in launch_of(double, x, x).findings if each.severity == "error"]
    assert races and all(each.code == "race" and "brackets" in each.help for each in races)
    assert all("brackets" not in str(each) for each in launch_of(double[None, 2], x, x).findings)


@pl.jit
def through_memory(
    x: pl.Tensor[[1, 64], F32], between: pl.Tensor[[1, 64], F32], out: pl.Tensor[[1, 64], F32], rounds: pl.DT_INT32
):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=F32), addrs=0, mutex_ids=[0])
    with pl.section_vector():
        tile = tiles.next()
        pl.load(tile, x, [0, 0])
        for _ in pl.range(rounds):
            pl.add(tile, tile, tile)
            pl.store(between, tile, [0, 0])
            pl.load(tile, between, [0, 0])
        pl.store(out, tile, [0, 0])


@pytest.mark.parametrize("threads", [1, 2])
def test_cores_may_read_back_the_equal_values_that_they_wrote_once(threads):
    out = row()
    with tilepipe.options(threads=threads):
        findings = launch_of(through_memory, row(1), row(), out, 1).findings
        assert findings and all(each.severity == "note" and "brackets" in each.help for each in findings)
        assert (out == 2).all()
        assert "race" in errors_of(through_memory, row(1), row(), out, 2)
        assert "race" in errors_of(through_memory[None, 2], row(1), row(), out, 1)


def test_a_streams_limit_comes_before_the_devices():
    stream = torch.npu.Stream()
    torch.npu.set_device_limit(0, 2, 4)
    torch.npu.set_stream_limit(stream, 5, 6)
    assert torch.npu.get_stream_limit(stream) == {"cube_core_num": 5, "vector_core_num": 6}
    assert all_blocks() == [2, 4, 2]
    with torch.npu.stream(stream):
        assert all_blocks() == [5, 6, 3]
        torch.npu.reset_stream_limit(stream)
        assert all_blocks() == [2, 4, 2]


def test_scopes_nest_and_restore_on_an_exception():
    with limit_core_num(4, 8):
        with pytest.raises(KeyError), limit_core_num(1, 2):
            assert all_blocks() == [1, 2, 1]
            raise KeyError
        with limit_core_num(2, 2, stream=torch.npu.Stream()):
            assert all_blocks() == [4, 8, 4]
    assert all_blocks() == [32, 64, 32]


@pytest.mark.parametrize(("kernel", "most"), [(count_cube, 4), (count_vector, 6), (count_mixed, 3)])
def test_more_blocks_than_the_limit_are_refused(kernel, most):
    stream = torch.npu.Stream()
    torch.npu.set_stream_limit(stream, 4, 6)
    assert blocks_of(kernel[stream, most]) == most
    with pytest.raises(RuntimeError, match="Kernel launch failed with error code"):
        blocks_of(kernel[stream, most + 1])


def test_a_replay_runs_launches_and_operators_in_order_on_what_the_tensors_hold_by_then():
    x, doubled, total, graph = row(1), row(), row(), torch.npu.NPUGraph()
    with torch.npu.graph(graph, stream=torch.npu.Stream()):
        double[None, 1](x + 1, doubled)
        total += doubled
        result = total.sum(-1)
    assert not doubled.any() and not total.any()
    for value, expected in ((1, 4), (10, 26)):
        x.fill_(value)
        graph.replay()
        assert result.item() == 64 * expected


@dataclasses.dataclass
class Amount:
    value: int


@pl.jit
def add_amounts(out: pl.Tensor[[pl.DYNAMIC], I64], scalar: pl.DT_INT64, amount: Amount):
    with pl.section_vector():
        pl.atomic_add(out, 0, scalar + amount.value)


def test_a_replay_keeps_the_block_count_and_the_scalars_of_the_capture():
    out, amount, graph = words(0), Amount(100), torch.npu.NPUGraph()
    with torch.npu.graph(graph), limit_core_num(1, 3):
        add_amounts(out, 7, amount)
    amount.value = 0
    with limit_core_num(1, 1):
        graph.replay()
    graph.replay()
    assert out.item() == 2 * 3 * 107


def test_a_replay_reads_a_packed_tiling_again():
    out, packed, graph = words(0), words(1), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        add_amounts[None, 1](out, 0, packed.view(torch.uint8))
    packed.fill_(50)
    graph.replay()
    assert out.item() == 50


def test_a_race_is_raised_by_the_replay_and_a_read_by_the_capture():
    x, graph = row(1), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        double[None, 2](x, x)
        with pytest.raises(RuntimeError, match="captured"):
            x.cpu()
    assert "race" in errors_of(graph.replay)


def test_a_compiled_function_launches_within_its_limit():
    @torch.library.custom_op("launch_cases::count", mutates_args=())
    def count(x: torch.Tensor) -> torch.Tensor:
        out = x.clone()
        with limit_core_num(2, 5):
            count_vector(out)
        return out

    count.register_fake(torch.empty_like)
    compiled = torch.compile(lambda x: count(x * 2) + 1, backend="npugraph_ex", fullgraph=True)
    assert [compiled(words(start, 0)).tolist() for start in (0, 10)] == [[6, 1], [26, 1]]


@pl.jit
def double_each(sources: pl.Ptr[F32], targets: pl.Ptr[F32], count: pl.DT_INT32, axis: pl.DT_INT32):
    kind = pl.TileType(shape=[1, 64], dtype=F32, valid_shape=[-1, -1])
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for i in pl.range(pl.get_block_idx(), count, pl.get_block_num()):
            length = pl.dynamic_input_dim(sources, i, axis)
            source = pl.make_tensor(pl.dynamic_input_ptr(sources, i), [1, length], [length, 1])
            target = pl.make_tensor(pl.dynamic_input_ptr(targets, i), [1, length], [length, 1])
            tile = tiles.next()
            pl.set_validshape(tile, [1, length])
            pl.load(tile, source, [0, 0])
            pl.add(tile, tile, tile)
            pl.store(target, tile, [0, 0])


def listed(tensors, shape=None):
    shape = shape or [list(each.shape) for each in tensors]
    return pl.make_list_tensor_desc([each.data_ptr() for each in tensors], shape).npu()


@pytest.mark.parametrize("check", ["error", "off"])
@pytest.mark.parametrize("lengths", [[8], [24, 64, 8], list(range(1, 20))])
def test_lists_of_inputs_and_outputs(lengths, check):
    sources = [torch.randn(1, length, device="npu") for length in lengths]
    targets = [torch.empty_like(each) for each in sources]
    with tilepipe.options(check=check):
        assert launch_of(double_each[None, 3], listed(sources), listed(targets), len(lengths), 1).findings == []
    assert torch.equal(torch.cat(targets, 1), 2 * torch.cat(sources, 1))


def test_a_descriptor_made_by_hand_may_point_into_a_tensor():
    x, out = torch.arange(32.0).npu(), torch.zeros(32, device="npu")
    sources = words(40, 2 << 32 | 1, 8, 0, 16, x.data_ptr() + 96, x.data_ptr())
    targets = words(24, 2 << 32, 0xFFFFFFFF, out.data_ptr(), out[16:].data_ptr())
    double_each[None, 2](sources, targets, 2, 0)
    assert out.tolist() == [*range(48, 64, 2), *[0] * 8, *range(0, 32, 2)]


def test_faults_of_a_list():
    x, y, short, freed = row(1), row(), torch.zeros(1, 8, device="npu"), row()
    xs, ys, stale, one = listed([x]), listed([y]), listed([freed]), double_each[None, 1]
    del freed
    gc.collect()
    assert errors_of(one, xs, stale, 1, 1) == ["out-of-bounds"]
    assert errors_of(one, xs, ys, 2, 1) == ["out-of-bounds"]
    assert errors_of(one, xs, listed([short]), 1, 1) == ["out-of-bounds"]
    assert errors_of(one, xs, ys, 1, 2) == errors_of(one, xs, ys, 1, -1) == ["trap"]
    assert errors_of(one, pl.make_list_tensor_desc([x.data_ptr()]).npu(), ys, 1, 0) == ["trap"]


def test_blocks_race_on_a_tensor_that_is_listed_twice():
    a, b, c = row(1), row(2), row()
    assert errors_of(double_each[None, 2], listed([a, b]), listed([c, c]), 2, 1) == ["race"]
    assert errors_of(double_each[None, 2], listed([a, b]), listed([b, c]), 2, 1) == ["race"]


def test_undefined_data_is_followed_through_a_list():
    fresh, out = torch.empty(1, 64, device="npu"), row()
    findings = launch_of(double_each[None, 1], listed([fresh]), listed([out]), 1, 1).findings
    assert [each.code for each in findings] == [each.code for each in launch_of(double[None, 1], fresh, out).findings]
    assert findings


@pl.jit(mode="aicpu_kernel")
def plan(table: pl.Tensor[[pl.DYNAMIC], I64], status: pl.DT_INT32):
    for i in pl.range(pl.numel(table)):
        pl.setval(table, i, pl.getval(table, i) + 10)
    return status


def test_an_ai_cpu_task_runs_once_and_before_the_next_kernel():
    table, stream = words(1, 2), torch.npu.Stream()
    plan(table, 0)
    plan[stream](table, 0)
    count_vector[stream, 3](table)
    assert table.tolist() == [24, 22]


WAITS = {
    "device": lambda table: torch.npu.synchronize(),
    "stream": lambda table: torch.npu.current_stream().synchronize(),
    "cpu": lambda table: table.cpu(),
    "item": lambda table: table.item(),
    "tolist": lambda table: table.tolist(),
    "bool": bool,
    "print": repr,
    "numpy": lambda table: table.numpy(force=True),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_failing_status_is_raised_once_when_the_host_next_waits(wait):
    table = words(0)
    plan(table, 1)
    table += 1
    try:
        with pytest.raises(RuntimeError, match="status 1"):
            WAITS[wait](table)
    except pytest.fail.Exception:
        # Otherwise the next test would get the error.
        with contextlib.suppress(RuntimeError):
            torch.npu.synchronize()
        raise
    assert table.item() == 11


def test_an_ai_cpu_task_that_decides_by_undefined_data():
    @pl.jit(mode="aicpu_kernel")
    def kernel(table: pl.Tensor[[pl.DYNAMIC], I64], out: pl.Tensor[[pl.DYNAMIC], I64]):
        if pl.getval(table, 0) > 0:
            pl.setval(out, 0, 1)

    findings = launch_of(kernel, torch.empty(1, dtype=torch.int64, device="npu"), words(0)).findings
    assert [each.code for each in findings] == ["undefined-data"]


def test_any_fault_of_the_blocks_without_brackets_names_the_dialect():
    @pl.jit
    def kernel(out: pl.Tensor[[pl.DYNAMIC], I64]):
        with pl.section_vector():
            pl.atomic_add(out, pl.get_block_idx(), 1)

    out = words(0)
    (finding,) = launch_of(kernel, out).findings
    assert finding.code == "out-of-bounds" and "without brackets" in finding.help and "2026-08" in finding.help
    assert out.item() == 1
    (finding,) = launch_of(kernel[None, 2], out).findings
    assert "2026-08" not in finding.help


def test_a_read_of_unwritten_memory_that_the_dialect_has_made():
    @pl.jit
    def kernel(table: pl.Tensor[[pl.DYNAMIC], I64], out: pl.Tensor[[pl.DYNAMIC], I64], n: pl.DT_INT64):
        with pl.section_vector():
            out[0] = table[1 + n // 2] + 1

    table = torch.empty(2, dtype=torch.int64, device="npu")
    table[1] = 5
    (finding,) = launch_of(kernel[None, 1], table, words(0), -1).findings
    assert finding.code == "undefined-data" and "2026-08" in finding.help


@dataclasses.dataclass
class Pair:
    first: int
    second: int


@pytest.mark.parametrize(("written", "expected"), [(0, ["warning"]), (1, ["note"]), (2, [])])
def test_a_packed_tiling_that_is_not_written(written, expected):
    @pl.jit
    def kernel(out: pl.Tensor[[pl.DYNAMIC], I64], pair: Pair):
        with pl.section_vector():
            out[0] = pair.first

    packed = torch.empty(3, dtype=torch.int64, device="npu")[1:]
    # The same bytes as those of fresh memory.
    packed[:written] = -1
    findings = launch_of(kernel[None, 1], words(0), packed.view(torch.uint8)).findings
    assert [each.severity for each in findings] == expected
    assert all(each.code == "undefined-data" and "`second`" in each.message for each in findings)


@pytest.mark.parametrize(("blocks", "expected"), [(4, []), (5, ["deadlock"])])
def test_a_grid_meets_only_if_it_fits_the_streams_cores(blocks, expected):
    @pl.jit(mode="simt", max_threads=1)
    def kernel():
        grid = pl.simt.this_grid()
        grid.sync()

    with limit_core_num(2, 4):
        assert errors_of(kernel[blocks, 1]) == expected


def test_a_graph_cannot_resize_an_output():
    x, out, graph = row(1), torch.empty(0, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        torch.add(x, x, out=out)
    with pytest.raises(NotImplementedError, match="resizes its output"):
        graph.replay()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("differ", "expected"), [(False, set()), (True, {"race"})])
def test_both_vector_cores_may_write_what_their_block_reads_back_if_it_is_equal(threads, differ, expected):
    @pl.jit
    def kernel(between: pl.Tensor[[1, 64], F32]):
        with pl.section_vector():
            tile = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=F32), addrs=0, mutex_ids=[0]).next()
            is_second = pl.get_subblock_idx() == 1
            pl.expands(tile, 2.0 if differ and is_second else 1.0)
            # The second core writes after the first.
            if not is_second:
                pl.store(between, tile, [0, 0])
            pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=1, sync_mode=BETWEEN_VECTOR_CORES)
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE3, event_id=1, sync_mode=BETWEEN_VECTOR_CORES)
            if is_second:
                pl.store(between, tile, [0, 0])
            pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
        with pl.section_cube():
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE2, event_id=0)
            kind = pl.TileType(shape=[16, 64], dtype=F32, target_memory=pl.MemorySpace.Mat, valid_shape=[1, 64])
            pl.load(pl.make_tile(kind, addr=0), between, [0, 0])

    with tilepipe.options(threads=threads):
        assert errors_of(kernel[None, 1], row()) == []
        assert set(errors_of(kernel, row())) == expected
