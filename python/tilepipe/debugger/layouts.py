"""Arrays as the host indexes them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np


def numpy_dtype(name: str, size: int) -> np.dtype[Any]:
    """For a name of NumPy's or torch's. A dtype that NumPy cannot have is shown as its bits."""
    import ml_dtypes
    import numpy as np

    try:
        return np.dtype(getattr(ml_dtypes, name, name))
    except TypeError:
        return np.dtype(f"u{size}")


class Layout(NamedTuple):
    """The first five are those of `HostArray` in cpp/inspect/history/places.h."""

    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    itemsize: int = 1
    start: int = 0
    strip: int = 0
    dtype: str = "uint8"

    def pick(self, flat: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """`flat` has an item for each `itemsize` bytes of the memory. Gives those of the elements, in their shape."""
        import numpy as np

        if 0 in self.shape:
            return np.empty(self.shape, flat.dtype)
        strides = [stride // self.itemsize * flat.itemsize for stride in self.strides]
        picked = np.ndarray(self.shape, flat.dtype, flat, self.start // self.itemsize * flat.itemsize, strides)
        if not self.strip:
            return picked
        *batch, rows, cols = self.shape
        return picked.reshape(*batch, cols // self.strip, rows, self.strip).swapaxes(-2, -3).reshape(self.shape)

    def values(self, memory: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """The elements in those bytes."""
        whole = len(memory) // self.itemsize * self.itemsize
        return self.pick(memory[:whole].view(numpy_dtype(self.dtype, self.itemsize)))
