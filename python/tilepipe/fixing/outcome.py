"""What one run of a script has shown, as plain data that passes between processes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from tilepipe.findings import Finding, Location
from tilepipe.fixing.gaps import Place

SYNC_CODES = ("race", "deadlock", "sync-protocol")


def pipe_of(access: Location) -> str:
    """Of a place in a finding."""
    return access.detail.partition(" ")[0]


class PlannedSync(NamedTuple):
    """See cpp/repair/sync.h and planner.h."""

    setting_core: str
    waiting_core: str
    source: str
    target: str
    set_gap: int
    wait_gap: int
    before_loop: int
    after_loop: int
    lag: int
    first_id: int
    earlier: Location
    later: Location
    buffer: str
    is_for_longer_loops: bool


class TileGroup(NamedTuple):
    """See cpp/repair/groups.h."""

    location: Location
    depth: int
    has_mutex_ids: bool
    has_auto_mutex: bool
    is_alone: bool


class SyncFamily(NamedTuple):
    """See cpp/repair/present_sync.h, for the next too."""

    lines: list[Location]
    is_broken: bool
    stops_all_pipes: bool


class LoopEnd(NamedTuple):
    gap: int
    core: str
    sets: bool
    source: str
    target: str
    event_id: int


@dataclass
class Outcome:
    status: int
    #: What the script has printed.
    output: str = ""
    findings: list[Finding] = field(default_factory=list)
    launches: int = 0
    duration_us: float = 0
    has_loaded_torch: bool = False
    is_latest_dialect: bool = True

    #: By gap.
    places: list[Place | None] = field(default_factory=list)
    #: By the file and the line of a `def`.
    language_names: dict[tuple[str, int], str] = field(default_factory=dict)
    #: The definitions of the kernels that race, by name.
    racing_kernels: dict[str, set[Location]] = field(default_factory=dict)
    syncs: list[PlannedSync] = field(default_factory=list)
    racing_groups: list[TileGroup] = field(default_factory=list)
    groups_between_stages: list[TileGroup] = field(default_factory=list)
    families: list[SyncFamily] = field(default_factory=list)
    missing_loop_ends: list[LoopEnd] = field(default_factory=list)
    #: See cpp/repair/slips.h.
    slips: list[tuple[Location, str, str]] = field(default_factory=list)
    races_in_longer_loops: int = 0
    #: A bit for each id.
    used_events: int = 0
    used_mutexes: int = 0

    def having(self, *severities: str) -> list[Finding]:
        return [each for each in self.findings if each.severity in severities]

    @property
    def sync_faults(self) -> list[Finding]:
        return [each for each in self.having("error", "warning") if each.code in SYNC_CODES]

    @property
    def passes(self) -> bool:
        return self.status == 0 and not self.having("error")
