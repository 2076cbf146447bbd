"""Chains random work into a kernel, links it with sync, and damages the result."""

from __future__ import annotations

import contextlib
import itertools
from random import Random

from tools.races.oracle import CUBE, VECTORS, Core, DependsOnSchedule, Instruction, Verdict, judge
from tools.races.random_programs import operations, relays, unit_flags
from tools.races.random_programs.lines import Line, Sync, Turn, flag
from tools.races.random_programs.setting import IMPORTS, PARAMETERS, Setting
from tools.races.random_programs.vector_functions import VectorCall

CONTENTS = PLAIN, REGISTERS, THREADS, BLOCKS, PHASES = (
    "tile operations only",
    "vector function",
    "SIMT within a core",
    "SIMT across blocks",
    "unit flags",
)
#: What a program may contain, with the weight of each mix.
MIXES = {
    (PLAIN,): 25,
    (REGISTERS,): 20,
    (THREADS,): 10,
    (BLOCKS,): 25,
    (PHASES,): 15,
    (REGISTERS, THREADS): 1,
    (REGISTERS, BLOCKS): 1,
    (REGISTERS, PHASES): 2,
    (THREADS, PHASES): 1,
}
CUBE_FLAGS = {
    "MTE1": "MTE2 M FIX",
    "MTE2": "MTE1 M FIX",
    "M": "MTE1 MTE2 FIX",
    "FIX": "M MTE2 MTE1",
}


def draw(seed: int) -> tuple[Program, Verdict]:
    """The first program from this seed that has a verdict."""
    random = Random(seed)
    (contents,) = random.choices(list(MIXES), list(MIXES.values()))
    while True:
        program = Program(random, contents)
        with contextlib.suppress(DependsOnSchedule):
            return program, judge(program.account())


def _setting_for(random: Random, contents: tuple[str, ...]) -> Setting:
    if BLOCKS in contents:
        # One core to a block, as SIMT threads cannot wait for another core of their block.
        return Setting(random, [False], random.choice([1, 2, 2, 2, 3, 3]), random.choice([1, 1, 1, 2]))
    needed = {each == PHASES for each in contents if each != PLAIN}
    sections = [[False], [False], [True], [False, True]] + [[False, True]] * (not needed)
    kinds = random.choice([kinds for kinds in sections if needed <= set(kinds)])
    return Setting(random, kinds, random.choice([1, 1, 1, 1, 2, 2, 3]), random.choice([1, 1, 2, 5]))


class Program:
    def __init__(self, random: Random, contents: tuple[str, ...]) -> None:
        self.contents = contents
        self._setting = setting = _setting_for(random, contents)
        self.blocks = setting.blocks
        self._events: dict[tuple[bool, str, str, str], int] = {}
        self._lines: list[Line] = []
        chain = self._chain()
        for piece, following in itertools.zip_longest(chain, chain[1:] + chain[: setting.rounds > 1]):
            self._lines += piece
            if following:
                self._lines += self._link(piece[-1], following[0])
        if setting.chance(0.3 if PLAIN in contents else 0.15):
            self._guard_with_mutexes()
        # The other contents bring faults of their own, which a second fault would hide.
        for _ in range(setting.pick(0, 0, 1, 1, 2) if PLAIN in contents else setting.pick(0, 0, 0, 1)):
            self._damage()
        self.text = self._write()

    def _chain(self) -> list[list[Line]]:
        setting, contents = self._setting, self.contents
        count = setting.random.randint(2, 5) if PLAIN in contents else setting.pick(0, 1, 1, 2)
        chain = [[self._work()] for _ in range(count - (BLOCKS in contents))]
        pieces: list[list[Line]] = []
        if PHASES in contents:
            for _ in range(setting.pick(1, 1, 1, 2)):
                pieces += unit_flags.matmuls_and_reads(setting)
        if REGISTERS in contents:
            pieces.append([VectorCall(setting)])
        if THREADS in contents:
            pieces.append(relays.among_threads(setting))
        if BLOCKS in contents:
            pieces.append(relays.among_blocks(setting))
        for position, piece in zip(
            sorted(setting.random.sample(range(len(chain + pieces)), len(pieces))), pieces, strict=True
        ):
            chain.insert(position, piece)
        return chain

    def _work(self) -> Line:
        setting = self._setting
        if setting.pick(*setting.kinds):
            return operations.cube_work(setting, setting.pick(*CUBE_FLAGS))
        pipe = setting.pick("MTE2", "MTE2", "V", "V", "MTE3", "MTE3", "S")
        if pipe != "S":
            return operations.vector_work(setting, pipe)
        # No rule says whether a scalar atomic releases the scalar unit's own writes to UB.
        return operations.scalar_access(setting, "read" if BLOCKS in self.contents else setting.pick("read", "write"))

    def _link(self, first: Line, second: Line) -> list[Line]:
        setting = self._setting
        source, target, on_cube = first.instruction.pipe, second.instruction.pipe, first.on_cube
        has_unit_flags = {source, target} == {"M", "FIX"} and first.instruction.detail and second.instruction.detail
        choice = setting.random.random()
        if choice < 0.08 or (has_unit_flags and setting.chance(0.85)):
            return []
        if choice < 0.16:
            cores = "MIX" if len(setting.kinds) == 2 else "AIC_ONLY" if on_cube else "AIV_ONLY"
            return [Sync(kind, "sync_all", detail=cores) for kind in setting.kinds]
        if on_cube != second.on_cube or choice < 0.3:
            modes = ["INTER_BLOCK"] if on_cube else ["INTER_BLOCK", "INTER_SUBBLOCK"]
            mode = setting.random.choice(
                modes if on_cube == second.on_cube else ["INTRA_BLOCK"] * 5 + ["UNICAST_BLOCK"]
            )
            # One pipe sets each id and one waits for it, as only then do sets and waits pair up in order.
            id = self._events.setdefault((on_cube, source, target, mode), len(self._events))
            return [Sync(on_cube, "set_event", source, id, mode), Sync(second.on_cube, "wait_event", target, id, mode)]
        if choice < 0.36 or (on_cube and source != target and target not in CUBE_FLAGS[source].split()):
            return [Sync(on_cube, "bar_all")]
        if source != target:
            return flag(on_cube, source, target, setting.pick(0, 1))
        return [] if source in ("S", "V") else [Sync(on_cube, "barrier", source)]

    def _guard_with_mutexes(self) -> None:
        lines, self._lines = self._lines, []
        for line in lines:
            each, id = line.instruction, self._setting.pick(0, 0, 0, 1)
            if not isinstance(line, Sync):
                lock, unlock = (Sync(line.on_cube, kind, each.pipe, id) for kind in ("lock", "unlock"))
                self._lines += [lock, line, unlock]
            elif not each.kind.endswith("flag"):
                self._lines.append(line)

    def _damage(self) -> None:
        setting = self._setting
        line = self._lines.pop(position := setting.random.randrange(len(self._lines)))
        choice = setting.random.random()
        if choice < 0.2 and line.instruction.kind in ("set_flag", "wait_flag", "lock", "unlock"):
            line.instruction.id ^= 1
            self._lines.insert(position, line)
        elif choice < 0.75 or not isinstance(line, Sync):
            self._lines.insert(max(0, position + setting.pick(-3, -2, -1, 1, 2, 3)), line)

    def _write(self) -> str:
        """Also gives each line its number."""
        setting, text = self._setting, IMPORTS.splitlines()
        # Tile types are made outside the kernel, as compiling takes most of a program's time.
        text += [f"{name} = {made}" for made, name in setting.types.items()]
        for line in self._lines:
            line.define(text)
        text += ["@pl.jit(auto_mutex=False)", f"def kernel({PARAMETERS}):"]
        text += [f"    {name} = {made}" for made, name in setting.tiles.items()]
        for on_cube in setting.kinds:
            text += [
                f"    with pl.section_{'cube' if on_cube else 'vector'}():",
                "        me = pl.get_block_idx()",
                f"        for i in pl.range({setting.rounds}):",
                "            pass",
            ]
            for line in self._lines:
                if line.on_cube == on_cube:
                    if line.only_on is not None:
                        text.append(f"            if me == {line.only_on}:")
                    text.append(" " * (12 if line.only_on is None else 16) + line.source())
                    line.instruction.line = len(text)
        return "\n".join(text) + "\n"

    def account(self) -> dict[Core, list[Instruction]]:
        """What each core runs, for the oracle."""
        kinds = self._setting.kinds
        indices = [CUBE, *VECTORS] if len(kinds) == 2 else [CUBE] if kinds[0] else [VECTORS[0]]
        account = {}
        for block, index in itertools.product(range(self.blocks), indices):
            core = block, index
            me = 2 * block + index - 1 if index != CUBE and len(kinds) == 2 else block
            own = [line for line in self._lines if line.on_cube == (index == CUBE) and line.only_on in (None, me)]
            account[core] = [line.performed(Turn(core, me, i)) for i in range(self._setting.rounds) for line in own]
        return account
