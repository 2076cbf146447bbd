"""Runs a kernel for its watches and breakpoints.

That run comes before the launch, on copies of the arguments and with a variant of the kernel that has probes. So
watching cannot change a value, a finding or a prediction.
"""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tilepipe import _core
from tilepipe.debugger.state import State
from tilepipe.debugger.watches import Target, current_watches, refuse_while_stopped, stopped
from tilepipe.frontend.probes import BREAKPOINT, Probe, Probes
from tilepipe.frontend.walk import Listener


class WatchedVariants:
    """Belongs to one compiled kernel. `compile_again` compiles it with another listener."""

    def __init__(
        self,
        has_breakpoint: bool,
        compile_again: Callable[[Callable[[], Listener]], _core.Program],
    ) -> None:
        self._has_breakpoint, self._compile_again = has_breakpoint, compile_again
        self._variants: dict[frozenset[Target], tuple[_core.Program, list[Probe]]] = {}

    def run(self, arguments: list[Any], shape: Any, chip: str, timeout: float | None) -> None:
        """Does nothing unless the kernel has a watched line or a breakpoint."""
        refuse_while_stopped()
        watches = current_watches()
        breaks = self._has_breakpoint and os.environ.get("PYTHONBREAKPOINT") != "0"
        if not watches and not breaks:
            return
        # Imported late, as pdb takes long to load.
        from tilepipe.debugger.prompt import stop_at_breakpoint

        program, probes = self._variant(frozenset(watch.target for watch in watches))
        callbacks = [[watch.callback for watch in watches if watch.target in probe.targets] for probe in probes]
        for watch in watches:
            watch.is_found = watch.is_found or any(watch.target in probe.targets for probe in probes)
        for probe, own in zip(probes, callbacks, strict=True):
            own += [stop_at_breakpoint] * (breaks and BREAKPOINT in probe.targets)
        if not any(callbacks):
            return
        # The timeout does not count the time in callbacks. The launch that follows reports it.
        started = time.monotonic()

        def show(number: int, block: int, core: str, thread: int, sight: _core.Sight) -> None:
            nonlocal started
            before = time.monotonic()
            _call_back(callbacks[number], probes[number], block, core, thread, sight)
            started += time.monotonic() - before

        with stopped():
            _core.watch(program, arguments, shape, chip, show, lambda: time.monotonic() - started > (timeout or 1e18))

    def _variant(self, targets: frozenset[Target]) -> tuple[_core.Program, list[Probe]]:
        if targets not in self._variants:
            listeners: list[Probes] = []

            def targets_at(file: str, lines: range) -> Sequence[Hashable]:
                return [each for each in targets if each.line in lines and each.is_in(file)]

            def listen() -> Probes:
                listeners.append(Probes(targets_at))
                return listeners[-1]

            program = self._compile_again(listen)
            self._variants[targets] = program, listeners[-1].all
        return self._variants[targets]


def _call_back(
    callbacks: Sequence[Callable[[State], Any]], probe: Probe, block: int, core: str, thread: int, sight: _core.Sight
) -> None:
    """Values are copied out when they are asked for. If the state outlives the callbacks, all are copied then."""
    state = State(probe, block, core, thread if thread >= 0 else None, sight)
    reference = weakref.ref(state)
    try:
        for callback in callbacks:
            callback(state)
    finally:
        del state
        if (kept := reference()) is not None:
            dict(kept)
