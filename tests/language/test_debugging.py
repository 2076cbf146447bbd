import ctypes
import re
import signal

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, NUMPY, assert_blames, assert_refused, findings_of, grades_of, sync, tile, to_nz

OUT = np.zeros(8, np.int64)


def c_formatted(spec, value):
    buffer = ctypes.create_string_buffer(256)
    is_float = spec.endswith("f")
    spec, argument = (
        (spec, ctypes.c_double(value)) if is_float else (spec[:-1] + "ll" + spec[-1], ctypes.c_int64(value))
    )
    ctypes.CDLL(None).snprintf(buffer, 256, spec.encode(), argument)
    return buffer.value.decode()


@pytest.mark.parametrize(
    ("letter", "dtype", "values"),
    [(letter, "INT64", [0, 7, -7, 123456789, -(2**63)]) for letter in "diux"]
    + [("f", "FP32", [0.0, -0.0, 2.5, -0.125, 2.0**100, 2.0**-20, np.inf, -np.inf, np.nan])],
)
def test_conversions_print_as_in_c(load, capsys, letter, dtype, values):
    flags = ["", "-", "+", " ", "#", "0", "+0", "-0", "#0", "+ "]
    specs = [f"%{flag}{size}{letter}" for flag in flags for size in ("", "9", ".0", ".3", "9.3")]
    kernel = load(f"""
        import pypto_pro.language as pl
        @pl.jit
        def kernel(x: pl.DT_{dtype}):
            pl.printf({"|".join(specs)!r}, {"x, " * len(specs)})
    """).kernel
    for value in values:
        kernel(value)
        assert capsys.readouterr().out.split("|") == [c_formatted(spec, value) for spec in specs]


def test_narrow_scalars_pointers_text_and_locations_print(capsys):
    @pl.jit
    def kernel(data: pl.Ptr[pl.DT_FP32], small: pl.DT_INT8, byte: pl.DT_UINT8):
        pl.printf("值 %d %u %d %p\n", small, byte, byte > 0, pl.addptr(data, 3), loc=True)

    kernel(np.zeros(4, np.float32), -3, 200)
    line = kernel.__wrapped__.__code__.co_firstlineno + 2
    assert capsys.readouterr().out == f"[test_debugging.py:{line}] 值 -3 200 1 data+12\n"


@pytest.mark.parametrize(
    ("code", "call"),
    [("invalid-argument", f"printf('{spec}', n)") for spec in ("%s", "%n", "%c", "%lld", "%*d", "%1$d", "%", "%值", "")]
    + [
        ("invalid-argument", "printf('%d %d', n)"),
        ("invalid-argument", "printf('100%%')"),
        ("limit", "printf('%99999999999999999999d', n)"),
        ("type-mismatch", "printf('%f', n)"),
        ("type-mismatch", "printf('%d', 1.5)"),
        ("type-mismatch", "printf('%d', pl.const(1, pl.DT_UINT8))"),
        ("type-mismatch", "printf('%x', pl.const(1, pl.DT_INT32))"),
        ("type-mismatch", "printf('%p', n)"),
        ("type-mismatch", "printf('%d', out)"),
        ("type-mismatch", "printf(n)"),
        ("type-mismatch", "pto_assert(n)"),
        ("invalid-argument", "pto_assert(n > 0, '%s', n)"),
        ("invalid-argument", "dump_data(out, offsets=[0])"),
        ("invalid-argument", "dump_data(out, [0, 0], [1, 1])"),
        ("invalid-argument", "dump_data(out, [0], [0])"),
        ("invalid-argument", "dump_data(out, workspace=out)"),
        ("type-mismatch", "dump_data(n)"),
    ],
)
def test_misuse_is_refused(kernel_of, code, call):
    assert_refused(code, call, kernel_of(f"pl.{call}"), OUT)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_output_is_in_block_order_and_cut_at_the_limit(capsys, threads):
    @pl.jit
    def kernel(lines: pl.DT_INT64):
        for i in pl.range(lines):
            pl.printf("%-500d%11d\n", pl.get_block_idx(), i)

    for lines, ending in ((2, ""), (1500, "\n[the output of a launch is cut after 8 MiB]\n")):
        with tilepipe.options(threads=threads):
            kernel[None, 16](lines)
        whole = "".join(f"{block:<500}{i:11}\n" for block in range(16) for i in range(lines))
        is_equal = capsys.readouterr().out == whole[: 8 << 20] + ending
        assert is_equal


def test_a_false_assertion_prints_and_warns_and_the_kernel_goes_on(kernel_of, capsys):
    kernel = kernel_of("pl.pto_assert(n < 3, 'n is %d', n)\npl.pto_assert(condition=n != 3)\nout[0] = n")
    out = np.zeros(8, np.int64)
    kernel(out, 2)
    assert capsys.readouterr().out == ""
    with pytest.warns(tilepipe.KernelWarning) as caught:
        kernel(out, 3)
    assert capsys.readouterr().out == "Assertion failed: n < 3\nn is 3\nAssertion failed: n != 3\n"
    assert [each.message.finding.code for each in caught] == ["assertion"] * 2 and out[0] == 3


@pytest.mark.parametrize("check", ["error", "warn", "off"])
def test_a_trap_always_raises_and_keeps_the_output(kernel_of, capsys, check):
    kernel = kernel_of("pl.printf('before')\nif n > 2: pl.trap()\nout[0] = 1")
    out = np.zeros(8, np.int64)
    with tilepipe.options(check=check), pytest.raises(tilepipe.KernelError) as caught:
        kernel(out)
    assert caught.value.findings[0].code == "trap" and out[0] == 0 and capsys.readouterr().out == "before"
    assert_blames(caught.value.findings[0], "pl.trap()")


def test_an_interrupted_launch_keeps_the_output(kernel_of, capsys):
    kernel = kernel_of("pl.printf('entered %d', n)\nwhile n: pass")
    kernel(OUT, 0)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            kernel(OUT, 1)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert capsys.readouterr().out == "entered 0entered 1"


def dumps(capsys):
    """The numbers under each heading."""
    parts = re.split(r"^.*`.*\n", capsys.readouterr().out, flags=re.MULTILINE)[1:]
    return [np.array([line.split() for line in part.splitlines() if line], np.float32) for part in parts]


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_UINT32, pl.DT_FP16, pl.DT_BF16, pl.DT_FP8E5M2], ids=str)
def test_a_tensor_is_dumped_whole_or_in_part(capsys, dtype):
    @pl.jit
    def kernel(x: pl.Tensor[[3, 4, 5], dtype], first: pl.DT_INT64):
        pl.dump_data(x)
        pl.dump_data(x, offsets=[first, 1, 2], shapes=[2, 2, 3])

    x = np.random.default_rng(0).uniform(0, 100, (3, 4, 5)).astype(NUMPY[dtype])
    kernel(x, 1)
    whole, part = dumps(capsys)
    np.testing.assert_array_equal(whole, x.reshape(12, 5).astype(np.float32))
    np.testing.assert_array_equal(part, x[1:, 1:3, 2:].reshape(4, 3).astype(np.float32))
    assert grades_of(kernel, x, 2) == [("error", "out-of-bounds")]


def test_a_dump_has_a_flag_and_a_heading(kernel_of, capsys):
    kernel_of("pl.dump_data(out, [6], [2], flag='after %s')")(np.arange(8) - 7)
    assert re.fullmatch(r"== after %s ==\n`out`: INT64 \[2\] from \[6\] \(block 0.*\)\n-1 0\n", capsys.readouterr().out)


def test_a_fractal_layout_is_dumped_as_stored_unless_asked(capsys):
    @pl.jit
    def kernel(x: pl.Tensor[[16, 32], pl.DT_FP16, pl.NZ]):
        pl.dump_data(x)
        pl.dump_data(x, logical_order=True)

    x = np.arange(512, dtype=np.float16).reshape(16, 32)
    kernel(to_nz(x, 16))
    np.testing.assert_array_equal(dumps(capsys), [to_nz(x, 16), x])


def test_the_dump_of_a_tile_waits_for_all_pipes_but_that_of_a_tensor_does_not(capsys):
    @pl.jit
    def kernel(x: pl.Tensor[[4, 8], pl.DT_FP32], out: pl.Tensor[[4, 8], pl.DT_FP32], dumps_out: pl.DT_BOOL):
        held = tile([4, 8], pl.DT_FP32)
        pl.load(held, x, [0, 0])
        pl.dump_data(held)
        pl.dump_data(held, [1, 2], [2, 3])
        sync(MTE2, MTE3)
        pl.store(out, held, [0, 0])
        if dumps_out:
            pl.dump_data(out)

    x = np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32)
    kernel(x, np.zeros_like(x), False)
    whole, part = dumps(capsys)
    assert (whole == x).all() and (part == x[1:3, 2:5]).all()
    (race,) = findings_of(kernel, x, np.zeros_like(x), True)
    assert_blames(race, "pl.store", "pl.dump_data(out)")


def test_a_tile_in_l0c_is_dumped_through_its_workspace(capsys):
    @pl.jit
    def kernel(x: pl.Tensor[[32, 32], pl.DT_FP16], workspace: pl.Tensor[[pl.DYNAMIC], pl.DT_FP32]):
        with pl.section_cube():
            staged = tile([32, 32], pl.DT_FP16, space=pl.MemorySpace.Mat)
            left = tile([32, 32], pl.DT_FP16, space=pl.MemorySpace.Left)
            right = tile([32, 32], pl.DT_FP16, space=pl.MemorySpace.Right)
            product = tile([32, 32], pl.DT_FP32, space=pl.MemorySpace.Acc)
            pl.load(staged, x, [0, 0])
            pl.system.bar_all()
            pl.move(left, staged)
            pl.move(right, staged)
            pl.system.bar_all()
            pl.matmul(product, left, right)
            pl.dump_data(product, [8, 12], [10, 9], workspace=workspace)

    x = np.random.default_rng(0).integers(-4, 5, (32, 32)).astype(np.float16)
    kernel(x, workspace := np.zeros(1024, np.float32))
    np.testing.assert_array_equal(dumps(capsys), [(x @ x)[8:18, 12:21]])
    np.testing.assert_array_equal(workspace.reshape(32, 32), x @ x)
    assert grades_of(kernel, x, workspace[:1000]) == [("error", "out-of-bounds")]
