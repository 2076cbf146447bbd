"""Each rule's example, in both forms and in each dialect."""

import multiprocessing
import runpy
import warnings
from concurrent.futures import ProcessPoolExecutor

import pytest

import tilepipe
from tools.generate.rule_examples import form_of, script_of
from tools.generate.rule_page import all_rules

RULES = all_rules()
CASES = [pytest.param(rule, dialect, id=f"{rule.name}-{dialect}") for rule in RULES for dialect in rule.dialects]
ONE_DIALECT = [pytest.param(rule, id=rule.name) for rule in RULES if len(rule.dialects) == 1]

# The examples leave out loads and synchronisation.
UNRELATED = ["race", "undefined-data", "tile-overlap"]
# August takes what these rules are about, but their examples have a later spelling too.
MIXED_EXAMPLES = ["argument-of-another-release", "scalar-operation-in-vector-function", "simt-in-pipeline"]


@pytest.fixture(autouse=True)
def no_debugger(monkeypatch):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")


def findings_of(rule, dialect, portable, folder):
    script = folder / "example.py"
    script.write_text(script_of(form_of(rule.example, portable), dialect))
    if "enable_npu" not in rule.example:
        return findings_of_script(script, dialect)
    # The device would stay until the process ends.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(findings_of_script, script, dialect).result()


def findings_of_script(script, dialect):
    with (
        tilepipe.options(dialect=dialect, check="warn", ignore=UNRELATED),
        tilepipe.record() as run,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", tilepipe.KernelWarning)
        runpy.run_path(str(script))
    assert run.launches
    return [finding for launch in run.launches for finding in launch.findings if finding.severity != "note"]


def rules_named(findings):
    return {note.split()[1].rstrip(",") for each in findings for note in each.notes if note.startswith("rule ")}


@pytest.mark.parametrize(("rule", "dialect"), CASES)
def test_the_refused_form_runs_and_gets_a_warning(rule, dialect, tmp_path):
    findings = findings_of(rule, dialect, False, tmp_path)
    assert rule.name in rules_named(findings)
    for finding in findings:
        assert (finding.code, finding.severity) == ("not-portable", "warning")
        assert finding.help
        assert finding.locations[0].file == str(tmp_path / "example.py")


@pytest.mark.parametrize(("rule", "dialect"), CASES)
def test_the_portable_form_is_clean(rule, dialect, tmp_path):
    assert findings_of(rule, dialect, True, tmp_path) == []


@pytest.mark.parametrize("rule", ONE_DIALECT)
def test_a_rule_of_one_dialect_is_silent_in_the_other(rule, tmp_path):
    (other,) = {"2026-10", "2026-08"} - set(rule.dialects)
    assert rule.name not in rules_named(findings_of(rule, other, False, tmp_path))


@pytest.mark.parametrize("rule", [pytest.param(rule, id=rule.name) for rule in RULES if "2026-10" in rule.dialects])
def test_the_help_names_the_older_dialect_where_that_takes_the_form(rule, tmp_path):
    helps = [each.help for each in findings_of(rule, "2026-10", False, tmp_path) if rule.name in rules_named([each])]
    is_augusts = rule.name in MIXED_EXAMPLES or not findings_of(rule, "2026-08", False, tmp_path)
    assert any('dialect="2026-08"' in each for each in helps) == is_augusts


def test_each_rule_has_a_name_of_its_own_and_known_evidence():
    assert len({rule.name for rule in RULES}) == len(RULES)
    assert {letter for rule in RULES for letter in rule.evidence.split()} <= {"A", "P", "M", "I", "R", "RR"}
