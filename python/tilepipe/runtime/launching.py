"""Runs a compiled program under the current options, and raises or warns with the findings."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from tilepipe import _core
from tilepipe.debugger.kept import find_non_finite
from tilepipe.errors import KernelError, KernelWarning, callers_level
from tilepipe.findings import Finding, Location
from tilepipe.kernel_coverage.arcs import arcs_by_file
from tilepipe.kernel_coverage.measurement import add_arcs, current_measurement
from tilepipe.portability.lines import once_per_line
from tilepipe.runtime.arguments import BoundArgument
from tilepipe.runtime.compiled import Compiled
from tilepipe.runtime.keeping import copy_inputs, keep
from tilepipe.runtime.options import current
from tilepipe.runtime.recording import Launch, publish, wants_census, wants_replay, wants_timeline
from tilepipe.runtime.silence import is_silenced_on_host, without_ignored
from tilepipe.runtime.storages import place_of
from tilepipe.runtime.timeline import Traced
from tilepipe.runtime.watchdog import Watchdog


class LaunchShape(NamedTuple):
    #: Along x, y and z. Only a SIMT kernel has threads, and blocks along y and z.
    blocks: tuple[int, ...]
    threads: tuple[int, ...] = (1, 1, 1)
    #: Whether the blocks are those of a launch without brackets.
    takes_all_cores: bool = False
    #: For a SIMT kernel on the emulated device: the vector cores of its stream.
    core_limit: int | None = None


ONE_BLOCK = LaunchShape((1, 1, 1))

# In the older dialect a kernel may never end. It gets these seconds, and this many times what the launch has taken.
TRIAL_SECONDS = 5.0
TRIAL_FACTOR = 4

#: Called before each launch, with the first five arguments of `run`. For `tilepipe fix`.
previews: list[Callable[[Compiled, str, Location, LaunchShape, list[BoundArgument]], None]] = []


def run(
    compiled: Compiled,
    kernel: str,
    where: Location,
    shape: LaunchShape,
    bound: list[BoundArgument],
    host_findings: list[Finding],
) -> None:
    """`where` is the kernel's `def`. `host_findings` are about the line of host code that makes the launch."""
    block_dim = math.prod(shape.blocks)
    arguments = [each.value for each in bound]
    check, timeout = current("check"), current("timeout")
    compiled.watched.run(arguments, shape, current("chip"), timeout)
    for preview in previews:
        preview(compiled, kernel, where, shape, bound)
    kept = keep(compiled.program, kernel, shape, bound) if wants_replay() else None
    looks_for_nan = check != "off" and current("nan")
    inputs = kept.inputs if kept else None
    if looks_for_nan and inputs is None:
        inputs = copy_inputs(compiled.program, shape, bound)
    watchdog = Watchdog(kernel, block_dim, timeout)
    measurement = current_measurement() if compiled.outline else None
    coverage = _core.Coverage(compiled.program) if measurement else None
    census = _core.Census(compiled.program) if wants_census() else None
    findings, halted, trace, interrupt = _launch(
        compiled.program,
        arguments,
        shape,
        watchdog,
        trace=wants_timeline(),
        coverage=coverage,
        kept=inputs,
        census=census,
    )
    if measurement and coverage and compiled.outline:
        add_arcs(measurement, arcs_by_file(compiled.outline, coverage.by_place()))
    if findings and findings[0].code == "stopped" and not findings[0].locations:
        # The launch was stopped between two blocks, so no core was on any line.
        findings[0] = dataclasses.replace(findings[0], locations=(where,))
    if interrupt is None and findings and findings[0].code == "stopped":
        help = f"it ran past its timeout of {timeout:g} s; look for a loop that never ends, or raise the timeout"
        findings[0] = dataclasses.replace(findings[0], help=help)
    was_stopped = bool(findings) and findings[0].code == "stopped"
    if kept and was_stopped:
        kept.drop("it was stopped before its end")
    try:
        if findings and compiled.older_dialect and check != "off" and interrupt is None:
            seconds = min(TRIAL_SECONDS + TRIAL_FACTOR * watchdog.elapsed(), timeout or math.inf)
            trial = functools.partial(_launch_on_copies, kernel, shape, arguments, seconds)
            findings = compiled.older_dialect.explain(findings, shape.takes_all_cores, trial)
        if looks_for_nan and inputs and not was_stopped:
            findings += find_non_finite(inputs, where)
    except BaseException as raised:
        # The launch has ended, so it is recorded before Ctrl-C takes effect.
        interrupt = raised
    if host_findings and check != "off":
        findings += [finding for finding in host_findings if not is_silenced_on_host(finding)]
    if findings:
        findings = once_per_line(without_ignored(findings, halted))
        if current("strict"):
            findings = list(map(_as_strict, findings))
    traced = None if trace is None else Traced(trace, list(map(place_of, bound)), current("l2"), current("ignore"))
    publish(Launch(kernel, block_dim, findings, _kept=kept, _census=census), traced)
    if interrupt is not None:
        # An exception such as KeyboardInterrupt cannot carry the finding that says where the kernel stopped.
        print(*findings[:1], file=sys.stderr)
        raise interrupt
    if (halted or check == "error") and any(finding.severity == "error" for finding in findings):
        raise KernelError(findings)
    for finding in findings:
        if finding.severity != "note":
            warnings.warn(KernelWarning(finding), stacklevel=callers_level())


def _launch(
    program: _core.Program,
    arguments: list[Any],
    shape: LaunchShape,
    watchdog: Watchdog,
    *,
    trace: bool = False,
    coverage: _core.Coverage | None = None,
    on_copies: bool = False,
    kept: _core.KeptLaunch | None = None,
    census: _core.Census | None = None,
) -> tuple[list[Finding], bool, _core.Trace | None, BaseException | None]:
    """Calls the core with the current options, and closes the watchdog."""
    threads = current("threads") or _usable_cpus()
    check, chip, ignored = current("check") != "off", current("chip"), list(current("ignore"))
    try:
        return program.launch(
            arguments, shape, threads, check, chip, trace, watchdog, ignored, coverage, on_copies, kept, census
        )
    finally:
        watchdog.close()


def _launch_on_copies(
    kernel: str, shape: LaunchShape, arguments: list[Any], seconds: float, program: _core.Program, is_today: bool
) -> list[Finding] | None:
    if shape.takes_all_cores and not is_today:
        shape = ONE_BLOCK
    watchdog = Watchdog(kernel, math.prod(shape.blocks), seconds)
    try:
        findings, _, _, interrupt = _launch(program, arguments, shape, watchdog, on_copies=True)
    except MemoryError:
        return None
    if interrupt is not None:
        raise interrupt
    return None if any(each.code in ("stopped", "limit") for each in findings) else findings


def _as_strict(finding: Finding) -> Finding:
    return dataclasses.replace(finding, severity="error") if finding.severity == "warning" else finding


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
