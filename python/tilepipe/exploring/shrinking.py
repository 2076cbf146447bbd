"""Makes failing arguments as small as they can be."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilepipe.exploring.sampling import Sampler
from tilepipe.exploring.space import Point, Space

#: Gives the first of the points that fails in the same way, if any does.
FirstFailing = Callable[[Sequence[Point]], Point | None]

_ALL_TRIED = 16
_COUNTS_TRIED = 6


def shrink(point: Point, space: Space, sampler: Sampler, divisors: set[int], first_failing: FirstFailing) -> Point:
    """Goes on until no one argument can be made smaller.

    Faults recur with the kernel's divisors, and halving alone would step over them. `divisors` are those of the failed
    run. The sampler lacks the ones that apply to no whole argument, but to a tail, say.
    """
    before = None
    while point != before:
        before = point
        for axis in range(len(space.axes)):
            point = first_failing(_small_edges(point, axis, space, sampler)) or point
            if not space.axes[axis].is_extent:
                continue
            sizes = sampler.sizes_for(point, axis)
            for step in sorted({1, 2, *divisors, *sizes, *(2 * size for size in sizes)}, reverse=True):
                point = _down_by(step, point, axis, space, first_failing)
    return point


def _small_edges(point: Point, axis: int, space: Space, sampler: Sampler) -> list[Point]:
    own = space.axes[axis]
    indices = set(range(point[axis] if not own.is_extent or point[axis] <= _ALL_TRIED else 3))
    for size in sampler.sizes_for(point, axis) if own.is_extent else ():
        first = own.values[0] // size
        rests = {1, size - 1, size, (own.values[point[axis]] - 1) % size + 1}
        indices |= {
            own.index_near(whole * size + rest) for whole in range(first, first + _COUNTS_TRIED) for rest in rests
        }
    return [(*point[:axis], index, *point[axis + 1 :]) for index in sorted(indices) if index < point[axis]]


def _down_by(step: int, point: Point, axis: int, space: Space, first_failing: FirstFailing) -> Point:
    """By the most steps that still fail, if all fewer do too."""
    values = space.axes[axis].values
    value = values[point[axis]]
    failing, passing = 0, (value - values[0]) // step + 1
    while passing - failing > 1:
        steps = (failing + passing) // 2 if failing else 1
        if first_failing([space.moved(point, axis, value - steps * step)]):
            failing = steps
        else:
            passing = steps
    return space.moved(point, axis, value - failing * step)
