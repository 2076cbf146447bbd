"""What a SIMT function may not hold, and how it may not be called."""

import inspect

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import MTE3, V, assert_refused, tile
from kit.threads import kernel_of, read_together, shift_valid_part, shifted

simt = pl.simt


def tile_operation(i, x, out, shared):
    pl.add(shared, shared, shared)


def flag(i, x, out, shared):
    pl.system.sync_src(set_pipe=V, wait_pipe=MTE3, event_id=0)


def atomic_on_a_copy(i, x, out, shared):
    copy = out[0]
    simt.atomic_add(copy, 1)


def signed_counter(i, x, out, shared):
    simt.atomic_inc(out[0], 5)


def odd_width(i, x, out, shared):
    simt.warp_shfl(i, 0, 12)


def nested_launch(i, x, out, shared):
    shift_valid_part[1](shared, 1)


@pytest.mark.parametrize(
    ("code", "blamed", "body", "threads"),
    [
        ("invalid-operation", "pl.add", tile_operation, 1),
        ("invalid-operation", "sync_src", flag, 1),
        ("type-mismatch", "atomic_add", atomic_on_a_copy, 1),
        ("dtype-mismatch", "atomic_inc", signed_counter, 1),
        ("invalid-argument", "warp_shfl", odd_width, 1),
        ("invalid-operation", "shift_valid_part", nested_launch, 1),
        ("invalid-argument", "each[threads]", read_together, (64, 33)),
        ("invalid-argument", "each[threads]", read_together, (-2, -2)),
        ("invalid-argument", "each[threads]", read_together, (1, 1, 1, 1)),
    ],
)
def test_refusals_in_a_launch(code, blamed, body, threads):
    assert_refused(code, blamed, kernel_of(body, threads), np.arange(4), np.arange(4))


def query_outside(n):
    simt.lane_id()


def helper_outside(n):
    shifted(n, n)


def not_launched(n):
    shift_valid_part(n, n)


def helper_launched(n):
    shifted[4](n, n)


def threads_at_run_time(n):
    shift_valid_part[n](tile([4, 32], pl.DT_INT32), n)


def other_dtype(n):
    shift_valid_part[4](tile([4, 32], pl.DT_FP32), n)


def other_shape(n):
    shift_valid_part[4](tile([8, 32], pl.DT_INT32), n)


@pytest.mark.parametrize(
    ("code", "body"),
    [
        *(("invalid-operation", body) for body in (query_outside, helper_outside, not_launched, helper_launched)),
        ("invalid-argument", threads_at_run_time),
        ("dtype-mismatch", other_dtype),
        ("shape-mismatch", other_shape),
    ],
)
def test_refusals_in_a_kernel(code, body):
    @pl.jit
    def kernel(n: pl.DT_INT32):
        with pl.section_vector():
            body(n)

    assert_refused(code, inspect.getsource(body).splitlines()[1].strip(), kernel, 4)
