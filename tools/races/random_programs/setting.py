"""What the parts of one random program share: its cores, its arguments and its names."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

#: Of the global memory that `g` and `h` both cover. The pitch is in bytes.
ROWS, PITCH = 96, 256
#: The elements of `f`, which only atomics touch.
COUNTERS = 512
IMPORTS = """\
import pypto_pro.language as pl
from pypto_pro.language import DT_FP16 as F16, DT_FP32 as F32, DT_INT32 as I32, Vf as vf, simt
S, V, M, MTE1, MTE2, MTE3, FIX = (pl.PipeType[name] for name in "S V M MTE1 MTE2 MTE3 FIX".split())
"""
PARAMETERS = (
    f"g: pl.Tensor[[{ROWS}, {PITCH // 4}], F32], h: pl.Tensor[[{ROWS}, {PITCH // 2}], F16], "
    f"f: pl.Tensor[[{COUNTERS}], I32]"
)


def arguments() -> list[NDArray[Any]]:
    data = np.arange(ROWS * PITCH // 4, dtype=np.float32).reshape(ROWS, -1)
    return [data, data.view(np.float16), np.zeros(COUNTERS, np.int32)]


@dataclass
class Setting:
    random: Random
    #: The sections of the kernel: True is cube, False is vector.
    kinds: list[bool]
    blocks: int
    rounds: int
    #: The name of each tile type, by the call that makes it, and likewise of each tile.
    types: dict[str, str] = field(default_factory=dict)
    tiles: dict[str, str] = field(default_factory=dict)
    #: For names and stored values that are all different.
    numbers: itertools.count[int] = field(default_factory=lambda: itertools.count(1))
    #: The first of each 32 elements of `f`. Element 0 is never raised.
    counters: itertools.count[int] = field(default_factory=lambda: itertools.count(1, 32))

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def tile(self, shape: str, dtype: str, space: str, address: int, valid: str = "None") -> str:
        kind = self.types.setdefault(
            f"pl.TileType({shape}, {dtype}, pl.MemorySpace.{space}, {valid})", f"k{len(self.types)}"
        )
        return self.tiles.setdefault(f"pl.make_tile({kind}, addr={address})", f"t{len(self.tiles)}")
