"""Runs the kernel of one seed, and checks what must hold for any input."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import io
import linecache
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import ml_dtypes  # noqa: F401  (gives NumPy the names of the narrow floats)
import numpy as np
import pypto_pro.language as pl

import tilepipe
from tilepipe.findings import Finding
from tilepipe.frontend.parameters import Parameter
from tilepipe.frontend.walk import Walk
from tilepipe.runtime.kernel import Kernel
from tools import ROOT
from tools.fuzz.calls import EXTREMES, Dice
from tools.fuzz.kernels import Generated
from tools.fuzz.mutants import Mutant
from tools.kernel_text import module_of

FILE = "<fuzzed kernel>"
_DRAFTS = 3
_TIMEOUT = 0.04
_GUARD, _GUARD_BYTE, _POINTER_BYTES = 4096, 0xA5, 65536
_HOST_DTYPES = {"FP16": "float16", "BF16": "bfloat16", "FP32": "float32", "BOOL": "bool"}
_RANDOM = np.random.default_rng(0)
#: As indices they are all valid, mostly valid, or wild.
_CONTENTS = [
    np.zeros(1 << 18, np.uint8),
    _RANDOM.integers(0, 16, 1 << 16, np.int32).view(np.uint8),
    _RANDOM.integers(-2, 300, 1 << 17, np.int16).view(np.uint8),
    _RANDOM.integers(0, 256, 1 << 18, np.uint8),
    _RANDOM.standard_normal(1 << 16, np.float32).view(np.uint8),
    _RANDOM.choice(np.array(EXTREMES), 1 << 15).view(np.uint8),
    _RANDOM.choice(np.array(EXTREMES), 1 << 16).astype(np.int32).view(np.uint8),
]
_PROCESS = ctypes.CDLL(None)


class Fault(Exception):
    """Tilepipe broke a promise."""


@dataclass
class Tally:
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    codes: collections.Counter[str] = field(default_factory=collections.Counter)
    #: Those of kernels that ran to their end.
    operations: set[str] = field(default_factory=set)

    def add(self, other: Tally) -> None:
        self.counts += other.counts
        self.codes += other.codes
        self.operations |= other.operations


class Arguments:
    """Arrays between guard bytes. Under AddressSanitizer, reading a guard is reported too."""

    def __init__(self, dice: Dice, parameters: list[Parameter], is_wild: bool) -> None:
        self._dice = dice
        self._wildness = 0.5 if is_wild else 0.0
        self._buffers: list[Any] = []
        self.values = [self._draw(parameter) for parameter in parameters]

    def _draw(self, parameter: Parameter) -> Any:
        dice, dtype = self._dice, parameter.dtype
        if parameter.tiling:
            return None
        if parameter.kind == "scalar":
            return self._scalar(dtype)
        if dice.chance(self._wildness / 20):
            return None
        if parameter.kind == "pointer":
            return self._bytes(dice.pick(0, 1, 100, 4096) if dice.chance(self._wildness / 5) else _POINTER_BYTES)
        usual = (64, 64, 128) if len(parameter.shape) <= 2 else (2, 16, 32)
        shape = [
            extent if isinstance(extent, int) else dice.choice((0, 1, 17, 33) if dice.chance(self._wildness) else usual)
            for extent in parameter.shape
        ]
        is_plain = dtype.is_int() and dtype.bits() >= 8
        host = np.dtype(dtype.name.lower() if is_plain else _HOST_DTYPES.get(dtype.name, "uint8"))
        return self._bytes(math.prod(shape) * host.itemsize).view(host).reshape(shape)

    def _scalar(self, dtype: Any) -> float:
        dice, is_wild = self._dice, self._dice.chance(self._wildness)
        if dtype.is_float():
            return dice.pick(math.nan, math.inf, -1e38, 1e-45, 0.0) if is_wild else 1.5
        value = dice.choice(EXTREMES) if is_wild else dice.pick(0, 1, 1, 2, 2, 3, 8, 16, 16)
        return int(value % (2 if dtype.name == "BOOL" else 1 << dtype.bits()))

    def _bytes(self, size: int) -> Any:
        dice = self._dice
        roomy = [buffer for buffer in self._buffers if buffer.size - 2 * _GUARD >= size]
        if roomy and dice.chance(self._wildness / 3):
            shared = dice.choice(roomy)[_GUARD:-_GUARD]
            start = dice.pick(0, shared.size - size)
            return shared[start : start + size]
        buffer = np.full(size + 2 * _GUARD, _GUARD_BYTE, np.uint8)
        contents = dice.choice(_CONTENTS)
        buffer[_GUARD:-_GUARD] = contents[:size] if size <= contents.size else np.resize(contents, size)
        self._buffers.append(buffer)
        return buffer[_GUARD:-_GUARD]

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        guards = [guard for buffer in self._buffers for guard in (buffer[:_GUARD], buffer[-_GUARD:])]
        _tell_sanitizer("__asan_poison_memory_region", guards)
        try:
            yield
        finally:
            _tell_sanitizer("__asan_unpoison_memory_region", guards)
            if any(guard.tobytes().count(_GUARD_BYTE) != _GUARD for guard in guards):
                raise Fault("a byte outside the arguments was written")


def _tell_sanitizer(function: str, guards: list[Any]) -> None:
    if tell := getattr(_PROCESS, function, None):
        for guard in guards:
            tell(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(guard.size))


def _require_located(findings: list[Finding]) -> None:
    for finding in findings:
        text = str(finding)
        places = [
            place
            for place in finding.locations
            if place.file == FILE or place.file.startswith((str(ROOT / "tests"), str(ROOT / "examples")))
        ]
        if finding.severity == "error" and not any(linecache.getline(place.file, place.line) for place in places):
            raise Fault(f"an error names no line of the kernel:\n{text}")


@contextlib.contextmanager
def _operations_emitted() -> Iterator[set[str]]:
    names, emit = set(), Walk.emit

    def noting(walk: Walk, name: str, *args: Any, **kwargs: Any) -> Any:
        names.add(name)
        return emit(walk, name, *args, **kwargs)

    with mock.patch.object(Walk, "emit", noting):
        yield names


def _launch(dice: Dice, kernel: Any, is_wild: bool, tally: Tally, show: Callable[[str], None]) -> bool:
    """Whether it ran to its end. Only a compile error leaves as a `tilepipe.Error`."""
    arguments = Arguments(dice, kernel._parameters(()), is_wild)
    blocks, timeline = dice.pick(1, 1, 1, 1, 2, 3, 40 if dice.chance(0.1) else 1), dice.chance(0.2)
    options = {"check": dice.pick("error", "warn", "warn", "off"), "threads": dice.pick(1, 1, 3)}
    scalars = [getattr(value, "shape", value) for value in arguments.values]
    show(f"launch: {blocks} blocks, {options}, timeline={timeline}, arguments {scalars}")
    has_ended = False
    with (
        tilepipe.record(timeline=timeline) as run,
        tilepipe.options(timeout=_TIMEOUT, **options),
        arguments.guarded(),
        contextlib.suppress(tilepipe.KernelError, tilepipe.LaunchError),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        kernel[None, blocks](*arguments.values)
        has_ended = True
    for launch in run.launches:
        tally.counts["launches"] += 1
        tally.counts["launches that ended"] += has_ended
        tally.codes.update({finding.code for finding in launch.findings})
        for finding in launch.findings:
            show(str(finding))
        _require_located(launch.findings)
        if launch.timeline is not None:
            _require_located(launch.timeline.advice)
    return has_ended


def _run(dice: Dice, kernel: Any, tally: Tally, show: Callable[[str], None]) -> Finding | None:
    """Gives the finding with which the kernel was refused, if it was."""
    launches = tally.counts["launches"]
    try:
        with _operations_emitted() as operations:
            ended = [_launch(dice, kernel, is_wild, tally, show) for is_wild in (False, True)]
    except tilepipe.CompileError as error:
        show(str(error))
        _require_located(error.findings)
        tally.codes[error.findings[0].code] += 1
        return error.findings[0]
    tally.counts["kernels that ran"] += tally.counts["launches"] > launches
    if any(ended):
        tally.operations |= operations
    return None


def run_seed(seed: int, tally: Tally, show: Callable[[str], None] = lambda text: None) -> None:
    """Draws kernels until one compiles, and launches that with tame arguments and with wild ones."""
    dice = Dice(seed)
    dice.is_bold = dice.chance(0.35)
    draft = Mutant(dice) if dice.chance(0.12) else Generated(dice)
    tally.counts["seeds"] += 1
    with warnings.catch_warnings(), tilepipe.options(dialect=dice.pick("latest", "latest", "2026-08")):
        warnings.simplefilter("ignore")
        for _ in range(_DRAFTS):
            source = draft.source()
            show(source)
            tally.counts["kernels"] += 1
            with module_of(source, FILE, {"pl": pl, **draft.names}) as names:
                if not isinstance(names["kernel"], Kernel):
                    continue  # The mutant no longer uses the language, so `pl.jit` took it for host code.
                refusal = _run(dice, names["kernel"], tally, show)
            if refusal is None:
                return
            dice.is_bold = dice.dares(0.5)
            draft.redraw(refusal.locations[0].line)
