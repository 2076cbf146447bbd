"""Looks for kernels that crash or hang Tilepipe: `python -m tools.fuzz`."""
