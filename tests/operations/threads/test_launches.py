"""SIMT launches: indices, arguments, tiles and barriers."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import NUMPY, random_bits
from kit.threads import LANES, kernel_of, read_together, run, shift_valid_part

simt = pl.simt


both_ways = pytest.mark.usefixtures("with_and_without_checks")


@pytest.mark.parametrize("threads", [(70,), (5, 7), (4, 3, 5)])
def test_indices(threads):
    def body(i, x, out, shared):
        here, extent, core = simt.thread_idx(), simt.block_dim(), simt.block_idx()
        row = (core.x * extent.x * extent.y * extent.z + i) * 4
        simt.nop(3)
        out[row] = here.x + 100 * here.y + 10000 * here.z
        out[row + 1] = extent.x + 100 * extent.y + 10000 * extent.z
        out[row + 2] = simt.grid_dim().x + 100 * simt.grid_dim().y + 1000 * simt.grid_dim().z + core.y + core.z
        out[row + 3] = simt.lane_id() + 100 * simt.warp_size()

    nx, ny, nz = (*threads, 1, 1)[:3]
    out = np.zeros((3, nx * ny * nz, 4), np.int64)
    kernel_of(body, threads)[None, 3](np.zeros(1, np.int64), out.reshape(-1))
    expected = [
        [x + 100 * y + 10000 * z, nx + 100 * ny + 10000 * nz, 1103, 3200 + i % 32]
        for i, (z, y, x) in enumerate(np.ndindex(nz, ny, nx))
    ]
    assert out.tolist() == [expected] * 3


@pytest.mark.parametrize("name", ["eq", "lt", "le", "ge", "gt"])
def test_lane_masks(name):
    query = getattr(simt, f"lanemask_{name}")

    def body(i, x, out, shared):
        out[i] = query()

    holds = getattr(LANES, f"__{name}__")
    assert run(body, 40).tolist() == [(1 << LANES[holds(i % 32)]).sum() for i in range(40)]


@both_ways
@pytest.mark.parametrize("dtype", [dtype for dtype in NUMPY if "FP8" not in dtype.name])
def test_threads_exchange_elements_through_a_tile(dtype):
    def body(i, x, out, shared):
        shared[0, i] = x[i]
        simt.syncthreads()
        out[i] = shared[0, 299 - i]

    x = random_bits((300,), dtype)
    assert run(body, 300, x, dtype=dtype).tobytes() == x[::-1].tobytes()


def test_both_spellings_take_the_mutexes_and_the_valid_shape_at_issue():
    @pl.jit
    def kernel(x: pl.Tensor[[4, 32], pl.DT_INT32]):
        with pl.section_vector():
            data = pl.make_tile_group(type=pl.TileType([4, 32], pl.DT_INT32), addrs=0, mutex_ids=[0]).current()
            pl.load(data, x, [0, 0])
            pl.set_validshape(data, [3, 20])
            pl.simt.launch(shift_valid_part, threads=(32, 4), args=(data, 100))
            shift_valid_part[32, 4](data, 1)
            pl.set_validshape(data, [4, 32])
            pl.store(x, data, [0, 0])

    x = np.arange(-8, 120, dtype=np.int32).reshape(4, 32)
    expected = x.copy()
    for by in (100, 1):
        expected[:3, :20] = np.where(expected < 0, 0, expected + by).astype(np.int8)[:3, :20]
    kernel(x)
    np.testing.assert_array_equal(x, expected)


@both_ways
def test_a_tree_reduction_with_barriers_in_a_loop():
    def body(i, x, out, shared):
        shared[0, i] = x[i]
        step = 1024
        while step > 0:
            simt.syncthreads()
            if i < step:
                shared[0, i] += shared[0, i + step]
            step //= 2
        if i == 0:
            out[0] = shared[0, 0]

    assert run(body, 2048)[0] == (np.arange(2048) ** 2).sum()


def test_what_a_launch_writes_must_be_writable():
    x, out = np.arange(4), np.arange(5)
    x.flags.writeable = False
    kernel_of(read_together, 4)(x, out)
    with pytest.raises(tilepipe.LaunchError):
        kernel_of(read_together, 3)(out, x)


def test_the_valid_shape_is_unsigned_in_a_thread():
    def body(i, x, out, shared):
        out[i] = shared.valid_shape[0] - shared.valid_shape[1]

    assert run(body, 1).tolist() == [2**32 + 1 - 2048]
