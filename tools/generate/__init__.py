"""Writes the stubs and the generated pages: `python -m tools.generate`."""
