"""Random matmuls and reads of their sums, which wait for each other through `phase`."""

from __future__ import annotations

from tools.races.random_programs.lines import Line, Sync
from tools.races.random_programs.operations import CubeTile, matmul, read_of_sums
from tools.races.random_programs.setting import Setting


def matmuls_and_reads(setting: Setting) -> tuple[list[Line], list[Line]]:
    """A turn of M and a turn of FIX on the same sums. One of the phases may be wrong."""
    sums = CubeTile("Acc", setting.pick(0, 1), setting.pick(1, 1, 2))
    matmuls, reads = _turn(setting, sums, "M"), _turn(setting, sums, "FIX")
    if setting.chance(0.2):
        wrong = setting.pick(*(line.instruction for line in matmuls + reads if line.instruction.kind == "work"))
        wrong.detail = setting.pick("", "Partial" if wrong.detail == "Final" else "Final")
    return matmuls, reads


def _turn(setting: Setting, sums: CubeTile, pipe: str) -> list[Line]:
    # Unit flags belong to bytes, so one side may take in halves what the other takes whole.
    if sums.width == 2 and setting.chance(0.5):
        steps = [(CubeTile("Acc", sums.slot + half), "Final") for half in setting.pick((0, 1), (1, 0))]
    else:
        steps = [(sums, phase) for phase in setting.pick(["Final"], ["Final"], ["Partial", "Final"])]
    lines: list[Line] = []
    for part, phase in steps:
        accumulates = bool(lines) and part == sums
        if lines and setting.chance(0.85):
            lines.append(Sync(True, "barrier", pipe))
        lines.append(matmul(setting, part, accumulates) if pipe == "M" else read_of_sums(setting, part))
        lines[-1].instruction.detail = phase
    return lines
