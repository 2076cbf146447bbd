"""The settings of a launch. Each comes from `options(...)`, its variable, pyproject.toml or its default."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from tilepipe import findings
from tilepipe.runtime import project

#: The dialect that "latest" stands for.
LATEST = "2026-10"


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    #: Takes a Python value or the text of a variable or flag; raises ValueError naming the valid values.
    parse: Callable[[Any], Any]
    help: str

    @functools.cached_property
    def variable(self) -> str:
        return f"TILEPIPE_{self.name.upper()}"

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    def checked(self, value: object, origin: str) -> Any:
        try:
            return self.parse(value)
        except ValueError as error:
            raise ValueError(f"{origin} must be {error}, not {value!r}") from None


def _one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if value not in choices:
            raise ValueError("one of " + ", ".join(map(repr, choices)))
        return str(value)

    return parse


def _dialect(value: Any) -> str:
    name = _one_of("latest", "2026-10", "2026-08")(value)
    return LATEST if name == "latest" else name


def _positive_integer(value: Any) -> int:
    with contextlib.suppress(TypeError, ValueError):
        number = int(value) if isinstance(value, str) else operator.index(value)
        if 0 < number < 2**31 and not isinstance(value, bool):
            return number
    raise ValueError("a positive integer")


def _seconds_or_none(value: Any) -> float | None:
    if value is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if float(value) > 0 and not isinstance(value, bool):
            return float(value)
    raise ValueError("a positive number of seconds")


def _switch(value: Any) -> bool:
    words = {"1": True, "true": True, "on": True, "yes": True, "0": False, "false": False, "off": False, "no": False}
    if isinstance(value, (bool, int, str)) and str(value).lower() in words:
        return words[str(value).lower()]
    raise ValueError("true or false")


def _codes(value: Any) -> frozenset[str]:
    with contextlib.suppress(TypeError):
        codes = frozenset(value.replace(",", " ").split() if isinstance(value, str) else value)
        if codes <= set(findings.CODES):
            return codes
    raise ValueError("finding codes out of " + ", ".join(findings.CODES))


OPTIONS = {
    option.name: option
    for option in (
        Option("check", "error", _one_of("error", "warn", "off"), "what an error finding does: error, warn or off"),
        Option("strict", False, _switch, "make every warning an error, such as a form that the device refuses"),
        Option("nan", False, _switch, "name the operation that makes a NaN or an infinity that reaches global memory"),
        Option("replay", False, _switch, "keep the arguments of launches, so that their results can be explained"),
        Option("threads", 0, _positive_integer, "worker threads (default: the CPUs that this process may use)"),
        Option("dialect", LATEST, _dialect, "release of the language: 2026-08, 2026-10, or latest, which is 2026-10"),
        Option("timeout", None, _seconds_or_none, "seconds after which a launch is stopped (default: never)"),
        Option("chip", "950-32", _one_of("950-32", "950-28"), "part to model, by cube cores: 950-32 or 950-28"),
        Option("l2", "carried", _one_of("carried", "cold", "warm"), "what predictions find in L2: carried, cold, warm"),
        Option("ignore", frozenset(), _codes, "finding codes to leave out, with commas between them"),
    )
}

_overrides: ContextVar[Mapping[str, Any]] = ContextVar("tilepipe_options", default=MappingProxyType({}))


def current(name: str) -> Any:
    """The value of an option for a launch that this thread makes now."""
    overrides = _overrides.get()
    if name in overrides:
        return overrides[name]
    option = OPTIONS[name]
    text = os.environ.get(option.variable)
    return option.checked(text, option.variable) if text else of_project().get(name, option.default)


@functools.cache
def of_project() -> dict[str, Any]:
    """The options in pyproject.toml, which is read once."""
    file = project.file_in_force()
    table = (project.table_in(file) if file else None) or {}
    if unknown := table.keys() - OPTIONS.keys():
        raise ValueError(f"[tool.tilepipe] of {file} has no option {min(unknown)!r}; there are {', '.join(OPTIONS)}")
    return {name: OPTIONS[name].checked(value, f"{name} in {file}") for name, value in table.items()}


def overridden() -> dict[str, Any]:
    """What `options(...)` takes to give another thread or process the settings that this thread has now."""
    changed = {name for name, option in OPTIONS.items() if current(name) != option.default}
    return {name: current(name) for name in changed | _overrides.get().keys()}


@contextlib.contextmanager
def options(**settings: Any) -> Iterator[None]:
    """Sets options for the launches that this thread makes inside the `with` block."""
    if unknown := settings.keys() - OPTIONS.keys():
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(OPTIONS)}")
    parsed = {name: OPTIONS[name].checked(value, name) for name, value in settings.items()}
    token = _overrides.set({**_overrides.get(), **parsed})
    try:
        yield
    finally:
        _overrides.reset(token)
