"""Works out the steps from line to line that a launch took.

Many statements leave no instruction, and passes move the instructions of others. But every decision that is made while
running has one. So the outline is followed from the top, and the core's outcomes say which way to go at each decision.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tilepipe._core import Outcome
from tilepipe.kernel_coverage.outline import Call, Outline, Place, Statement

#: A step from one line to another. As in coverage.py, minus a function's first line stands for its entry and its exit.
Arc = tuple[int, int]


@dataclass
class _Jumps:
    """The lines from which control jumped out of the statements being followed."""

    returns: set[int]
    breaks: set[int] = field(default_factory=set)
    continues: set[int] = field(default_factory=set)


def arcs_by_file(outline: Outline, outcomes: Mapping[Place, int]) -> dict[str, set[Arc]]:
    follower = _Follower(outcomes)
    for kernel in outline.kernels:
        follower.follow_call(kernel)
    return dict(follower.arcs)


class _Follower:
    def __init__(self, outcomes: Mapping[Place, int]) -> None:
        self.arcs: dict[str, set[Arc]] = defaultdict(set)
        self._outcomes = outcomes
        #: For each call that has instructions, whether any of them ran.
        self._call_ran: dict[Place, bool] = defaultdict(bool)
        for place, outcome in outcomes.items():
            for length in range(1, len(place), 2):
                self._call_ran[place[:length]] |= bool(outcome & Outcome.RAN)

    def follow_call(self, call: Call) -> bool:
        """Returns whether the caller went on."""
        if not self._call_ran.get(call.place, True):
            # It is in the other arm of a conditional expression, or it is a body whose pipe never reached it.
            return True
        outside = -call.source.function.__code__.co_firstlineno
        jumps = _Jumps(returns=set())
        last_lines = self._follow_block(call.source.file, call.body, {outside}, jumps) | jumps.returns
        self.arcs[call.source.file] |= {(line, outside) for line in last_lines}
        return bool(last_lines)

    def _follow_block(self, file: str, block: Sequence[Statement], lines: set[int], jumps: _Jumps) -> set[int]:
        """Control comes from `lines`. Returns the lines from which it goes on to whatever follows the block."""
        for statement in block:
            # A `while` has its jump back at its own place, and that may well never run.
            places = statement.expressions + ([] if isinstance(statement.node, ast.While) else [statement.place])
            own = [self._outcomes[place] for place in places if place in self._outcomes]
            if not lines or (own and not any(own)):
                return set()
            self.arcs[file] |= {(line, statement.node.lineno) for line in lines}
            if not all(map(self.follow_call, statement.calls)) or any(each & Outcome.HALTED for each in own):
                return set()
            lines = self._follow_statement(file, statement, jumps)
        return lines

    def _follow_statement(self, file: str, statement: Statement, jumps: _Jumps) -> set[int]:
        node, here = statement.node, {statement.node.lineno}
        outcome = self._outcomes.get(statement.place, 0)
        entered, passed = (here if outcome & way else set() for way in (Outcome.ENTERED, Outcome.PASSED))
        match node:
            case ast.If() if statement.place in self._outcomes:
                body = [each for each in statement.nested if each.node in node.body]
                orelse = statement.nested[len(body) :]
                return self._follow_block(file, body, entered, jumps) | self._follow_block(file, orelse, passed, jumps)
            case ast.For() | ast.While():
                # A condition that is true at compile time leaves no decision.
                is_endless = isinstance(node, ast.While) and not (entered or passed)
                inner = _Jumps(jumps.returns)
                repeats = self._follow_block(file, statement.nested, here if is_endless else entered, inner)
                self.arcs[file] |= {(line, node.lineno) for line in repeats | inner.continues}
                return passed | inner.breaks
            case ast.Return():
                jumps.returns |= here
            case ast.Break():
                jumps.breaks |= here
            case ast.Continue():
                jumps.continues |= here
            case _:
                return self._follow_block(file, statement.nested, here, jumps)
        return set()
