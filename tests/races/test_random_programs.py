"""The checker and a naive oracle agree on random programs."""

from collections import Counter

from tools.races.random_programs import compare


def test_they_agree_on_races_and_deadlocks():
    outcomes = Counter(compare(seed) for seed in range(1_000_000, 1_001_500))
    assert min(outcomes[each] for each in ("clean", "race", "deadlock")) > 150
