"""The table of rules. Each is declared once, with its evidence, an example and the function that checks it."""

from __future__ import annotations

import enum
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from tilepipe import _core

AUGUST = ("2026-08",)
TODAY = ("2026-10",)

Enforcer = Literal["compiler", "C++ build", "chip"]


class Waiver(enum.Enum):
    """Whether a breach is withdrawn when the device's parser leaves the enclosing expression to Python.

    See `host_values` for when the parser does so.
    """

    NEVER = enum.auto()
    ALWAYS = enum.auto()
    #: Only if an earlier operand has already made the parser fall back on Python. Otherwise the form is an error.
    IF_NOT_FIRST = enum.auto()


@dataclass(frozen=True)
class Breach:
    message: str
    #: The node to report, if that is not the node that the rule was checking.
    node: Any = None
    #: Replaces the rule's help, where the portable spelling can be given more exactly.
    help: str = ""
    #: The `Frame` that `node` is in, if that is not the current one.
    frame: Any = None


Breaches = Iterator[Breach]


@dataclass(frozen=True)
class Rule:
    """The counterpart of `Rule` in cpp/ir/portability.h, which explains the fields that both have."""

    name: str
    evidence: str
    statement: str
    help: str
    example: str
    check: Callable[..., Breaches]
    dialects: tuple[str, ...]
    is_about_later_form: bool
    enforcer: Enforcer
    waiver: Waiver

    @property
    def note(self) -> str:
        return f"rule {self.name}, enforced by the {self.enforcer}"

    def help_for(self, breach: Breach) -> str:
        help = breach.help or self.help
        return f"{help}; {_core.OLDER_DIALECT}" if self.dialects == TODAY and not self.is_about_later_form else help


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
    is_about_later_form: bool = False,
    enforcer: Enforcer = "compiler",
    waiver: Waiver = Waiver.NEVER,
) -> Callable[[_Check], _Check]:
    """Declares a rule with the decorated check, which runs on `subjects`.

    Those are types of syntax node, `Argument`, `Arguments`, or `Frame` for an outermost vector function that has been
    walked.
    """

    def declare(check: _Check) -> _Check:
        diff = textwrap.dedent(example).strip("\n")
        RULES.append(
            Rule(name, evidence, statement, help, diff, check, dialects, is_about_later_form, enforcer, waiver)
        )
        for subject in subjects:
            for dialect in dialects:
                _BY_SUBJECT[subject, dialect].append(RULES[-1])
        return check

    return declare


def rules_for(subject: Any, dialect: str) -> list[Rule]:
    return _BY_SUBJECT.get((type(subject), dialect), [])
