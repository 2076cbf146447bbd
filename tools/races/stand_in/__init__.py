"""A stand-in for `pypto_pro.language` that computes nothing, and lists the instructions and bytes of each core.

The kernel runs as plain Python, once for each core. The stand-in follows the manual and imports nothing of Tilepipe,
so an access or a sync that Tilepipe overlooks still reaches the oracle. It has only the names and parameters that the
studied kernels use; any other raises, as does a branch on data.
"""
