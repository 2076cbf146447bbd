"""Turns the source of a kernel into IR. It knows Python's scopes, control flow and constants, and no operation."""
