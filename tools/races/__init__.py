"""Tests the checker against a naive oracle: `python -m tools.races {mutants,random}`."""
