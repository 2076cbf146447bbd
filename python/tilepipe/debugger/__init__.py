"""Looks into launches: why an element is what it is, and what a line sees when it runs."""
