"""One compiled variant of a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from tilepipe import _core
from tilepipe.debugger.watching import WatchedVariants
from tilepipe.errors import CompileError
from tilepipe.frontend.outer_names import OuterNames
from tilepipe.frontend.source import without_collections
from tilepipe.frontend.walk import Listener, Listeners
from tilepipe.kernel_coverage.outline import Outline
from tilepipe.portability.reviewer import Reviewer
from tilepipe.runtime.older_dialect import OlderDialect, explain_refusal
from tilepipe.runtime.options import LATEST
from tilepipe.runtime.silence import read_comments


@dataclass(frozen=True)
class Compiled:
    program: _core.Program
    #: Only coverage needs it, so it is None in a variant that was compiled while none was measured.
    outline: Outline | None
    #: The indices of the parameters that it opens as tensor lists.
    lists: tuple[int, ...]
    #: None if it is in August's dialect, or could not be: that has no lists, SIMT kernels or AI CPU kernels.
    older_dialect: OlderDialect | None
    outer_names: OuterNames
    #: Compiles a variant of it, with the listener that the argument makes.
    compile_again: Callable[[Callable[[], Listener]], _core.Program]
    watched: WatchedVariants


def compile_kernel(translate: Callable[..., _core.Module], dialect: str, outlined: bool) -> Compiled:
    outline, outer_names = None, OuterNames()

    def make_listener() -> Listener:
        nonlocal outline
        if not outlined:
            return Reviewer(dialect)
        outline = Outline()
        return Listeners(Reviewer(dialect), outline)

    @without_collections()
    def compile_in(
        latest: bool, make_listener: Callable[[], Listener] = Listeners, names: OuterNames | None = None
    ) -> _core.Program:
        program = _core.compile(
            translate(latest=latest, make_listener=make_listener, outer_names=names or OuterNames())
        )
        read_comments(program)
        return program

    try:
        program = compile_in(dialect == LATEST, make_listener, outer_names)
    except CompileError as error:
        if dialect != LATEST:
            raise
        raise explain_refusal(error, compile_in) from error.__cause__
    lists = tuple(index for index, is_list in enumerate(program.is_list) if is_list)
    may_be_older = dialect == LATEST and program.kind is _core.KernelKind.TILES and not lists
    older = OlderDialect(program.dialect_differences, compile_in) if may_be_older else None
    again = functools.partial(compile_in, dialect == LATEST, names=outer_names)
    return Compiled(
        program, outline, lists, older, outer_names, again, WatchedVariants(outer_names.has_breakpoint, again)
    )
