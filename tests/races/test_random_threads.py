"""The checker and a naive oracle agree on random accesses of SIMT threads."""

import itertools

import numpy as np
import pypto_pro.language as pl

import tilepipe
from kit import findings_of

simt = pl.simt
INTEGERS = pl.Tensor[[pl.DYNAMIC], pl.DT_INT32]


THREADS, STEPS = 40, 6
IDLE, READ, WRITE, ATOMIC = range(4)
TABLE = pl.Tensor[[STEPS, THREADS], pl.DT_INT32]


@simt.function(max_threads=THREADS)
def follow_script(actions, places, meets, barriers, memory):
    i = simt.linear_thread_idx()
    for step in pl.range(STEPS):
        action, place = actions[step, i], places[step, i]
        if action == READ:
            _ = memory[place]
        elif action == WRITE:
            memory[place] = 1000 * (step * THREADS + i + 1)
        elif action == ATOMIC:
            simt.atomic_add(memory[place], 1)
        if meets[step, i] != 0:
            simt.warp_active_mask()
        if barriers[step] != 0:
            simt.syncthreads()


@pl.jit
def scripted(actions: TABLE, places: TABLE, meets: TABLE, barriers: INTEGERS, memory: INTEGERS):
    with pl.section_vector():
        follow_script[THREADS](actions, places, meets, barriers, memory)


def has_race(actions, places, meets, barriers):
    """Follows, for each access, the set of threads that are ordered after it."""
    accesses = list(zip(*np.nonzero(actions), strict=True))
    for first, second in itertools.combinations(accesses, 2):
        if places[first] != places[second] or actions[first] == actions[second] != WRITE:
            continue
        informed = {first[1]}
        for step in range(first[0], second[0]):
            for warp in (0, 1):
                lanes = {i for i in np.flatnonzero(meets[step]) if i // 32 == warp}
                informed |= lanes if lanes & informed else set()
            informed = set(range(THREADS)) if barriers[step] else informed
        if second[1] not in informed:
            return True
    return False


def test_thread_races_agree_with_an_oracle():
    generator = np.random.default_rng(0)
    shape = (STEPS, THREADS)
    racy = 0
    for _ in range(1000):
        actions = generator.choice(4, shape, p=[0.972, 0.02, 0.006, 0.002])
        script = [
            actions,
            generator.integers(0, 2, shape),
            generator.random(shape) < 0.85,
            generator.random(STEPS) < 0.3,
        ]
        with tilepipe.options(threads=1):
            found = findings_of(scripted, *(part.astype(np.int32) for part in script), np.zeros(2, np.int32))
        assert {finding.code for finding in found} == ({"race"} if has_race(*script) else set())
        racy += bool(found)
    assert 200 < racy < 800
