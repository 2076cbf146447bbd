"""Random vector functions: loads, stores and barriers, in branches and short loops."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tools.races.oracle import Instruction, RegisterStep, Touch, byte_set
from tools.races.random_programs.lines import Line, Turn
from tools.races.random_programs.setting import Setting

LANES, FEW_LANES = 64, 8
#: How each register and mask gets its first value. `m` keeps all its lanes, but may come to depend on a load.
FIRST_VALUES = {
    "full": "vf.create_mask(dtype=I32)",
    "m": "vf.create_mask(dtype=I32)",
    "few": f"vf.update_mask({FEW_LANES}, dtype=I32)",
    **{name: f"vf.full({-number}, dtype=I32)" for number, name in enumerate("abc", 2)},
}


@dataclass
class _Statement:
    text: str
    step: RegisterStep
    #: For a load or a store: its first element as an expression, and the number of elements.
    offset: str = ""
    lanes: int = 0


@dataclass
class _Branch:
    condition: str
    body: list[_Node]
    otherwise: list[_Node]


@dataclass
class _Loop:
    trips: str
    body: list[_Node]


_Node = _Statement | _Branch | _Loop


class VectorCall(Line):
    def __init__(self, setting: Setting) -> None:
        super().__init__(False, Instruction("work", "V"))
        self._setting = setting
        self._name = f"registers{next(setting.numbers)}"
        self._tile = setting.tile("[1, 256]", "I32", "Vec", 0)
        self._registers = setting.pick("ab", "abc")
        self._used: set[str] = set()
        between = self._branch(False) if setting.chance(0.75) else self._action(False) + self._action(False)
        parts = [self._access(False), between, self._access(False)]
        if setting.chance(0.3):
            setting.random.shuffle(parts)
        if setting.chance(0.4):
            parts.insert(setting.random.randrange(4), self._loop())
        self._body = [node for part in parts for node in part]

    def _branch(self, in_loop: bool) -> list[_Node]:
        condition = self._setting.pick("j == 0", "j == me") if in_loop else self._setting.pick("me == i", "me > i")
        otherwise = self._action(in_loop) if self._setting.chance(0.3) else []
        return [_Branch(condition, self._action(in_loop), otherwise)]

    def _loop(self) -> list[_Node]:
        second = self._branch(True) if self._setting.chance(0.3) else self._action(True)
        parts = [self._action(True), second]
        self._setting.random.shuffle(parts)
        return [_Loop(self._setting.pick("0", "1", "2", "2", "(me + i) % 3", "(me + 2) % 3"), parts[0] + parts[1])]

    def _action(self, in_loop: bool) -> list[_Node]:
        choice = self._setting.random.random()
        if choice < 0.45:
            mode = self._setting.pick("VST_VLD", "VLD_VST", "VST_VST", "VV_ALL", "VV_ALL")
            return [_Statement(f"vf.mem_bar(pl.MemBarMode.{mode})", RegisterStep(0, barrier=mode))]
        return [self._computation(self._register())] if choice < 0.6 else self._access(in_loop)

    def _register(self) -> str:
        return self._setting.random.choice(self._registers)

    def _statement(self, text: str, target: str, *sources: str, offset: str = "", lanes: int = 0) -> _Statement:
        self._used.update(sources)
        return _Statement(f"{target} = {text}" if target else text, RegisterStep(0, target, sources), offset, lanes)

    def _computation(self, target: str) -> _Statement:
        """Each has its own constant, so that a store of its result changes memory."""
        constant, source, mask = next(self._setting.numbers) ** 4, self._register(), self._setting.pick("full", "m")
        if self._setting.chance(0.4):
            return self._statement(f"vf.full({constant}, dtype=I32)", target)
        return self._statement(f"vf.adds({source}, {constant}, {mask})", target, source, mask)

    def _access(self, in_loop: bool) -> list[_Node]:
        setting, register = self._setting, self._register()
        offset = str(setting.pick(0, 0, 8, 56, 64)) + (setting.pick("", " + 8 * j", " + 64 * j") if in_loop else "")
        if setting.chance(0.5):
            mask, lanes = setting.pick(("full", LANES), ("m", LANES), ("few", FEW_LANES))
            text = f"vf.store_align(u + ({offset}), {register}, {mask})"
            return [self._computation(register), self._statement(text, "", register, mask, offset=offset, lanes=lanes)]
        spread, lanes = setting.pick(("", LANES), ("", LANES), (", dist=pl.LoadDist.BRC_B32", 1))
        load = self._statement(f"vf.load_align(u, {offset}{spread})", register, offset=offset, lanes=lanes)
        if setting.chance(0.25):
            return [load, self._statement(f"vf.eq({register}, {register}, full)", "m", register, "full")]
        return [load]

    def define(self, text: list[str]) -> None:
        text += ["@pl.vector_function", f"def {self._name}(u, me, i):"]
        text += [f"    {name} = {value}" for name, value in FIRST_VALUES.items() if name in self._used]
        _write(self._body, text, "    ")

    def source(self) -> str:
        return f"{self._name}({self._tile}, me, i)"

    def performed(self, turn: Turn) -> Instruction:
        return dataclasses.replace(self.instruction, steps=list(_run(self._body, turn, 0)))


def _write(body: Sequence[_Node], text: list[str], indent: str) -> None:
    for node in body:
        if isinstance(node, _Statement):
            text.append(indent + node.text)
            node.step = node.step._replace(line=len(text))
            continue
        head = f"if {node.condition}:" if isinstance(node, _Branch) else f"for j in pl.range({node.trips}):"
        text.append(indent + head)
        _write(node.body, text, indent + "    ")
        if isinstance(node, _Branch) and node.otherwise:
            text.append(indent + "else:")
            _write(node.otherwise, text, indent + "    ")


def _run(body: Sequence[_Node], turn: Turn, j: int) -> Iterator[RegisterStep]:
    for node in body:
        if isinstance(node, _Branch):
            yield from _run(node.body if turn.value(node.condition, j=j) else node.otherwise, turn, j)
        elif isinstance(node, _Loop):
            for trip in range(turn.value(node.trips)):
                yield from _run(node.body, turn, trip)
        elif node.lanes:
            held = byte_set(4 * turn.value(node.offset, j=j), 4 * node.lanes)
            yield node.step._replace(touch=Touch(turn.core[1], held, "read" if node.step.target else "write"))
        else:
            yield node.step
