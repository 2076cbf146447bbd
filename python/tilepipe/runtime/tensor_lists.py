"""Tensor lists: their descriptors, and the device tensors that the addresses in those stand for.

cpp/ops/storage/tensor_lists.cpp gives the words of a descriptor.
"""

from __future__ import annotations

import bisect
import ctypes
import operator
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from tilepipe.errors import compile_error, host_finding
from tilepipe.runtime.arguments import BoundArgument, bind_storage

MAX_ENTRIES = 4096
_NO_SHAPES = 0xFFFFFFFF
_NOTHING = BoundArgument((0, 0, (), False, 0))

#: The storages of the device tensors whose address host code has asked for. No other can be in a list.
_storages: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def note_address_taken(storage: Any) -> None:
    _storages[id(storage)] = storage


def _refuse(code: str, message: str) -> NoReturn:
    raise compile_error([host_finding(code, message)])


def _shapes_for(count: int, shape: Any) -> list[list[int]]:
    if not isinstance(shape, Sequence):
        _refuse("shape-mismatch", f"`shape` must be a list of extents, or one such list for each tensor, not {shape!r}")
    shapes = list(shape) if shape and isinstance(shape[0], Sequence) else [shape] * count
    if len(shapes) != count:
        _refuse("invalid-argument", f"there are {count} addresses, but {len(shapes)} shapes")
    for each in shapes:
        if not isinstance(each, Sequence) or not each or len(each) != len(shapes[0]):
            _refuse("shape-mismatch", f"the shapes of a list need one rank from 1 on, but there is {each!r}")
        if not all(type(extent) is int and 0 < extent < 2**63 for extent in each):
            _refuse("shape-mismatch", f"the extents of a listed tensor must be positive integers, not {each!r}")
    return [list(each) for each in shapes]


def make_list_tensor_desc(addrs: Sequence[int], shape: Any = None) -> Any:
    """The descriptor of the tensors at `addrs`, as an int64 tensor on the CPU. `shape` is one for all, or one each."""
    import torch

    try:
        addresses = [-1 if isinstance(each, torch.Tensor) else operator.index(each) for each in addrs]
    except TypeError:
        addresses = []
    if not addresses or not all(0 <= each < 2**63 for each in addresses):
        _refuse("invalid-argument", "`addrs` must be a list of one or more addresses, as from data_ptr()")
    if shape is None:
        header = [len(addresses) << 32, _NO_SHAPES]
    else:
        shapes = _shapes_for(len(addresses), shape)
        header = [word for each in shapes for word in (0, *each)]
        header[0] = len(addresses) << 32 | len(shapes[0])
    return torch.tensor([8 * (1 + len(header)), *header, *addresses], dtype=torch.int64, device="cpu")


def bind_listed(name: str, descriptor: BoundArgument) -> list[BoundArgument]:
    """An argument for each entry of a descriptor. Their number is a power of two, so that few variants are compiled."""
    address, size, _, _, start, *_ = descriptor.value
    words = np.frombuffer(ctypes.string_at(address + start, (size - start) // 8 * 8), "<i8")
    first = int(words[0]) // 8 if len(words) and 0 < words[0] // 8 <= len(words) else 0
    live = sorted((each for each in list(_storages.values()) if each.nbytes()), key=lambda each: each.data_ptr())
    starts = [each.data_ptr() for each in live]

    def bind(entry: int) -> BoundArgument:
        at = bisect.bisect_right(starts, entry) - 1
        return bind_storage(live[at], entry) if at >= 0 and entry < starts[at] + live[at].nbytes() else _NOTHING

    count = int(words[1]) >> 32 if len(words) > 1 else 0
    if count > MAX_ENTRIES and first + count <= len(words):
        _refuse("limit", f"`{name}` lists {count} tensors, and a list can have {MAX_ENTRIES}")
    # One argument may hold further descriptors after the first.
    entries = [bind(entry) for entry in words[first : first + MAX_ENTRIES].tolist()]
    while entries and entries[-1] is _NOTHING:
        entries.pop()
    # An empty tensor has the address 0, which one spare argument without bytes answers to.
    return entries + [_NOTHING] * ((1 << len(entries).bit_length()) - len(entries))
