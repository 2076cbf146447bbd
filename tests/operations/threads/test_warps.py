"""Votes, reductions and shuffles among the lanes of a warp."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import NUMPY
from kit.threads import HALVES, LANES, findings, run

simt = pl.simt


def mask_of(lanes):
    return int((1 << np.asarray(lanes, np.int64) % 32).sum())


COLLECTIVES = {
    "warp_ballot": lambda lanes, x: mask_of(lanes[x != 0]),
    "warp_all": lambda lanes, x: x.all(),
    "warp_any": lambda lanes, x: x.any(),
    "warp_reduce_add": lambda lanes, x: x.sum(),
    "warp_reduce_max": lambda lanes, x: x.max(),
    "warp_reduce_min": lambda lanes, x: x.min(),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_votes_and_reductions_cover_the_lanes_of_one_branch(name):
    collective = getattr(simt, name)

    def body(i, x, out, shared):
        if i % 7 == 0:
            return
        if i % 3 == 0:
            out[i] = collective(x[i])
        else:
            out[i] = -1 - collective(x[i])

    ids = np.arange(110)
    x = np.concatenate([np.zeros(32, int), LANES + 1, np.random.default_rng(0).integers(-2, 3, 46)])
    expected = np.zeros(110, int)
    for i in ids[ids % 7 != 0]:
        lanes = ids[(ids // 32 == i // 32) & (ids % 7 != 0) & ((ids % 3 == 0) == (i % 3 == 0))]
        value = int(COLLECTIVES[name](lanes, x[lanes]))
        expected[i] = value if i % 3 == 0 else -1 - value
    np.testing.assert_array_equal(run(body, 110, x), expected)


@pytest.mark.parametrize("dtype", [pl.DT_FP32, *HALVES, pl.DT_UINT32])
def test_reductions_of_other_dtypes(dtype):
    def body(i, x, out, shared):
        out[i] = simt.warp_reduce_add(x[i]) + simt.warp_reduce_max(x[i]) + simt.warp_reduce_min(x[i])

    assert run(body, 32, (LANES % 4 + 1).astype(NUMPY[dtype]), dtype=dtype).tolist() == [85] * 32


def test_lanes_join_again_after_branches_and_at_each_iteration():
    def body(i, x, out, shared):
        for k in pl.range(i % 4 + 1):
            if (i + k) % 3 == 0:
                continue
            out[i * 5 + k] = simt.warp_active_mask()
        out[i * 5 + 4] = simt.warp_active_mask()

    out = run(body, 32, out=np.zeros(160, np.int64)).reshape(32, 5)
    for k in range(4):
        active = (k <= LANES % 4) & ((LANES + k) % 3 != 0)
        np.testing.assert_array_equal(out[:, k], active * mask_of(LANES[active]))
    assert out[:, 4].tolist() == [2**32 - 1] * 32


@pytest.mark.parametrize("width", [1, 8, 32])
@pytest.mark.parametrize("by", [0, 3, 7])
@pytest.mark.parametrize("name", ["warp_shfl", "warp_shfl_up", "warp_shfl_down", "warp_shfl_xor"])
def test_shuffles(name, by, width):
    shuffle = getattr(simt, name)

    def body(i, x, out, shared):
        out[i] = shuffle(x[i], by, width)

    groups, places = (np.arange(64) ** 2).reshape(-1, width), np.arange(width)
    source = {"shfl": 0 * places + by % width, "up": places - by, "down": places + by, "xor": places ^ by}
    source = source[name.rpartition("_")[2]]
    expected = groups[:, np.where((source >= 0) & (source < width), source, places)].ravel()
    if name == "warp_shfl_xor" and by >= width:
        # A group may read from the groups before it.
        ids = np.arange(64)
        expected = np.minimum(ids, ids ^ by) ** 2
    np.testing.assert_array_equal(run(body, 64), expected)


def test_a_shuffle_from_an_absent_lane_is_a_note():
    def body(i, x, out, shared):
        out[i] = simt.warp_shfl_down(x[i], 1)

    assert [(each.severity, each.code) for each in findings(body, 20, notes=True)] == [("note", "undefined-data")]
