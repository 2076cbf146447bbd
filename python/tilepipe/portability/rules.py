"""The table of rules. Each is declared once, with its evidence, an example and the function that checks it."""

from __future__ import annotations

import enum
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

AUGUST = ("2026-08",)
TODAY = ("latest",)

Enforcer = Literal["compiler", "C++ build", "chip"]


class Waiver(enum.Enum):
    """When a breach does not count, if Python can compute the expression around it. See `host_values`."""

    NEVER = enum.auto()
    ALWAYS = enum.auto()
    #: The parser fails outright on such a form, but only if it has not given up on an operand before it.
    IF_NOT_FIRST = enum.auto()


@dataclass(frozen=True)
class Breach:
    message: str
    #: The syntax to blame, if that is not what the rule was shown.
    node: Any = None
    #: Takes the place of the rule's, where the portable spelling can be given more exactly.
    help: str = ""


Breaches = Iterator[Breach]


@dataclass(frozen=True)
class Rule:
    """As `Rule` in cpp/ir/portability.h, which explains the fields that both have."""

    name: str
    evidence: str
    statement: str
    help: str
    example: str
    check: Callable[..., Breaches]
    dialects: tuple[str, ...]
    enforcer: Enforcer
    waiver: Waiver

    @property
    def note(self) -> str:
        return f"rule {self.name}, enforced by the {self.enforcer}"


RULES: list[Rule] = []
_BY_SUBJECT: defaultdict[tuple[type, str], list[Rule]] = defaultdict(list)

_Check = TypeVar("_Check", bound=Callable[..., Breaches])


def rule(
    name: str,
    *subjects: type,
    evidence: str,
    statement: str,
    help: str,
    example: str,
    dialects: tuple[str, ...] = AUGUST + TODAY,
    enforcer: Enforcer = "compiler",
    waiver: Waiver = Waiver.NEVER,
) -> Callable[[_Check], _Check]:
    """`subjects` are the types of what the check is shown: nodes of the syntax tree, or a launch's arguments."""

    def declare(check: _Check) -> _Check:
        diff = textwrap.dedent(example).strip("\n")
        RULES.append(Rule(name, evidence, statement, help, diff, check, dialects, enforcer, waiver))
        for subject in subjects:
            for dialect in dialects:
                _BY_SUBJECT[subject, dialect].append(RULES[-1])
        return check

    return declare


def rules_for(subject: Any, dialect: str) -> list[Rule]:
    return _BY_SUBJECT.get((type(subject), dialect), [])
