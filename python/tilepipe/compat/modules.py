"""Which of Tilepipe's modules and names stands in for each one of `pypto_pro`. To serve another, add a line."""

from __future__ import annotations

from tilepipe.compat.finder import Refused, TableFinder, attributes_from
from tilepipe.unsupported import NAMES, NO_IR

# The 2026-08 parser reports faults of every kind, dtypes and shapes too, through its syntax and type errors.
_PARSER_ERRORS = attributes_from(
    "tilepipe.errors",
    ParserError="CompileError",
    ParserSyntaxError="CompileError",
    ParserTypeError="CompileError",
    UndefinedVariableError="NameNotFound",
    UnsupportedFeatureError="NotSupported",
    InvalidOperationError="InvalidOperation",
)

_ERRORS = attributes_from(
    "tilepipe.errors",
    *("InvalidArgument", "InvalidFormat", "InvalidOperation", "InvalidShape", "InvalidTile", "InvalidType"),
    *("InvalidVal", "NameNotFound", "NotSupported", "OutOfRange", "RuntimeFailure"),
    PyptoProError="Error",
    PyptoProWarning="KernelWarning",
    CommonExternal="CompileError",
    DynamicShapeUnsupported="NotSupported",
) | attributes_from(
    "tilepipe.compat.never_raised",
    *("BadFd", "CodegenInner", "CommonInner", "KeyNotFound", "PassInner"),
    *("CapacityUnknown", "CheckSkipped", "MutexMismatch"),
)

_OFFLINE_COMPILE = Refused("Tilepipe produces no device binary")

PYPTO_PRO = TableFinder(
    {
        "pypto_pro": attributes_from("tilepipe.frontend.enums", "DataType"),
        "pypto_pro._errors": _ERRORS,
        "pypto_pro.ir": Refused(NO_IR),
        "pypto_pro.language": "tilepipe.language",
        "pypto_pro.language.distribute": Refused(NAMES["distribute"]),
        "pypto_pro.language.parser.diagnostics": _PARSER_ERRORS,
        "pypto_pro.language.parser.diagnostics._exceptions": _PARSER_ERRORS,
        "pypto_pro.language.typing._tiling": attributes_from(
            "tilepipe.runtime.tiling_bytes", "tiling_instance_to_bytes"
        ),
        "pypto_pro.runtime.opc": _OFFLINE_COMPILE,
        "pypto_pro.runtime.opc.pypto_compile": _OFFLINE_COMPILE,
        "pypto_pro.runtime.platform": attributes_from(
            "tilepipe.runtime.platform",
            "NpuArch",
            "PlatformInfo",
            "get_memory_limit",
            "get_platform_info",
            "normalize_arch",
        ),
        "pypto_pro.runtime.sanitizer_replay": attributes_from("tilepipe.errors", SanitizerReplayError="KernelError"),
        "pypto_pro.runtime.tilingkey": attributes_from("tilepipe.language.tiling_key", "TilingKeyField"),
    }
)
