"""Faults that few arguments show, to measure `tilepipe.explore`."""
