"""The names that every kernel uses: `jit`, sections, types and their short forms."""

from typing import Any

from tilepipe.frontend.annotations import Direction, Extent, Ptr, Scalar, Tensor, Tile
from tilepipe.frontend.control import SectionMaker
from tilepipe.frontend.enums import DataType, Layout
from tilepipe.frontend.expressions import unwrap_constant
from tilepipe.frontend.img2col_config import Img2ColConfig
from tilepipe.frontend.operations import Namespace, builtin
from tilepipe.frontend.ranges import Range
from tilepipe.frontend.symbolic import describe, is_static
from tilepipe.frontend.tile_type import TileType
from tilepipe.frontend.walk import Walk
from tilepipe.runtime.jit import SkCap, jit
from tilepipe.runtime.tensor_lists import make_list_tensor_desc

TensorLayout = Layout
system = Namespace("system")
section_cube = SectionMaker("cube")
section_vector = SectionMaker("vector")


@builtin
def range(walk: Walk, start: Any, stop: Any = None, step: Any = 1, /) -> Range:
    """The values of a `for` loop's variable, as Python's range gives them. `in` also takes it."""
    return Range(walk.emit("range", [start, stop, step]))


@builtin
def constexpr(walk: Walk, value: Any, /) -> Any:
    """Its argument, which must be known at compile time."""
    if not is_static(unwrap_constant(value)):
        walk.fail("invalid-argument", f"`constexpr` needs a compile-time value, not {describe(value)}")
    return value


_SHORT_FORMS = {f"DT_{dtype.name}": dtype for dtype in DataType} | {
    member.name: member for members in (Layout, Extent, Direction) for member in members
}
globals().update(_SHORT_FORMS)

__all__ = [
    "Img2ColConfig",
    "Ptr",
    "Scalar",
    "SkCap",
    "Tensor",
    "TensorLayout",
    "Tile",
    "TileType",
    "constexpr",
    "jit",
    "make_list_tensor_desc",
    "range",
    "section_cube",
    "section_vector",
    "system",
]
__all__ += _SHORT_FORMS
