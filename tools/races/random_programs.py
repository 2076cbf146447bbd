"""Compares the checker with a naive oracle on random programs.

A program is a chain of accesses on random pipes, cores and bytes, perhaps in a loop and on two blocks. Most links of
the chain get sync of some kind, and then a line may be dropped, moved or given another id. The two must agree on
whether it deadlocks and whether it has a race, and each race that the checker names must be one of the oracle's.
"""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import tilepipe
from tools.kernel_text import findings_of, module_of
from tools.races.oracle import CUBE, VECTORS, Core, Instruction, Touch, byte_set, judge

ROWS, PITCH = 64, 128
HEADER = """\
import pypto_pro.language as pl
from pypto_pro.language import DT_FP16 as F16, DT_FP32 as F32
S, V, M, MTE1, MTE2, MTE3, FIX = (pl.PipeType[name] for name in "S V M MTE1 MTE2 MTE3 FIX".split())
@pl.jit(auto_mutex=False)
def kernel(g: pl.Tensor[[64, 32], F32], h: pl.Tensor[[64, 64], F16]):
"""
CUBE_FLAGS = {
    "MTE1": "MTE2 M FIX",
    "MTE2": "MTE1 M FIX",
    "M": "MTE1 MTE2 FIX",
    "FIX": "M MTE2 MTE1",
}


@dataclass
class Line:
    on_cube: bool
    instruction: Instruction
    #: For work: its text, and what a core touches in a round of the loop.
    text: str = ""
    touches: Callable[[Core, int], list[Touch]] | None = None

    def source(self) -> str:
        each = self.instruction
        event = f"_cross_core(pipe={each.pipe}, event_id={each.id}, sync_mode=pl.CrossCoreSyncMode.{each.detail})"
        calls = {
            "set_flag": f"sync_src(set_pipe={each.pipe}, wait_pipe={each.detail}, event_id={each.id})",
            "wait_flag": f"sync_dst(set_pipe={each.detail}, wait_pipe={each.pipe}, event_id={each.id})",
            "lock": f"mutex_lock(pipe={each.pipe}, mutex_id={each.id})",
            "unlock": f"mutex_unlock(pipe={each.pipe}, mutex_id={each.id})",
            "barrier": f"bar_{each.pipe.lower()}()",
            "bar_all": "bar_all()",
            "set_event": "set" + event,
            "wait_event": "wait" + event,
            "sync_all": f"sync_all(core_type=pl.SyncCoreType.{each.detail})",
        }
        return self.text or "pl.system." + calls[each.kind]


class Program:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.kinds = self.random.choice([[False], [False], [True], [False, True], [False, True]])
        self.blocks = self.random.choice([1, 1, 2])
        self.rounds = self.random.choice([1, 1, 2, 5])
        self.tiles: dict[str, str] = {}
        self.events: dict[tuple[bool, str, str, str], int] = {}
        self.lines: list[Line] = []
        chain = [self._work(self.random.choice(self.kinds)) for _ in range(self.random.randint(2, 5))]
        for first, second in itertools.pairwise([*chain, *chain[: self.rounds > 1]]):
            if not any(first is line for line in self.lines):
                self.lines.append(first)
            self._link(first, second)
        if self.rounds == 1:
            self.lines.append(chain[-1])
        self._guard_with_mutexes()
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            self._damage()

    def _tile(self, shape: str, dtype: str, space: str, address: int, valid: str = "None") -> str:
        text = f"pl.make_tile(pl.TileType({shape}, {dtype}, pl.MemorySpace.{space}, {valid}), addr={address})"
        return self.tiles.setdefault(text, f"t{len(self.tiles)}")

    def _in_ub(self, rows: int, cols: int) -> tuple[str, Callable[[Core, str], Touch]]:
        address, pitch = 32 * self.random.randrange(6), self.random.choice([cols, 16])
        held = byte_set(address, 4 * cols, 4 * pitch, rows)
        name = self._tile(f"[{rows}, {pitch}]", "F32", "Vec", address, f"[{rows}, {cols}]")
        return name, lambda core, mode: Touch(core[1], held, mode)

    def _on_cube(self, space: str) -> tuple[str, Callable[[str], Touch]]:
        size = 1024 if space == "Acc" else 512
        address = size * self.random.randrange(2)
        name = self._tile("[16, 16]", "F32" if space == "Acc" else "F16", space, address)
        return name, lambda mode: Touch(space, byte_set(address, size), mode)

    def _in_gm(self, rows: int, length: int, width: int) -> tuple[str, Callable[[Core, int, str], Touch]]:
        row, column = self.random.randrange(4), 32 * self.random.randrange(3)
        per_round = self.random.choice([0, 1, min(rows, 4), 4])
        per_core = self.random.choice([0, 24, 24, 24] if rows == 16 else [0, 1, 12, 12, 12, 12])

        def touch(core: Core, round_: int, mode: str) -> Touch:
            index = 2 * core[0] + core[1] - 1 if core[1] != CUBE and len(self.kinds) == 2 else core[0]
            first = row + per_round * round_ + per_core * index
            return Touch("GM", byte_set(first * PITCH + column, length, PITCH, rows), mode)

        return f"[{row} + {per_round} * i + {per_core} * me, {column // width}]", touch

    def _work(self, on_cube: bool) -> Line:
        pipe = self.random.choice(list(CUBE_FLAGS) if on_cube else ["MTE2", "MTE2", "V", "V", "MTE3", "MTE3", "S"])
        text, touches = self._cube_work(pipe) if on_cube else self._vector_work(pipe)
        return Line(on_cube, Instruction("work", pipe), text, touches)

    def _vector_work(self, pipe: str) -> tuple[str, Callable[[Core, int], list[Touch]]]:
        rows, cols = self.random.choice([1, 2, 4]), self.random.choice([8, 16])
        if pipe == "S":
            table, mode = self._tile("[1, 128]", "F32", "Vec", 0), self.random.choice(["read", "write"])
            first, step = self.random.randrange(40), self.random.choice([0, 1, 8])
            index = f"{table}, {first} + {step} * i"
            text = f"pl.getval({index})" if mode == "read" else f"pl.setval({index}, 1.5)"
            return text, lambda core, i: [Touch(core[1], byte_set(4 * (first + step * i), 4), mode)]
        tile, local = self._in_ub(rows, cols)
        if pipe == "V":
            other, source = self._in_ub(rows, cols)
            return f"pl.add({tile}, {other}, 1.0)", lambda core, _: [source(core, "read"), local(core, "write")]
        at, shared = self._in_gm(rows, 4 * cols, 4)
        if pipe == "MTE2":
            return f"pl.load({tile}, g, {at})", lambda core, i: [shared(core, i, "read"), local(core, "write")]
        mode = self.random.choice(["write", "write", "atomic"])
        text = f"pl.store(g, {tile}, {at}{', atomic=pl.AtomicType.AtomicAdd' * (mode == 'atomic')})"
        return text, lambda core, i: [local(core, "read"), shared(core, i, mode)]

    def _cube_work(self, pipe: str) -> tuple[str, Callable[[Core, int], list[Touch]]]:
        if pipe in ("MTE2", "MTE1"):
            mat, in_l1 = self._on_cube("Mat")
            if pipe == "MTE2":
                at, shared = self._in_gm(16, 32, 2)
                return f"pl.load({mat}, h, {at})", lambda core, i: [shared(core, i, "read"), in_l1("write")]
            left, in_l0a = self._on_cube("Left")
            return f"pl.move({left}, {mat})", lambda *_: [in_l1("read"), in_l0a("write")]
        acc, in_l0c = self._on_cube("Acc")
        if pipe == "M":
            (left, in_l0a), (right, in_l0b) = self._on_cube("Left"), self._on_cube("Right")
            return f"pl.matmul({acc}, {left}, {right})", lambda *_: [in_l0a("read"), in_l0b("read"), in_l0c("write")]
        if len(self.kinds) == 2 and self.random.random() < 0.5:
            which, address = self.random.randrange(2), 64 * self.random.randrange(4)
            target = self._tile("[16, 16]", "F32", "Vec", address)
            text = f"pl.move({target}, {acc}, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec{which})"
            return text, lambda *_: [in_l0c("read"), Touch(VECTORS[which], byte_set(address, 1024), "write")]
        at, shared = self._in_gm(16, 64, 4)
        return f"pl.store(g, {acc}, {at})", lambda core, i: [in_l0c("read"), shared(core, i, "write")]

    def _add(self, on_cube: bool, kind: str, pipe: str = "S", id: int = 0, detail: str = "") -> None:
        self.lines.append(Line(on_cube, Instruction(kind, pipe, id=id, detail=detail)))

    def _link(self, first: Line, second: Line) -> None:
        source, target, on_cube = first.instruction.pipe, second.instruction.pipe, first.on_cube
        choice = self.random.random()
        if choice < 0.08:
            return
        if choice < 0.16:
            cores = "MIX" if len(self.kinds) == 2 else "AIC_ONLY" if on_cube else "AIV_ONLY"
            for kind in self.kinds:
                self._add(kind, "sync_all", detail=cores)
        elif on_cube != second.on_cube or choice < 0.3:
            modes = ["INTER_BLOCK"] if on_cube else ["INTER_BLOCK", "INTER_SUBBLOCK"]
            mode = self.random.choice(modes if on_cube == second.on_cube else ["INTRA_BLOCK"] * 5 + ["UNICAST_BLOCK"])
            # One pipe sets each id and one waits for it, as only then do sets and waits pair up in order.
            id = self.events.setdefault((on_cube, source, target, mode), len(self.events))
            self._add(on_cube, "set_event", source, id, mode)
            self._add(second.on_cube, "wait_event", target, id, mode)
        elif choice < 0.36 or (on_cube and source != target and target not in CUBE_FLAGS[source].split()):
            self._add(on_cube, "bar_all")
        elif source != target:
            id = self.random.randrange(2)
            self._add(on_cube, "set_flag", source, id, target)
            self._add(on_cube, "wait_flag", target, id, source)
        elif source not in ("S", "V"):
            self._add(on_cube, "barrier", source)

    def _guard_with_mutexes(self) -> None:
        if self.random.random() < 0.7:
            return
        lines, self.lines = self.lines, []
        for line in lines:
            each, id = line.instruction, self.random.choice([0, 0, 0, 1])
            if each.kind == "work":
                self._add(line.on_cube, "lock", each.pipe, id)
                self.lines.append(line)
                self._add(line.on_cube, "unlock", each.pipe, id)
            elif not each.kind.endswith("flag"):
                self.lines.append(line)

    def _damage(self) -> None:
        line = self.lines.pop(position := self.random.randrange(len(self.lines)))
        choice = self.random.random()
        if choice < 0.2 and line.instruction.kind in ("set_flag", "wait_flag", "lock", "unlock"):
            line.instruction.id ^= 1
            self.lines.insert(position, line)
        elif choice < 0.75 or line.instruction.kind == "work":
            self.lines.insert(max(0, position + self.random.choice([-3, -2, -1, 1, 2, 3])), line)

    def source(self) -> str:
        """Also gives each line its number."""
        text = HEADER.splitlines() + [f"    {name} = {made}" for made, name in self.tiles.items()]
        for on_cube in self.kinds:
            text.append(f"    with pl.section_{'cube' if on_cube else 'vector'}():")
            text += [
                "        me = pl.get_block_idx()",
                f"        for i in pl.range({self.rounds}):",
                "            pass",
            ]
            for line in self.lines:
                if line.on_cube == on_cube:
                    text.append("            " + line.source())
                    line.instruction.line = len(text)
        return "\n".join(text) + "\n"

    def cores(self) -> dict[Core, list[Instruction]]:
        indices = [CUBE, *VECTORS] if len(self.kinds) == 2 else [CUBE] if self.kinds[0] else [VECTORS[0]]
        return {
            core: [
                dataclasses.replace(line.instruction, touches=line.touches(core, i))
                if line.touches
                else line.instruction
                for i in range(self.rounds)
                for line in self.lines
                if line.on_cube == (core[1] == CUBE)
            ]
            for core in itertools.product(range(self.blocks), indices)
        }


def compare(seed: int) -> str:
    """What both say: "deadlock", "race" or "clean". Raises AssertionError if they differ."""
    program = Program(seed)
    text = program.source()
    verdict = judge(program.cores())
    data = np.arange(ROWS * PITCH // 4, dtype=np.float32).reshape(ROWS, -1)
    with module_of(text) as names, tilepipe.options(threads=1):
        findings = findings_of(lambda: names["kernel"][None, program.blocks](data, data.view(np.float16)))
        findings = [each for each in findings if each.code != "not-portable"]
        races = {frozenset(place.line for place in each.locations[:2]) for each in findings if each.code == "race"}
        codes = {each.code for each in findings}
        agrees = codes <= {"race", "deadlock", "sync-protocol", "undefined-data", "tile-overlap"} and (
            "deadlock" in codes
            if verdict.deadlocks
            else "deadlock" not in codes and races <= verdict.races and bool(races) == bool(verdict.races)
        )
        if not agrees:
            numbered = [f"{number:3} {line}" for number, line in enumerate(text.splitlines(), 1)]
            story = [f"seed {seed}, {program.blocks} blocks", *numbered, verdict, *findings]
            raise AssertionError("\n".join(map(str, story)))
    return "deadlock" if verdict.deadlocks else "race" if verdict.races else "clean"


def run(seeds: range) -> int:
    outcomes: Counter[str] = Counter(disagreement=0)
    for seed in seeds:
        try:
            outcomes[compare(seed)] += 1
        except AssertionError as error:
            print(error, end="\n\n", flush=True)
            outcomes["disagreement"] += 1
    print(", ".join(f"{name}: {count}" for name, count in sorted(outcomes.items())))
    return 1 if outcomes["disagreement"] else 0
