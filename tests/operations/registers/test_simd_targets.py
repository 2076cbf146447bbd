"""Vector functions give the same bits on every CPU."""

import hashlib
import os
import subprocess
import sys

import pypto_pro.language as pl
import pytest

from kit import FLOATS
from kit.registers import converted, lanewise, numbers, register

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def digest():
    """Of the operations whose bits NumPy does not fix, on any bit patterns."""
    results = []
    for dtype in FLOATS:
        for a, b in (register(dtype), register(dtype, 1)), (numbers(dtype), numbers(dtype, 1)):
            results += [lanewise(name, a) for name in ("exp", "ln", "log2", "log10", "sqrt", "relu", "abs", "neg")]
            results += [lanewise(name, a, b) for name in ("add", "mul", "div", "max", "min", "prelu")]
            others = FLOATS[:2] if dtype == pl.DT_FP32 else [pl.DT_FP32]
            results += [converted(a, to, rounding=mode) for to in others for mode in ("CAST_RINT", "CAST_ROUND")]
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()


@pytest.mark.parametrize("target", ["baseline", "avx2"])
def test_every_simd_target_gives_the_same_bits(target):
    """The other process also runs the tests that reach the remaining handlers that are built for each target."""
    environment = {**os.environ, "TILEPIPE_SIMD": target, "PYTHONPATH": os.pathsep.join(sys.path)}
    script = """
import warnings; warnings.simplefilter("ignore", RuntimeWarning)
from operations.registers import test_arithmetic as arithmetic, test_conversions as conversions, test_lanes as lanes
from operations.registers import test_loads_and_stores as memory, test_reductions as reductions, test_simd_targets
from kit.registers import BY_WIDTH, pl
for name in "eq", "ne", "lt", "ge": arithmetic.test_comparisons_set_the_first_bit_of_each_active_lane(name)
for name in "add", "xor": arithmetic.test_lanewise_operations_are_exact_and_clear_inactive_lanes(name)
for pairs in "FP32:FP16,BF16", "FP16:FP32":
    conversions.test_conversions_follow_their_layout_and_the_mask_of_the_source(pairs)
reductions.test_reductions(pl.DT_FP32, 1)
arithmetic.test_multiply_adds_round_once_and_read_their_target()
for dtype in BY_WIDTH: lanes.test_select_and_moves(dtype), lanes.test_interleaving_registers_and_masks(dtype)
for name in memory.LOADS: memory.test_load_distributions(name)
memory.test_masks_are_loaded_and_stored_as_bits()
print(test_simd_targets.digest())
"""
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False)
    assert done.stdout.strip() == digest(), done.stderr
