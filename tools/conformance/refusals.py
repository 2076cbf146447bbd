"""Runs the unit tests of one upstream file that expect a refusal, and gives a verdict on each refusal."""

from __future__ import annotations

import ast
import collections
import contextlib
import inspect
import re
import sys
import textwrap
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import pytest

import tilepipe
from tilepipe.report.data import to_data
from tilepipe.runtime.recording import Run
from tilepipe.unsupported import NAMES
from tools.conformance import stand_ins
from tools.conformance.cases import Case, Driver, Send, Unit, cause_of, noting_errors
from tools.conformance.exemptions import exemption, is_unrelated, short_name
from tools.conformance.portability import rules_of

MET = ("error", "not-portable")
EXEMPT = ("unrelated", "not run", "not a kernel")

#: In the text of a test that expects a refusal. It may also catch one itself, even in code that it holds as a string.
EXPECTS_REFUSAL = re.compile(r"\braises\(|^\s*except (Parser\w*Error)\b", re.MULTILINE)


@dataclass(frozen=True)
class _Block:
    """Where a test expects a refusal, and the words that it then looks for."""

    lines: range
    words: str


def _blocks(function: Any) -> list[_Block]:
    lines, first = inspect.getsourcelines(function)
    # Dedenting would fail on a string that reaches further left than its function.
    tree = ast.parse("if 1:\n" + textwrap.indent("".join(lines), " "))
    ast.increment_lineno(tree, first - 2)
    asserted = [
        str(node.left.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare) and isinstance(node.left, ast.Constant) and isinstance(node.ops[0], ast.In)
    ]
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and _is_raises(node)]
    return [
        _Block(range(call.lineno, (call.end_lineno or 0) + 1), " ... ".join(asserted) or ast.unparse(call.args[0]))
        for call in sorted(calls, key=lambda call: call.lineno)
    ]


def _is_raises(call: ast.Call) -> bool:
    return ast.unparse(call.func) == "pytest.raises" and bool(call.args)


#: The kernels that stand in for functions of the IR, or carry a tiling class, often have no other parameter.
_BROKEN_BY_STAND_INS = "kernel-known-by-a-parameter"


def _judge(case: Case, error: BaseException | None, run: Run) -> None:
    case.launches = len(run.launches)
    # The unit tests stop before the C++ build, so only a rule of the compiler can be what they mean.
    breaches = [
        (finding, f"{name}: {message}")
        for launch in run.launches
        for finding in launch.findings
        for name, enforcer, message in rules_of(finding)
        if enforcer == "compiler" and name != _BROKEN_BY_STAND_INS
    ]
    findings = list(dict(breaches))
    if isinstance(error, tilepipe.Error) and any(reason in error.message for reason in NAMES.values()):
        # It stopped at a name that Tilepipe lacks, such as an entry point without a stand-in, and not at the fault.
        case.outcome, case.cause, case.detail = "failed", cause_of(error), str(error)
    elif isinstance(error, tilepipe.Error):
        case.outcome, case.cause, case.detail = "error", cause_of(error), str(error)
        findings = error.findings
    elif error:
        case.outcome, case.cause = "failed", cause_of(error)
        case.detail = "".join(traceback.format_exception(error))
    elif stand_ins.state.skipped:
        case.outcome, case.cause = "failed", f"it calls {stand_ins.state.skipped[0]}, which has no stand-in"
    elif breaches:
        case.outcome, case.cause = "not-portable", "; ".join(text for _, text in breaches)
        case.detail = "\n\n".join(map(str, findings))
    else:
        case.outcome, case.cause = "accepted", "no error, and no rule of the compiler is broken"
    case.findings = list(map(to_data, findings))


@contextlib.contextmanager
def _expecting(case: Case) -> Iterator[Any]:
    """Takes the place of `pytest.raises`. Whatever happens inside, the test goes on."""
    caught = SimpleNamespace(value=None)
    stand_ins.state.expects_refusal, stand_ins.state.skipped = True, []
    with tilepipe.record() as run:
        try:
            yield caught
        except Exception as error:
            caught.value = error
    stand_ins.state.expects_refusal = False
    _judge(case, caught.value, run)


class _RefusalDriver(Driver):
    def run_item(self, item: Any, case_id: str) -> None:
        marks = list(EXPECTS_REFUSAL.finditer(inspect.getsource(item.function)))
        blocks = _blocks(item.function)
        if not marks:
            return
        ids = [f"{case_id} #{number}" for number in range(1, len(blocks) + 1)] if len(blocks) > 1 else [case_id]
        expected = [block.words for block in blocks] or [marks[0][1] or ""]
        cases = [Case(each, "", expected=words) for each, words in zip(ids, expected, strict=True)]
        if ids[0] in self.done:
            return
        name = short_name(item.path.name, item.originalname)
        if settled := ("listed", "") if self.unit.list_only else exemption(name):
            self.send(Case(case_id, *settled, expected=expected[0]))
            return
        self.send(ids[0])
        self._run(item, cases, blocks)
        for case in cases:
            if case.outcome in MET and is_unrelated(name, case.cause):
                case.outcome = "unrelated"
            if case.outcome:
                self.send(case)

    def _run(self, item: pytest.Item, cases: list[Case], blocks: list[_Block]) -> None:
        def raises(kinds: Any, *, match: Any = None) -> Any:
            line = sys._getframe(1).f_lineno
            case = next(case for case, block in zip(cases, blocks, strict=True) if line in block.lines)
            case.expected = str(match or case.expected)
            return _expecting(case)

        self.case = whole = Case("")
        stand_ins.state.expects_refusal, stand_ins.state.skipped = not blocks, []
        with mock.patch("pytest.raises", raises), noting_errors() as errors, tilepipe.record() as run:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        if not blocks:
            if errors or run.launches:
                _judge(cases[0], errors[-1] if errors else None, run)
        elif errors and not cases[0].outcome and whole.cause == cause_of(errors[-1]):
            # Tilepipe refuses some things where they are declared, and upstream where they are used.
            _judge(cases[0], errors[-1], run)
            cases[0].cause += " (before the test expects it)"
        if whole.outcome == "passed" and any(case.outcome for case in cases):
            return  # The others are in branches that it did not take.
        for case in cases:
            if not case.outcome:
                case.outcome, case.cause, case.detail = "failed", whole.cause or "it was not reached", whole.detail


class RefusalFile(Unit):
    def run(self, done: set[str], send: Send) -> None:
        stand_ins.install()
        # Upstream's conftest files only choose tests by the kind of chip.
        _RefusalDriver(self, done, send).run_pytest("--noconftest")


def print_refusals(cases: list[Case], verbose: bool) -> None:
    by_verdict = collections.defaultdict(list)
    for case in cases:
        by_verdict[case.outcome].append(case)
    verdicts = list(dict.fromkeys([*MET, *EXEMPT, "accepted", *by_verdict]))
    for verdict in verdicts:
        for case in by_verdict[verdict]:
            print(f"{verdict}: {case.id}\n    test: {case.expected}\n    ours: {case.cause}")
            if verbose and case.detail:
                print(textwrap.indent(case.detail, "      | ", lambda line: True))
    print()
    for verdict in verdicts:
        print(f"{verdict:<14}{len(by_verdict[verdict]):4}")
    print(f"{'total':<14}{len(cases):4}")
