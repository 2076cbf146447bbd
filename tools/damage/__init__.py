"""Tests the checker on kernels whose data is damaged: `python -m tools.damage`."""
