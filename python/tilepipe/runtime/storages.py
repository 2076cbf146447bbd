"""Numbers the allocations that arguments lie in. Addresses would not do, as the host reuses them by chance."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from typing import Any

import numpy as np

from tilepipe.runtime.arguments import BoundArgument
from tilepipe.runtime.foreign_arrays import Lender

_ATTRIBUTE = "_tilepipe_number"
_counter = itertools.count(1)
#: By the id of a living NumPy array, or of an array of another library.
_numbers: dict[int, int] = {}


def place_of(argument: BoundArgument) -> tuple[int, int, int]:
    """The number of the argument's allocation, its offset there, and its bytes. All are 0 if it has no bytes."""
    if not isinstance(argument.value, tuple) or argument.owner is None:
        return 0, 0, 0
    address, size = argument.value[:2]
    number, start = allocation_of(argument.owner)
    return number, max(address - start, 0), size


def _number_of(array: Any) -> int:
    if id(array) not in _numbers:
        weakref.finalize(array, _numbers.pop, id(array), None)
        _numbers[id(array)] = next(_counter)
    return _numbers[id(array)]


def allocation_of(owner: Any) -> tuple[int, int]:
    """The number of the allocation that an array, a tensor or a storage lies in, and its address."""
    if isinstance(owner, np.ndarray):
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if isinstance(owner.base, Lender):
            # A `bytearray` cannot tell when it dies, so it counts as a new allocation in each launch.
            with contextlib.suppress(TypeError):
                return _number_of(owner.base.source), owner.ctypes.data
        return _number_of(owner), owner.ctypes.data
    owner = getattr(owner, "_tilepipe_host", owner)
    storage = owner.untyped_storage() if hasattr(owner, "untyped_storage") else owner
    if not hasattr(storage, _ATTRIBUTE):
        setattr(storage, _ATTRIBUTE, next(_counter))
    return getattr(storage, _ATTRIBUTE), storage.data_ptr()
