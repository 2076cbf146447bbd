"""The fields of a tiling key."""

from tilepipe.runtime.specialisation import TilingKeyField

__all__ = ["TilingKeyField"]
