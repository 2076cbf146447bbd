"""Runs a kernel's text against the stand-in."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import itertools
import re
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np

from tools.races import oracle
from tools.races.oracle import CUBE, VECTORS
from tools.races.stand_in import memory, operations, pipeline, registers, system
from tools.races.stand_in.core import FILE, Core, NotModelled, require, running

#: The instructions of each core, in program order.
Account = dict[oracle.Core, list[oracle.Instruction]]
SECTIONS = {"pl.section_cube()": [CUBE], "pl.section_vector()": list(VECTORS)}


def _block_idx() -> int:
    core = running.get()
    return core.block * _subblock_num() + _subblock_idx()


def _subblock_idx() -> int:
    core = running.get()
    return 0 if core.is_cube else VECTORS.index(core.index)


def _subblock_num() -> int:
    core = running.get()
    return 2 if core.is_mixed and not core.is_cube else 1


_NAMES: dict[str, object] = {
    "DT_FP16": memory.FP16,
    "DT_FP32": memory.FP32,
    "DT_BOOL": bool,
    "DYNAMIC": None,
    **memory.Layout.__members__,
    **{name: getattr(memory, name) for name in ("MemorySpace", "Tensor", "TileType")},
    "make_tile": lambda type, *, addr: memory.Tile(type, addr),
    "make_tile_group": memory.Group,
    "make_ptr": lambda tensor, dtype: memory.Tensor(tensor.memory, (), dtype),
    "make_tensor": lambda pointer, shape: memory.Tensor(pointer.memory, shape, pointer.dtype),
    "make_tuple": lambda **fields: namedtuple("Fields", list(fields))(**fields),
    "range": range,
    "section_cube": lambda: running.get().is_cube,
    "section_vector": lambda: not running.get().is_cube,
    "get_block_idx": _block_idx,
    "get_block_num": lambda: running.get().block_count,
    "get_subblock_idx": _subblock_idx,
    "get_subblock_num": _subblock_num,
    "system": system,
    **{name: getattr(system, name) for name in ("PipeType", "CrossCoreSyncMode", "SyncCoreType")},
    "pipeline": SimpleNamespace(stage=pipeline.Stage, PipelineConfig=pipeline.PipelineConfig),
    **{name: getattr(registers, name) for name in ("Vf", "vector_function", "LoadDist", "MaskPattern")},
    **{
        name: getattr(operations, name)
        for name in """AccToVecMode AtomicType set_validshape load load_tile store store_tile move insert matmul
        matmul_acc cast maximum getval setval""".split()
    },
    **dict.fromkeys(("AccPhase", "STPhase"), operations.Phase),
    **dict.fromkeys("add mul div exp rsqrt recip expands".split(), operations.elementwise),
    **dict.fromkeys("expand_add expand_sub expand_mul expand_expdif".split(), operations.broadcast),
    "sum": operations.reduce,
    # These change only values.
    "RoundMode": Enum("RoundMode", "CAST_RINT"),
    "MergeMode": Enum("MergeMode", "MERGING"),
}


class _Language(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise NotModelled(f"pl.{name}")


@dataclass
class _Kernel:
    function: Callable[..., None]
    #: Of its file.
    lines: list[str]
    config: pipeline.PipelineConfig | None
    accounts: list[Account]

    def __getitem__(self, stream_and_blocks: tuple[None, int]) -> Callable[..., None]:
        return functools.partial(self._launch, stream_and_blocks[1])

    def _calls(self) -> list[ast.Call]:
        """In the kernel's own text, from the top."""
        own = inspect.getblock(self.lines[self.function.__code__.co_firstlineno - 1 :])
        definition = ast.parse("".join(own))
        return sorted((each for each in ast.walk(definition) if isinstance(each, ast.Call)), key=lambda x: x.lineno)

    def _arguments(self, given: tuple[Any, ...]) -> list[object]:
        arrays = [each for each in given if isinstance(each, np.ndarray)]
        for first, second in itertools.combinations(arrays, 2):
            require(not np.shares_memory(first, second), "arguments that overlap")
        return [
            memory.Tensor(f"GM {name}", value.shape, parameter.annotation) if isinstance(value, np.ndarray) else value
            for (name, parameter), value in zip(inspect.signature(self.function).parameters.items(), given, strict=True)
        ]

    def _launch(self, block_count: int, *given: Any) -> None:
        calls, arguments = self._calls(), self._arguments(given)
        indices = sorted({index for call in calls for index in SECTIONS.get(ast.unparse(call), ())})
        require(indices, "a kernel with no section in its own text")
        # Without a cube section, a block is one vector core.
        indices = indices if CUBE in indices else indices[:1]
        callees = [ast.unparse(call.func) for call in calls]
        stages = [name for name in callees if isinstance(self.function.__globals__.get(name), pipeline.Stage)]
        account: Account = {}
        for block in range(block_count):
            cores = [Core(block, index, block_count, is_mixed=len(indices) > 1) for index in indices]
            for core in cores:
                core.delayed = [] if self.config else None
                running.set(core)
                self.function(*arguments)
            if self.config:
                pipeline.run(cores, stages, self.config)
            account |= {(block, core.index): core.instructions for core in cores}
        self.accounts.append(account)


def account_of(text: str, launch: Callable[[dict[str, Any]], object]) -> Account:
    """`launch` gets the names that the text defines, and must launch one kernel."""
    # Python cannot skip the body of a `with`, so a section becomes a branch.
    text = re.sub(r"with (pl\.section_\w+\(\)):", r"if \1:", text)
    lines = text.splitlines(keepends=True)
    accounts: list[Account] = []

    def jit(function: Callable[..., None] | None = None, *, pipeline: pipeline.PipelineConfig | None = None) -> object:
        return _Kernel(function, lines, pipeline, accounts) if function else functools.partial(jit, pipeline=pipeline)

    language = _Language(jit=jit, **_NAMES)

    def import_(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> object:
        if name == "pypto_pro.language":
            return language if fromlist else SimpleNamespace(language=language)
        # An example may import Tilepipe for its `main`, which does not run.
        return None if name == "tilepipe" else __import__(name, globals, locals, fromlist, level)

    names = {"__name__": "kernel", "__builtins__": vars(builtins) | {"__import__": import_}}
    exec(compile(text, FILE, "exec", dont_inherit=True), names)
    launch(names)
    (account,) = accounts
    return account
