"""The accesses of nested loops are kept in a compact form, which must lose none and invent none."""

import itertools
import random

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, findings_of, sync, tile

INTER_BLOCK = pl.CrossCoreSyncMode.INTER_BLOCK


@pl.jit()
def stores_then_probe(work: pl.Tensor[[256, 256], pl.DT_FP32], plan: pl.Tensor[[16], pl.DT_INT64]):
    """Block 0 stores in three loops and signals after one round. The last block waits for that, and loads."""
    with pl.section_vector():
        stored, probe = tile([4, 8], pl.DT_FP32), tile([4, 8], pl.DT_FP32, 0x1000)
        pl.set_validshape(stored, [plan[12], plan[13]])
        if pl.get_block_idx() == 0:
            for i in pl.range(plan[0]):
                for j in pl.range(plan[1]):
                    for k in pl.range(plan[2]):
                        row = 128 + i * plan[3] + j * plan[4] + k * plan[5]
                        pl.store(work, stored, [row, 128 + i * plan[6] + j * plan[7] + k * plan[8]])
                        pl.system.bar_mte3()
                        if (i * plan[1] + j) * plan[2] + k == plan[9]:
                            sync(MTE3, MTE2)
        pl.system.set_cross_core(pipe=MTE2, event_id=0, sync_mode=INTER_BLOCK)
        pl.system.wait_cross_core(pipe=MTE2, event_id=0, sync_mode=INTER_BLOCK)
        if pl.get_block_idx() == pl.get_block_num() - 1:
            pl.load(probe, work, [plan[10], plan[11]])


@pytest.mark.parametrize("blocks", [1, 2])
def test_a_probe_races_exactly_with_the_later_stores_that_it_meets(blocks):
    work, races = np.zeros((256, 256), np.float32), 0
    for seed in range(1500):
        choose = random.Random(seed)
        height, width = choose.choice([1, 2, 4]), choose.choice([3, 8])
        trips = [choose.randint(1, 5) for _ in range(3)]
        steps = [
            choose.choice(
                [(0, 0), (height, 0), (0, width), (-height, 0), (0, -width), (9, 0), (0, 10), (1, 1), (5, -9)]
            )
            for _ in range(3)
        ]
        rounds = list(itertools.product(*map(range, trips)))
        corners = 128 + np.array(rounds) @ np.array(steps)
        cut = choose.randrange(-1, len(rounds))
        top, left = corners[choose.randrange(len(rounds))] + [choose.randint(-5, 4), choose.randint(-9, 8)]
        met = [
            "i = {}, j = {}, k = {}".format(*rounds[number])
            for number, (row, col) in enumerate(corners)
            if number > cut and row < top + 4 and top < row + height and col < left + 8 and left < col + width
        ]
        plan = np.array([*trips, *np.array(steps).T.flat, cut, top, left, height, width, 0, 0])
        with tilepipe.options(threads=1):
            findings = findings_of(stores_then_probe[None, blocks], work, plan)
        assert len(findings) == bool(met), seed
        if met:
            races += 1
            (write,) = (place for place in findings[0].locations if place.role == "write")
            assert write.detail.endswith(tuple(met)), seed
    assert 300 < races < 1200
