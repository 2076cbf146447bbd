"""The names that every kernel uses: `jit`, sections, types and their short forms."""

from tilepipe.frontend.annotations import Direction, Extent, Ptr, Scalar, Tensor, Tile
from tilepipe.frontend.control import SectionMaker
from tilepipe.frontend.enums import DataType, Layout
from tilepipe.frontend.operations import Namespace
from tilepipe.frontend.tile_type import TileType
from tilepipe.runtime.kernel import jit

TensorLayout = Layout
system = Namespace("system")
section_cube = SectionMaker("cube")
section_vector = SectionMaker("vector")

_SHORT_FORMS = {f"DT_{dtype.name}": dtype for dtype in DataType} | {
    member.name: member for members in (Layout, Extent, Direction) for member in members
}
globals().update(_SHORT_FORMS)

__all__ = [
    "Ptr",
    "Scalar",
    "Tensor",
    "TensorLayout",
    "Tile",
    "TileType",
    "jit",
    "section_cube",
    "section_vector",
    "system",
]
__all__ += _SHORT_FORMS
