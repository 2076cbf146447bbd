"""The stages of an automatic pipeline, and its settings."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from tilepipe import _core
from tilepipe.errors import compile_error, host_finding
from tilepipe.frontend.calls import bind_parameters, inline
from tilepipe.frontend.operations import Builtin
from tilepipe.frontend.walk import Walk

#: The key of the kernel's `PipelineConfig` among its constants. The space keeps it apart from any variable.
CONFIG = "pipeline config"


@dataclass(frozen=True)
class PipelineConfig:
    """`preload` is how many tasks a core's stage runs ahead of its next one: one number, or one for each loop.

    With 0, or with `sync_only`, the loop stays serial, and only the events between its stages are added.
    """

    preload: int | Sequence[int] = 2
    sync_only: bool = False

    def __post_init__(self) -> None:
        counts = self.preload if isinstance(self.preload, (list, tuple)) else [self.preload]
        if not counts or not all(type(count) is int and count >= 0 for count in counts):
            message = f"`preload` must be an integer from 0, or a list of them, not {self.preload!r}"
            raise compile_error([host_finding("invalid-argument", message)])


class Stage(Builtin):
    """Marks a function as one step of a pipelined loop. Without `pipeline=` it is an ordinary helper."""

    def __init__(self, function: FunctionType) -> None:
        if not isinstance(function, FunctionType):
            raise compile_error([host_finding("invalid-argument", "`pl.pipeline.stage` decorates a plain function")])
        functools.update_wrapper(self, function)
        self._function = function

    def call(self, walk: Walk, args: list[Any], kwargs: dict[str, Any]) -> Any:
        names = bind_parameters(walk, self._function, args, kwargs)
        config = walk.reserved.get(CONFIG)
        if config is None:
            return inline(walk, self._function, names)
        body = _core.Region()
        walk.emit("ir.stage", [self.__name__, 0 if config.sync_only else config.preload], regions=[body])
        with walk.inside(body):
            if inline(walk, self._function, names) is not None:
                walk.fail("invalid-operation", f"the stage {self.describe()} cannot return a value")
        return None
