"""Asks the debugger about any launch, and checks the answers by changing all inputs that they leave out."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

import tilepipe
from tilepipe import _core
from tilepipe.debugger.kept import Kept
from tilepipe.runtime import kernel, launching
from tilepipe.runtime.arguments import BoundArgument
from tilepipe.runtime.compiled import Compiled
from tilepipe.runtime.options import current

Array = np.ndarray[Any, Any]

_SECONDS = 20


class Unsound(AssertionError):
    pass


def _memory_of(argument: BoundArgument) -> Array:
    if not isinstance(argument.value, tuple) or not argument.value[1]:
        return np.empty(0, np.uint8)
    address, size = argument.value[:2]
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class _Audit:
    """Works in the arguments' own memory, so that those which overlap go on doing so."""

    def __init__(self, program: _core.Program, shape: Any, bound: list[BoundArgument]) -> None:
        self._program, self._shape, self._bound = program, shape, bound
        self._memories = list(map(_memory_of, bound))
        self._before = [memory.copy() for memory in self._memories]

    def check(self, kept: Kept, random: np.random.Generator, counts: collections.Counter[str], asks: int) -> None:
        after = [memory.copy() for memory in self._memories]
        outputs = [number for number, each in enumerate(kept.arguments) if each.may_change and len(after[number])]
        replay = kept.replay()
        try:
            for number in random.choice(outputs, asks).tolist() if outputs else ():
                self._check_one(kept, replay, number, after[number], random, counts)
        finally:
            self._restore(after)

    def _restore(self, contents: list[Array]) -> None:
        for memory, content in zip(self._memories, contents, strict=True):
            memory[:] = content

    def _check_one(
        self,
        kept: Kept,
        replay: _core.Replay,
        number: int,
        result: Array,
        random: np.random.Generator,
        counts: collections.Counter[str],
    ) -> None:
        name, layout = kept.arguments[number].name, kept.layout_of(number)
        is_written = layout.pick(replay.last_writers(number)) >= 0
        if is_written.size == 0:
            return
        among = np.flatnonzero(is_written) if is_written.any() and random.random() < 0.9 else range(is_written.size)
        index = tuple(map(int, np.unravel_index(random.choice(among), layout.shape)))
        explanation = kept.explain(replay, number, index)
        counts["elements explained"] += bool(str(explanation))
        first = int(layout.pick(np.arange(len(result) // layout.itemsize))[index]) * layout.itemsize
        element = slice(first, first + layout.itemsize)
        if not np.array_equal(replay.bytes_of(number)[element], result[element]):
            raise Unsound(f"the replay gives another {name}{list(index)} than the launch")
        sources = collections.defaultdict(list)
        for parameter, source in explanation.sources:
            sources[parameter].append(source)
        # Random bits make most indices and lengths wild, and a shuffle keeps them tame.
        for shuffles in (False, True):
            self._change_all_but(kept, sources, shuffles, random)
            if self._runs_clean():
                counts["changes of other inputs"] += 1
                if not np.array_equal(self._memories[number][element], result[element]):
                    raise Unsound(f"an input that is no source changes this element:\n{explanation}")

    def _change_all_but(self, kept: Kept, sources: dict[str, Any], shuffles: bool, random: np.random.Generator) -> None:
        self._restore(self._before)
        arrays = [
            (argument, argument.layout, memory, before)
            for argument, memory, before in zip(kept.arguments, self._memories, self._before, strict=True)
            if argument.layout is not None and len(memory)
        ]
        for _, layout, memory, before in arrays:
            slots = layout.pick(np.arange(len(memory) // layout.itemsize)).ravel()
            items = memory[: len(memory) // layout.itemsize * layout.itemsize].reshape(-1, layout.itemsize)
            fresh = random.integers(0, 256, (len(slots), layout.itemsize), np.uint8)
            items[slots] = before[: items.size].reshape(items.shape)[random.permutation(slots)] if shuffles else fresh
        for argument, layout, memory, before in arrays:
            if argument.name in sources:
                slots = layout.pick(np.arange(len(memory) // layout.itemsize))[
                    tuple(np.array(sources[argument.name]).T)
                ]
                chosen = np.ravel(slots)[:, None] * layout.itemsize + np.arange(layout.itemsize)
                memory[chosen] = before[chosen]

    def _runs_clean(self) -> bool:
        """An error may abandon an operation or a block, and so change any element."""
        values = [each.value[:5] if isinstance(each.value, tuple) else each.value for each in self._bound]
        deadline = time.monotonic() + (current("timeout") or _SECONDS)
        with contextlib.redirect_stdout(None):
            findings, halted, _, interrupt = self._program.launch(
                values, self._shape, 1, True, current("chip"), False, lambda _: time.monotonic() > deadline, []
            )
        if interrupt is not None:
            raise interrupt
        return not halted and all(finding.severity != "error" for finding in findings)


@contextlib.contextmanager
def auditing(seed: int, counts: collections.Counter[str], asks: int = 2) -> Iterator[None]:
    """Each launch in the block is asked about. Raises Unsound for a wrong answer about a launch without errors."""
    random = np.random.default_rng(seed)

    def run(compiled: Compiled, name: str, where: Any, shape: Any, bound: list[BoundArgument], findings: Any) -> None:
        audit = _Audit(compiled.program, shape, bound)
        with tilepipe.record(replay=True) as recorded:
            try:
                launching.run(compiled, name, where, shape, bound, findings)
            finally:
                for launch in recorded.launches:
                    _ask(launch, audit, random, counts, asks)

    with mock.patch.object(kernel, "run", run):
        yield


def _ask(launch: Any, audit: _Audit, random: np.random.Generator, counts: collections.Counter[str], asks: int) -> None:
    kept = launch._kept
    is_clean = current("check") != "off" and all(finding.severity != "error" for finding in launch.findings)
    try:
        if is_clean:
            audit.check(kept, random, counts, asks)
        for name, number in () if is_clean else kept.array_names.items():
            shape = kept.layout_of(number).shape
            if 0 not in shape and kept.arguments[number].may_change:
                counts["elements explained"] += bool(str(launch.why(name, [random.integers(each) for each in shape])))
    except tilepipe.Error as error:
        if error.findings[0].code != "limit":
            raise
        counts["questions beyond a limit"] += 1
