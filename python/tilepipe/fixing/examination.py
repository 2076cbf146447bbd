"""Listens to a script's launches, in the process that runs it, and works out what sync they lack."""

from __future__ import annotations

import math
import sys
import threading
import time
from typing import Any

from tilepipe import _core
from tilepipe.errors import Error
from tilepipe.findings import Location
from tilepipe.fixing.gaps import GapProbes, Gaps
from tilepipe.fixing.outcome import LoopEnd, Outcome, PlannedSync, SyncFamily, TileGroup
from tilepipe.fixing.step import Version
from tilepipe.fixing.text import Sources
from tilepipe.runtime.arguments import BoundArgument
from tilepipe.runtime.compiled import Compiled
from tilepipe.runtime.launching import previews
from tilepipe.runtime.options import LATEST, current
from tilepipe.runtime.recording import Launch, trace_listeners
from tilepipe.runtime.storages import place_of
from tilepipe.runtime.timeline import Succession, Traced


class Examination:
    """From its making on, each launch is first run with probes, on copies. The launch itself then gives the verdict."""

    def __init__(self, sources: Sources, earlier: Version | None) -> None:
        self._sources = sources
        self._gaps, self._study = Gaps(earlier.sources if earlier else sources), _core.Study()
        self._probed: dict[_core.Program, _core.Program] = {}
        self._definitions: dict[str, set[Location]] = {}
        self._timelines, self._lock = Succession(), threading.Lock()
        self._outcome = Outcome(0)
        self._racing = set(earlier.outcome.racing_kernels if earlier else ())
        previews.append(self._preview)
        trace_listeners.append(self._note)

    def _preview(
        self, compiled: Compiled, kernel: str, where: Location, shape: Any, bound: list[BoundArgument]
    ) -> None:
        with self._lock:
            if compiled.program not in self._probed:
                self._probed[compiled.program] = compiled.compile_again(lambda: GapProbes(self._gaps, self._sources))
                self._study.set_gaps(self._gaps.rows())
            self._definitions.setdefault(kernel, set()).add(where)
            self._outcome.is_latest_dialect &= current("dialect") == LATEST
            deadline = time.monotonic() + (current("timeout") or math.inf)
            arguments, places = [each.value for each in bound], list(map(place_of, bound))
            probed = self._probed[compiled.program]
            self._study.add_launch(
                probed, arguments, shape, current("chip"), places, lambda: time.monotonic() > deadline
            )

    def _note(self, launch: Launch, traced: Traced) -> None:
        with self._lock:
            self._outcome.launches += 1
            self._outcome.duration_us += self._timelines.add(traced).duration_us
            self._outcome.findings += launch.findings
            if any(each.code == "race" and each.severity != "note" for each in launch.findings):
                self._racing.add(launch.kernel)

    def finish(self, status: int, raised: BaseException | None) -> Outcome:
        # The script's threads may still be launching.
        self._lock.acquire()
        outcome, study = self._outcome, self._study
        outcome.status, outcome.has_loaded_torch = status, "torch" in sys.modules
        outcome.findings += [each for each in getattr(raised, "findings", ()) if isinstance(raised, Error)]
        outcome.findings = list(dict.fromkeys(outcome.findings))
        outcome.places, outcome.language_names = self._gaps.places(), self._gaps.language_names
        outcome.families = [SyncFamily(*row) for row in study.families()]
        outcome.missing_loop_ends = [LoopEnd(*row) for row in study.missing_loop_ends()]
        outcome.slips = study.slips()
        outcome.races_in_longer_loops = study.races_in_longer_loops()
        outcome.used_events, outcome.used_mutexes = study.used_ids()
        if self._racing:
            study.set_gaps(self._gaps.rows(study.visited_gaps()))
            lines = {(at.file, at.line) for each in outcome.sync_faults for at in each.locations}
            syncs, racing, between_stages = study.plan(self._racing, lines)
            outcome.syncs = [PlannedSync(*row) for row in syncs]
            outcome.racing_groups = [TileGroup(*row) for row in racing]
            outcome.groups_between_stages = [TileGroup(*row) for row in between_stages]
            outcome.racing_kernels = {kernel: self._definitions.get(kernel, set()) for kernel in self._racing}
        return outcome
