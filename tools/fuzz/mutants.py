"""Makes small changes to the kernels of the examples and the tests."""

from __future__ import annotations

import ast
import builtins
import functools
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools import ROOT
from tools.fuzz.calls import CALLABLE, ENUMS, EXTREMES, JUNK, RECORDS, Dice


@dataclass(frozen=True)
class Original:
    #: The kernel, under the name `kernel`, and the helpers from its file that it calls.
    source: str
    #: The globals of its file.
    names: dict[str, Any]


def _names_in(function: ast.FunctionDef, context: type[ast.expr_context]) -> set[str]:
    return {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _originals_in(path: Path) -> list[Original]:
    text = path.read_text(encoding="utf-8")
    # Torch takes longer to import than a short run lasts.
    if "pl.jit" not in text or "torch" in text:
        return []
    tree, names = ast.parse(text), runpy.run_path(str(path))
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    nested = [node for function in functions.values() for node in function.body if isinstance(node, ast.FunctionDef)]
    originals = []
    for kernel in [*functions.values(), *nested]:
        if [ast.unparse(decorator) for decorator in kernel.decorator_list] not in (["pl.jit"], ["pl.jit()"]):
            continue
        free = _names_in(kernel, ast.Load) - _names_in(kernel, ast.Store) - {each.arg for each in kernel.args.args}
        if free <= names.keys() | vars(builtins).keys():
            helpers = [ast.unparse(functions[name]) for name in sorted(free & functions.keys())]
            renamed = ast.unparse(kernel).replace(f"def {kernel.name}(", "def kernel(", 1)
            originals.append(Original("\n".join([*helpers, renamed]), names))
    return originals


@functools.cache
def originals() -> list[Original]:
    sys.path.append(str(ROOT / "tests"))
    paths = [*ROOT.glob("examples/*.py"), *ROOT.glob("tests/*/**/test_*.py")]
    # Those of robustness/ are endless or huge on purpose.
    return [each for path in sorted(paths) if path.parent.name != "robustness" for each in _originals_in(path)]


def _parse(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


def _sibling(dice: Dice, name: str) -> str:
    """Another member of the same enum, or another operation with as many parameters."""
    if name.startswith("DT_"):
        return f"DT_{dice.dtype()}"
    if enums := [members for members in ENUMS.values() if name in members]:
        return dice.choice(enums[0])
    for prefix in ("", "vf.", "simt.", "system."):
        if record := RECORDS.get(prefix + name):
            family = [each for each in CALLABLE if each.rpartition(".")[0] == prefix[:-1]]
            alike = [each for each in family if len(RECORDS[each].parameters) == len(record.parameters)]
            return dice.choice(alike).removeprefix(prefix)
    return name


def _mutate(dice: Dice, function: ast.FunctionDef) -> None:
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    for node in dice.sample(nodes, len(nodes)):
        match node:
            case ast.Constant(value=int(value)):
                node.value = dice.pick(value + 1, value * 2, value // 2, abs(value - 1), abs(dice.choice(EXTREMES)))
            case ast.Attribute() if (other := _sibling(dice, node.attr)) != node.attr:
                node.attr = other
            case ast.BinOp():
                node.op = dice.pick(ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.LShift)()
            case ast.Call(args=[_, *_]) if dice.chance(0.3):
                values = [each for each in nodes if isinstance(each, ast.Name)]
                other_value = dice.choice(values) if values and dice.chance(0.5) else _parse(dice.choice(JUNK))
                node.args[dice.randrange(len(node.args))] = other_value
            case ast.For(body=body) | ast.With(body=body) | ast.If(body=body) | ast.While(body=body):
                body[dice.randrange(len(body))] = dice.pick(ast.Pass(), dice.choice(body))
            case _:
                continue
        return


class Mutant:
    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self._original = dice.choice(originals())
        self.names = self._original.names

    def source(self) -> str:
        tree = ast.parse(self._original.source)
        for _ in range(self._dice.pick(1, 1, 2, 3)):
            _mutate(self._dice, self._dice.choice([each for each in tree.body if isinstance(each, ast.FunctionDef)]))
        return ast.unparse(tree) + "\n"

    def redraw(self, line: int) -> None:
        """Each source is a new mutant already."""
