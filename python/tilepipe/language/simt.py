"""`pl.simt`: code that runs once for each of many threads."""

from tilepipe.frontend import thread_groups
from tilepipe.frontend.operations import Namespace, operations_in
from tilepipe.frontend.simt import ThreadOperation, function, launch

simt = Namespace("simt")
vars(simt).update(
    {name: ThreadOperation(operation.record) for name, operation in operations_in("simt").items()},
    **{each.__name__: each for each in (*thread_groups.TYPES, *thread_groups.FUNCTIONS)},
    function=function,
    launch=launch,
)

__all__ = ["simt"]
