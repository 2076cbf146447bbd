"""What a launch finds in L2."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import tile

Rows = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]
MEMORY_BYTES_PER_US, L2_BYTES_PER_US = 1.6e6, 5.2e6


@pl.jit()
def reads(x: Rows):
    part = tile([256, 64], pl.DT_FP32)
    with pl.section_vector():
        for row in pl.range(256 * pl.get_block_idx(), x.shape[0], 256 * pl.get_block_num()):
            pl.load(part, x, [row, 0])


@pl.jit()
def writes(x: Rows):
    part = tile([256, 64], pl.DT_FP32)
    with pl.section_vector():
        for row in pl.range(256 * pl.get_block_idx(), x.shape[0], 256 * pl.get_block_num()):
            pl.store(x, part, [row, 0])


def mebibytes(count):
    return np.zeros((4096 * count, 64), np.float32)


def times_of(*arrays, first=reads, **options):
    with tilepipe.options(check="off", **options), tilepipe.record(timeline=True) as run:
        for number, array in enumerate(arrays):
            (reads if number else first)[None, 64](array)
    # Backwards, as the order in which they are asked for must not matter.
    return [launch.timeline.duration_us for launch in reversed(run.launches)][::-1]


def test_a_second_launch_reads_at_the_rate_of_l2():
    x = mebibytes(64)
    first, second, third = times_of(x, x, x)
    assert first - second == pytest.approx(x.nbytes / MEMORY_BYTES_PER_US - x.nbytes / L2_BYTES_PER_US, rel=0.03)
    assert third == second
    assert times_of(x) == [first]


def test_the_option_overrides_what_came_before():
    x = mebibytes(16)
    cold, warm = times_of(x, x)
    assert times_of(x, x, l2="cold") == [cold, cold]
    assert times_of(x, x, l2="warm") == [warm, warm]
    with pytest.raises(ValueError, match="carried"), tilepipe.options(l2="hot"):
        pass


def test_what_one_kernel_writes_the_next_finds():
    x = mebibytes(16)
    assert times_of(x, x, first=writes)[1] == times_of(x, l2="warm")[0]


def test_other_data_pushes_it_out():
    x = mebibytes(16)
    cold, warm = times_of(x, x)
    assert times_of(x, mebibytes(64), x)[2] == warm
    assert times_of(x, mebibytes(136), x)[2] == cold


def test_views_share_their_data_and_copies_do_not():
    x = mebibytes(32)
    half = len(x) // 2
    cold, warm = times_of(x[half:], x[half:])
    assert times_of(x, x[half:])[1] == warm
    assert times_of(x[:half], x[half:])[1] == times_of(x, x[half:].copy())[1] == cold


def test_a_new_array_at_the_address_of_a_dead_one_is_cold():
    with tilepipe.options(check="off"), tilepipe.record(timeline=True) as run:
        for _ in range(4):
            reads[None, 64](mebibytes(8))
    assert len({launch.timeline.duration_us for launch in run.launches}) == 1


def test_tensors_of_pytorch_are_carried_too():
    torch = pytest.importorskip("torch")
    x, same = torch.zeros(4096 * 16, 64), mebibytes(16)
    assert times_of(x, x.view(-1, 64), x.clone()) == times_of(same, same, same.copy())
