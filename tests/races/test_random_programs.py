"""The checker and a naive oracle agree on random programs, on one worker thread and on two."""

from collections import Counter

from tools.races.random_programs.program import CONTENTS
from tools.races.random_programs.study import results


def test_they_agree_on_races_and_deadlocks():
    outcomes = Counter()
    for result in results(range(1_000_000, 1_001_500)):
        assert result.outcome != "disagreement", result.story
        outcomes.update((content, result.outcome) for content in result.contents)
    assert min(outcomes[content, each] for content in CONTENTS for each in ("clean", "race", "deadlock")) > 10
