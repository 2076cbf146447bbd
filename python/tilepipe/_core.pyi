import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

CODES: tuple[str, ...]
LAUNCH_US: float
MAX_BLOCKS: int
MUTEX_IDS: int
EVENT_IDS: int
USER_EVENT_IDS: int
OLDER_DIALECT: str

class KernelKind(enum.Enum):
    TILES = 0
    SIMT = 1
    AI_CPU = 2

class Scope(enum.Enum):
    KERNEL = 0
    VECTOR_FUNCTION = 1
    SIMT_FUNCTION = 2
    TILE_FUNCTION = 3

class Location:
    def __init__(self, file: str, line: int, column: int, end_column: int, caller: Location | None) -> None: ...

class Parameter:
    name: str
    accepts: str
    enum: str
    role: str
    implicit: str
    spaces: str
    dtypes: str
    exists_in: list[str]
    required_in: list[str]
    august_dtypes: str
    device_dtypes: str
    is_optional: bool
    is_keyword_only: bool
    is_variadic: bool

class Rule:
    name: str
    enforcer: str
    dialects: list[str]
    evidence: str
    statement: str
    help: str
    example: str

class Record:
    rules: list[Rule]
    parameters: list[Parameter]
    cores: str
    name: str
    doc: str
    short_name: str
    in_kernels: bool
    in_vector_functions: bool
    in_simt_functions: bool
    is_internal: bool
    is_property: bool
    signature: str

class Chip:
    device_name: str
    cube_cores: int
    vector_cores: int

class TileType: ...
class Region: ...

class Value:
    kind: str
    dtype: int
    type: str
    shape: list[int]
    layout: str
    space: str
    constant: bool | int | float | None

class Module:
    def __init__(self, name: str, latest: bool, auto_mutex: bool, kind: KernelKind) -> None: ...
    def add_parameter(
        self, name: str, where: Location, kind: str, dtype: int, shape: Sequence[int], layout: int, listed_in: int
    ) -> None: ...
    def add_portability_finding(self, where: Location, message: str, help: str, note: str) -> None: ...

class Builder:
    region: Region
    location: Location
    scope: Scope
    kernel_kind: KernelKind
    parameters: tuple[Value, ...]
    def __init__(self, module: Module, cube: bool, enums: dict[str, list[Any]]) -> None: ...
    def call(
        self, record: Record, args: Sequence[Any], kwargs: Mapping[str, Any], regions: Sequence[Region]
    ) -> Any: ...
    def variable_for(self, values: Sequence[Any], name: str) -> Value: ...
    def assign(self, variable: Value, value: Any) -> None: ...
    def name(self, value: Value, name: str, call_depth: int = 0) -> None: ...
    def new_label(self) -> int: ...
    def fail(self, code: str, message: str, help: str) -> NoReturn: ...

class Prediction:
    def duration_us(self) -> float: ...
    def lines(self) -> list[Any]: ...
    def summary(self) -> dict[str, Any]: ...
    def stalls(self) -> list[Any]: ...
    def critical_path(self) -> tuple[list[Any], list[tuple[int, int, float, float]]]: ...
    def advice(self) -> list[Any]: ...
    def slices(self, limit: int) -> tuple[list[Any], list[list[int]], str]:
        """Each row is kind, track, site, start and length in ns, source row, critical, block, loop variables."""
    def tiles(self) -> list[Any]: ...

class L2Contents:
    def __init__(self) -> None: ...

class Trace:
    def predict(
        self, places: Sequence[tuple[int, int, int]], l2: L2Contents, mode: str, fitted: Mapping[str, float]
    ) -> Prediction: ...

class Program:
    may_write: list[bool]
    parameters: list[str]
    is_list: list[bool]
    has_sections: bool
    kind: KernelKind
    dialect_differences: list[str]
    def cores_per_block(self) -> tuple[int, int]: ...
    def launch(
        self,
        arguments: list[Any],
        shape: tuple[Sequence[int], Sequence[int], bool, int | None],
        threads: int,
        check: bool,
        chip: str,
        trace: bool,
        watchdog: Callable[[int], bool],
        ignored: list[str],
        coverage: Coverage | None = None,
        on_copies: bool = False,
        kept: KeptLaunch | None = None,
        census: Census | None = None,
    ) -> tuple[list[Any], bool, Trace | None, BaseException | None]: ...

class TooLarge(Exception): ...

JOURNAL_BYTES: int

class KeptLaunch:
    def __init__(self, program: Program, arguments: list[Any], shape: Any, chip: str, layouts: list[Any]) -> None: ...
    def find_non_finite(self) -> list[Any]: ...

class Replay:
    has_decisions: bool
    def __init__(self, kept: KeptLaunch) -> None: ...
    def explain(self, argument: int, index: Sequence[int]) -> tuple[list[Any], ...]:
        """The steps, remarks, steering, bystanders and inputs of cpp/inspect/explanation.h."""
    def find_sources(self, argument: int, index: Sequence[int]) -> list[Any]: ...
    def bytes_of(self, argument: int) -> Any: ...
    def writers(self) -> tuple[list[Any], Any]: ...
    def last_writers(self, argument: int) -> Any: ...

class Sight:
    def look_at(self, value: int) -> Any: ...

def kept_bytes(arguments: list[Any]) -> int: ...
def watch(
    program: Program,
    arguments: list[Any],
    shape: Any,
    chip: str,
    callback: Callable[[int, int, str, int, Sight], None],
    is_over: Callable[[], bool],
) -> None: ...

class StorageMarks:
    def __init__(self, size: int, filling: int | None = None) -> None: ...
    @property
    def size(self) -> int: ...
    @property
    def is_sound(self) -> bool: ...
    def is_defined(self, offset: int, length: int) -> bool: ...
    def define(self, offset: int, length: int, stride: int, count: int) -> None: ...

class Coverage:
    def __init__(self, program: Program) -> None: ...
    def by_place(self) -> dict[tuple[int, ...], int]: ...

class Census:
    def __init__(self, program: Program) -> None: ...
    def tallies(self) -> list[tuple[int, Any, int, int, int, int, int]]: ...
    @property
    def busy_blocks(self) -> int: ...

class Study:
    def __init__(self) -> None: ...
    def set_gaps(self, rows: Sequence[tuple[Any, ...]]) -> None: ...
    def add_launch(
        self,
        program: Program,
        arguments: list[Any],
        shape: Any,
        chip: str,
        places: Sequence[tuple[int, int, int]],
        is_over: Callable[[], bool],
    ) -> None: ...
    def plan(self, kernels: set[str], lines: set[tuple[str, int]]) -> tuple[list[Any], list[Any], list[Any]]: ...
    def families(self) -> list[Any]: ...
    def visited_gaps(self) -> set[int]: ...
    def slips(self) -> list[tuple[Any, str, str]]: ...
    def missing_loop_ends(self) -> list[Any]: ...
    def races_in_longer_loops(self) -> int: ...
    def used_ids(self) -> tuple[int, int]: ...

class Outcome(enum.IntEnum):
    RAN = 1
    HALTED = 2
    ENTERED = 4
    PASSED = 8

def set_fresh_byte(byte: int) -> None: ...
def source_files(program: Program) -> list[str]: ...
def silence(program: Program, file: str, line: int, code: str) -> None: ...
def records() -> list[Record]: ...
def parameter_rules() -> list[Rule]: ...
def enums() -> dict[str, list[str]]: ...
def dtype_bits(dtype: int) -> int: ...
def memory_bytes(space: int) -> int: ...
def float_bits(value: float, dtype: int) -> int: ...
def find_chip(name: str) -> Chip: ...
def fitted_figures() -> dict[str, float]: ...
def read_dlpack(
    array: object,
) -> tuple[object, int, list[int], list[int], tuple[int, int, int], bool] | None: ...
def simd_target() -> str: ...
def compile(module: Module) -> Program: ...
