"""Runs the kernel of one seed, and checks what must hold for any input."""

from __future__ import annotations

import collections
import contextlib
import io
import linecache
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import pypto_pro.language as pl

import tilepipe
from tilepipe.debugger.state import State
from tilepipe.debugger.watches import Watch, process_watches
from tilepipe.findings import Finding
from tilepipe.frontend.walk import Walk
from tilepipe.runtime.kernel import Kernel
from tilepipe.runtime.kernel_kinds import AiCpuKernel, SimtKernel
from tools import ROOT
from tools.fuzz.arguments import Arguments, Fault, through_dlpack
from tools.fuzz.calls import Dice
from tools.fuzz.kernels import FAMILIES, Generated
from tools.fuzz.mutants import Mutant
from tools.fuzz.questions import auditing
from tools.kernel_text import module_of

FILE = "<fuzzed kernel>"
_DRAFTS = 3
_TIMEOUT = 0.04
_GRIDS = (1, 1, 2, 3, (2, 2), [2, 1, 3]), (65, (9, 9), 65535, (1, 1, 300), 65536, 0, True, (), (1, 2, 3, 4), 2**64)
_BLOCKS = (32, 32, 64, 64, (8, 4), (4, 4, 8)), (1, 33, (3, 5, 7), 256, 2048, 2049, -1, 1.0, (1, 1, 64))


@dataclass
class Tally:
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    codes: collections.Counter[str] = field(default_factory=collections.Counter)
    #: Those of kernels that ran to their end.
    operations: set[str] = field(default_factory=set)
    families: collections.Counter[str] = field(default_factory=collections.Counter)

    def add(self, other: Tally) -> None:
        self.counts += other.counts
        self.codes += other.codes
        self.operations |= other.operations
        self.families += other.families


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


def _brackets(dice: Dice, kernel: Kernel, is_wild: bool) -> Any:
    if isinstance(kernel, AiCpuKernel):
        return None
    if isinstance(kernel, SimtKernel):
        return tuple(dice.choice(odd if is_wild and dice.chance(0.3) else usual) for usual, odd in (_GRIDS, _BLOCKS))
    return None, dice.pick(1, 1, 1, 1, 2, 3, 40 if dice.chance(0.1) else 1)


@contextlib.contextmanager
def _watching(dice: Dice, tally: Tally) -> Iterator[None]:
    """Looks at all names on a few lines, the first few times that each runs."""
    with contextlib.ExitStack() as stack:
        looks = collections.Counter[int]()

        def look(state: State) -> None:
            looks[state.location.line] += 1
            tally.counts["watched states"] += looks[state.location.line] <= 3 and dict(state) is not None

        for line in dice.choices(range(1, len(linecache.getlines(FILE)) + 1), k=6):
            watch = Watch(f"{FILE}:{line}", look)
            process_watches.append(watch)
            stack.callback(process_watches.remove, watch)
        yield


def _launch(dice: Dice, kernel: Any, is_wild: bool, tally: Tally, show: Callable[[str], None]) -> bool:
    """Whether it ran to its end. Only a compile error leaves as a `tilepipe.Error`."""
    arguments = Arguments(dice, kernel._parameters(()), is_wild)
    brackets, timeline = _brackets(dice, kernel, is_wild), dice.chance(0.2)
    options = {"check": dice.pick("error", "warn", "warn", "off"), "threads": dice.pick(1, 1, 3)}
    # With dice of their own, so that a seed keeps the kernel and the arguments that it has without a debugger.
    questions = Dice(dice.getstate()[1][-2])
    options["nan"] = questions.chance(0.2)
    scalars = [getattr(value, "shape", value) for value in arguments.values]
    show(f"launch: [{brackets}], {options}, timeline={timeline}, arguments {scalars}")
    has_ended = False
    with (
        tilepipe.record(timeline=timeline) as run,
        tilepipe.options(timeout=_TIMEOUT, **options),
        arguments.guarded(),
        auditing(questions.randrange(1 << 32), tally.counts) if questions.chance(0.5) else contextlib.nullcontext(),
        _watching(questions, tally) if questions.chance(0.2) else contextlib.nullcontext(),
        contextlib.suppress(tilepipe.KernelError, tilepipe.LaunchError),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        kernel[brackets](*(map(through_dlpack, arguments.values) if questions.chance(0.1) else arguments.values))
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


def _run(dice: Dice, kernel: Any, family: str, tally: Tally, show: Callable[[str], None]) -> Finding | None:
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
        tally.families.update([family] if family else [])
    return None


def run_seed(seed: int, tally: Tally, show: Callable[[str], None] = lambda text: None) -> None:
    """Draws kernels until one compiles, and launches that with tame arguments and with wild ones."""
    dice = Dice(seed)
    dice.is_bold = dice.chance(0.35)
    # Seeds take turns, so that a short run meets each family.
    family = list(FAMILIES)[seed // 3 % len(FAMILIES)] if seed % 3 == 2 else ""
    draft = Mutant(dice) if not family and dice.chance(0.12) else Generated(dice, family)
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
                refusal = _run(dice, names["kernel"], family, tally, show)
            if refusal is None:
                return
            dice.is_bold = dice.dares(0.5)
            draft.redraw(refusal.locations[0].line)
