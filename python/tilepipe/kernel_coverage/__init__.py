"""Puts the lines and branches of kernels that ran into the report of coverage.py."""
