"""Turns the source of a kernel into IR. Knows Python's scopes, control flow and constants, but no operation."""
