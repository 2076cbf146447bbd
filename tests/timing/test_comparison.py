"""`tilepipe compare`."""

import json

import pytest

from tilepipe.cli import main


def run_with(*launches, version=1, is_complete=True):
    about = {"is_complete": is_complete, "left_out": ["The launch did not run to its end."]}
    listed = [{"kernel": kernel, "prediction": {"duration_us": time, **about}} for kernel, time in launches]
    return json.dumps({"version": version, "launches": listed})


@pytest.fixture
def compare(tmp_path, capsys):
    def status_and_text(old, new, *flags):
        for name, text in ("old", old), ("new", new):
            if text is not None:
                (tmp_path / name).write_text(text)
        try:
            status = main(["compare", str(tmp_path / "old"), str(tmp_path / "new"), *flags])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return status_and_text


@pytest.mark.parametrize(
    ("time", "flags", "status"),
    [(50, (), 0), (105, (), 0), (106, (), 1), (106, ("--max-slowdown", "10%"), 0), (101, ("--max-slowdown=0",), 1)],
)
def test_a_slowdown_beyond_the_limit_fails(compare, time, flags, status):
    found, text = compare(run_with(("add", 100)), run_with(("add", time)), *flags)
    assert found == status and f"{time - 100:+.1f}%" in text and ("too slow" in text) == bool(status)


def test_a_gain_in_one_launch_hides_no_loss_in_another(compare):
    status, text = compare(run_with(("add", 100), ("add", 10)), run_with(("add", 50), ("add", 12)))
    assert status == 1 and "1 of 2" in text


def test_sums_are_compared_if_the_number_of_launches_has_changed(compare):
    old = run_with(("add", 100), ("gone", 1))
    assert compare(old, run_with(("add", 60), ("add", 60)))[0] == 1
    status, text = compare(old, run_with(("add", 40), ("add", 60), ("fresh", 9)))
    assert status == 0 and text.count("not compared") == 2


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (None, "No such file"),
        ("{", "not a file of"),
        ("[]", "not a file of"),
        ('{"version": 1, "launches": [{"kernel": "add", "block_dim": 1, "findings": []}]}', "no predicted times"),
        (run_with(("add", 1), version=2), "newer Tilepipe"),
        (run_with(("add", 1), is_complete=False), "did not run to its end"),
        (run_with(("add", float("nan"))), "a time of nan"),
        (run_with(("other", 1)), "no kernel in common"),
    ],
)
def test_what_cannot_be_compared_does_not_pass(compare, new, words):
    status, text = compare(run_with(("add", 100)), new)
    assert status == 2 and words in text


@pytest.mark.parametrize("limit", ["-1", "nan", "much"])
def test_a_bad_limit_is_refused(compare, limit):
    status, text = compare(run_with(("add", 1)), run_with(("add", 1)), f"--max-slowdown={limit}")
    assert status == 2 and "percentage" in text
