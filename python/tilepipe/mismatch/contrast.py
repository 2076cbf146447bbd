"""Says what all wrong elements have in common that most right ones lack."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilepipe.findings import place_text
from tilepipe.mismatch.comparing import Array
from tilepipe.mismatch.origin import Origin

MAX_SENTENCES = 3
#: The columns of `Origin.table`.
SITE, BLOCK, CORE, LOOPS = range(4)


class _Trait(NamedTuple):
    #: It continues "all 140".
    text: str
    #: How many elements have it, right or wrong.
    size: int


def tile_starts(writers: Array, axis: int) -> Array:
    """Where along an axis one store ends and the next begins, with 0 first. Only 0 if each index has its own."""
    along = np.moveaxis(writers, axis, 0).reshape(writers.shape[axis], -1)
    changes = (along[1:] != along[:-1]) & (along[1:] >= 0)
    starts = np.flatnonzero(np.r_[True, changes.any(axis=1)])
    return starts if len(starts) < len(along) else starts[:1]


def numbers_text(numbers: Array) -> str:
    """Of rising integers: "3", "3 to 7" or "1, 5, 9 and 12 more"."""
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return ", ".join(map(str, numbers[:4])) + (f" and {len(numbers) - 4} more" if len(numbers) > 4 else "")


def _plural(noun: str, numbers: Array) -> str:
    return f"{noun}{'s' * (len(numbers) > 1)} {numbers_text(numbers)}"


def _traits_of_places(origin: Origin, axis: int) -> Iterator[_Trait]:
    shape = origin.wrong.shape
    extent, across = shape[axis], origin.wrong.size // shape[axis]
    nouns = {len(shape) - 1: "column", len(shape) - 2: "row"} if len(shape) > 1 else {0: "element"}
    noun = nouns.get(axis, f"axis-{axis} position")
    hit = np.flatnonzero(np.moveaxis(origin.wrong, axis, 0).reshape(extent, -1).any(axis=1))
    starts = tile_starts(origin.writers, axis)
    ends = np.r_[starts[1:], extent]
    tile_of = np.searchsorted(starts, np.arange(extent), "right") - 1
    tiles = np.unique(tile_of[hit])
    kind = f"{noun} tile" if len(shape) > 1 else "tile"
    if len(tiles) == 1 and tiles[0] in (0, len(starts) - 1):
        begin, end = starts[tiles[0]], ends[tiles[0]]
        yield _Trait(f"are in the {'last' if tiles[0] else 'first'} {kind} ({begin}:{end})", (end - begin) * across)
    if len(hit) == 1 or hit[-1] - hit[0] < 2 * len(hit):
        where = f"{noun} {hit[0]}" if len(hit) == 1 else f"{noun}s {hit[0]}:{hit[-1] + 1}"
        yield _Trait(f"are in {where}{', the last' * bool(hit[-1] == extent - 1)}", (hit[-1] - hit[0] + 1) * across)
    within = np.arange(extent) - starts[tile_of]
    if len(tiles) > 1:
        if (hit == ends[tile_of[hit]] - 1).all():
            yield _Trait(f"are in the last {noun} of a tile", len(starts) * across)
        low, high = within[hit].min(), within[hit].max()
        where = f"{noun} {low}" if low == high else f"{noun}s {low}:{high + 1}"
        yield _Trait(f"are in {where} of their tile", int(((within >= low) & (within <= high)).sum()) * across)
    # Lanes of a register, and halves of them.
    for period in (128, 64, 32, 16, 8, 4, 2):
        if len(hit) > 2 and len(rests := np.unique(within[hit] % period)) == 1:
            yield _Trait(
                f"are in {noun} {rests[0]} of each {period}", int((within % period == rests[0]).sum()) * across
            )
            break


def _traits_of_writers(origin: Origin) -> Iterator[_Trait]:
    sites, rows = origin.table
    of_wrong = origin.writers[origin.wrong]
    if (of_wrong < 0).all():
        yield _Trait("are left unwritten", int((origin.writers < 0).sum()))
    if (of_wrong < 0).any():
        return
    stored = np.bincount(origin.writers[origin.writers >= 0], minlength=len(rows))
    guilty = rows[np.unique(of_wrong)]

    def trait(text: str, among: Array) -> _Trait:
        return _Trait(f"are stored {text}", int(stored[among].sum()))

    blocks = np.unique(guilty[:, BLOCK])
    yield trait(f"by {_plural('block', blocks)}", np.isin(rows[:, BLOCK], blocks))
    if len(own_sites := np.unique(guilty[:, SITE])) == 1:
        _, location, loops = sites[own_sites[0]]
        at_site = rows[:, SITE] == own_sites[0]
        yield trait(f"at {place_text(location)}", at_site)
        for column, name in enumerate(loops, LOOPS):
            values = np.unique(guilty[:, column])
            yield trait(f"with {name} = {numbers_text(values)}", at_site & np.isin(rows[:, column], values))
        if loops:
            runner = rows[:, BLOCK] * 3 + rows[:, CORE] + 1
            numbers = np.flatnonzero(at_site)
            firsts = numbers[np.unique(runner[numbers], return_index=True)[1]]
            lasts = numbers[::-1][np.unique(runner[numbers][::-1], return_index=True)[1]]
            for text, among in ("first", firsts), ("last", lasts), ("second or a later", np.setdiff1d(numbers, firsts)):
                if np.isin(of_wrong, among).all():
                    yield trait(f"in the {text} iteration of their block", among)
    if len(cores := np.unique(guilty[:, CORE])) == 1:
        yield trait("by a cube core" if cores[0] < 0 else f"by vector core {cores[0]}", rows[:, CORE] == cores[0])


def _is_constant(numbers: Array) -> bool:
    return len(numbers) > 2 and bool(np.isfinite(numbers).all()) and np.allclose(numbers, numbers[0], rtol=0.01, atol=0)


def _trait_of_values(origin: Origin) -> str:
    values, reference = (each[origin.wrong].astype(np.float64) for each in (origin.values, origin.reference))
    if np.isnan(values).all():
        return "are NaN"
    if len(values) > 1 and (values == values[0]).all():
        return f"are {values[0]:.6g}"
    with np.errstate(all="ignore"):
        ratios, offsets = values / reference, values - reference
    if _is_constant(offsets):
        return f"are off by {offsets[0]:+.3g}"
    return f"are {ratios[0]:.4g} times the expected value" if _is_constant(ratios - 1) else ""


def contrast(origin: Origin) -> list[str]:
    """Each sentence is more exact than the one before."""
    wrong, size = int(origin.wrong.sum()), origin.wrong.size
    subject = f"all {wrong}" if wrong > 1 else "the wrong one"
    traits = [trait for axis in reversed(range(origin.wrong.ndim)) for trait in _traits_of_places(origin, axis)]
    sentences: list[str] = []
    fewest = (size - wrong) // 2 + 1
    for text, count in [*traits, *_traits_of_writers(origin)]:
        right = count - wrong
        if size > wrong and (right < fewest or (right == 0 and len(sentences) < MAX_SENTENCES)):
            others = f"as are {right} of the {size - wrong} right ones" if right else "and no right one is"
            sentences.append(f"{subject} {text}, {others}")
            fewest = right
    sentences = sentences[:1] + sentences[1:][-(MAX_SENTENCES - 1) :]
    if values := _trait_of_values(origin):
        sentences.append(f"{subject} {values}")
    if wrong == 1:
        sentences = [sentence.replace(" are ", " is ", 1) for sentence in sentences]
    return sentences or ["all are wrong" if wrong == size else "no tile, block or iteration sets the wrong ones apart"]
