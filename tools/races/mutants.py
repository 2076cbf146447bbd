"""Breaks the sync of correct kernels, one change at a time, and checks that the checker misses nothing.

Each call that synchronises is removed, given another id, and given another pipe; each tile group loses its mutex or
event ids, or has one changed; each `phase` is dropped. A mutant must get an error or a warning, or else the oracle
must find, in the list of what its cores issued and touched, that every two conflicting accesses are still ordered.
"""

from __future__ import annotations

import ast
import contextlib
import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tilepipe
from tilepipe import _core
from tools import ROOT
from tools.kernel_text import findings_of, module_of
from tools.races.oracle import Core, Instruction, Touch, byte_set, judge

CORPUS = ROOT / "tests" / "races" / "correct_kernels.py"
FLAG_CALLS = {"post", "take", "sync_src", "sync_dst"}
SYNC_CALLS = FLAG_CALLS | {"mutex_lock", "mutex_unlock", "set_cross_core", "wait_cross_core", "sync_all"}
OTHER_PIPE = {"S": "V", "V": "MTE3", "MTE3": "MTE2", "MTE2": "MTE3", "MTE1": "FIX", "M": "MTE1", "FIX": "MTE2"}
#: As the machine numbers them. The arguments follow.
MEMORIES = ["UB0", "L1", "L0A", "L0B", "L0C", "bias", "scaling", "scale A", "scale B", "SSBUF", "UB1"]
Names = dict[str, Any]


@dataclass
class Case:
    file: Path
    launch: Callable[[Names], object]
    #: The function to change, if not the whole file.
    function: str | None = None


def _random(*shape: int, dtype: type = np.float32) -> Any:
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def _example(file: str, kernel: str, blocks: int, *arguments: Any) -> Case:
    return Case(ROOT / "examples" / file, lambda names: names[kernel][None, blocks](*copy.deepcopy(arguments)))


def cases() -> dict[str, Case]:
    def from_corpus(name: str) -> Case:
        return Case(CORPUS, lambda names: names["CASES"][name](), name)

    with module_of(CORPUS.read_text()) as names:
        found = {name: from_corpus(name) for name in names["CASES"]}
    halves = _random(256, 384, dtype=np.float16), _random(384, 272, dtype=np.float16)
    heads = [_random(1, length, 128, dtype=np.float16) for length in (200, 520, 520, 200)]
    heads[3] += 1
    rows = _random(40, 1000, dtype=np.float16)
    return found | {
        "add": _example("add.py", "add", 2, _random(100, 400), _random(100, 400) + 1, _random(100, 400)),
        "first_kernel": _example("first_kernel.py", "twice", 1, _random(128, 64), _random(128, 64)),
        "double_buffering": _example("double_buffering.py", "double_buffer", 1, _random(256, 256), _random(256, 256)),
        "flash_attention": _example("flash_attention.py", "flash_attention", 1, *heads, False),
        "layer_norm": _example("layer_norm.py", "layer_norm", 1, rows, *_random(2, 1, 1000), rows + 1),
        "softmax_registers": _example("softmax_registers.py", "softmax", 1, _random(40, 1100), _random(40, 1100)),
        "matmul": _example("matmul.py", "matmul", 2, *halves, _random(256, 272)),
        "softmax": _example("softmax.py", "softmax", 1, _random(20, 2100), _random(20, 2100)),
    }


def _name_of(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _changes_of(call: ast.Call) -> Iterator[tuple[ast.expr | ast.keyword, str]]:
    """Each part of the call to replace, with its replacement."""
    name = _name_of(call.func)
    keywords = {keyword.arg: keyword for keyword in call.keywords}
    if name in SYNC_CALLS or name.startswith("bar_"):
        yield call, "None"
        ids = [keywords[key].value for key in ("event_id", "mutex_id") if key in keywords] + call.args[2:]
        for each in ids:
            yield each, f"({ast.unparse(each)}) ^ 1"
        for each in [*call.args, *(keyword.value for keyword in call.keywords)]:
            if _name_of(each) in OTHER_PIPE:
                yield each, f"pl.PipeType.{OTHER_PIPE[_name_of(each)]}"
    for key in ("phase", "fwd_ids", "bwd_ids"):
        if key in keywords:
            yield keywords[key].value, "None"
    if name == "make_tile_group" and "mutex_ids" in keywords:
        listed = keywords["mutex_ids"].value
        yield (listed, "None") if "depth" in keywords else (keywords["mutex_ids"], f"depth=len({ast.unparse(listed)})")
    for key, other in (("mutex_ids", "31"), ("fwd_ids", "15"), ("bwd_ids", "15")):
        if key in keywords and isinstance(keywords[key].value, ast.List):
            yield from ((each, other) for each in ast.walk(keywords[key].value) if isinstance(each, ast.Constant))
    if name == "tiles":
        yield call.func, "tiles_without_ids"


def mutants(case: Case) -> Iterator[tuple[str, str]]:
    """What was changed, and the whole text."""
    text = case.file.read_text()
    lines = text.encode().splitlines(keepends=True)
    tree = ast.parse(text)
    scope = next((each for each in tree.body if getattr(each, "name", "") == case.function), tree)
    # The attention example makes all its groups in one helper. A copy without ids lets them be changed one by one.
    helpers = [ast.unparse(each) for each in tree.body if getattr(each, "name", "") == "tiles"]
    extra = "".join(each.replace("def tiles", "def tiles_without_ids").replace("'auto'", "None") for each in helpers)
    for call in ast.walk(scope):
        for node, new in _changes_of(call) if isinstance(call, ast.Call) else ():
            before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
            last = node.end_lineno or node.lineno
            after = lines[last - 1][node.end_col_offset :] + b"".join(lines[last:])
            yield f"line {node.lineno}: {ast.unparse(node)} -> {new}", before.decode() + new + after.decode() + extra


def _instructions(journal: list[Any]) -> dict[Core, list[Instruction]]:
    cores: dict[Core, list[Instruction]] = defaultdict(list)
    latest: dict[Core, tuple[int, str]] = {}
    for block, index, order, kind, pipe, line, id, detail, span, in_order in sorted(journal, key=lambda row: row[:3]):
        core = block, index
        if kind not in ("read", "write", "atomic"):
            cores[core].append(Instruction(kind, pipe, line, id, detail))
            latest.pop(core, None)
            continue
        if latest.get(core) != (order, pipe):
            cores[core].append(Instruction("work", pipe, line, detail=detail))
            latest[core] = order, pipe
        cores[core][-1].in_order |= in_order
        cores[core][-1].touches.append(Touch(MEMORIES[id] if id < len(MEMORIES) else f"GM {id}", byte_set(*span), kind))
    return cores


def outcome_of(case: Case, text: str) -> str:
    findings: list[tilepipe.Finding] = []

    def launch(names: Names) -> None:
        # A mutant may give wrong values. It is judged by its findings.
        with contextlib.suppress(AssertionError):
            case.launch(names)

    with module_of(text) as names, tilepipe.options(threads=1, ignore=["not-portable"]), tilepipe.record():
        journal = _core.journal_of(lambda: findings.extend(findings_of(lambda: launch(names))))
    serious = {each.code for each in findings if each.severity != "note"}
    if not journal:
        return "refused by the compiler" if serious <= {"sync-protocol", "invalid-argument"} else "BROKEN"
    if "deadlock" in serious:
        return "deadlock"
    verdict = judge(_instructions(journal))
    if "race" in serious:
        return "race" if verdict.races or "sync-protocol" in serious else "FALSE ALARM"
    if serious:
        return "other finding"
    if not verdict.races and not verdict.deadlocks:
        return "still ordered"
    return "unordered writes of equal or unused values" if any(each.code == "race" for each in findings) else "MISSED"


def study(name: str, case: Case, verbose: bool = False) -> Counter[str]:
    """Outcomes in capitals are failures."""
    outcomes: Counter[str] = Counter()
    if outcome_of(case, case.file.read_text()) != "still ordered":
        print(f"{name} is not correct to begin with")
        return Counter(BROKEN=1)
    for change, text in mutants(case):
        outcome = outcome_of(case, text)
        outcomes[outcome] += 1
        if verbose or outcome.isupper():
            print(f"{name}, {change}: {outcome}")
    return outcomes


def run(names: list[str], verbose: bool) -> int:
    known = cases()
    if unknown := set(names) - known.keys():
        raise SystemExit(f"no kernel {min(unknown)!r}; there are {', '.join(known)}")
    names = names or list(known)
    total = sum((study(name, known[name], verbose) for name in names), Counter[str]())
    print(f"{total.total()} mutants of {len(names)} kernels")
    for outcome, count in total.most_common():
        print(f"{count:6} {outcome}")
    return 1 if any(outcome.isupper() for outcome in total) else 0
