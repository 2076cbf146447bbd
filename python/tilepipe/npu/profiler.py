"""`torch_npu.profiler`, which lists the launches of its active steps with their predicted times."""

from __future__ import annotations

import enum
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tilepipe.errors import unsupported
from tilepipe.report.device_files import Task, task_of, write_details, write_trace
from tilepipe.runtime.recording import Launch, trace_listeners
from tilepipe.runtime.timeline import Succession, Traced

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU NPU")
ProfilerAction = enum.Enum("ProfilerAction", "NONE WARMUP RECORD RECORD_AND_SAVE")
ProfilerLevel = enum.Enum("ProfilerLevel", "Level0 Level1 Level2 Level_none")
ExportType = enum.Enum("ExportType", "Text Db")
HostSystem = enum.Enum("HostSystem", "CPU MEM DISK NETWORK OSRT")
AiCMetrics = enum.Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB ResourceConflictRatio L2Cache"
    " MemoryAccess",
)


def supported_activities() -> set[ProfilerActivity]:
    return set(ProfilerActivity)


class _ExperimentalConfig:
    """The files always have the columns of the pipes, so only a request for something else matters."""

    def __init__(
        self,
        profiler_level: ProfilerLevel = ProfilerLevel.Level0,
        aic_metrics: AiCMetrics = AiCMetrics.AiCoreNone,
        *more: object,
        export_type: ExportType | Iterable[ExportType] | None = None,
        **settings: object,
    ) -> None:
        if aic_metrics not in (AiCMetrics.AiCoreNone, AiCMetrics.PipeUtilization):
            raise unsupported(f"the profiler predicts no `{aic_metrics}`", "use `AiCMetrics.PipeUtilization`")
        if export_type in (ExportType.Db, [ExportType.Db], (ExportType.Db,)):
            raise unsupported("the profiler writes no database", "use `ExportType.Text`")


@dataclass(frozen=True)
class schedule:
    """Gives the action of each step."""

    wait: int
    active: int
    warmup: int = 0
    repeat: int = 0
    skip_first: int = 0
    skip_first_wait: int = 0

    def __post_init__(self) -> None:
        for name, count in vars(self).items():
            if not isinstance(count, int) or count < int(name == "active"):
                raise ValueError(f"`{name}` must be an integer of at least {int(name == 'active')}, not {count!r}")

    def __call__(self, step: int) -> ProfilerAction:
        if step < self.skip_first:
            return ProfilerAction.NONE
        length = self.wait + self.warmup + self.active
        cycle, place = divmod(step - self.skip_first + (self.wait if self.skip_first_wait else 0), length)
        if 0 < self.repeat <= cycle or place < self.wait:
            return ProfilerAction.NONE
        if place < self.wait + self.warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < length - 1 else ProfilerAction.RECORD_AND_SAVE


class profile:
    """It is one recording: the launches of skipped and warm-up steps leave their data in L2 too."""

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
        use_cuda: bool | None = None,
    ) -> None:
        self.step_num = 0
        self._sees_launches = activities is None or ProfilerActivity.NPU in activities
        self._schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self._on_trace_ready = on_trace_ready
        self._action = ProfilerAction.NONE
        self._timelines: Succession | None = None
        self._lock = threading.Lock()
        self._tasks: list[Task] = []
        self._has_fresh_tasks = False
        self._metadata: dict[str, str] = {}

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *raised: object) -> None:
        self.stop()

    def start(self) -> None:
        if self._timelines is None:
            self._timelines = Succession()
            self._begin_step(ProfilerAction.NONE)
            trace_listeners.append(self._add)

    def step(self) -> None:
        if self._timelines is None:
            return
        ended = self._action
        self.step_num += 1
        if ended is ProfilerAction.RECORD_AND_SAVE or (self._records() and not self._records(self.step_num)):
            ended = ProfilerAction.NONE
            self._hand_over()
        self._begin_step(ended)

    def stop(self) -> None:
        if self._timelines is None:
            return
        trace_listeners.remove(self._add)
        self._timelines = None
        # A loop that ends with `step()` has begun a cycle that holds nothing.
        if self._records() and (self._has_fresh_tasks or self.step_num == 0):
            self._hand_over()

    def export_chrome_trace(self, output_path: str | os.PathLike[str]) -> None:
        os.makedirs(os.path.dirname(os.path.abspath(output_path)), exist_ok=True)
        write_trace(output_path, self._tasks, self._metadata)

    def add_metadata(self, key: str, value: str) -> None:
        self._metadata[key] = value

    add_metadata_json = add_metadata

    def export_stacks(self, *args: object, **kwargs: object) -> None:
        raise unsupported("the profiler has neither the host's stacks nor its memory, only predicted launches")

    export_memory_timeline = export_stacks

    def _records(self, step: int | None = None) -> bool:
        action = self._action if step is None else self._schedule(step)
        return action in (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)

    def _begin_step(self, before: ProfilerAction) -> None:
        self._action = self._schedule(self.step_num)
        if before is not ProfilerAction.RECORD:
            self._has_fresh_tasks = False

    def _add(self, launch: Launch, traced: Traced) -> None:
        with self._lock:
            if self._timelines is None or not self._sees_launches:
                return
            # Predicted at once, so that no trace has to be kept.
            task = task_of(launch, self._timelines.add(traced), self.step_num)
            if self._records():
                # Those of the last cycle stay for `export_chrome_trace` until now.
                self._tasks = self._tasks if self._has_fresh_tasks else []
                self._tasks.append(task)
                self._has_fresh_tasks = True

    def _hand_over(self) -> None:
        if not self._has_fresh_tasks:
            self._tasks = []
        if self._on_trace_ready is not None:
            self._on_trace_ready(self)


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str] | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[profile], None]:
    """Writes the files of each cycle into a new folder below `dir_name`."""
    root = os.path.abspath(dir_name or os.environ.get("ASCEND_WORK_PATH") or ".")

    def write(profiler: profile) -> None:
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        stamp = f"{time.strftime('%Y%m%d%H%M%S')}{time.time_ns() % 10**9:09}"
        folder = os.path.join(root, f"{worker}_{stamp}_ascend_pt", "ASCEND_PROFILER_OUTPUT")
        os.makedirs(folder)
        write_details(os.path.join(folder, "kernel_details.csv"), profiler._tasks)
        profiler.export_chrome_trace(os.path.join(folder, "trace_view.json"))

    return write
