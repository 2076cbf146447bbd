"""The cooperative groups of `pl.simt`. A handle is made of scalars, and each method of operations on those."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilepipe import _core
from tilepipe.frontend.enums import DataType
from tilepipe.frontend.operations import Builtin, builtin
from tilepipe.frontend.simt import Triple, require_thread
from tilepipe.frontend.symbolic import Compound, Symbolic, describe
from tilepipe.frontend.walk import Walk


def _word(walk: Walk, value: Any) -> Any:
    return walk.emit("astype", [value, DataType.UINT32])


def _product(walk: Walk, values: Sequence[Any]) -> Any:
    return functools.reduce(lambda a, b: walk.emit("scalar.mul", [a, b]), values)


def _multiply_add(walk: Walk, first: Any, second: Any, addend: Any) -> Any:
    return walk.emit("scalar.add", [walk.emit("scalar.mul", [first, second]), addend])


@dataclass
class _Method(Symbolic):
    """A method of a handle before its call. It is no function of the language, so it has no name there."""

    bound: Builtin

    def describe(self) -> str:
        return "a method that is not called"

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return self.bound.call(walk, args, kwargs)


class _Group(Compound):
    """Its own public methods are those that a kernel can call."""

    def __init__(self, *values: Any) -> None:
        self._values = values

    def describe(self) -> str:
        return f"a {type(self).__name__}"

    def attribute(self, walk: Walk, name: str) -> Any:
        kind: type = type(self)
        if name not in methods_of(kind):
            return super().attribute(walk, name)
        return _Method(builtin(getattr(self, name)))

    def layout(self) -> Any:
        return type(self)

    def parts(self) -> Sequence[Any]:
        return self._values

    def with_parts(self, parts: Sequence[Any]) -> _Group:
        return type(self)(*parts)


@functools.cache
def methods_of(kind: type) -> dict[str, Callable[..., Any]]:
    members = inspect.getmembers(kind, inspect.isfunction)
    return {name: method for name, method in members if not name.startswith("_") and not hasattr(_Group, name)}


class ThreadBlock(_Group):
    """The threads of one block."""

    def sync(self, walk: Walk) -> None:
        """Waits for all members, and orders their accesses."""
        walk.emit("simt.syncthreads")

    def thread_rank(self, walk: Walk) -> Any:
        """The caller's number among the members, from 0."""
        return walk.emit("simt.linear_thread_idx")

    def size(self, walk: Walk) -> Any:
        """The number of members."""
        return _product(walk, walk.emit("simt.block_dim"))

    def group_index(self, walk: Walk) -> Triple:
        """The same as `block_idx()`."""
        return Triple(walk.emit("simt.block_idx"))

    def thread_index(self, walk: Walk) -> Triple:
        """The same as `thread_idx()`."""
        return Triple(walk.emit("simt.thread_idx"))

    def group_dim(self, walk: Walk) -> Triple:
        """The same as `block_dim()`."""
        return Triple(walk.emit("simt.block_dim"))


class GridGroup(_Group):
    """The threads of all blocks of a SIMT kernel."""

    def sync(self, walk: Walk) -> None:
        """Waits for all members. The blocks must fit on the chip at once."""
        walk.emit("ir.grid_sync")

    def thread_rank(self, walk: Walk) -> Any:
        """The caller's number among the members, from 0."""
        block = ThreadBlock()
        return _multiply_add(walk, self.block_rank(walk), block.size(walk), block.thread_rank(walk))

    def size(self, walk: Walk) -> Any:
        """The number of members."""
        return _product(walk, [self.num_blocks(walk), ThreadBlock().size(walk)])

    def block_rank(self, walk: Walk) -> Any:
        """The number of the caller's block; x varies fastest."""
        (x, y, z), (columns, rows, _) = walk.emit("simt.block_idx"), walk.emit("simt.grid_dim")
        rank = _multiply_add(walk, _multiply_add(walk, z, rows, y), columns, x)
        return walk.emit("astype", [rank, DataType.UINT64])

    def num_blocks(self, walk: Walk) -> Any:
        """The number of blocks."""
        return walk.emit("astype", [_product(walk, walk.emit("simt.grid_dim")), DataType.UINT64])

    def group_dim(self, walk: Walk) -> Triple:
        """The same as `grid_dim()`."""
        return Triple(walk.emit("simt.grid_dim"))

    def block_index(self, walk: Walk) -> Triple:
        """The same as `block_idx()`."""
        return Triple(walk.emit("simt.block_idx"))

    def is_valid(self, walk: Walk) -> bool:
        """Always true."""
        return True


class _Lanes(_Group):
    """Some lanes of a warp. Its values are their mask, their number, and its rank and count among its siblings."""

    def sync(self, walk: Walk) -> None:
        """Waits for all members, and orders their accesses."""
        self._together(walk, "ir.group_sync")

    def thread_rank(self, walk: Walk) -> Any:
        """The caller's number among the members, from 0 in the order of their lanes."""
        return _count(walk, walk.emit("scalar.and", [self._values[0], walk.emit("simt.lanemask_lt")]))

    def size(self, walk: Walk) -> Any:
        """The number of members."""
        return self._values[1]

    def meta_group_rank(self, walk: Walk) -> Any:
        """Its number among the groups that its parent was split into."""
        return self._values[2]

    def meta_group_size(self, walk: Walk) -> Any:
        """The number of groups that its parent was split into."""
        return self._values[3]

    def shfl(self, walk: Walk, value: Any, src_rank: Any, /) -> Any:
        """The value of the member with rank `src_rank % size`."""
        return self._together(walk, "ir.shfl", value, src_rank)

    def shfl_up(self, walk: Walk, value: Any, delta: Any, /) -> Any:
        """The value of the member `delta` ranks below, or its own."""
        return self._together(walk, "ir.shfl_up", value, delta)

    def shfl_down(self, walk: Walk, value: Any, delta: Any, /) -> Any:
        """The value of the member `delta` ranks above, or its own."""
        return self._together(walk, "ir.shfl_down", value, delta)

    def ballot(self, walk: Walk, predicate: Any, /) -> Any:
        """The predicates of the members, one bit for each rank."""
        return self._together(walk, "ir.ballot", predicate)

    def any(self, walk: Walk, predicate: Any, /) -> Any:
        """1 if the predicate is true in some member, else 0."""
        return self._together(walk, "ir.any", predicate)

    def all(self, walk: Walk, predicate: Any, /) -> Any:
        """1 if the predicate is true in every member, else 0."""
        return self._together(walk, "ir.all", predicate)

    def _together(self, walk: Walk, operation: str, *operands: Any) -> Any:
        return walk.emit(operation, [*operands, self._values[0]])


class CoalescedGroup(_Lanes):
    """Any lanes of one warp."""


class ThreadBlockTile(_Lanes):
    """Consecutive lanes of one warp."""

    def shfl_xor(self, walk: Walk, value: Any, lane_mask: Any, /) -> Any:
        """The value of the member whose rank differs in these bits."""
        return self._together(walk, "ir.shfl_xor", value, lane_mask)


def _count(walk: Walk, lanes: Any) -> Any:
    return _word(walk, walk.emit("simt.popcount", [lanes]))


@builtin
def this_thread_block(walk: Walk) -> ThreadBlock:
    """The group of all threads of this block."""
    require_thread(walk, "`pl.simt.this_thread_block`")
    return ThreadBlock()


@builtin
def this_grid(walk: Walk) -> GridGroup:
    """The group of all threads of a SIMT kernel."""
    if walk.builder.kernel_kind is not _core.KernelKind.SIMT:
        help = "between the cores of another kernel, call pl.system.sync_all outside the SIMT function"
        walk.fail("invalid-operation", '`pl.simt.this_grid` can be called only in a kernel with mode="simt"', help)
    return GridGroup()


@builtin
def coalesced_threads(walk: Walk) -> CoalescedGroup:
    """The group of the lanes of this warp that run this line together."""
    require_thread(walk, "`pl.simt.coalesced_threads`")
    lanes = walk.emit("simt.warp_active_mask")
    return CoalescedGroup(lanes, _count(walk, lanes), _word(walk, 0), _word(walk, 1))


@builtin
def tiled_partition(walk: Walk, parent: Any, size: Any, /) -> ThreadBlockTile:
    """The group of `size` consecutive threads of a block or a tile that holds the caller."""
    if not isinstance(parent, (ThreadBlock, ThreadBlockTile)):
        walk.fail("type-mismatch", f"`tiled_partition` splits a block or a tile, not {describe(parent)}")
    whole = parent.size(walk)
    lanes = walk.emit("ir.tiled_partition", [size, whole, isinstance(parent, ThreadBlockTile)])
    size = _word(walk, size)
    return ThreadBlockTile(
        lanes, size, *(walk.emit("scalar.floordiv", [each, size]) for each in (parent.thread_rank(walk), whole))
    )


@builtin
def binary_partition(walk: Walk, group: Any, predicate: Any, /) -> CoalescedGroup:
    """The members of a tile or a coalesced group whose predicate is as true or false as the caller's."""
    if not isinstance(group, _Lanes):
        walk.fail("type-mismatch", f"`binary_partition` splits a tile or a coalesced group, not {describe(group)}")
    lanes = group._together(walk, "ir.binary_partition", predicate)
    size = _count(walk, lanes)
    is_split = _word(walk, walk.emit("scalar.ne", [size, group.size(walk)]))
    rank = walk.emit("scalar.and", [is_split, _word(walk, walk.emit("scalar.ne", [predicate, 0]))])
    return CoalescedGroup(lanes, size, rank, _word(walk, walk.emit("scalar.add", [is_split, 1])))


TYPES = (ThreadBlock, GridGroup, ThreadBlockTile, CoalescedGroup)
FUNCTIONS = (this_thread_block, this_grid, coalesced_threads, tiled_partition, binary_partition)
