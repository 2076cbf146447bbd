"""What PyPTO Pro has and Tilepipe refuses. docs/language.md lists this table."""

from __future__ import annotations

from typing import Any, NoReturn

from tilepipe.errors import unsupported

NO_IR = "Tilepipe does not have PyPTO Pro's IR"

#: Names in `pl`, and why each is refused.
NAMES = {
    "distribute": "Tilepipe models one chip",
    **dict.fromkeys(("function", "program", "parse", "parse_program", "loads", "loads_program"), NO_IR),
    **dict.fromkeys(("FunctionType", "MemRef", "parser"), NO_IR),
}


class Unsupported:
    """Stands in for a refused name. Importing it works, so the rest of a file runs; using it is an error."""

    def __init__(self, name: str, reason: str) -> None:
        self._name = name
        self._reason = reason

    def __getattr__(self, name: str) -> Unsupported:
        if name.startswith("_"):
            raise AttributeError(name)
        return Unsupported(f"{self._name}.{name}", self._reason)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise unsupported(str(self))

    def _as_operand(self, builder: Any) -> Any:
        builder.fail("unsupported", str(self), "")

    def __str__(self) -> str:
        return f"`{self._name}` is not supported: {self._reason}"

    def __repr__(self) -> str:
        return f"<unsupported {self._name}>"
