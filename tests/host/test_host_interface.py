"""Modules that programs import, arguments that are only addresses or bytes, and launches on the emulated device."""

import dataclasses
import struct
from pathlib import Path

import numpy as np
import pypto_pro.language as pl
import pytest
from pypto_pro._errors import InvalidArgument, InvalidShape, InvalidVal, NotSupported
from pypto_pro.language.typing._tiling import tiling_instance_to_bytes
from pypto_pro.runtime.platform import NpuArch, get_memory_limit, get_platform_info, normalize_arch

import tilepipe
from kit import MTE2, MTE3, grades_of, sync, tile

F32, I64 = pl.DT_FP32, pl.DT_INT64


def test_launches_on_the_device_pass_their_cases(python):
    pytest.importorskip("torch")
    cases = Path(__file__).with_name("launch_cases.py")
    result = python("-m", "pytest", "-p", "tilepipe.pytest_plugin", "-p", "no:cacheprovider", "--tilepipe", cases)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_chip_answers_to_its_old_and_new_names():
    arch = get_platform_info().arch
    assert arch is NpuArch.DAV_3510 and arch == "a5" and arch != NpuArch.DAV_9201
    assert (str(arch), f"{NpuArch.DAV_9201}") == ("3510", "9201")
    assert [normalize_arch(each) for each in ("3510", "9201", arch)] == [arch, NpuArch.DAV_9201, arch]
    with pytest.warns(DeprecationWarning, match="3510"):
        pl.jit(arch="a5")
    with pytest.raises(InvalidVal):
        normalize_arch("a3")
    with pytest.raises(NotSupported, match="9201"):
        pl.jit(arch=NpuArch.DAV_9201)


def test_memory_limits():
    kibibytes = {"Vec": 248, "Mat": 512, "Left": 64, "Right": 64, "Acc": 256}
    assert {name: get_memory_limit("3510", name) / 1024 for name in kibibytes} == kibibytes
    with pytest.raises(InvalidVal):
        get_memory_limit(NpuArch.DAV_3510, "L7")


def test_the_compilers_ir_can_be_imported_but_not_used():
    from pypto_pro import DataType, ir

    assert DataType.FP32 == F32
    with pytest.raises(NotSupported):
        ir.Span.unknown()


@pytest.mark.parametrize(("dialect", "total"), [("latest", 200), ("2026-10", 200), ("2026-08", -56)])
def test_todays_dialect_has_a_name_of_its_own(dialect, total):
    @pl.jit
    def kernel(x: pl.Tensor[[1], pl.DT_INT8], out: pl.Tensor[[1], I64]):
        with pl.section_cube():
            out[0] = pl.astype(x[0] + x[0], I64)

    out = np.zeros(1, np.int64)
    with tilepipe.options(dialect=dialect), tilepipe.record() as run:
        kernel(np.array([100], np.int8), out)
    assert out[0] == total and run.launches[0].block_dim == 1


@pl.jit
def gather_rows(source: pl.Ptr[F32], out: pl.Tensor[[4, 8], F32], pitch: I64):
    with pl.section_vector():
        rows = tile([4, 8], F32)
        pl.load(rows, pl.make_tensor(source, [4, 8], [pitch, 1]), [0, 0])
        sync(MTE2, MTE3)
        pl.store(out, rows, [0, 0])


@pytest.mark.parametrize("cut", [np.s_[:4, 8:16], np.s_[1::2, 16:], np.s_[4:, :8]])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_strided_view_is_a_pointer_into_its_whole_storage(library, cut):
    whole, out = np.arange(192, dtype=np.float32).reshape(8, 24), np.zeros((4, 8), np.float32)
    view = (whole if library == "numpy" else pytest.importorskip("torch").from_numpy(whole))[cut]
    assert grades_of(gather_rows, view, out, whole[cut].strides[0] // 4, notes=True) == []
    np.testing.assert_array_equal(out, whole[cut])
    assert grades_of(gather_rows, view, out, 64) == [("error", "out-of-bounds")]


def test_a_tensor_parameter_still_refuses_a_strided_view():
    whole = np.zeros((4, 16), np.float32)
    with pytest.raises(tilepipe.LaunchError, match="`out` is not contiguous"):
        gather_rows(whole, whole[:, 8:], 16)


@dataclasses.dataclass
class Tiling:
    enabled: bool
    scale: float
    negated: bool
    rows: int


@pl.jit
def scale_rows(out: pl.Tensor[[1], F32], tiling: Tiling):
    with pl.section_vector():
        if tiling.enabled and not tiling.negated:
            out[0] = tiling.scale * pl.astype(tiling.rows, F32)


def test_a_tiling_may_be_the_bytes_of_its_c_struct():
    raw, out = struct.pack("<?3xf?7xq", True, 1.5, False, -6), np.zeros(1, np.float32)
    assert tiling_instance_to_bytes(Tiling(True, 1.5, False, -6)) == raw
    scale_rows(out, np.frombuffer(raw, np.uint8))
    assert out[0] == -9
    with pytest.raises(tilepipe.LaunchError, match="23 bytes.* 24"):
        scale_rows(out, np.frombuffer(raw[:-1], np.uint8))


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (None, [24, 2 << 32, 0xFFFFFFFF]),
        ([3, 5], [56, 2 << 32 | 2, 3, 5, 0, 3, 5]),
        ([[3], [7]], [40, 2 << 32 | 1, 3, 0, 7]),
    ],
)
def test_the_words_of_a_list_descriptor(shape, words):
    torch = pytest.importorskip("torch")
    descriptor = pl.make_list_tensor_desc([512, 1024], shape)
    assert descriptor.dtype == torch.int64 and descriptor.tolist() == [*words, 512, 1024]


def test_a_list_of_host_arrays_gives_its_extents_and_no_access():
    pytest.importorskip("torch")

    @pl.jit()
    def kernel(items: pl.Ptr[F32], out: pl.Tensor[[1], I64], writes: pl.DT_BOOL):
        out[0] = 10 * pl.dynamic_input_dim(items, 0, 0) + pl.dynamic_input_dim(items, 0, 1)
        if writes:
            pl.make_tensor(pl.dynamic_input_ptr(items, 0), [1], [1])[0] = 1.0

    listed, out = np.zeros((2, 3), np.float32), np.zeros(1, np.int64)
    descriptor = pl.make_list_tensor_desc([listed.ctypes.data], listed.shape)
    assert grades_of(kernel, descriptor, out, False) == [] and out[0] == 23
    assert grades_of(kernel, descriptor, out, True) == [("error", "out-of-bounds")]
    assert not listed.any()


@pytest.mark.parametrize(
    ("addresses", "shape", "error"),
    [
        ([], None, InvalidArgument),
        ([64, 128], [[1], [2], [3]], InvalidArgument),
        ([64, 128], [[1], [2, 2]], InvalidShape),
        ([64], [[]], InvalidShape),
        ([64], [4, 0], InvalidShape),
        ([64], [2.0], InvalidShape),
    ],
)
def test_refused_descriptors(addresses, shape, error):
    pytest.importorskip("torch")
    with pytest.raises(error):
        pl.make_list_tensor_desc(addresses, shape)


@pytest.mark.parametrize("name", ["FunctionType", "MemRef", "parser"])
def test_the_compilers_own_names_exist_and_are_refused_when_used(name):
    with pytest.raises(NotSupported, match=name):
        getattr(pl, name)()


def test_the_enums_that_no_operation_takes():
    assert [each.name for each in pl.ReduceMode] == ["SUM", "MAX", "MIN"]
    assert [each.name for each in pl.CompareMode] == ["EQ", "NE", "LT", "LE", "GT", "GE"]
