"""`tilepipe.assert_close` judges as torch does, and says where the wrong elements came from."""

import math

import numpy as np
import pytest
import torch

import tilepipe
from kit.subjects import counting, line_of, plus_one, scaled_squares


@pytest.fixture
def replay():
    with tilepipe.options(replay=True):
        yield


def complaint(actual, expected, **tolerances):
    with pytest.raises(AssertionError) as caught:
        tilepipe.assert_close(actual, expected, **tolerances)
    return str(caught.value)


def passes(compare, *arguments, **tolerances):
    try:
        compare(*arguments, **tolerances)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64])
@pytest.mark.parametrize("tolerances", [{}, {"rtol": 0.1, "atol": 0}, {"rtol": 0, "atol": 2}, {"equal_nan": True}])
def test_it_passes_when_torch_does(dtype, tolerances):
    numbers = [0, 1, 100, 101, 109, 112, -100]
    numbers += [1e-6, 1e-4, 100.00001, 100.07, math.inf, -math.inf, math.nan] if dtype.is_floating_point else []
    for actual, expected in (
        (torch.tensor([a], dtype=dtype), torch.tensor([b], dtype=dtype)) for a in numbers for b in numbers
    ):
        verdict = passes(torch.testing.assert_close, actual, expected, **tolerances)
        assert passes(tilepipe.assert_close, actual, expected, **tolerances) == verdict, (actual, expected)


def test_without_a_launch_it_says_what_torch_says():
    text = complaint(np.float32([[1, 2], [3, 5]]), [[1, 2], [3, 4]])
    assert "Mismatched elements: 1 / 4 (25.0%)" in text and "absolute difference: 1 at index (1, 1)" in text
    assert "the option `replay`" in text
    assert "shapes do not match" in complaint(np.zeros(3), np.zeros((1, 3)))
    assert "index ()" in complaint(1.0, 2.0)


def test_a_tail_that_nothing_wrote(replay):
    x, out = counting(20, 200), np.zeros((20, 200), np.float32)
    scaled_squares[None, 2](x, out, 1.0, 7)
    text = complaint(out, x**2)
    assert "140 wrong in `out` of `scaled_squares`" in text
    assert "all 140 are in the last column tile (192:200), as are 20 of the 3860 right ones" in text
    assert "all 140 are in columns 193:200, the last, and no right one is" in text
    assert "The first, [0, 193] should be 37249:" in text and "nothing wrote it" in text


def test_wrong_elements_are_grouped_by_line_block_and_iteration(replay):
    x, out = counting(24, 128) + 1, np.zeros((24, 128), np.float32)
    scaled_squares[None, 3](x, out, 1.0, 0)
    expected = x**2
    expected[4:8, 64:] /= 2
    expected[16:19, 64:] /= 2
    text = complaint(out, expected)
    assert f"448 from the `store` at subjects.py:{line_of(scaled_squares, 'pl.store')}" in text
    assert (
        "256 in block 1, vector core 0, row = 4, col = 64\n    192 in block 1, vector core 0, row = 16, col = 64"
        in text
    )
    assert "all 448 are stored by block 1" in text and "all 448 are 2 times the expected value" in text


def test_the_last_lane_of_each_row(replay):
    x, out = counting(4, 64), np.zeros((4, 64), np.float32)
    plus_one(x, out, 63)
    text = complaint(out, x + 1)
    assert "all 4 are in column 63, the last" in text and "are off by -1" in text and "63 of 64 lanes" in text


@pytest.mark.parametrize(
    ("seen", "first"),
    [
        (lambda out: out, (0, 97)),
        (lambda out: out[2:, 90:], (2, 97)),
        (lambda out: out.T, (0, 97)),
        (lambda out: out.clone().double(), (0, 97)),
        (lambda out: out.flatten().clone(), (0, 97)),
        (lambda out: out.clone()[:3], (0, 97)),
        (lambda out: out.numpy(), (0, 97)),
    ],
)
@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_view_or_a_copy_of_the_output_is_recognised(replay, seen, first, is_swapped):
    x = torch.from_numpy(counting(4, 100))
    out = torch.zeros_like(x)
    scaled_squares(x, out, 1.0, 3)
    scaled_squares(x + 1, torch.zeros_like(x), 1.0, 0)
    sides = seen(out), seen(x**2)
    assert f"out{list(first)} = 0.0 after `scaled_squares`" in complaint(*(sides[::-1] if is_swapped else sides))


def test_what_the_host_has_changed_since_is_not_blamed_on_the_kernel(replay):
    x, out = counting(4, 64), np.zeros((4, 64), np.float32)
    scaled_squares(x, out, 1.0, 0)
    out[1, 1] = -5
    assert "scaled_squares" not in complaint(out, x**2)


def test_the_launch_that_wrote_the_wrong_part_is_found_behind_a_later_one(replay):
    x, out = counting(8, 64), np.zeros((8, 64), np.float32)
    scaled_squares(x, out, 3.0, 0)
    plus_one(x, out, 64)
    text = complaint(out, np.concatenate([x[:4] + 1, x[4:] ** 2]))
    assert "256 wrong in `out` of `scaled_squares` (a later launch of `plus_one` wrote none of them)" in text
