"""Follows which names share a register on the device, along every path through a vector function."""

from __future__ import annotations

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilepipe.portability.register_steps import (
    Alias,
    Bind,
    Branch,
    Call,
    Declare,
    Jump,
    Loop,
    Name,
    Place,
    Read,
    Step,
    Steps,
    Write,
)
from tilepipe.portability.review import Frame


class Overwrite(NamedTuple):
    """A result that is assigned to `written` also replaces the value of `lost`, because of `alias`."""

    written: Name
    lost: Name
    place: Place
    alias: Alias


@dataclass
class _Facts:
    """What holds on at least one path to a point. Pairs, unlike sets of registers, keep the paths apart."""

    #: The names that share a register, in both orders. A name and the register that it declared have no alias.
    same: dict[tuple[Name, Name], Alias | None] = field(default_factory=dict)
    #: The names whose value differs between Python and the device, each with the name that was assigned.
    stale: dict[tuple[Name, Name], Overwrite] = field(default_factory=dict)
    #: The names whose register depends on a run-time branch.
    chosen: dict[tuple[Name, Alias], None] = field(default_factory=dict)

    def count(self) -> int:
        return len(self.same) + len(self.stale) + len(self.chosen)


def _joined(paths: Iterable[_Facts | None]) -> _Facts | None:
    """None stands for a point that no path reaches. An earlier path's reason for a fact is kept."""
    reached = [each for each in paths if each]
    joined = _Facts()
    for facts in reached:
        joined = _Facts(facts.same | joined.same, facts.stale | joined.stale, joined.chosen | facts.chosen)
    return joined if reached else None


def _rebound(facts: _Facts, dropped: Sequence[Name], given: Sequence[tuple[Name, Name, Alias | None]]) -> _Facts:
    """The facts once each new name in `given` has taken over those of its old name, all at the same time."""
    gone = set(dropped)
    heirs: defaultdict[Name, list[tuple[Name, Alias | None]]] = defaultdict(list)
    for new, old, alias in given:
        heirs[old].append((new, alias))

    def names_for(old: Name) -> list[tuple[Name, Alias | None]]:
        return [*([] if old in gone else [(old, None)]), *heirs.get(old, ())]

    same = {}
    for (first, second), reason in [*facts.same.items(), *(((old, old), None) for old in heirs)]:
        for (one, one_alias), (other, other_alias) in itertools.product(names_for(first), names_for(second)):
            if one != other:
                same[one, other] = one_alias or other_alias or reason
    stale = {(new, by): each for (old, by), each in facts.stale.items() for new, _ in names_for(old)}
    return _Facts(same, stale, {(new, alias): None for old, alias in facts.chosen for new, _ in names_for(old)})


class RegisterFlow:
    def __init__(self, frame: Frame) -> None:
        #: Each overwrite whose lost value is needed, with a place that reads it.
        self.overwrites: dict[tuple[Place, Name], tuple[Overwrite, Place]] = {}
        #: Each alias in an arm of a run-time branch, with a place after the branch that uses the name.
        self.choices: dict[Alias, Place] = {}
        steps = Steps(frame)
        self.conditionals = steps.conditionals
        self._shared = steps.shared
        self._jumps: defaultdict[type[ast.stmt], list[_Facts]] = defaultdict(list)
        #: Kept between the passes over an outer loop, so that nesting does not multiply the passes.
        self._heads: dict[Loop, _Facts | None] = {}
        if self._shared:
            self._run(steps.body, _Facts())

    def _run(self, steps: Sequence[Step], facts: _Facts | None) -> _Facts | None:
        for step in steps:
            facts = facts and self._step(step, facts)
        return facts

    def _step(self, step: Step, facts: _Facts) -> _Facts | None:
        match step:
            case Read():
                self._use(step, facts)
            case Write() if not self._shared.isdisjoint(step.names):
                self._use(step, facts)
                return self._write(step, facts)
            case Bind() if not self._shared.isdisjoint(step.dropped):
                return _rebound(facts, step.dropped, [(each.new, each.old, each) for each in step.aliases])
            case Declare() if step.name in self._shared:
                return _rebound(facts, [step.name], [(step.name, step.register, step.alias)])
            case Branch():
                after = _joined([self._run(arm, facts) for arm in step.arms])
                return after and _joined([after, _Facts(chosen={(each.new, each): None for each in step.choices})])
            case Loop():
                return self._loop(step, facts)
            case Call():
                end, (returns,) = self._run_catching(step.body, facts, ast.Return)
                return _joined([end, *returns])
            case Jump():
                self._jumps[step.kind].append(facts)
                return None
        return facts

    def _run_catching(
        self, steps: Sequence[Step], facts: _Facts | None, *kinds: type[ast.stmt]
    ) -> tuple[_Facts | None, list[list[_Facts]]]:
        """Also gives the facts at the jumps of each kind."""
        outer = {kind: self._jumps.pop(kind, []) for kind in kinds}
        end = self._run(steps, facts)
        caught = [self._jumps[kind] for kind in kinds]
        self._jumps.update(outer)
        return end, caught

    def _loop(self, loop: Loop, entry: _Facts) -> _Facts | None:
        head = _joined([self._heads.get(loop), entry])
        while True:
            end, (breaks, continues) = self._run_catching(loop.body, head, ast.Break, ast.Continue)
            end = _joined([end, *continues])
            again = _joined([head, end if loop.may_repeat else None])
            if not (head and again and again.count() > head.count()):
                break
            head = again
        self._heads[loop] = head
        return _joined([end if loop.may_end else None, *breaks, entry if loop.may_skip else None])

    def _use(self, step: Read | Write, facts: _Facts) -> None:
        for name, alias in facts.chosen:
            if name in step.names:
                self.choices.setdefault(alias, step.place)
        for (name, _), overwrite in facts.stale.items() if isinstance(step, Read) else ():
            if name in step.names:
                self.overwrites.setdefault((overwrite.place, overwrite.lost), (overwrite, step.place))

    def _write(self, step: Write, facts: _Facts) -> _Facts:
        stale = {key: each for key, each in facts.stale.items() if key[0] not in step.names}
        for (written, lost), alias in facts.same.items():
            # Copying a register onto itself changes nothing.
            is_kept = lost == step.copied or (step.copied, lost) in facts.same
            if alias and written in step.names and lost.text and not is_kept:
                stale.setdefault((lost, written), Overwrite(written, lost, step.place, alias))
        return _Facts(facts.same, stale, facts.chosen)
