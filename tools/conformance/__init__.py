"""Runs upstream's tests and manual on Tilepipe: `python -m tools.conformance CHECKOUT`."""
