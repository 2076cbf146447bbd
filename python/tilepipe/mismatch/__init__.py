"""Explains a failed comparison: where the wrong elements are, what stored them, and what sets them apart."""
