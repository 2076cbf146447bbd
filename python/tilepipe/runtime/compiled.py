"""One compiled variant of a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tilepipe import _core
from tilepipe.frontend.walk import Listener, Listeners
from tilepipe.kernel_coverage.outline import Outline
from tilepipe.portability.reviewer import Reviewer
from tilepipe.runtime.options import LATEST
from tilepipe.runtime.silence import read_comments


@dataclass(frozen=True)
class Compiled:
    program: _core.Program
    #: Only coverage needs it, so it is None in a variant that was compiled while none was measured.
    outline: Outline | None
    #: The indices of the parameters that it opens as tensor lists.
    lists: tuple[int, ...]


def compile_kernel(translate: Callable[..., _core.Module], dialect: str, outlined: bool) -> Compiled:
    outline = None

    def make_listener() -> Listener:
        nonlocal outline
        if not outlined:
            return Reviewer(dialect)
        outline = Outline()
        return Listeners(Reviewer(dialect), outline)

    program = _core.compile(translate(latest=dialect == LATEST, make_listener=make_listener))
    read_comments(program)
    return Compiled(program, outline, tuple(index for index, is_list in enumerate(program.is_list) if is_list))
