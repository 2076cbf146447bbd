"""What `tune` and `explore` share: a function that launches kernels and asserts, called here or on an executor."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tilepipe.errors import Error
from tilepipe.findings import Finding
from tilepipe.runtime.recording import Launch

Case = Callable[..., object]


def checked_choices(case: object, choices: object, executor: object) -> dict[str, Sequence[Any]]:
    """Raises TypeError or ValueError if any of the three is wrong. A range stays one, as it may be huge."""
    if not callable(case):
        raise TypeError(f"the case must be a function, not {type(case).__name__}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")
    if not isinstance(choices, Mapping):
        raise TypeError(f"the choices must map each name to its values, not be {type(choices).__name__}")
    listed: dict[str, Sequence[Any]] = {}
    for name, values in choices.items():
        if not isinstance(name, str) or isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
            raise TypeError(f"the choices must map each name to a list of values, not {name!r} to {values!r}")
        listed[name] = values if isinstance(values, range) else list(values)
        if not listed[name]:
            raise ValueError(f"there is no value to choose for {name!r}")
    return listed


def findings_in(launches: Iterable[Launch], raised: Exception | None) -> list[Finding]:
    findings = [finding for launch in launches for finding in launch.findings]
    return findings + [each for each in (raised.findings if isinstance(raised, Error) else ()) if each not in findings]


def can_travel(exception: Exception | None) -> bool:
    """One that cannot come back from another process would break the whole pool."""
    try:
        pickle.loads(pickle.dumps(exception))
    except Exception:
        return False
    return True


def headline_of(fault: Finding | Exception) -> str:
    if isinstance(fault, Finding):
        return f"{fault.severity}[{fault.code}]: {fault.message}"
    return ": ".join([type(fault).__name__, *str(fault).strip().splitlines()[:1]])


def arguments_text(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
