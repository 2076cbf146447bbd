from __future__ import annotations

import dataclasses

import numpy as np
import pypto_pro.language as pl
import pytest
from pypto_pro.runtime.tilingkey import TilingKeyField

import tilepipe
from kit import assert_refused, grades_of

# The field of this name must win.
Rows = "a host variable"


class Key:
    Rows = TilingKeyField(bits=2, values=[16, 64, 128])
    Masked = TilingKeyField(bits=1, values=[1, 0])

    def is_valid(self, key):
        return key != (128, 1)


def rows_of_key():
    return pl.constexpr(Rows)


def keyed_kernel():
    @pl.jit(tiling_key=Key, datatype={"x": "io", "out": "io"})
    def kernel(x: pl.Ptr[pl.DT_UINT8], out: pl.Tensor[[1], io]):  # noqa: F821
        value = pl.make_tensor(x, [1], dtype=io)[0]  # noqa: F821
        out[0] = value + (-rows_of_key() if pl.constexpr(Masked) else Rows)  # noqa: F821

    return kernel


INT32 = {"x": pl.DT_INT32, "out": pl.DT_INT32}


def test_each_key_and_datatype_is_compiled_once():
    kernel = keyed_kernel()
    for _ in range(2):
        for dtype, host in ((pl.DT_INT32, np.int32), (pl.DT_FP16, np.float16)):
            for key, added in (({"Rows": 64, "Masked": 0}, 64), ({"Masked": 1, "Rows": np.int64(16)}, -16)):
                out = np.zeros(1, host)
                kernel[None, 1, key, {"x": dtype, "out": dtype}](np.array([5], host), out)
                assert out[0] == 5 + added
    assert len(kernel._compiled_by_signature) == 4


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ((), "tiling_key, datatype"),
        (({"Rows": 16, "Masked": 0},), "tiling_key, datatype"),
        (([16, 0], INT32), "must be a dict"),
        (({"Rows": 16}, INT32), "lacks `Masked`"),
        (({"Rows": 16, "Masked": 0, "rows": 1}, INT32), "no field `rows`"),
        (({"Rows": 1, "Masked": 0}, INT32), "one of"),
        (({"Rows": 16.0, "Masked": 0}, INT32), "one of"),
        (({"Rows": 128, "Masked": 1}, INT32), "is_valid"),
        (({"Rows": 16, "Masked": 0}, {"x": pl.DT_INT32}), "lacks `out`"),
        (({"Rows": 16, "Masked": 0}, INT32 | {"out": pl.DT_FP32}), "cannot be FP32"),
        (({"Rows": 16, "Masked": 0}, INT32 | {"x": np.int32}), "such as pl.DT_FP16"),
    ],
)
def test_bad_launch_settings(settings, words):
    with pytest.raises(tilepipe.LaunchError, match=words):
        keyed_kernel()[(None, 1, *settings)]


def schema(**fields):
    return type("Schema", (), {name: TilingKeyField(*field) for name, field in fields.items()})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda: {"tiling_key": schema(A=(0, [0]))}, "1 to 64 bits"),
        (lambda: {"tiling_key": schema(A=(1, []))}, "list of integers"),
        (lambda: {"tiling_key": schema(A=(1, [True]))}, "list of integers"),
        (lambda: {"tiling_key": schema(A=(1, ["a"]))}, "list of integers"),
        (lambda: {"tiling_key": schema(A=(1, [3, 3]))}, "must differ"),
        (lambda: {"tiling_key": schema(A=(1, [0, 1, 2]))}, "3 values"),
        (lambda: {"tiling_key": schema(A=(33, [0]), B=(32, [0]))}, "65 bits"),
        (lambda: {"tiling_key": schema()}, "no TilingKeyField"),
        (lambda: {"tiling_key": Key()}, "must be a class"),
        (lambda: {"tiling_key": type("Bad", (Key,), {"is_valid": True})}, "must be a method"),
        (lambda: {"tiling_key": schema(x=(1, [0]))}, "share the name `x`"),
        (lambda: {"tiling_key": Key, "datatype": {"x": "Rows"}}, "share the name `Rows`"),
        (lambda: {"datatype": {}}, "must be a dict"),
        (lambda: {"datatype": {"y": "io"}}, "no parameter"),
        (lambda: {"datatype": {"x": "1a"}}, "identifier"),
        (lambda: {"mode": "fast"}, "`mode`"),
        (lambda: {"max_threads": 32}, "`max_threads`"),
        (lambda: {"sk_cap": 1}, "SkCap"),
        (lambda: {"schedmode": 2}, "0 or 1"),
        (lambda: {"arch": "a3"}, "Ascend 950"),
    ],
)
def test_bad_options_are_refused_at_the_definition(options, words):
    def kernel(x: pl.Ptr[pl.DT_FP16]):
        pass

    with pytest.raises(tilepipe.CompileError, match=words) as caught:
        pl.jit(**options())(kernel)
    assert caught.value.findings[0].locations[0].file == __file__


@pytest.mark.parametrize(
    "decorator",
    [
        pl.kernel,
        pl.jit(arch="3510", name="other", compile_timeout=5, mode="simd", sanitizer=True, schedmode=1),
        pl.jit(sk_cap=pl.SkCap.CAP_1_EARLY_START_WAIT | pl.SkCap.CAP_2_EARLY_START_SET),
        lambda function: pl.jit()(pl.jit(function)),
    ],
)
def test_options_for_the_tools_of_the_device_change_nothing(decorator):
    @decorator
    def kernel(out: pl.Tensor[[1], pl.DT_INT32, pl.Output]):
        out[0] = pl.inline(max)(4, 2)

    kernel(out := np.zeros(1, np.int32))
    assert out[0] == 4 and isinstance(kernel, pl.KernelDef)


def test_jit_leaves_host_code_as_it_is(capsys):
    @pl.jit
    def greet():
        pl.printf("hello")

    def launches(times: int = 1):
        assert pl.DT_FP16.bits() == 16
        greet()

    def adds(a, b):
        return a + b

    assert pl.jit(launches) is launches and pl.jit()(adds) is adds
    launches()
    assert capsys.readouterr().out == "hello"


def test_only_static_extents_make_variants():
    @pl.jit
    def kernel(a: pl.Tensor[[pl.DYNAMIC, pl.STATIC], pl.DT_INT32], b: pl.Tensor[[pl.DYNAMIC, ...], pl.DT_INT32]):
        a[0, 0] = a.shape[0] * 100 + pl.constexpr(a.shape[1]) * 10 + pl.constexpr(len(b.shape[1:]))

    shapes = [((1, 2), (1, 4), 1), ((3, 2), (7, 4), 1), ((3, 5), (7, 4), 2), ((3, 5), (7, 2), 3), ((3, 5), (7,), 4)]
    for a_shape, b_shape, variants in shapes:
        kernel(a := np.zeros(a_shape, np.int32), np.zeros(b_shape, np.int32))
        assert a[0, 0] == a_shape[0] * 100 + a_shape[1] * 10 + len(b_shape) - 1
        assert len(kernel._compiled_by_signature) == len(kernel._kernel_def_by_static_signature) == variants


@dataclasses.dataclass
class Tiling:
    pick: int
    scale: float = 0.5
    flags: bool[3] = (False, True, False)
    table: int[2048] = range(0, 4096, 2)
    weights: float[2] = (1.5, -2.0)


@pl.jit
def tiled(out: pl.Tensor[[4], pl.DT_FP32], tiling: Tiling):
    first, second = tiling.weights
    out[0], out[1] = tiling.scale * first + second, tiling.flags[1]
    out[2] = tiling.table[2047]
    out[3] = tiling.table[tiling.pick]


def test_a_tiling_is_read_at_each_launch():
    out = np.zeros(4, np.float32)
    tiled(out, Tiling(5))
    assert out.tolist() == [-1.25, 1, 4094, 10]
    tiled(out, Tiling(np.int32(7), 2, [True, False, True], -np.arange(2048)))
    assert out.tolist() == [1, 0, -2047, -7]
    assert len(tiled._compiled_by_signature) == 1
    assert grades_of(tiled, out, Tiling(2048)) == [("error", "out-of-bounds")]


@pytest.mark.parametrize(
    ("tiling", "words"),
    [
        (None, "must be a Tiling"),
        (Tiling(1.5), "`tiling.pick` is INT64"),
        (Tiling(2**64), "cannot hold"),
        (Tiling(1, flags=[True]), "3 items, not 1"),
        (Tiling(1, flags=True), "3 items"),
        (Tiling(1, weights=[1.0, "2"]), r"weights\[1\]"),
    ],
)
def test_a_bad_tiling_is_a_launch_error(tiling, words):
    with pytest.raises(tilepipe.LaunchError, match=words):
        tiled(np.zeros(4, np.float32), tiling)


@pytest.mark.parametrize("annotation", ["int[0]", "int[2049]", "int[N]", "str", "list[int]", list, np.int32])
def test_a_field_of_another_type_is_refused(annotation):
    Bad = dataclasses.make_dataclass("Bad", [("field", annotation)])

    @pl.jit
    def kernel(tiling: Bad):
        pass

    assert "Bad.field" in assert_refused("type-mismatch", "tiling: Bad", kernel, Bad(1)).message


def test_a_tiling_comes_last_and_is_not_assigned():
    @pl.jit
    def first(tiling: Tiling, n: pl.DT_INT32):
        pass

    @pl.jit
    def assigns(tiling: Tiling):
        tiling.pick = 1

    assert_refused("invalid-argument", "def first", first, Tiling(0), 1)
    assert_refused("invalid-operation", "tiling.pick = 1", assigns, Tiling(0))
