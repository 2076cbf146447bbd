"""Plants small faults in the examples, and counts how often the explanation of the first wrong element names the line.

Each mutant has one change: a constant off by one, an operator or an operation exchanged for its like, or two
arguments swapped. Only those count that give wrong values and no error or warning.
"""

from __future__ import annotations

import argparse
import ast
import collections
import contextlib
import copy
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import tilepipe
from tilepipe.mismatch.assertion import mismatch_behind
from tools import ROOT
from tools.kernel_text import module_of

EXAMPLES = "add matmul softmax softmax_registers layer_norm double_buffering convolution flash_attention".split()

_OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.FloorDiv: ast.Mod, ast.Mod: ast.FloorDiv}
_COMPARISONS = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.Eq: ast.NotEq, ast.GtE: ast.Lt}
_OPERATIONS = dict(
    pair.split(">")
    for pair in """add>sub mul>add div>mul max>min maximum>minimum rsqrt>sqrt recip>sqrt exp>sqrt muls>adds
    expand_sub>expand_add expand_mul>expand_div expand_add>expand_sub reduce_max>reduce_min reduce_sum>reduce_max
    de_interleave>interleave""".split()
)


@dataclass(frozen=True)
class Mutant:
    example: str
    line: int
    old: str
    new: str
    source: str


def _changes(node: ast.AST) -> Iterator[ast.AST]:
    twin = copy.deepcopy(node)
    if isinstance(twin, ast.Constant) and type(twin.value) in (int, float) and twin.value < 1024:  # type: ignore[operator]
        yield ast.Constant(twin.value + 1)  # type: ignore[operator]
    if isinstance(twin, ast.BinOp) and type(twin.op) in _OPERATORS:
        yield ast.BinOp(twin.left, _OPERATORS[type(twin.op)](), twin.right)
    if isinstance(twin, ast.Compare) and type(twin.ops[0]) in _COMPARISONS:
        yield ast.Compare(twin.left, [_COMPARISONS[type(twin.ops[0])]()], twin.comparators)
    if not isinstance(twin, ast.Call):
        return
    name = getattr(twin.func, "attr", getattr(twin.func, "id", ""))
    if isinstance(twin.func, ast.Attribute) and name in _OPERATIONS:
        yield ast.Call(ast.Attribute(twin.func.value, _OPERATIONS[name]), twin.args, twin.keywords)
    if name in ("min", "max", "update_mask") and isinstance(twin.func, ast.Name) == (name != "update_mask"):
        yield ast.BinOp(twin, ast.Sub(), ast.Constant(1)) if name != "update_mask" else _with_less(twin)
    for first in range(len(twin.args) - 1):
        args = list(twin.args)
        args[first : first + 2] = args[first + 1], args[first]
        yield ast.Call(twin.func, args, twin.keywords)


def _with_less(call: ast.Call) -> ast.Call:
    return ast.Call(call.func, [ast.BinOp(call.args[0], ast.Sub(), ast.Constant(1)), *call.args[1:]], call.keywords)


def mutants_of(example: str) -> Iterator[Mutant]:
    text = (ROOT / "examples" / f"{example}.py").read_text()
    lines = text.splitlines(keepends=True)
    functions = [each for each in ast.parse(text).body if isinstance(each, ast.FunctionDef)]
    for function in (each for each in functions if each.name not in ("main", "reference")):
        for node in (node for statement in function.body for node in ast.walk(statement)):
            if not isinstance(node, ast.expr) or node.lineno != node.end_lineno:
                continue
            line = lines[node.lineno - 1]
            old = line[node.col_offset : node.end_col_offset]
            for new in {f"({ast.unparse(each)})" for each in _changes(node)} - {f"({ast.unparse(node)})"}:
                changed = line[: node.col_offset] + new + line[node.end_col_offset :]
                source = "".join([*lines[: node.lineno - 1], changed, *lines[node.lineno :]])
                yield Mutant(example, node.lineno, old, new, source)


def explain_first_wrong(example: str, source: str) -> str | None:
    """What a failed comparison of the script says. None if it passes, or if Tilepipe has a finding."""
    # An output that is not cleared may hold the right values of an earlier run, and hide a missing store.
    source = re.sub(r"\b(np|torch)\.empty", r"\1.zeros", source)
    with (
        module_of(source, f"{example}.py") as names,
        tilepipe.options(replay=True, timeout=5, ignore=["not-portable"]),
        contextlib.redirect_stdout(None),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", tilepipe.KernelWarning)
        try:
            names["main"]()
        except (tilepipe.Error, tilepipe.KernelWarning):
            return None
        except AssertionError as error:
            return str(mismatch_behind(error))
    return None


def names_line(text: str, source: str, line: int) -> bool:
    """A statement of several lines goes by any of them."""
    statements = [
        each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.stmt) and not hasattr(each, "body")
    ]
    spans = [range(each.lineno, (each.end_lineno or 0) + 1) for each in statements]
    own = next((span for span in spans if line in span), [line])
    return any(int(each) in own for each in re.findall(r"(?:\.py|[ ,]):(\d+)\b", text))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.wrong_values", description=__doc__)
    parser.add_argument("examples", nargs="*", default=EXAMPLES)
    counts: collections.Counter[str] = collections.Counter()
    for example in parser.parse_args().examples:
        for mutant in mutants_of(example):
            counts["mutants"] += 1
            if (text := explain_first_wrong(example, mutant.source)) is None:
                continue
            counts["with wrong values and no finding"] += 1
            if names_line(text, mutant.source, mutant.line):
                counts["whose line is named"] += 1
            else:
                print(f"not named: {example}.py:{mutant.line}  {mutant.old} -> {mutant.new}", flush=True)
    print(*(f"{name}: {count}" for name, count in counts.items()), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
