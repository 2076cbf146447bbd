"""`pl.system`: flags, mutexes, barriers and cross-core events. The oracle knows what each one orders."""

from __future__ import annotations

from enum import Enum
from functools import partial

from tools.races.stand_in.core import running

PipeType = Enum("PipeType", "S V M MTE1 MTE2 MTE3 FIX")
CrossCoreSyncMode = Enum("CrossCoreSyncMode", "INTRA_BLOCK INTER_SUBBLOCK INTER_BLOCK")
SyncCoreType = Enum("SyncCoreType", "MIX AIC_ONLY AIV_ONLY")


def sync_src(*, set_pipe: PipeType, wait_pipe: PipeType, event_id: int) -> None:
    running.get().issue("set_flag", set_pipe.name, event_id, wait_pipe.name)


def sync_dst(*, set_pipe: PipeType, wait_pipe: PipeType, event_id: int) -> None:
    running.get().issue("wait_flag", wait_pipe.name, event_id, set_pipe.name)


def sync_all(*, core_type: SyncCoreType = SyncCoreType.MIX) -> None:
    running.get().issue("sync_all", "S", detail=core_type.name)


def bar_all() -> None:
    running.get().issue("bar_all", "S")


def _barrier(pipe: str) -> None:
    running.get().issue("barrier", pipe)


def _mutex(kind: str, *, pipe: PipeType, mutex_id: int) -> None:
    running.get().issue(kind, pipe.name, mutex_id)


def _event(
    kind: str, *, pipe: PipeType, event_id: int, sync_mode: CrossCoreSyncMode = CrossCoreSyncMode.INTRA_BLOCK
) -> None:
    running.get().issue(kind, pipe.name, event_id, sync_mode.name)


bar_m, bar_mte2, bar_mte3 = (partial(_barrier, pipe) for pipe in ("M", "MTE2", "MTE3"))
mutex_lock, mutex_unlock = partial(_mutex, "lock"), partial(_mutex, "unlock")
set_cross_core, wait_cross_core = partial(_event, "set_event"), partial(_event, "wait_event")
