"""`pl.simt`: code that runs once for each of many threads."""

from tilepipe.frontend.operations import Namespace, operations_in
from tilepipe.frontend.simt import ThreadOperation, Unsupported, function, launch

_GROUPS = ("this_thread_block", "this_grid", "coalesced_threads", "tiled_partition", "binary_partition")
_SPECIAL_FUNCTIONS = ("erfcx", "erfinv", "erfcinv", "normcdfinv", "cyl_bessel_i0", "cyl_bessel_i1")
_BESSEL_FUNCTIONS = ("j0", "j1", "jn", "y0", "y1", "yn")

simt = Namespace("simt")
vars(simt).update(
    {name: ThreadOperation(operation.record) for name, operation in operations_in("simt").items()},
    **{name: Unsupported(name) for name in (*_GROUPS, *_SPECIAL_FUNCTIONS, *_BESSEL_FUNCTIONS)},
    function=function,
    launch=launch,
)

__all__ = ["simt"]
