"""Indices, slices, views and groups that the compiler refuses."""

import pypto_pro.language as pl
import pytest

from kit import assert_refused, tile
from kit.memory import F32, I32, Matrix, group, ramp


@pytest.mark.parametrize(
    ("case", "code", "blamed"),
    [
        (0, "shape-mismatch", "x[1]"),
        (1, "type-mismatch", "x[0.5, 0]"),
        (2, "unsupported", "x[0:1, :]"),
        (3, "unsupported", "own[::2, :]"),
        (4, "out-of-bounds", "own[-1:, :]"),
        (5, "invalid-argument", "own[0, 1:]"),
        (6, "unsupported", "own[:, :] = 0"),
        (7, "memory-space", "MemorySpace.Mat"),
        (8, "dtype-mismatch", "DT_HF8"),
        (9, "dtype-mismatch", "DT_INT4"),
        (10, "out-of-bounds", "[-1, 8]"),
        (11, "invalid-argument", "[2, 8], [1]"),
        (12, "invalid-argument", "pl.reinterpret(own)"),
        (13, "invalid-argument", "own, dtype=I32"),
        (14, "out-of-bounds", "shape=[8, 8]"),
        (15, "invalid-argument", "make_tile_group"),
        (16, "invalid-argument", "make_tile_group"),
        (17, "invalid-argument", "dcci(own"),
    ],
)
def test_refusals(case, code, blamed):
    @pl.jit()
    def kernel(x: Matrix):
        own = tile([4, 8], F32)
        if case == 0:
            x[1]
        elif case == 1:
            x[0.5, 0]
        elif case == 2:
            x[0:1, :]
        elif case == 3:
            own[::2, :]
        elif case == 4:
            own[-1:, :]
        elif case == 5:
            own[0, 1:]
        elif case == 6:
            own[:, :] = 0
        elif case == 7:
            pl.getval(tile([16, 16], F32, space=pl.MemorySpace.Mat), 0)
        elif case == 8:
            pl.getval(tile([1, 32], pl.DT_HF8), 0)
        elif case == 9:
            pl.addptr(pl.make_ptr(x, pl.DT_INT4), 1)
        elif case == 10:
            pl.make_tensor(x, [-1, 8])
        elif case == 11:
            pl.make_tensor(x, [2, 8], [1])
        elif case == 12:
            pl.reinterpret(own)
        elif case == 13:
            pl.reinterpret(own, dtype=I32)
        elif case == 14:
            pl.reinterpret(own, shape=[8, 8])
        elif case == 15:
            group([1, 8], ids="auto")
        elif case == 16:
            group([2, 8])
            group([2, 8], addrs=32, ids="auto", depth=1)
        else:
            pl.system.dcci(own, [0, 0])

    assert_refused(code, blamed, kernel, ramp(2, 8))
