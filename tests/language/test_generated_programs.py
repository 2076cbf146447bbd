"""Runs generated scalar programs both as Python and as kernels, and compares what they log.

Set TILEPIPE_TEST_PROGRAMS to run more than CI does.
"""

import os

import numpy as np
import pytest

import tilepipe
from kit.programs import LOG, PRELUDE, SCALARS, program, run_as_python

PROGRAMS = int(os.environ.get("TILEPIPE_TEST_PROGRAMS", "600"))
BATCH = 50


@pytest.mark.parametrize("first", range(0, PROGRAMS, BATCH))
def test_a_kernel_computes_what_python_does(load, first):
    seeds = range(first, first + BATCH)
    module = load(PRELUDE + "".join(map(program, seeds)))
    compared = 0
    for seed in seeds:
        function = getattr(module, f"program_{seed}")
        kernel = module.pl.jit(function)
        for args in [(0, 0), (1, 2), (7, -3), (-5, 11), (2, 3), (6, 1)]:
            expected = run_as_python(module, function, *args)
            if expected is None:
                continue
            out = np.zeros(LOG, np.int64)
            try:
                kernel(out, *args)
            except tilepipe.CompileError as error:
                # A line that Python did not reach reads a name whose only assignments are in dead code.
                assert error.findings[0].code == "undefined-name", program(seed)
                assert "is not defined" in error.message and not any(f"`{n}`" in error.message for n in SCALARS)
                break
            assert out.tolist() == expected, f"{args}\n{program(seed)}"
            compared += 1
    assert compared > BATCH
