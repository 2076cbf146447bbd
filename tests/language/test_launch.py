"""A launch: its block indices, its arguments, the check modes, and the memory that it starts with."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import assert_blames, grades_of, tile
from kit.blocks import Rows, copy_row, numbered, spread


def indices(x, out):
    """Writes the four index queries to rows of this core's own."""
    first = 4 * pl.get_block_idx()
    copy_row(out, first, x, pl.get_block_idx())
    copy_row(out, first + 1, x, pl.get_block_num())
    copy_row(out, first + 2, x, pl.get_subblock_idx())
    copy_row(out, first + 3, x, pl.get_subblock_num())


def test_a_vector_kernel_has_one_core_in_a_block():
    @pl.jit()
    def kernel(x: Rows, out: Rows):
        with pl.section_vector():
            indices(x, out)

    out = np.full((12, 8), -1, np.int32)
    kernel[None, 3](numbered(8), out)
    assert out[:, 0].reshape(3, 4).tolist() == [[block, 3, 0, 1] for block in range(3)]


def test_a_mixed_kernel_has_two_vector_cores_in_a_block():
    @pl.jit()
    def kernel(x: Rows, out: Rows):
        with pl.section_cube():
            pass
        with pl.section_vector():
            indices(x, out)

    out = np.full((24, 8), -1, np.int32)
    kernel[3](numbered(8), out)
    assert out[:, 0].reshape(6, 4).tolist() == [[core, 3, core % 2, 2] for core in range(6)]


def test_a_launch_without_brackets_runs_one_block():
    out = np.full((4, 8), -1, np.int32)
    with tilepipe.record() as run:
        spread(numbered(4), out, 1, write_step=1)
    assert out[:, 0].tolist() == [0, -1, -1, -1]
    assert [(launch.kernel, launch.block_dim, launch.findings) for launch in run.launches] == [("spread", 1, [])]


@pytest.mark.parametrize("block_dim", [0, -1, True, 2.0, "2", None, 1 << 20])
def test_a_bad_block_dim_is_refused(block_dim):
    with pytest.raises(tilepipe.LaunchError, match="block_dim"):
        spread[None, block_dim](numbered(4), numbered(4), 1, 1)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("make_arguments", "cause"),
    [
        (lambda x, out: (x, out, 1), "write_step"),
        (lambda x, out: (x, out, 1, 1, 1), "too many"),
        (lambda x, out: (x.astype(np.float32), out, 1, 1), "dtype int32"),
        (lambda x, out: (x.reshape(2, 16), out, 1, 1), "shape"),
        (lambda x, out: (x.ravel(), out, 1, 1), "shape"),
        (lambda x, out: (x.tolist(), out, 1, 1), "NumPy array"),
        (lambda x, out: (x, read_only(out.view()), 1, 1), "read-only"),
        (lambda x, out: (x, out[::2], 1, 1), "contiguous"),
        (lambda x, out: (x, out, 1.5, 1), "integer"),
        (lambda x, out: (x, out, 1 << 40, 1), "cannot hold"),
    ],
)
def test_bad_arguments_are_refused_at_the_launch_before_anything_is_written(make_arguments, cause):
    out = np.full((4, 8), -1, np.int32)
    with pytest.raises(tilepipe.LaunchError, match=cause) as caught:
        spread[None, 2](*make_arguments(numbered(4), out))
    assert_blames(caught.value.findings[0], "spread[None, 2]")
    assert (out == -1).all()


def test_an_input_may_be_read_only():
    out = np.zeros((4, 8), np.int32)
    spread[None, 4](read_only(numbered(4)), out, 1, 1)
    np.testing.assert_array_equal(out, numbered(4))


@pytest.mark.parametrize("check", ["error", "warn", "off"])
@pytest.mark.parametrize("step", [3, -1, 2**31 - 1])
def test_no_mode_touches_a_byte_outside_the_arguments(check, step):
    padded = np.full((12, 8), -1, np.int32)
    with tilepipe.options(check=check):
        grades = grades_of(spread[None, 3], numbered(4), padded[4:8], 1, step)
    assert grades == ([] if check == "off" else [("error", "out-of-bounds")])
    assert (padded[:4] == -1).all() and (padded[8:] == -1).all()


def test_the_check_option_decides_what_an_error_does():
    def launch():
        spread[None, 2](numbered(2), numbered(1), 1, 0)

    with pytest.raises(tilepipe.KernelError, match=r"error\[race\]"):
        launch()
    with tilepipe.options(check="warn"), pytest.warns(tilepipe.KernelWarning, match=r"error\[race\]") as warned:
        launch()
    assert [warning.filename for warning in warned] == [__file__]
    with tilepipe.options(check="off"), tilepipe.record() as run:
        launch()
    assert run.launches[0].findings == []


def test_fresh_memory_holds_poison_whatever_ran_before():
    @pl.jit()
    def leak(out: pl.Tensor[[1, 8], pl.DT_FP32]):
        with pl.section_vector():
            pl.store(out, tile([1, 8], pl.DT_FP32), [0, 0])

    out = np.zeros((1, 8), np.float32)
    with tilepipe.options(threads=1, check="off"):
        spread(numbered(1), numbered(1), 1, 1)
        leak(out)
    assert np.isnan(out).all()
