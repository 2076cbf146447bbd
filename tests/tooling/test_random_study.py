"""The study of random programs can fail, and gives the same results in any number of processes."""

import dataclasses
import itertools

import pytest

from tools.races.random_programs import study
from tools.races.random_programs.program import PLAIN, draw


def seed_with(outcome):
    plain = (seed for seed in itertools.count() if draw(seed)[0].contents == (PLAIN,))
    return next(seed for seed in plain if study.compare(seed, [1]).outcome == outcome)


def distort(monkeypatch, change):
    findings_of = study.findings_of
    monkeypatch.setattr(study, "findings_of", lambda launch: change(findings_of(launch)))


@pytest.mark.parametrize("code", ["race", "deadlock"])
def test_a_withheld_finding_is_a_disagreement(monkeypatch, capsys, code):
    seed = seed_with(code)
    distort(monkeypatch, lambda findings: [each for each in findings if each.code != code])
    assert study.run(range(seed, seed + 1)) == 1
    assert f"missed {code}" in capsys.readouterr().out


def test_a_race_on_other_lines_is_a_disagreement(monkeypatch):
    seed = seed_with("race")
    distort(monkeypatch, lambda findings: [dataclasses.replace(each, locations=()) for each in findings])
    assert "false race" in study.compare(seed).story


def test_findings_must_be_equal_on_each_number_of_threads(monkeypatch):
    seed, counts = seed_with("race"), itertools.count(1)
    distort(monkeypatch, lambda findings: [dataclasses.replace(each, count=next(counts)) for each in findings])
    assert "depend on the number of threads" in study.compare(seed).story
    assert study.compare(seed, [2]).outcome == "race"


def test_two_processes_give_the_results_of_one():
    assert list(study.results(range(60), [1], jobs=2)) == list(study.results(range(60), [1]))
