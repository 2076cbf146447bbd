"""Which of our modules and names answers to each foreign one. To serve another, add a line."""

from __future__ import annotations

from tilepipe.compat.finder import Refused, TableFinder
from tilepipe.unsupported import NAMES


def _names(module: str, *same: str, **renamed: str) -> dict[str, str]:
    return {name: f"{module}:{ours}" for name, ours in ({name: name for name in same} | renamed).items()}


# The 2026-08 parser reports faults of every kind, dtypes and shapes too, through its syntax and type errors.
_PARSER_ERRORS = _names(
    "tilepipe.errors",
    ParserError="CompileError",
    ParserSyntaxError="CompileError",
    ParserTypeError="CompileError",
    UndefinedVariableError="NameNotFound",
    UnsupportedFeatureError="NotSupported",
    InvalidOperationError="InvalidOperation",
)

_ERRORS = _names(
    "tilepipe.errors",
    *("InvalidArgument", "InvalidFormat", "InvalidOperation", "InvalidShape", "InvalidTile", "InvalidType"),
    *("InvalidVal", "NameNotFound", "NotSupported", "OutOfRange", "RuntimeFailure"),
    PyptoProError="Error",
    PyptoProWarning="KernelWarning",
    CommonExternal="CompileError",
    DynamicShapeUnsupported="NotSupported",
) | _names(
    "tilepipe.compat.never_raised",
    *("BadFd", "CodegenInner", "CommonInner", "KeyNotFound", "PassInner"),
    *("CapacityUnknown", "CheckSkipped", "MutexMismatch"),
)

_OFFLINE_COMPILE = Refused("Tilepipe produces no device binary")

PYPTO_PRO = TableFinder(
    {
        "pypto_pro._errors": _ERRORS,
        "pypto_pro.language": "tilepipe.language",
        "pypto_pro.language.distribute": Refused(NAMES["distribute"]),
        "pypto_pro.language.parser.diagnostics": _PARSER_ERRORS,
        "pypto_pro.language.parser.diagnostics._exceptions": _PARSER_ERRORS,
        "pypto_pro.runtime.opc": _OFFLINE_COMPILE,
        "pypto_pro.runtime.opc.pypto_compile": _OFFLINE_COMPILE,
        "pypto_pro.runtime.platform": _names("tilepipe.runtime.platform", "PlatformInfo", "get_platform_info"),
        "pypto_pro.runtime.sanitizer_replay": _names("tilepipe.errors", SanitizerReplayError="KernelError"),
        "pypto_pro.runtime.tilingkey": _names("tilepipe.language.tiling_key", "TilingKeyField"),
    }
)

#: Served only once the emulated device is on.
STAND_INS = TableFinder(
    {
        "pypto": _names("tilepipe.compat.pypto_options", "options"),
        "pypto.error": _names("tilepipe.errors", PyptoError="Error"),
        "torch_npu": _names(
            "tilepipe.npu.operators",
            *("Format", "get_npu_format", "hifloat8", "npu_dtype_cast", "npu_format_cast", "npu_trans_quant_param"),
        ),
        "torch_npu.npu": "tilepipe.npu.device",
        "torch_npu.profiler": Refused("the device's profiler has nothing to measure on a CPU"),
    },
    needs={"torch_npu": "torch"},
)
