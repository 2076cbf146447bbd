"""Reads times.csv, and gives the trace of each row's kernel."""

import ast
import csv
import importlib
from dataclasses import dataclass
from pathlib import Path

import tilepipe


def launch(text):
    """Makes a call such as "softmax.by_tiles(rows=2)"."""
    call = ast.parse(text, mode="eval").body
    module = importlib.import_module(f"{__package__}.{call.func.value.id}")
    keywords = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    getattr(module, call.func.attr)(*map(ast.literal_eval, call.args), **keywords)


@dataclass(frozen=True)
class Case:
    """docs/calibration.md explains the columns."""

    family: str
    variant: str
    work: str
    call: str
    chip: str
    l2: str
    scale: float
    time_us: float
    pipes_us: tuple[tuple[str, float], ...]

    def trace(self):
        with tilepipe.options(check="off", chip=self.chip, l2=self.l2), tilepipe.record(timeline=True) as run:
            launch(self.call)
        return run.launches[-1].timeline._traced


def read_cases():
    with (Path(__file__).parent / "times.csv").open(encoding="utf-8", newline="") as file:
        return [
            Case(
                *(row[column] for column in ("family", "variant", "work", "call", "chip", "l2")),
                float(row["scale"]),
                float(row["time_us"]),
                tuple(
                    (each.partition("=")[0], float(each.partition("=")[2]))
                    for each in row["pipes_us"].split(";")
                    if each
                ),
            )
            for row in csv.DictReader(file)
            if not row["not_used"]
        ]
