"""Taking out the syncs that a note names must leave a correct program correct, as the race checker judges it."""

import functools
import re

import tilepipe
from tools.kernel_text import findings_of, module_of
from tools.races.random_programs.program import draw
from tools.races.random_programs.setting import arguments


def faults_and_notes(text, blocks):
    with module_of(text) as names, tilepipe.record(timeline=True) as run:
        findings = findings_of(functools.partial(names["kernel"][None, blocks], *arguments()))
        notes = [note for note in run.launches[0].timeline.advice if note.code == "redundant-sync"]
    return {each.code for each in findings} & {"race", "deadlock", "sync-protocol"}, notes


def without(text, notes):
    lines = text.splitlines()
    for place in (place for note in notes for place in note.locations):
        lines[place.line - 1] = re.sub(r"\S.*", "pass", lines[place.line - 1])
    return "\n".join(lines) + "\n"


def test_random_programs_stay_correct():
    tried = 0
    for seed in range(600):
        program, _ = draw(seed)
        faults, notes = faults_and_notes(program.text, program.blocks)
        if faults or not notes:
            continue
        tried += 1
        for followed in (notes, *([note] for note in notes[1:])):
            assert not faults_and_notes(without(program.text, followed), program.blocks)[0], seed
    assert tried > 20
