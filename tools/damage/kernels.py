"""The correct kernels that this study damages: its own, and those of the study of races."""

from __future__ import annotations

from tools import ROOT
from tools.damage.fresh_memory import empty
from tools.kernel_text import module_of
from tools.races import kernels
from tools.races.kernels import Case, Names, Outputs

CORPUS = ROOT / "tests" / "findings" / "correct_kernels.py"


def _from_corpus(name: str) -> Case:
    def launch(names: Names) -> Outputs:
        results = [result for result, _ in names["CASES"][name](empty)]
        return [(each.cpu().numpy() if hasattr(each, "cpu") else each).tobytes() for each in results]

    return Case(CORPUS, launch, name)


def cases() -> dict[str, Case]:
    with module_of(CORPUS.read_text()) as names:
        return {name: _from_corpus(name) for name in names["CASES"]} | kernels.cases()
